"""The common redshift grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

TARGET_STEP = 0.004


@dataclass(frozen=True)
class Grid:
    """Bins from 0 to `z_max`, uniform in log(1 + z). A p(z) is a density per unit z in each bin.

    >>> grid = Grid(7.0)
    >>> grid.size, float(grid.edges[0]), float(grid.edges[-1])
    (520, 0.0, 7.0)
    """

    z_max: float = 7.0

    @property
    def size(self) -> int:
        return round(float(np.log1p(self.z_max)) / TARGET_STEP)

    @property
    def step(self) -> float:
        """A bin's width in log(1 + z)."""
        return float(np.log1p(self.z_max)) / self.size

    @cached_property
    def edges(self) -> np.ndarray:
        return np.append(np.expm1(np.arange(self.size) * self.step), self.z_max)

    @cached_property
    def centres(self) -> np.ndarray:
        return np.expm1((np.arange(self.size) + 0.5) * self.step)

    @cached_property
    def widths(self) -> np.ndarray:
        return np.diff(self.edges)

    def density_of(self, masses: np.ndarray) -> np.ndarray:
        """p(z) from float32 weights by source and bin, which it overwrites."""
        masses /= masses.sum(axis=1, keepdims=True)
        masses /= self.widths.astype(np.float32)
        return masses

    def bins_of(self, z: np.ndarray) -> np.ndarray:
        return np.clip(np.searchsorted(self.edges, z) - 1, 0, self.size - 1)
