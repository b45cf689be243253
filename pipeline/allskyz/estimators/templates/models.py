"""All that a fit needs, as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from allskyz.estimators.settings import TrainSettings
from allskyz.estimators.templates.bands import (
    Errors,
    assumed_errors,
    by_nearness_to_reference,
    curve_of,
)
from allskyz.estimators.templates.blocks import Blocks, pack
from allskyz.estimators.templates.library import Kind, Template, default_library
from allskyz.estimators.templates.library_files import cosmos_library, listed_library
from allskyz.estimators.templates.prior import MAGNITUDES, assumed_prior
from allskyz.estimators.templates.spectra import ultraviolet_colour
from allskyz.estimators.templates.synthetic import model_fluxes
from allskyz.photometry.bands import instruments_of
from allskyz.photometry.measurements import Curves
from allskyz.photometry.wavelengths import mean_wavelength
from allskyz.pz.grid import Grid


@dataclass(frozen=True)
class Models:
    z: np.ndarray
    angstrom: np.ndarray  # by band
    instruments: np.ndarray
    errors: Errors
    names: np.ndarray  # by model
    kinds: np.ndarray
    ebv: np.ndarray
    colours: np.ndarray  # rest-frame NUV - r
    weights: np.ndarray  # its share of its kind
    fluxes: np.ndarray  # (model, band, redshift), in microjansky
    prior: np.ndarray  # (magnitude, kind, redshift)
    usual_chi2: float = 1  # for each degree of freedom

    def packed(self) -> Blocks:
        return pack(self.fluxes, self.kinds, self.weights, self.prior)


def load_library(name: str) -> list[Template]:
    built_in = {"default": default_library, "cosmos": cosmos_library}
    return built_in[name]() if name in built_in else listed_library(Path(name).expanduser())


def bins_per_node(settings: TrainSettings) -> int:
    """In a blend the fine detail comes from the networks, and a fit at every bin would take most of the time."""
    return 2 if settings.method == "blend" else 1


def build_models(bands: Sequence[str], own_curves: Curves, settings: TrainSettings) -> Models:
    """As they are before any learning."""
    names, kinds, ebv, spectra = map(np.array, zip(*load_library(settings.templates), strict=True))
    curves = [curve_of(band, own_curves) for band in bands]
    angstrom = np.array([mean_wavelength(curve) for curve in curves])
    grid, bins = Grid(settings.z_max), bins_per_node(settings)
    z = np.expm1((np.arange(0, grid.size, bins) + bins / 2) * grid.step)
    if settings.z_step:
        z = np.linspace(0, settings.z_max, round(settings.z_max / settings.z_step) + 1)
    fluxes, weights = model_fluxes(spectra, curves, z), 1 / np.bincount(kinds)[kinds]
    if settings.magnitude_prior:
        prior = assumed_prior(fluxes[:, by_nearness_to_reference(angstrom)[0]], kinds, z)
    else:  # every model alike, and flat in z
        counts = np.maximum(np.bincount(kinds, minlength=len(Kind)), 1)
        prior = np.tile(np.outer(counts, np.gradient(z)), (len(MAGNITUDES), 1, 1))
    errors = as_given(assumed_errors(bands, angstrom), bands, settings)
    return Models(
        z,
        angstrom,
        instruments_of(bands),
        errors,
        names,
        kinds,
        ebv,
        ultraviolet_colour(spectra),
        weights,
        fluxes,
        prior,
    )


def as_given(errors: Errors, bands: Sequence[str], settings: TrainSettings) -> Errors:
    """What the settings state replaces what was assumed or learned."""
    floors, scatter = settings.floors_of(bands), settings.aperture_scatter
    return Errors(
        np.array([floors.get(band, other) for band, other in zip(bands, errors.floor, strict=True)]),
        errors.aperture if scatter is None else scatter * (errors.aperture > 0),
    )
