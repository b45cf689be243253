"""Plots of single sources: p(z), and the fluxes with a fitted spectrum."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from allskyz.catalog.standard import numbers
from allskyz.estimators.settings import MEMBERS
from allskyz.estimators.templates.bands import assumed_errors, bands_within_reach, curve_of
from allskyz.estimators.templates.library import Kind, default_library
from allskyz.estimators.templates.synthetic import model_fluxes
from allskyz.photometry.measurements import Curves, Photometry
from allskyz.photometry.wavelengths import mean_wavelength
from allskyz.report.figures import BLUE, GREEN, GREY, ORANGE, PURPLE, new_figure, tidy
from allskyz.results.reader import knots_in
from allskyz.results.science import pz_on_grid

_SPECTRUM_POINTS = 160


def draw_pz(ax: Any, row: pa.Table, title: str = "") -> None:
    """`row` is a table of one."""
    knots = knots_in(row, np.inf)[0]
    known = {
        name: numbers(row, name)[0] for name in ("z_phot", "z_spec", *(f"z_phot_{member}" for member in MEMBERS))
    }
    low, high = np.nanmin([knots[1], *known.values()]), np.nanmax([knots[-2], *known.values()])
    margin = 0.15 * (high - low) + 0.03
    z = np.linspace(max(low - margin, 0), high + margin, 160)
    ax.fill_between(z, pz_on_grid(row, z)[0], color=BLUE, alpha=0.35, linewidth=0)
    ax.axvline(known["z_phot"], color=BLUE, label=f"z_phot {known['z_phot']:.3f}")
    if np.isfinite(known["z_spec"]):
        ax.axvline(known["z_spec"], color="black", linestyle="--", label=f"z_spec {known['z_spec']:.3f}")
    for member, colour in zip(MEMBERS, (ORANGE, GREEN, PURPLE), strict=True):
        if np.isfinite(peak := known[f"z_phot_{member}"]):
            ax.plot(peak, 0, "^", color=colour, clip_on=False, label=member)
    ax.legend(frameon=False, fontsize="small")
    name = f"{title}{row['id'][0].as_py()}, z_conf {numbers(row, 'z_conf')[0]:.2f}"
    ax.set_title(name, fontsize="medium", loc="left", parse_math=False)
    tidy(ax, "redshift", "p(z)", xlim=z[[0, -1]], ylim=(0, None))


def examples(rows: Mapping[str, pa.Table], photometry: Photometry | None, curves: Curves) -> Figure:
    """`photometry` has an object for each row."""
    bands = bands_within_reach(photometry.bands, curves) if photometry is not None else []
    figure = new_figure(10.8, 2.3 * len(rows))
    axes = figure.subplots(len(rows), 2 if bands else 1, squeeze=False)
    for ax, (name, row) in zip(axes[:, 0], rows.items(), strict=True):
        draw_pz(ax, row, f"{name.capitalize()}: source ")
    if photometry is not None and bands:
        z = np.concatenate([numbers(row, "z_phot") for row in rows.values()])
        _draw_spectra(axes[:, 1], photometry.in_bands(bands), curves, z)
    return figure


def _draw_spectra(axes: np.ndarray, photometry: Photometry, curves: Curves, z: np.ndarray) -> None:
    """The default library's best template at each redshift. It is an illustration, and no part of the estimate."""
    own = [curve_of(band, curves) for band in photometry.bands]
    angstrom = np.array(list(map(mean_wavelength, own)))
    edges = np.geomspace(0.75 * angstrom.min(), 1.25 * angstrom.max(), _SPECTRUM_POINTS + 1)
    _, kinds, _, spectra = map(np.array, zip(*default_library(), strict=True))
    in_bands, assumed = (
        model_fluxes(spectra, own, z).astype(float),
        np.hypot(*assumed_errors(photometry.bands, angstrom)),
    )
    seen = np.isfinite(photometry.flux)
    flux = np.where(seen, photometry.flux, 0).astype(float)
    weight = np.where(
        seen, 1 / (photometry.flux_err.astype(float) ** 2 + (assumed[:, None] * flux) ** 2 + 1e-30), 0
    )
    overlap, size = (
        np.maximum((in_bands * flux * weight).sum(axis=1), 0),
        (in_bands**2 * weight).sum(axis=1) + 1e-300,
    )
    best = (overlap**2 / size).argmax(axis=0)
    narrow = [np.array([[low, 1], [high, 1]]) for low, high in pairwise(edges)]
    smooth = model_fluxes(spectra[best], narrow, z)
    for source, (ax, template) in enumerate(zip(axes, best, strict=True)):
        shown, scale = flux[:, source] > 0, overlap[template, source] / size[template, source]
        ax.set_visible(bool(shown.any() and scale))
        if ax.get_visible():
            ax.plot(
                np.sqrt(edges[1:] * edges[:-1]) / 1e4, scale * smooth[source, :, source], color=GREY, linewidth=1
            )
            points = flux[shown, source]
            ax.errorbar(
                angstrom[shown] / 1e4,
                points,
                photometry.flux_err[shown, source],
                fmt="o",
                color=BLUE,
                markersize=4,
            )
            tidy(
                ax,
                "wavelength, µm",
                "flux, µJy",
                xscale="log",
                yscale="log",
                ylim=(points.min() / 4, points.max() * 3),
            )
            ticks = [tick for tick in (0.2, 0.5, 1, 2, 5, 10, 20) if edges[0] < 1e4 * tick < edges[-1]]
            ax.set_xticks(ticks, map(str, ticks))
            ax.xaxis.set_minor_formatter("")
            ax.set_title(
                f"Best template: {Kind(kinds[template]).name.lower()}", fontsize="medium", loc="left", color=GREY
            )
