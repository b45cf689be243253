"""Combining the members' p(z), with weights that depend on how strange a source is to the training sample.

The members are first multiplied, each to a power. That sharpens p(z) where they agree and removes a peak that
one of them rules out. The product is then mixed with the members themselves, which keeps the tails, and hands a
source over to the templates far from the sample.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from allskyz.estimators.familiarity import Strangeness
from allskyz.pz.grid import Grid

_LARGEST_STRANGENESS = np.array([1.5, 3.0, 1.0, 2.0])


class _Belief(NamedTuple):
    """About a member, before any learning. Terms are a constant, then one for each kind of `Strangeness`."""

    floor: float  # of a bin's probability: it bounds how firmly the member can rule a redshift out
    power: tuple[float, ...]  # before a softplus
    share: tuple[float, ...]  # a logit, against the product's


_BELIEFS = {
    "network": _Belief(2e-6, (0.3, -0.2, -0.3, 0, 0), (-4, 0, 0, 0, 0)),
    "forest": _Belief(1e-4, (-1.7, -4, -0.5, -3, 0), (-4.5, -4, 0, 0, 0)),
    "templates": _Belief(1e-4, (-1.7, 0.4, 0.2, 0, 0), (-4.5, 1, 2.2, 0, 0)),
}
# By power (0) or share (1), member and term. Held-out objects are never as strange as targets can be.
_BOUNDS = {
    (0, "network", 2): (-0.3, None),
    (0, "forest", 1): (None, -4),  # trees do not extrapolate
    (1, "forest", 1): (None, -4),
    (0, "templates", 1): (0, None),
    (1, "templates", 1): (0.3, None),
    (1, "templates", 2): (1.5, None),
}
_DOUBT = 0.7  # how far a term is expected to move


class Evidence(NamedTuple):
    """Held-out predictions, and the truth."""

    densities: Sequence[np.ndarray]  # by member
    strangeness: Strangeness
    z_spec: np.ndarray
    weight: np.ndarray


class Pool(NamedTuple):
    floors: np.ndarray  # by member
    terms: np.ndarray  # (power or share, member, term)

    @classmethod
    def learn(cls, members: Sequence[str], evidence: Sequence[Evidence], grid: Grid) -> "Pool":
        """By maximum likelihood. With strangeness, the templates' share can only grow."""
        from scipy.optimize import minimize

        floors, *assumed = (np.array(part) for part in zip(*map(_BELIEFS.__getitem__, members), strict=True))
        start = cls(floors, np.stack(assumed))
        likelihoods = [_Likelihood(start, part, grid) for part in evidence]
        count = sum(part.weight.sum() for part in evidence)

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            pool = cls(floors, flat.reshape(start.terms.shape))
            moved = (pool.terms - start.terms) / _DOUBT
            values, gradients = zip(*(likelihood(pool) for likelihood in likelihoods), strict=True)
            return ((moved**2).sum() / 2 - sum(values)) / count, (moved / _DOUBT - sum(gradients)).ravel() / count

        bounds = [
            _BOUNDS.get((kind, members[member], term), (None, None))
            for kind, member, term in np.ndindex(start.terms.shape)
        ]
        found = minimize(loss, start.terms.ravel(), jac=True, bounds=bounds, options={"maxiter": 60, "ftol": 1e-6})
        return cls(floors, found.x.reshape(start.terms.shape))

    def weights(self, traits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By member and source: its power in the product, and its share of the mixture."""
        powers, logits = reduce(np.add, (self.terms[..., [term]] * values for term, values in enumerate(traits)))
        odds = np.exp(logits)
        return np.logaddexp(powers, 0).astype(np.float32), (odds / sum(odds, 1)).astype(np.float32)

    def masses(self, densities: Sequence[np.ndarray], strangeness: Strangeness, grid: Grid) -> np.ndarray:
        """Probabilities by source and bin."""
        members, (powers, shares) = _masses(densities, grid), self.weights(_traits(strangeness))
        mixed = _product(self.logs(members), powers) * (1 - reduce(np.add, shares))[:, None]
        for member, share in zip(members, shares, strict=True):
            mixed += share[:, None] * member
        return mixed

    def logs(self, members: np.ndarray) -> np.ndarray:
        return np.log(members + self.floors.astype(np.float32)[:, None, None])


def _traits(strangeness: Strangeness) -> np.ndarray:
    return np.stack([np.ones(len(strangeness.far)), *map(np.minimum, strangeness, _LARGEST_STRANGENESS)])


def _masses(densities: Sequence[np.ndarray], grid: Grid) -> np.ndarray:
    """A member that gave no p(z) says nothing."""
    masses = np.stack(densities) * grid.widths.astype(np.float32)
    masses[np.isnan(masses[:, :, 0])] = 1 / grid.size
    return masses


def _product(logs: np.ndarray, powers: np.ndarray) -> np.ndarray:
    product = logs[0] * powers[0, :, None]
    for member in range(1, len(logs)):
        product += logs[member] * powers[member, :, None]
    product -= product.max(axis=1, keepdims=True)
    np.exp(np.maximum(product, -40, out=product), out=product)
    product /= product.sum(axis=1, keepdims=True)
    return product


class _Likelihood:
    """Of some evidence, in log, with its gradient by a pool's terms."""

    def __init__(self, pool: Pool, evidence: Evidence, grid: Grid) -> None:
        members = _masses(evidence.densities, grid)
        self._truth = np.arange(len(evidence.z_spec)), grid.bins_of(evidence.z_spec)
        self._logs, self._at_truth = pool.logs(members), members[:, *self._truth]
        self._traits, self._weight = _traits(evidence.strangeness), evidence.weight

    def __call__(self, pool: Pool) -> tuple[float, np.ndarray]:
        powers, shares = pool.weights(self._traits)
        product = _product(self._logs, powers)
        from_product, from_members = (1 - shares.sum(axis=0)) * product[self._truth], shares * self._at_truth
        total = from_product + from_members.sum(axis=0, dtype=float) + 1e-6  # a wrong z_spec must not decide
        excess = self._logs[:, *self._truth] - np.einsum("msb,sb->ms", self._logs, product)
        by_power = from_product * excess * -np.expm1(-powers)
        by_share = from_members - shares * (from_product + from_members.sum(axis=0))
        gradient = (np.stack([by_power, by_share]) * self._weight / total) @ self._traits.T
        return float(np.log(total) @ self._weight), gradient
