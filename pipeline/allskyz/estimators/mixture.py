"""A source's redshift columns, from the p(z) of all the objects that may be its host."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from allskyz.estimators.model import Model
from allskyz.photometry.measurements import Photometry
from allskyz.pz.summaries import summarise

_CHUNK_ROWS = 16_384  # enough to repay bringing a tree into the cache
_BEST_ALONE = ("z_phot", "z_conf")
_LEAST_WEIGHT = 1e-35


class Hosts(NamedTuple):
    """Sorted by source, with the best candidate first."""

    photometry: Photometry
    source: np.ndarray
    p_match: np.ndarray | None  # none if the input knows of no rivals
    is_best: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Hosts":
        p_match = None if self.p_match is None else self.p_match[rows]
        return Hosts(self.photometry[rows], self.source[rows], p_match, self.is_best[rows])


def estimate(model: Model, hosts: Hosts, *, keep_pz: bool) -> dict[str, np.ndarray]:
    """One value for each source that has a host here."""
    count = len(hosts.source)
    even = np.linspace(0, count, max(-(-count // _CHUNK_ROWS), 1), endpoint=False).astype(int)
    starts = np.unique(np.searchsorted(hosts.source, hosts.source[even])).tolist() if count else [0]
    chunks = [_estimate(model, hosts.take(slice(*rows)), keep_pz) for rows in pairwise([*starts, count])]
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def _estimate(model: Model, hosts: Hosts, keep_pz: bool) -> dict[str, np.ndarray]:
    (each, further), grid = model.estimate(hosts.photometry), model.estimator.grid
    if hosts.p_match is None:
        return summarise(each, grid) | further | ({"pz": each} if keep_pz else {})
    _, first, source, counts = np.unique(hosts.source, return_index=True, return_inverse=True, return_counts=True)
    weight = np.fmax(hosts.p_match, _LEAST_WEIGHT)
    weight = (weight / np.bincount(source, weight)[source]).astype(np.float32)
    mixed = each[first]
    ambiguous = np.flatnonzero(counts > 1)
    alone = summarise(mixed[ambiguous], grid)
    mixed[ambiguous] *= weight[first[ambiguous], None]
    for place in range(1, counts.max(initial=0)):
        rows = first[counts > place] + place
        mixed[counts > place] += weight[rows, None] * each[rows]

    columns = summarise(mixed, grid) | ({"pz": mixed} if keep_pz else {})
    for name in _BEST_ALONE:
        best = columns[name].copy()
        best[ambiguous] = alone[name]
        columns[f"{name}_best"] = np.where(hosts.is_best[first], best, np.nan)
    for name, values in further.items():
        columns[name] = np.where(hosts.is_best[first], values[first], np.nan)
    return columns
