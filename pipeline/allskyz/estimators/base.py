"""The interface that every estimator has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from allskyz.estimators.settings import TrainSettings
from allskyz.keyed import folds_of
from allskyz.photometry.measurements import Curves, Photometry, TrainingSet
from allskyz.pz.grid import Grid

HELD_OUT_ROWS = 10_000  # enough for any choice that is made out of fold

# p(z) of training objects, or of altered copies with the same keys, from parts that never saw them.
HeldOut = Callable[[TrainingSet], np.ndarray]


def _map_here(function: Callable[[Any], Any], items: Sequence[Any], _label: str, step: str) -> Iterable[Any]:
    return map(function, items)


class Workshop(NamedTuple):
    """Where an estimator is fitted. It may use the folder until it is saved.

    `runner` is like `Cluster.map`. It may run tasks on other machines, which see the folder.
    """

    folder: Path
    runner: Callable[..., Iterable[Any]] = _map_here

    def corner(self, name: str) -> "Workshop":
        return self._replace(folder=self.folder / name)

    def map(self, function: Callable[[Any], Any], items: Sequence[Any], what: str) -> Iterable[Any]:
        return self.runner(function, items, f"Train {what}", step=str(self.folder / what))


class Estimator(ABC):
    """A dataclass that `allskyz.stored` can keep. A source's p(z) depends on that source and on it alone."""

    settings: TrainSettings
    needs_spectra = True  # or else it can be fitted to no rows, and keeps bands that no row has

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.settings.z_max)

    @classmethod
    def columns_used(
        cls, settings: TrainSettings, bands: Sequence[str], extras: Sequence[str], curves: Curves
    ) -> tuple[list[str], list[str]]:
        """Of an input's bands and `feature_*` columns, sorted."""
        return sorted(bands), sorted(extras)

    @classmethod
    @abstractmethod
    def fit(cls, training: TrainingSet, settings: TrainSettings, workshop: Workshop) -> tuple[Self, HeldOut]:
        """Learn, whatever the order of the rows."""

    @abstractmethod
    def pz(self, photometry: Photometry) -> np.ndarray:
        """Densities per unit z, of shape (source, bin), for photometry with the training set's columns."""

    def estimate(self, photometry: Photometry) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """p(z), and any further columns for the result."""
        return self.pz(photometry), {}

    def typical_objects(self) -> Photometry:
        """What stands for the training set in the unit check, where an estimator was fitted to no rows."""
        raise NotImplementedError


def by_fold(parts: Sequence[Estimator], seed: int) -> HeldOut:
    """Part k never saw fold k."""

    def held_out(sample: TrainingSet) -> np.ndarray:
        fold = folds_of(sample.photometry.keys, len(parts), seed)
        density = np.empty((len(sample), parts[0].grid.size), np.float32)
        for number, part in enumerate(parts):
            density[fold == number] = part.pz(sample.photometry[fold == number])
        return density

    return held_out
