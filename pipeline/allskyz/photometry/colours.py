"""A sample's magnitudes as one multivariate normal, which weighs each measurement by its error.

Filtering replaces an object's magnitudes by their expectation under that normal, given the measurements.
A precise band stays as it is, a noisy one moves towards what the others imply, and a missing one is imputed
from them. No redshift enters.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from allskyz.fastmath import kernel, read_only
from allskyz.linear import product
from allskyz.photometry.magnitudes import POGSON, ZERO_POINT, Softening, feature_rows, typical_sizes
from allskyz.photometry.measurements import Photometry

_FITTED_ROWS = 3000
_ROUNDS = 12  # of expectation maximisation, where bands are missing
_UNKNOWN_VARIANCE = 1e4
_LEAST_SPREAD = 0.03  # mag: whitening stretches no colour that is narrower
_LANES = 64


class Colours(NamedTuple):
    softening: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    whitening: np.ndarray

    @classmethod
    def of(cls, sample: Photometry) -> "Colours":
        """The sample is in a random order."""
        softening, identity = typical_sizes(sample.flux_err), np.eye(len(sample.bands))
        magnitudes = feature_rows(sample, Softening(softening))[: len(identity)].T.astype(float)
        observed = np.isfinite(magnitudes)
        # The first objects of each band, so that a rare one has some too.
        rows = (observed & (np.cumsum(observed, axis=0) <= _FITTED_ROWS)).any(axis=1)
        rows &= np.cumsum(rows) % (rows.sum() // (2 * _FITTED_ROWS) + 1) == 0
        magnitudes, observed = np.nan_to_num(magnitudes[rows]), observed[rows]
        mean = (magnitudes.sum(axis=0) + 1e-6 * magnitudes[observed].mean()) / (observed.sum(axis=0) + 1e-6)
        noise, covariance = np.where(observed, 1e-5, _UNKNOWN_VARIANCE)[:, :, None] * identity, identity + 1
        for _ in range(1 if observed.all() else _ROUNDS):
            gain = covariance @ np.linalg.inv(covariance + noise)
            expected = (gain @ ((magnitudes - mean) * observed)[:, :, None])[:, :, 0]
            covariance = np.cov(expected.T, bias=True) + (covariance - gain @ covariance).mean(axis=0)
            mean = mean + expected.mean(axis=0)
        covariance = (covariance + covariance.T) / 2 + 1e-4 * identity
        variances, axes = np.linalg.eigh(covariance)
        return cls(softening, mean, covariance, (axes / np.sqrt(variances + _LEAST_SPREAD**2)).T)

    def errors(self, photometry: Photometry) -> np.ndarray:
        """Of the magnitudes, and NaN where not observed."""
        return np.minimum(
            POGSON * photometry.flux_err / np.hypot(photometry.flux, 2 * self.softening[:, None]), 50
        )

    def filtered(self, photometry: Photometry, *, weigh: bool = True) -> np.ndarray:
        """Magnitudes less their means, by band and object. Without `weigh`, only the missing ones change."""
        offsets = feature_rows(photometry, Softening(self.softening))[: len(self.mean)] - self.mean[:, None]
        observed = np.isfinite(offsets)
        variance = np.where(observed, self.errors(photometry) ** 2 * weigh, _UNKNOWN_VARIANCE)
        arrays = np.where(observed, offsets, 0), variance.astype(float), self.covariance
        return _filter(*map(read_only, arrays))

    def whitened(self, filtered: np.ndarray) -> np.ndarray:
        """Uncorrelated and of unit size, with long tails drawn in."""
        return 3 * np.arcsinh(product(self.whitening, filtered) / 3)

    def without_gaps(self, photometry: Photometry) -> Photometry:
        """Missing fluxes are imputed, with the band's typical error."""
        softening, missing = self.softening[:, None], np.isnan(photometry.flux)
        magnitudes = self.filtered(photometry, weigh=False) + self.mean[:, None]
        flux = 2 * softening * np.sinh(np.clip((ZERO_POINT - magnitudes) / POGSON - np.log(softening), -40, 40))
        return replace(
            photometry,
            flux=np.where(missing, flux.astype(np.float32), photometry.flux),
            flux_err=np.where(missing, softening, photometry.flux_err),
        )


@kernel
def _filter(offsets: Any, variance: Any, covariance: Any) -> Any:
    """x - N (C + N)^-1 x, by a Cholesky factorisation for each object, many side by side."""
    bands, count = offsets.shape
    filtered = np.empty((bands, count), np.float32)
    # A last row holds x, so that factorising also does the forward substitution.
    factor = np.empty((bands + 1, bands, _LANES))
    for start in range(0, count, _LANES):
        lanes = min(_LANES, count - start)
        for i in range(bands + 1):
            for j in range(min(i + 1, bands)):
                cell = factor[i, j]
                for lane in range(lanes):
                    cell[lane] = offsets[j, start + lane] if i == bands else covariance[i, j]
                for k in range(j):
                    for lane in range(lanes):
                        cell[lane] -= factor[i, k, lane] * factor[j, k, lane]
                if i == j:
                    for lane in range(lanes):
                        cell[lane] = 1 / np.sqrt(cell[lane] + variance[i, start + lane])
                else:
                    for lane in range(lanes):
                        cell[lane] *= factor[j, j, lane]
        solved = factor[bands]
        for i in range(bands - 1, -1, -1):
            for k in range(i + 1, bands):
                for lane in range(lanes):
                    solved[i, lane] -= factor[k, i, lane] * solved[k, lane]
            for lane in range(lanes):
                solved[i, lane] *= factor[i, i, lane]
                filtered[i, start + lane] = offsets[i, start + lane] - variance[i, start + lane] * solved[i, lane]
    return filtered
