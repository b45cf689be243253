"""Copies of objects as a poorer survey would see them."""

from dataclasses import replace

import numpy as np

from allskyz.photometry.bands import Band, instruments_of
from allskyz.photometry.measurements import Photometry

_SHALLOWEST = 4  # times the errors


def with_errors(photometry: Photometry, errors: np.ndarray, rng: np.random.Generator) -> Photometry:
    """Noise is added where the new errors are the larger."""
    added = np.sqrt(np.maximum(errors - photometry.flux_err, 0)) * np.sqrt(errors + photometry.flux_err)
    noise = rng.standard_normal(errors.shape, np.float32)
    return replace(photometry, flux=photometry.flux + added * noise, flux_err=errors)


def shallower(photometry: Photometry, share: float, rng: np.random.Generator) -> Photometry:
    """For a share of the objects: all instruments alike, or each by a factor of its own."""
    instruments = instruments_of(photometry.bands)
    powers = rng.random((instruments.max() + 1, len(photometry)), np.float32)
    powers = np.where(_chosen(0.6, rng, len(photometry)), powers[0], powers) * _chosen(share, rng, len(photometry))
    return with_errors(photometry, photometry.flux_err * (_SHALLOWEST**powers)[instruments], rng)


def without_surveys(photometry: Photometry, share: float, rng: np.random.Generator) -> Photometry:
    """A share of the objects lose an instrument, several, one of its measures, or some bands. None loses all."""
    count, instruments = len(photometry), instruments_of(photometry.bands)
    measures = [f"{band.instrument} {band.measure}" for band in map(Band.parse, photometry.bands)]
    way = rng.random(count)
    several = _chosen(0.3, rng, instruments.max() + 1, count)[instruments] & (way < 0.15)
    gone = np.where(way < 0.7, _one_of(instruments, rng, count) | several, False)
    gone |= _one_of(np.unique(measures, return_inverse=True)[1], rng, count) & (way > 0.9)
    observed = np.isfinite(photometry.flux)
    gone &= (observed & ~gone).any(axis=0)
    gone |= _chosen(0.2, rng, *gone.shape) & ~gone.any(axis=0)
    return photometry.blanked(gone & (observed & ~gone).any(axis=0) & _chosen(share, rng, count))


def without_extras(photometry: Photometry, share: float, rng: np.random.Generator) -> Photometry:
    def thinned(rows: np.ndarray) -> np.ndarray:
        return np.where(
            _chosen(share / 2, rng, *rows.shape) | _chosen(share / 2, rng, rows.shape[1]), np.nan, rows
        )

    return replace(photometry, extras=thinned(photometry.extras), facts=thinned(photometry.facts))


def _chosen(share: float, rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.random(shape, np.float32) < share


def _one_of(groups: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    return groups[:, None] == rng.integers(groups.max() + 1, size=count)
