"""Searching settings and sets of columns by cross-validation, with dask-ml."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from dask_ml.model_selection import GridSearchCV
from sklearn.base import BaseEstimator

from allskyz.estimators.base import Workshop
from allskyz.estimators.model import ESTIMATORS
from allskyz.estimators.network.estimator import Network
from allskyz.estimators.settings import MEMBERS, TrainSettings
from allskyz.estimators.templates.bands import bands_within_reach
from allskyz.photometry.bands import Band
from allskyz.photometry.measurements import TrainingSet
from allskyz.pz.metrics import point_loss
from allskyz.pz.summaries import peaks
from allskyz.stored import fetch, store

log = logging.getLogger(__name__)

_ROWS, _FOLDS = 20_000, 3
_CHOICES: dict[str, dict[str, list[Any]]] = {
    "network": {"width": [64, 192], "shift": [False]},
    "forest": {"min_leaf": [1, 4, 8], "splits": ["best"], "perturb": [False]},
    "templates": {"rescale_errors": [False], "magnitude_prior": [False]},
    # These choose their own settings in every training, so only their columns are searched.
    "knn": {},
    "mlpqna": {},
}
_LEAST_GAIN = 0.01  # in `point_loss`, about a hundredth of the scatter. Less is as likely to be chance


def tune(
    training: TrainingSet, settings: TrainSettings, folder: Path, scheduler: Callable[..., Any]
) -> TrainSettings:
    """One change at a time is tried, and then the gains are added up for as long as they do add up.

    Settings that were given stay. The columns of a blend are chosen by its networks.
    """
    store(folder, "sample", training.shuffled(settings.seed)[:_ROWS])
    methods = list(MEMBERS) if settings.method == "blend" else [settings.method]
    if not bands_within_reach(training.photometry.bands, training.curves):
        methods = [method for method in methods if method != "templates"]
    for method in methods:
        changes = [
            {name: value}
            for name, values in _CHOICES[method].items()
            if name not in settings.changed()
            for value in values
        ]
        if method == methods[0] and settings.features in ("auto", "magnitudes"):
            changes += [{"without": (*settings.without, name)} for name in _dispensable(training, method)]
        best = _search(_Trial(str(folder), method, settings), changes, min(len(training), _ROWS), scheduler)
        log.info(
            f"Tuned {method}: " + (", ".join(f"{name} = {value}" for name, value in best.items()) or "no change")
        )
        settings = settings.model_copy(update=best)
    return settings


def _dispensable(training: TrainingSet, method: str) -> list[str]:
    """Further features, and instruments without which three filters remain."""
    photometry = training.photometry
    names = bands_within_reach(photometry.bands, training.curves) if method == "templates" else photometry.bands
    bands = list(map(Band.parse, names))
    instruments = sorted({band.instrument or band.name for band in bands})
    spare = [
        name for name in instruments if len({b.passband for b in bands if name not in (b.instrument, b.name)}) > 2
    ]
    return spare + list(photometry.extra_names)


def _search(trial: "_Trial", changes: list[dict[str, Any]], rows: int, scheduler: Any) -> dict[str, Any]:
    def scores(candidates: list[dict[str, Any]]) -> np.ndarray:
        search = GridSearchCV(
            trial, {"changes": candidates}, cv=_FOLDS, refit=False, scheduler=scheduler, iid=False
        )
        return search.fit(np.arange(rows)[:, None]).cv_results_["mean_test_score"]

    plain, *others = scores([{}, *changes])
    gains = [changes[index] for index in np.argsort(others)[::-1] if others[index] > plain + _LEAST_GAIN]
    stacked = gains[:1]
    for change in gains[1:]:
        dropped = dict.fromkeys([*stacked[-1].get("without", ()), *change.get("without", ())])
        stacked.append(change | stacked[-1] | ({"without": tuple(dropped)} if dropped else {}))
    return stacked[int(np.argmax(scores(stacked))) if len(stacked) > 1 else 0] if stacked else {}


class _Trial(BaseEstimator):
    """An estimator as scikit-learn sees one. Its inputs are row numbers, so that tasks carry no data."""

    def __init__(self, folder: str, method: str, settings: TrainSettings, changes: Any = None) -> None:
        self.folder, self.method, self.settings, self.changes = folder, method, settings, changes

    def fit(self, rows: np.ndarray, _targets: None = None) -> Self:
        self.rows_ = rows[:, 0]  # training waits for `score`, so that no model passes between workers
        return self

    def score(self, rows: np.ndarray, _targets: None = None) -> float:
        settings = self.settings.model_copy(update=self.changes)
        sample = settings.narrowed(fetch(Path(self.folder), "sample", TrainingSet))
        training, held_out = sample[self.rows_], sample[rows[:, 0]]
        if len({Band.parse(name).passband for name in sample.photometry.bands}) < 2 and self.changes:
            return -np.inf
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            workshop = Workshop(Path(scratch))
            if self.method == "network":
                estimator: Any = Network.small(training, settings, workshop)
            else:
                estimator = ESTIMATORS[self.method].fit(training, settings, workshop)[0]
            z_phot = peaks(estimator.pz(held_out.photometry), estimator.grid)
        return -float(np.average(point_loss(z_phot, held_out.z_spec), weights=held_out.weight))
