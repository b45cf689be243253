"""The ensemble: for each of five folds, networks that never saw it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Self

import numpy as np

from allskyz.estimators.base import HELD_OUT_ROWS, Estimator, HeldOut, Workshop, by_fold
from allskyz.estimators.network.inputs import Encoder
from allskyz.estimators.network.lessons import Lessons, Teacher
from allskyz.estimators.network.losses import COMPONENTS, add_mixture, first_mixture
from allskyz.estimators.network.perceptron import Shape, outputs_of, train_perceptron
from allskyz.estimators.network.shifting import Shifter
from allskyz.estimators.settings import TrainSettings
from allskyz.keyed import folds_of, generator
from allskyz.photometry.measurements import Photometry, TrainingSet
from allskyz.pz.metrics import point_loss
from allskyz.pz.summaries import peaks
from allskyz.stored import fetch, store

_FOLDS = 5
_DEPTH = 8
_USUAL_ROWS, _USUAL_STEPS, _USUAL_DECAY = 2400, 1500, 0.25
_STEP_RANGE = (1000, 30_000)
_DECAY_FACTOR = 2.5  # from one that is tried to the next
_TRIAL_ROWS = 1500  # held out, to choose the decay by


@dataclass
class Network(Estimator):
    settings: TrainSettings
    encoder: Encoder
    weights: np.ndarray  # (network, weight)
    rows: int
    decays: Sequence[float]  # each fold has a network for each

    @classmethod
    def fit(cls, training: TrainingSet, settings: TrainSettings, workshop: Workshop) -> tuple[Self, HeldOut]:
        training = training.shuffled(settings.seed)
        encoder = _prepare(training, settings, workshop)
        trained: dict[tuple[int, float], np.ndarray] = {}

        def train(folds: Sequence[int], decays: Sequence[float]) -> list[Self]:
            """An ensemble for each fold."""
            if wanted := [task for task in product(folds, decays) if task not in trained]:
                trained.update(zip(wanted, _train_all(workshop, settings, wanted), strict=True))
            return [
                cls(settings, encoder, np.stack([trained[fold, d] for d in decays]), len(training), decays)
                for fold in folds
            ]

        decays: Sequence[float] = _decays_about(settings, len(training), 2)
        if settings.weight_decay is None:
            folds = range(min(-(-_TRIAL_ROWS * _FOLDS // len(training)), _FOLDS))
            tried = _decays_about(settings, len(training), 3)
            train(folds, tried)
            decays = min(pairwise(tried), key=lambda pair: _loss(train(folds, pair), training))
        parts: list[Self] = train(range(_FOLDS), decays)
        whole = cls(settings, encoder, np.concatenate([part.weights for part in parts]), len(training), decays)
        return whole, by_fold(parts, settings.seed)

    @classmethod
    def small(
        cls, training: TrainingSet, settings: TrainSettings, workshop: Workshop, decays: Sequence[float] = ()
    ) -> Self:
        """Two networks on all the rows, which are in a random order."""
        encoder, decays = (
            _prepare(training, settings, workshop),
            decays or _decays_about(settings, len(training), 2),
        )
        return cls(
            settings,
            encoder,
            np.stack(_train_all(workshop, settings, [(None, d) for d in decays])),
            len(training),
            decays,
        )

    def twin(self, training: TrainingSet, workshop: Workshop) -> Self:
        """Trained on other rows, with this one's choices."""
        scale = usual_decay(len(training)) / usual_decay(self.rows)
        return self.small(training, self.settings, workshop, [scale * decay for decay in self.decays])

    def pz(self, photometry: Photometry) -> np.ndarray:
        inputs, shape = self.encoder.encode(photometry), _shape(self.encoder, self.settings)
        log_z = np.log1p(self.grid.centres).astype(np.float32)
        masses = np.zeros((len(photometry), self.grid.size), np.float32)
        for weights in self.weights:
            add_mixture(outputs_of(weights, shape, inputs), log_z, masses)
        return self.grid.density_of(masses)


def _shape(encoder: Encoder, settings: TrainSettings) -> Shape:
    return Shape(encoder.size, settings.width, _DEPTH, 3 * COMPONENTS)


def usual_steps(rows: int) -> int:
    return int(np.clip(_USUAL_STEPS * (rows / _USUAL_ROWS) ** 0.6, *_STEP_RANGE))


def usual_decay(rows: int) -> float:
    return _USUAL_DECAY * min(_USUAL_ROWS / rows, 4) ** 0.75


def _decays_about(settings: TrainSettings, rows: int, count: int) -> list[float]:
    middle = settings.weight_decay or usual_decay(rows)
    return [middle * _DECAY_FACTOR ** (place - (count - 1) / 2) for place in range(count)]


def _prepare(training: TrainingSet, settings: TrainSettings, workshop: Workshop) -> Encoder:
    lessons = Lessons.of(training, Shifter.of(training, settings) if settings.shift else None)
    store(workshop.folder, "lessons", lessons)
    return lessons.encoder


def _train_all(
    workshop: Workshop, settings: TrainSettings, tasks: Sequence[tuple[int | None, float]]
) -> list[np.ndarray]:
    return list(workshop.map(partial(_train_one, workshop.folder, settings), tasks, "networks"))


def _train_one(folder: Path, settings: TrainSettings, task: tuple[int | None, float]) -> np.ndarray:
    (fold, decay), lessons = task, fetch(folder, "lessons", Lessons)
    training = lessons.training
    objects = np.flatnonzero(folds_of(training.photometry.keys, _FOLDS, settings.seed) != fold)
    return train_perceptron(
        _shape(lessons.encoder, settings),
        Teacher(lessons, objects, decay / usual_decay(len(training))).redshifts,
        first_mixture(training.z_spec[objects]),
        generator(settings.seed, "network", *task),
        steps=settings.steps or usual_steps(len(training)),
        decay=decay,
    )


def _loss(parts: Sequence[Network], training: TrainingSet) -> float:
    """Of the peaks, on the folds that have a part. Widths are left to calibration."""
    fold = folds_of(training.photometry.keys, _FOLDS, parts[0].settings.seed)
    samples = [training[fold == number][:HELD_OUT_ROWS] for number in range(len(parts))]
    return sum(
        point_loss(peaks(part.pz(sample.photometry), part.grid), sample.z_spec) @ sample.weight
        for part, sample in zip(parts, samples, strict=True)
    )
