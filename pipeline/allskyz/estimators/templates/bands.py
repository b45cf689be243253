"""Which bands a template fit uses, and how far it trusts them before it has learned."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from allskyz.errors import AllskyzError
from allskyz.estimators.templates.spectra import EDGES
from allskyz.photometry.bands import Band, instruments_of
from allskyz.photometry.curves import builtin_curve, has_builtin_curve
from allskyz.photometry.measurements import Curves
from allskyz.photometry.wavelengths import REFERENCE_ANGSTROM, mean_wavelength, wavelengths_of

SMALLEST_FLOOR = 0.002  # below it float32 could not tell the models apart

# Best for a galaxy's colours first. Any other measure comes before those of a point source.
_MEASURES = ("model", "", "auto", "cmodel", "kron", "petro", "forced", "catwise", "allwise")
# Relative errors by observed angstrom. Templates are least sure in the ultraviolet and where dust shines.
_FLOORS = (
    (1500, 0.25), (2500, 0.2), (3600, 0.12), (4700, 0.05), (9000, 0.04), (22000, 0.05), (46000, 0.07),
    (80000, 0.3), (120000, 0.5),
)  # fmt: skip
_APERTURE_SCATTER = 0.16
_SAME_WAVELENGTH = 0.08
_LONGEST_ANGSTROM = EDGES[-1] / 1.5


class Errors(NamedTuple):
    """Relative to the flux, for each band."""

    floor: np.ndarray
    aperture: np.ndarray  # shared by the bands of an instrument


def usable_bands(names: Sequence[str], curves: Curves) -> list[str]:
    """One measure of each filter that has a curve."""

    def rank(band: Band) -> tuple[bool, int, str]:
        return band.measure == "psf", (*_MEASURES, band.measure).index(band.measure), band.name

    known = [Band.parse(name) for name in names if name in curves or has_builtin_curve(name)]
    best = {band.passband: band.name for band in sorted(known, key=rank, reverse=True)}
    if len(best) < 2:
        raise AllskyzError(
            f"template fitting needs two filters with curves, and finds {len(best)} among {', '.join(names)}; "
            "a survey description can give a band its 'curve'"
        )
    return sorted(best.values())


def bands_within_reach(names: Sequence[str], curves: Curves) -> list[str]:
    """For methods that can do without templates: `usable_bands`, or none where those would be refused."""
    angstrom = wavelengths_of(names, curves)
    known = [name for name, wavelength in zip(names, angstrom, strict=True) if wavelength <= _LONGEST_ANGSTROM]
    return usable_bands(known, curves) if len({Band.parse(name).passband for name in known}) > 1 else []


def curve_of(band: str, curves: Curves) -> np.ndarray:
    curve = np.array(curves[band] if band in curves else builtin_curve(band))
    if mean_wavelength(curve) > _LONGEST_ANGSTROM:
        raise AllskyzError(f"band '{band}' lies beyond the templates' end at 30 microns; drop it in a description")
    return curve


def by_nearness_to_reference(angstrom: np.ndarray) -> np.ndarray:
    """The bands in the order in which they may give the prior's magnitude."""
    return np.argsort(np.abs(np.log(angstrom / REFERENCE_ANGSTROM)), kind="stable")


def assumed_errors(bands: Sequence[str], angstrom: np.ndarray) -> Errors:
    """The instrument with the most optical bands sets the scale, so it has no aperture offset."""
    at, floors = np.array(_FLOORS).T
    instruments, nearest = instruments_of(bands), by_nearness_to_reference(angstrom)
    optical = Counter(instruments[band] for band in nearest if 3000 < angstrom[band] < 11000 or band == nearest[0])
    main = optical.most_common(1)[0][0]
    # Bands that overlap share the templates' error, so together they must not weigh more than one.
    overlapping = np.exp(-0.5 * (np.log(angstrom[:, None] / angstrom) / _SAME_WAVELENGTH) ** 2).sum(axis=1)
    return Errors(
        np.interp(np.log(angstrom), np.log(at), floors) * np.sqrt(overlapping),
        _APERTURE_SCATTER * (instruments != main),
    )
