"""Point estimates, zConf and quantiles of p(z)."""

from typing import Any

import numpy as np

from allskyz.fastmath import inlined, kernel
from allskyz.pz.grid import Grid

CONFIDENCE_WINDOW = 0.06  # half-width, in units of 1 + z
QUANTILE_LEVELS = (np.arange(100) + 0.5) / 100

_NAMED_LEVELS = {
    "z_err95_low": 0.025,
    "z_err68_low": 0.16,
    "z_median": 0.5,
    "z_err68_high": 0.84,
    "z_err95_high": 0.975,
}
_POINT_NAMES = ("z_phot", "z_conf", "z_mean", "z_second", "z_second_conf")
_DROPPED_MANTISSA_BITS = 11
_LOWEST_PEAK = 1e-6  # of the highest: anything lower is rounding


def summarise(density: np.ndarray, grid: Grid) -> dict[str, np.ndarray]:
    """The result's redshift columns, as float32, from p(z) of shape (source, bin). NaN in gives NaN out.

    >>> grid = Grid()
    >>> columns = summarise(np.exp(-0.5 * ((grid.centres[None] - 1) / 0.12) ** 2), grid)
    >>> [round(float(columns[name][0]), 2) for name in ("z_phot", "z_conf", "z_err68_high")]
    [1.0, 0.68, 1.12]
    """
    density = np.ascontiguousarray(density, np.float32)
    points = np.full((len(_POINT_NAMES), len(density)), np.nan, np.float32)
    named = np.full((len(density), len(_NAMED_LEVELS)), np.nan, np.float32)
    quantiles = np.full((len(density), len(QUANTILE_LEVELS)), np.nan, np.float32)
    levels = np.array(list(_NAMED_LEVELS.values()))
    _summarise(density, grid.edges, grid.centres, grid.widths, grid.step, levels, points, named, quantiles)
    # The largest value that survives rounding unchanged, so that no quantile is rounded out of the range.
    top = (np.float32(grid.z_max).view(np.uint32) >> _DROPPED_MANTISSA_BITS) << _DROPPED_MANTISSA_BITS
    bits = np.minimum(quantiles, top.view(np.float32), out=quantiles).view(np.uint32)
    bits += 1 << (_DROPPED_MANTISSA_BITS - 1)
    bits &= ~np.uint32((1 << _DROPPED_MANTISSA_BITS) - 1)
    columns = dict(zip((*_POINT_NAMES, *_NAMED_LEVELS), (*points, *named.T.copy()), strict=True))
    return columns | {"z_quantiles": quantiles}


def peaks(density: np.ndarray, grid: Grid) -> np.ndarray:
    """`z_phot` alone."""
    return _refine_peaks(np.ascontiguousarray(density, np.float32), density.argmax(axis=1), grid.step)


@kernel
def _refine_peaks(density: Any, highest: Any, step: float) -> Any:
    z = np.empty(len(density), np.float32)
    for source, index in enumerate(highest):
        z[source] = _refine_peak(density[source], index, step) if density[source, index] > 0 else np.nan
    return z


@kernel
def _summarise(
    density: Any,
    edges: Any,
    centres: Any,
    widths: Any,
    step: float,
    levels: Any,
    points: Any,
    named: Any,
    quantiles: Any,
) -> None:
    cumulative = np.zeros(len(edges))
    for source in range(len(density)):
        pz = density[source]
        total, moment, peak, highest = 0.0, 0.0, 0, np.float32(0)
        for index in range(len(pz)):
            mass = pz[index] * widths[index]
            total += mass
            moment += mass * centres[index]
            cumulative[index + 1] = total
            if pz[index] > highest:
                peak, highest = index, pz[index]
        if not total > 0:
            continue
        z_phot = _refine_peak(pz, peak, step)
        points[0, source] = z_phot
        points[1, source] = _confidence(z_phot, cumulative, edges, step)
        points[2, source] = moment / total
        second = _second_peak(pz, z_phot, _LOWEST_PEAK * highest, step)
        if second >= 0:
            points[3, source] = z_second = _refine_peak(pz, second, step)
            points[4, source] = _confidence(z_second, cumulative, edges, step)
        _invert(cumulative, edges, levels, named[source])
        _invert(cumulative, edges, QUANTILE_LEVELS, quantiles[source])


@inlined
def _refine_peak(pz: Any, index: int, step: float) -> float:
    """The top of the parabola through a bin and its two neighbours."""
    shift = 0.0
    if 0 < index < len(pz) - 1:
        rise, fall = np.float64(pz[index]) - pz[index - 1], np.float64(pz[index]) - pz[index + 1]
        shift = 0.5 * (rise - fall) / (rise + fall)
    return np.expm1((index + 0.5 + shift) * step)


@inlined
def _second_peak(pz: Any, z_phot: float, floor: float, step: float) -> int:
    """The bin of the highest local maximum outside the zConf window, or -1."""
    best, highest, last = -1, floor, len(pz) - 1
    for index in range(len(pz)):
        height = pz[index]
        if height > highest and (index == 0 or height > pz[index - 1]) and height >= pz[min(index + 1, last)]:
            distance = abs(_refine_peak(pz, index, step) - z_phot)
            if distance >= CONFIDENCE_WINDOW * (1 + z_phot):
                best, highest = index, height
    return best


@inlined
def _confidence(z: float, cumulative: Any, edges: Any, step: float) -> float:
    reach = CONFIDENCE_WINDOW * (1 + z)
    inside = _mass_below(z + reach, cumulative, edges, step) - _mass_below(z - reach, cumulative, edges, step)
    return inside / cumulative[-1]


@inlined
def _mass_below(z: float, cumulative: Any, edges: Any, step: float) -> float:
    z = min(max(z, 0.0), edges[-1])
    index = min(int(np.log1p(z) / step), len(edges) - 2)
    share = (z - edges[index]) / (edges[index + 1] - edges[index])
    return cumulative[index] + share * (cumulative[index + 1] - cumulative[index])


@inlined
def _invert(cumulative: Any, edges: Any, levels: Any, redshifts: Any) -> None:
    """The redshifts at which the cumulative probability reaches each of the ascending `levels`."""
    above = np.searchsorted(cumulative, levels[0] * cumulative[-1])
    for position in range(len(levels)):
        wanted = levels[position] * cumulative[-1]
        while cumulative[above] < wanted:
            above += 1
        share = (wanted - cumulative[above - 1]) / (cumulative[above] - cumulative[above - 1])
        redshifts[position] = edges[above - 1] + share * (edges[above] - edges[above - 1])
