"""Widening p(z) by a Gaussian in log(1 + z)."""

from typing import Any

import numpy as np

from allskyz.fastmath import fma, kernel
from allskyz.pz.grid import Grid

_TRIED_SIGMAS = (0.0, 0.004, 0.008, 0.012, 0.016, 0.024, 0.032)
_LEAST_DENSITY = 1e-3  # so that outliers do not decide


def blur(density: np.ndarray, sigma: float, grid: Grid) -> np.ndarray:
    """What would leave the range is reflected back into it."""
    if sigma == 0:
        return density
    reach, widths = int(3.5 * sigma / grid.step) + 1, grid.widths.astype(np.float32)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) * grid.step / sigma) ** 2)
    mirrored = np.pad(np.arange(grid.size), reach, "symmetric")
    return _convolve(np.ascontiguousarray(density), widths, mirrored, (taps / taps.sum()).astype(np.float32))


def choose_blur(density: np.ndarray, z_spec: np.ndarray, grid: Grid) -> float:
    """The one with the best log score on held-out objects."""
    truth = np.arange(len(z_spec)), grid.bins_of(z_spec)
    return max(_TRIED_SIGMAS, key=lambda sigma: np.log(blur(density, sigma, grid)[truth] + _LEAST_DENSITY).mean())


@kernel
def _convolve(density: Any, widths: Any, mirrored: Any, taps: Any) -> Any:
    blurred, masses = np.zeros_like(density), np.empty(len(mirrored), np.float32)
    for source in range(len(density)):
        row = blurred[source]
        for place, index in enumerate(mirrored):
            masses[place] = density[source, index] * widths[index]
        for shift, tap in enumerate(taps):
            shifted = masses[shift:]
            for index in range(len(row)):
                row[index] = fma(shifted[index], tap, row[index])
        row /= widths
    return blurred
