"""p(z) as the result stores it: 100 quantiles, between which the cumulative probability is linear."""

from typing import Any

import numpy as np

from allskyz.fastmath import kernel, read_only
from allskyz.pz.summaries import QUANTILE_LEVELS

KNOT_LEVELS = np.concatenate([[0], QUANTILE_LEVELS, [1]])


def knots_of(quantiles: np.ndarray, z_max: float) -> np.ndarray:
    """The redshifts at `KNOT_LEVELS`. Each tail goes on at the slope of its last step.

    >>> knots_of(QUANTILE_LEVELS[None], 7)[0, [0, 1, -1]].round(3).tolist()
    [0.0, 0.005, 1.0]
    """
    ends = 1.5 * quantiles[:, [0, -1]] - 0.5 * quantiles[:, [1, -2]]
    return np.clip(np.column_stack([ends[:, 0], quantiles, ends[:, 1]]), 0, z_max, dtype=float)


def cumulative(knots: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The probability up to ascending redshifts, which are of shape (point) or (source, point)."""
    below = np.empty((len(knots), z.shape[-1]))
    _cumulative(read_only(knots), KNOT_LEVELS, read_only(np.atleast_2d(z).astype(float)), below)
    return below


def redshifts_at(knots: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The inverse, for levels of shape (source, point)."""
    place = np.interp(levels, KNOT_LEVELS, np.arange(len(KNOT_LEVELS)))
    left = np.minimum(place.astype(int), len(KNOT_LEVELS) - 2)
    low, high = (np.take_along_axis(knots, left + step, axis=1) for step in (0, 1))
    return low + (place - left) * (high - low)


@kernel
def _cumulative(knots: Any, levels: Any, z: Any, below: Any) -> None:
    for source, own in enumerate(knots):
        passed = 0
        for point, redshift in enumerate(z[source % len(z)]):
            while passed < len(own) and own[passed] <= redshift:
                passed += 1
            if np.isnan(own[0] + redshift):
                below[source, point] = np.nan
            elif 0 < passed < len(own):
                share = (redshift - own[passed - 1]) / (own[passed] - own[passed - 1])
                below[source, point] = levels[passed - 1] + share * (levels[passed] - levels[passed - 1])
            else:
                below[source, point] = passed > 0
