"""The forest as an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from allskyz.errors import AllskyzError
from allskyz.estimators.base import HELD_OUT_ROWS, Estimator, HeldOut, Workshop
from allskyz.estimators.forest.growing import DRAWS_PER_OBJECT, Nursery, grow_batch, in_bag
from allskyz.estimators.forest.nodes import MAX_ROWS, NODE
from allskyz.estimators.forest.votes import vote
from allskyz.estimators.settings import TrainSettings
from allskyz.photometry.colours import Colours
from allskyz.photometry.features import best_filled, columns_used, is_complete, row_pairs, select_features
from allskyz.photometry.magnitudes import (
    Softening,
    compressed,
    draw_streams,
    feature_rows,
    to_blocks,
    typical_sizes,
)
from allskyz.photometry.measurements import Curves, Photometry, TrainingSet
from allskyz.pz.kde import choose_bandwidth, smooth_votes
from allskyz.stored import store

_TREE_ROWS_PER_BATCH = 200_000  # a few seconds of work
_MAX_TREES_PER_BATCH = 25
_TWIN_TREES = 100


@dataclass
class Forest(Estimator):
    settings: TrainSettings
    bands: tuple[str, ...]
    extra_names: tuple[str, ...]
    softening: Softening
    extra_scales: np.ndarray
    imputer: Colours | None
    bandwidth: float
    nodes: np.ndarray
    starts: np.ndarray

    def __post_init__(self) -> None:
        self._streams = draw_streams(self.settings.seed, range(self.settings.trees), self.bands)

    @classmethod
    def columns_used(
        cls, settings: TrainSettings, bands: Sequence[str], extras: Sequence[str], curves: Curves
    ) -> tuple[list[str], list[str]]:
        return columns_used(settings.features, bands, extras)

    @classmethod
    def fit(cls, training: TrainingSet, settings: TrainSettings, workshop: Workshop) -> tuple[Self, HeldOut]:
        training = training.shuffled(settings.seed)
        photometry = training.photometry
        photometry = photometry.only(*columns_used(settings.features, photometry.bands, photometry.extra_names))
        if settings.missing == "drop":
            photometry = photometry.only(*best_filled(photometry))
        row_names = photometry.bands + photometry.extra_names
        if len(row_names) >= MAX_ROWS:
            raise AllskyzError(f"the forest takes at most {MAX_ROWS - 1} bands and features, not {len(row_names)}")
        forest = cls(
            settings,
            photometry.bands,
            photometry.extra_names,
            Softening(typical_sizes(photometry.flux_err), settings.softening == "source"),
            typical_sizes(photometry.extras),
            None if settings.missing == "learn" else Colours.of(photometry),
            settings.bandwidth or 0.0,
            *np.empty((2, 0)),
        )
        per_weight = DRAWS_PER_OBJECT / training.weight.mean()

        def rate(sample: TrainingSet) -> np.ndarray:
            kept = is_complete(forest._own_columns(sample.photometry)) if settings.missing == "drop" else 1
            return per_weight * sample.weight * kept

        def held_out_votes(sample: TrainingSet) -> np.ndarray:
            votes, rates = forest.votes(sample.photometry), rate(sample)
            for tree in range(settings.trees):
                votes[in_bag(sample.photometry.keys, rates, settings.seed, tree), tree] = np.nan
            return votes

        pairs = row_pairs(select_features(settings.features, forest.bands, forest.extra_names), row_names)
        nursery = Nursery(forest.rows(photometry), pairs, training.z_spec, rate(training), photometry.keys)
        store(workshop.folder, "nursery", nursery)
        del nursery
        forest.nodes, forest.starts = _grow(workshop, settings, len(training))
        if settings.bandwidth is None:
            sample = training[:HELD_OUT_ROWS]
            forest.bandwidth = choose_bandwidth(held_out_votes(sample), sample.z_spec, sample.weight, forest.grid)
        return forest, lambda sample: smooth_votes(held_out_votes(sample), forest.bandwidth, forest.grid)

    def twin(self, training: TrainingSet, workshop: Workshop) -> Self:
        """A smaller one, grown on other rows with this one's choices."""
        changes = {"trees": min(self.settings.trees, _TWIN_TREES), "bandwidth": self.bandwidth}
        return self.fit(training, self.settings.model_copy(update=changes), workshop)[0]

    def rows(self, photometry: Photometry) -> np.ndarray:
        """The unperturbed rows whose differences the trees test."""
        return feature_rows(self._prepared(photometry), self.softening)

    def votes(self, photometry: Photometry) -> np.ndarray:
        """Each tree's redshift, of shape (source, tree)."""
        blocks = to_blocks(self._prepared(photometry), self.softening, perturb=self.settings.perturb)
        votes = vote(self.nodes, self.starts, blocks, self._streams)
        return votes.swapaxes(1, 2).reshape(-1, self.settings.trees)[: len(photometry)]

    def pz(self, photometry: Photometry) -> np.ndarray:
        return smooth_votes(self.votes(photometry), self.bandwidth, self.grid)

    def _own_columns(self, photometry: Photometry) -> Photometry:
        return photometry.only(self.bands, self.extra_names)

    def _prepared(self, photometry: Photometry) -> Photometry:
        # scikit-learn takes values within 1e-7 for equal, as all X-ray fluxes in cgs would be.
        photometry = self._own_columns(photometry)
        photometry = replace(photometry, extras=compressed(photometry.extras, self.extra_scales))
        return photometry if self.imputer is None else self.imputer.without_gaps(photometry)


def _grow(workshop: Workshop, settings: TrainSettings, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """All trees' nodes, gathered on disk, and where each tree starts."""
    size = min(max(_TREE_ROWS_PER_BATCH // rows, 1), _MAX_TREES_PER_BATCH)
    batches = [range(start, min(start + size, settings.trees)) for start in range(0, settings.trees, size)]
    sizes, path = [0], workshop.folder / "nodes.bin"
    with path.open("wb") as gathered:
        for part, batch_sizes in workshop.map(partial(grow_batch, workshop.folder, settings), batches, "trees"):
            gathered.write(part.read_bytes())
            sizes += batch_sizes
    return np.memmap(path, NODE, mode="r"), np.cumsum(sizes)
