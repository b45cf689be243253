"""Where in the spectrum bands lie, as far as their curves are known."""

from collections.abc import Sequence

import numpy as np

from allskyz.photometry.curves import builtin_curve
from allskyz.photometry.measurements import Curves, Photometry

REFERENCE_ANGSTROM = 7500


def mean_wavelength(curve: np.ndarray) -> float:
    return float(np.trapezoid(curve[:, 1], curve[:, 0]) / np.trapezoid(curve[:, 1] / curve[:, 0], curve[:, 0]))


def wavelengths_of(bands: Sequence[str], curves: Curves) -> np.ndarray:
    """In angstrom, and NaN for a band without a curve."""
    found = (curves.get(band) or builtin_curve(band) for band in bands)
    return np.array([np.nan if curve is None else mean_wavelength(np.asarray(curve)) for curve in found])


def reference_band(photometry: Photometry, curves: Curves) -> int:
    """The band by which a sample's objects are called bright or faint: well filled, and near i."""
    distance = np.abs(np.log(wavelengths_of(photometry.bands, curves) / REFERENCE_ANGSTROM))
    is_psf = np.array([band.endswith("_psf") for band in photometry.bands])
    return int(
        np.argmin(np.nan_to_num(distance, nan=1) + 5 * np.isnan(photometry.flux).mean(axis=1) + is_psf / 10)
    )
