"""Scores of point estimates against known redshifts."""

from typing import NamedTuple

import numpy as np

OUTLIER_LIMIT = 0.15
MAD_TO_SIGMA = 1.4826


class Scores(NamedTuple):
    """With d = (z_phot - z_spec) / (1 + z_spec): 1.4826 median |d|, the share with |d| > 0.15, median d."""

    sources: int
    nmad: float
    outlier_share: float
    bias: float

    def __str__(self) -> str:
        return (
            f"NMAD {self.nmad:.4f}, outliers {self.outlier_share:.1%}, "
            f"bias {self.bias:+.4f} ({self.sources:,} sources)"
        )


def score(z_phot: np.ndarray, z_spec: np.ndarray) -> Scores:
    """Score redshifts. A source with no estimate (NaN) counts as an outlier.

    >>> print(score(np.array([1.0, 1.02, np.nan]), np.array([1.0, 1.0, 1.0])))
    NMAD 0.0148, outliers 33.3%, bias +0.0050 (3 sources)
    """
    z_spec = np.asarray(z_spec, float)
    residual = (np.asarray(z_phot, float) - z_spec) / (1 + z_spec)
    miss = np.where(np.isnan(residual), np.inf, np.abs(residual))
    nmad = MAD_TO_SIGMA * float(np.median(miss))
    return Scores(len(miss), nmad, float(np.mean(miss > OUTLIER_LIMIT)), float(np.nanmedian(residual)))


def point_loss(z_phot: np.ndarray, z_spec: np.ndarray) -> np.ndarray:
    """For choosing between settings: smooth, and it falls with both the scatter and the outliers."""
    miss = np.fmin(np.abs(z_phot - z_spec) / (1 + z_spec), 2 * OUTLIER_LIMIT)
    return np.log(miss + 0.01)
