"""The k nearest neighbours of Norris et al. 2019, in normalised colours. Their redshifts are votes for p(z)."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self, get_args

import numpy as np

from allskyz.estimators.base import Estimator, HeldOut, Workshop
from allskyz.estimators.settings import Distance, TrainSettings
from allskyz.linear import product
from allskyz.photometry.completing import Completer
from allskyz.photometry.measurements import Photometry, TrainingSet
from allskyz.photometry.wavelengths import wavelengths_of
from allskyz.pz.kde import choose_bandwidth, smooth_votes
from allskyz.pz.metrics import point_loss
from allskyz.pz.summaries import peaks

_TRIED_COUNTS = (3, 5, 7, 10, 15, 22, 33, 50)
_TRIAL_ROWS = 3000
_TRIAL_BANDWIDTH = 0.14


@dataclass
class Neighbours(Estimator):
    settings: TrainSettings
    completer: Completer
    transform: np.ndarray  # from magnitudes and extra features to the space that is searched
    distance: str
    count: int
    bandwidth: float
    points: np.ndarray
    keys: np.ndarray
    z_spec: np.ndarray

    @classmethod
    def fit(cls, training: TrainingSet, settings: TrainSettings, workshop: Workshop) -> tuple[Self, HeldOut]:
        training = training.shuffled(settings.seed)
        photometry, sample = training.photometry, training[:_TRIAL_ROWS]
        completer = Completer.of(photometry)
        values = completer.rows(photometry)
        counts = sorted({min(k, len(training) - 1) for k in _given(settings.neighbours, _TRIED_COUNTS)})

        trials = []
        for distance in _given(settings.distance, get_args(Distance)):
            transform = _normalising(values, _to_colours(training), distance)
            space = transform, distance, counts[-1], 0.0, product(transform, values).T.copy()
            knn = cls(settings, completer, *space, photometry.keys, training.z_spec)
            votes = knn.votes(sample.photometry, held_out=True)
            for count in counts:
                z_phot = peaks(smooth_votes(votes[:, :count], _TRIAL_BANDWIDTH, knn.grid), knn.grid)
                trials.append((point_loss(z_phot, sample.z_spec) @ sample.weight, knn, votes[:, :count]))
        _, best, votes = min(trials, key=lambda trial: trial[0])
        best.count, best.bandwidth = (
            votes.shape[1],
            choose_bandwidth(votes, sample.z_spec, sample.weight, best.grid),
        )
        smooth = partial(smooth_votes, bandwidth=best.bandwidth, grid=best.grid)
        return best, lambda rows: smooth(best.votes(rows.photometry, held_out=True))

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points, leafsize=32)

    def votes(self, photometry: Photometry, *, held_out: bool = False) -> np.ndarray:
        """The neighbours' redshifts, nearest first. With `held_out`, an object is not its own neighbour."""
        points = product(self.transform, self.completer.rows(photometry)).T
        places = np.arange(1, self.count + held_out + 1)
        nearest = self._tree.query(points, places, p=1 if self.distance == "manhattan" else 2)[1]
        if held_out:
            others_first = np.argsort(self.keys[nearest] == photometry.keys[:, None], axis=1, kind="stable")
            nearest = np.take_along_axis(nearest, others_first[:, :-1], axis=1)
        return self.z_spec[nearest]

    def pz(self, photometry: Photometry) -> np.ndarray:
        return smooth_votes(self.votes(photometry), self.bandwidth, self.grid)


def _given(setting: Any, otherwise: tuple[Any, ...]) -> tuple[Any, ...]:
    return otherwise if setting is None else (setting,)


def _to_colours(training: TrainingSet) -> np.ndarray:
    """The matrix that takes each magnitude from the next in wavelength, and keeps the extra features."""
    photometry = training.photometry
    order = np.argsort(wavelengths_of(photometry.bands, training.curves), kind="stable")
    identity = np.eye(len(order) + len(photometry.extra_names))
    colours = np.diff(identity[order], axis=0) if len(order) > 1 else identity[:1]
    return np.concatenate([colours, identity[len(order) :]])


def _normalising(values: np.ndarray, to_colours: np.ndarray, distance: str) -> np.ndarray:
    colours = to_colours @ values
    if distance == "mahalanobis":
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(colours)))
        return (axes / np.sqrt(variances + 1e-4)).T @ to_colours
    # The paper divides by the largest value, which one bad measurement would set.
    return to_colours / (np.ptp(np.percentile(colours, [0.5, 99.5], axis=1), axis=0)[:, None] + 1e-3)
