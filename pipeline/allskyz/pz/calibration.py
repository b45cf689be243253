"""Reshaping p(z) so that the truth's cumulative probability, the PIT, is uniform on held-out objects."""

from typing import Any

import numpy as np

from allskyz.fastmath import kernel, read_only
from allskyz.pz.grid import Grid

_LEVELS = (np.arange(512) + 0.5) / 512
_ORDER = 6  # of the polynomial, low enough to put no peak into a p(z)
_IMAGINED_OBJECTS = 150  # that are uniform


def pit(density: np.ndarray, z_spec: np.ndarray, grid: Grid) -> np.ndarray:
    """The probability below each true redshift."""
    below = np.clip((z_spec[:, None] - grid.edges[:-1]) / grid.widths, 0, 1)
    return (density * below) @ grid.widths


def learn_reshaping(levels: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A smooth estimate of the PIT's density, as a table.

    >>> learn_reshaping(np.linspace(0, 1, 2001), np.ones(2001)).round(1)[::128].tolist()
    [1.0, 1.0, 1.0, 1.0]
    """
    basis, seen = (np.polynomial.legendre.legvander(2 * at - 1, _ORDER)[:, 1:] for at in (_LEVELS, levels))
    effective = weight.sum() ** 2 / (weight**2).sum()
    wanted = weight @ seen / weight.sum() * effective / (effective + _IMAGINED_OBJECTS)
    coefficients = np.zeros(_ORDER)
    for _ in range(40):  # damped Newton steps to the exponential family with these moments
        shares = np.exp(basis @ coefficients)
        shares /= shares.sum()
        step = np.linalg.solve(np.cov(basis.T, aweights=shares, bias=True), wanted - shares @ basis)
        coefficients += step / max(np.abs(step).max(), 1)
    return (shares * len(shares)).astype(np.float32)


def reshape(masses: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Scale each bin, in place, by the table's value at its cumulative probability. Rows sum to one."""
    _reshape(masses, read_only(table))
    return masses


@kernel
def _reshape(masses: Any, table: Any) -> None:
    last = len(table) - 1
    for row in masses:
        below = 0.0
        for index, mass in enumerate(row):
            place = min(max((below + mass / 2) * len(table) - 0.5, 0.0), last - 1e-6)
            left = int(place)
            row[index] = mass * (table[left] + (place - left) * (table[left + 1] - table[left]))
            below += mass
