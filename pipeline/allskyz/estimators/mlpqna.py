"""MLPQNA as in Norris et al. 2019: a perceptron on magnitudes, trained by L-BFGS with weight decay.

It gives one redshift. Its p(z) adds to that the held-out misses of training objects that got a similar one.
"""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from allskyz.estimators.base import Estimator, HeldOut, Workshop, by_fold
from allskyz.estimators.settings import TrainSettings
from allskyz.keyed import folds_of
from allskyz.linear import product
from allskyz.photometry.completing import Completer
from allskyz.photometry.measurements import Photometry, TrainingSet
from allskyz.pz.kde import smooth_votes
from allskyz.pz.metrics import point_loss
from allskyz.stored import fetch, store

_FOLDS = 4
_TRIED_DECAYS = (0.01, 0.1, 1.0)
_MOST_ROWS = 30_000
_ITERATIONS = 1000
_VOTES, _BANDWIDTH = 100, 0.1


class _Problem(NamedTuple):
    inputs: np.ndarray  # (input, object)
    z_spec: np.ndarray
    weight: np.ndarray
    fold: np.ndarray


@dataclass
class Mlpqna(Estimator):
    settings: TrainSettings
    completer: Completer
    spreads: np.ndarray
    weights: np.ndarray  # (perceptron, weight)
    held_out_z: np.ndarray  # ascending, as log(1 + z)
    misses: np.ndarray

    @classmethod
    def fit(cls, training: TrainingSet, settings: TrainSettings, workshop: Workshop) -> tuple[Self, HeldOut]:
        training = training.shuffled(settings.seed)[:_MOST_ROWS]
        completer, fold = (
            Completer.of(training.photometry),
            folds_of(training.photometry.keys, _FOLDS, settings.seed),
        )
        rows = completer.rows(training.photometry)
        spreads = rows.std(axis=1, keepdims=True) + 1e-3
        problem = _Problem(rows / spreads, training.z_spec, training.weight / training.weight.mean(), fold)
        store(workshop.folder, "problem", problem)
        decays = _TRIED_DECAYS if settings.weight_decay is None else [settings.weight_decay]
        tasks = [(decay, number) for decay in decays for number in range(_FOLDS)]
        trained = list(workshop.map(partial(_train_one, workshop.folder, settings.seed), tasks, "perceptrons"))

        def held_out_z(perceptrons: np.ndarray) -> np.ndarray:
            return np.choose(fold, [_redshifts(weights, problem.inputs) for weights in perceptrons])

        weights = min(
            np.reshape(trained, (len(decays), _FOLDS, -1)),
            key=lambda perceptrons: point_loss(held_out_z(perceptrons), training.z_spec) @ training.weight,
        )
        log_z = np.log1p(held_out_z(weights))
        order = np.argsort(log_z, kind="stable")
        whole = cls(
            settings, completer, spreads, weights, log_z[order], (np.log1p(training.z_spec) - log_z)[order]
        )
        return whole, by_fold(
            [replace(whole, weights=weights[[number]]) for number in range(_FOLDS)], settings.seed
        )

    def pz(self, photometry: Photometry) -> np.ndarray:
        inputs = self.completer.rows(photometry) / self.spreads
        log_z = np.log1p(sum(_redshifts(weights, inputs) for weights in self.weights) / len(self.weights))
        count = min(_VOTES, len(self.misses))
        first = np.clip(np.searchsorted(self.held_out_z, log_z) - count // 2, 0, len(self.misses) - count)
        votes = np.expm1(np.maximum(log_z[:, None] + self.misses[first[:, None] + np.arange(count)], 0))
        return smooth_votes(votes, _BANDWIDTH, self.grid)


def _layer_sizes(inputs: int) -> tuple[int, ...]:
    """Two hidden layers, as in Brescia et al. 2013."""
    return inputs, 2 * inputs + 1, max(inputs - 1, 2), 1


def _redshifts(weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    values, start = inputs, 0
    for number, (before, after) in enumerate(pairwise(_layer_sizes(len(inputs)))):
        layer = weights[start : (start := start + (before + 1) * after)].reshape(before + 1, after)
        values = product(layer[:-1].T, np.tanh(values) if number else values) + layer[-1, :, None]
    return np.maximum(values[0], 0)


def _train_one(folder: Path, seed: int, task: tuple[float, int]) -> np.ndarray:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    (decay, fold), problem = task, fetch(folder, "problem", _Problem)
    rows, hidden = problem.fold != fold, _layer_sizes(len(problem.inputs))[1:-1]
    perceptron = MLPRegressor(
        hidden_layer_sizes=hidden, activation="tanh", solver="lbfgs", alpha=decay, max_iter=_ITERATIONS, tol=1e-6
    ).set_params(random_state=(seed + fold) % 2**32)
    # Not in a context, which is unsafe among threads. Stopping at the limit is intended.
    warnings.filterwarnings("ignore", "(?s)lbfgs failed to converge", ConvergenceWarning)
    perceptron.fit(problem.inputs.T[rows].astype(float), problem.z_spec[rows], problem.weight[rows])
    layers = zip(perceptron.coefs_, perceptron.intercepts_, strict=True)
    return np.concatenate([np.vstack(layer).ravel() for layer in layers], dtype=np.float32)
