"""What a report needs of all a result's rows, in a size that does not grow with them."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from allskyz.catalog.result import Flag
from allskyz.catalog.standard import HEALPIX, numbers
from allskyz.keyed import id_keys, label_key, rekey
from allskyz.matching.cells import shift_to
from allskyz.results.science import stack_nz

SHARE_EDGES = np.linspace(0, 1, 21)
SECURE_CONFIDENCE = 0.7
_FINEST_ORDER, _MOST_CELLS = 13, 50_000
# Name, flags that it must have, flags that it must not, and the range of z_phot.
_EXAMPLES = (
    ("nearby", 0, Flag.DOUBTFUL, (0, 0.4)),
    ("further", 0, Flag.DOUBTFUL, (0.4, 1)),
    ("distant", 0, Flag.DOUBTFUL, (1.5, np.inf)),
    ("two peaks", Flag.MULTIPLE_PEAKS, 0, (0, np.inf)),
)


class SkyCounts(NamedTuple):
    order: int
    cells: np.ndarray
    counts: np.ndarray

    def at(self, order: int) -> "SkyCounts":
        cells, which = np.unique(self.cells >> 2 * (self.order - order), return_inverse=True)
        return SkyCounts(order, cells, np.bincount(which, self.counts))

    def within(self, most_cells: float) -> "SkyCounts":
        counts = self.at(self.order)
        while len(counts.cells) > most_cells and counts.order:
            counts = counts.at(counts.order - 1)
        return counts

    def plus(self, other: "SkyCounts") -> "SkyCounts":
        order = min(self.order, other.order)
        cells = [part.cells >> 2 * (part.order - order) for part in (self, other)]
        both = SkyCounts(order, np.concatenate(cells), np.append(self.counts, other.counts))
        return both.within(_MOST_CELLS) if len(both.cells) > 2 * _MOST_CELLS else both


class Example(NamedTuple):
    rank: int  # by a hash of the id, so that no tiling changes the choice
    row: pa.Table


class Census(NamedTuple):
    counts: Counter[str]  # of sources, of redshifts, and by flag
    sky: SkyCounts
    curves: dict[str, np.ndarray]  # histograms
    examples: dict[str, Example]

    @classmethod
    def of(cls, rows: pa.Table, z_edges: np.ndarray) -> "Census":
        flags, z_phot, z_conf = rows["flags"].to_numpy(), numbers(rows, "z_phot"), numbers(rows, "z_conf")
        is_hosted = np.isfinite(z_phot) & (flags & (Flag.LOW_P_ANY | Flag.EXTENDED) == 0)
        is_secure = is_hosted & (flags & Flag.DOUBTFUL == 0) & (z_conf > SECURE_CONFIDENCE)
        counts = {"sources": len(rows), "redshifts": np.isfinite(z_phot).sum(), "secure": is_secure.sum()}
        counts |= {str(flag.name): np.count_nonzero(flags & flag) for flag in Flag}
        curves = {
            "stack": stack_nz(rows, z_edges),
            "z_phot": np.histogram(z_phot[is_hosted], z_edges)[0],
            "secure": np.histogram(z_phot[is_secure], z_edges)[0],
            "p_any": np.histogram(numbers(rows, "p_any"), SHARE_EDGES)[0],
            "z_conf": np.histogram(np.minimum(z_conf, 1), SHARE_EDGES)[0],
        }
        ranks, examples = rekey(id_keys(rows["id"]), label_key("example")), {}
        for name, needed, barred, (low, high) in _EXAMPLES:
            fits = np.flatnonzero(
                is_hosted & (flags & (needed | barred) == needed) & (low < z_phot) & (z_phot <= high)
            )
            if len(fits):
                best = fits[ranks[fits].argmin()]
                examples[name] = Example(int(ranks[best]), rows.take([best]))
        sky = SkyCounts(_FINEST_ORDER, rows[HEALPIX].to_numpy() >> shift_to(_FINEST_ORDER), np.ones(len(rows)))
        return cls(
            Counter({name: int(count) for name, count in counts.items()}),
            sky.within(_MOST_CELLS),
            curves,
            examples,
        )

    def plus(self, other: "Census") -> "Census":
        examples = {
            name: min(found, key=lambda example: example.rank)
            for name, *_ in _EXAMPLES
            if (found := [part.examples[name] for part in (self, other) if name in part.examples])
        }
        curves = {name: curve + other.curves[name] for name, curve in self.curves.items()}
        return Census(self.counts + other.counts, self.sky.plus(other.sky), curves, examples)
