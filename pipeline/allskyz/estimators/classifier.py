"""The chances that an object is a star, a galaxy or a quasar."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from allskyz.estimators.base import Workshop
from allskyz.estimators.network.estimator import usual_decay, usual_steps
from allskyz.estimators.network.inputs import Encoder
from allskyz.estimators.network.lessons import Lessons, Teacher
from allskyz.estimators.network.perceptron import Shape, outputs_of, train_perceptron
from allskyz.estimators.settings import TrainSettings
from allskyz.keyed import generator
from allskyz.photometry.measurements import CLASSES, Photometry, TrainingSet
from allskyz.stored import fetch, store

_LEAST_EXAMPLES = 10
_NETWORKS, _WIDTH, _DEPTH = 2, 64, 3


class Classifier(NamedTuple):
    encoder: Encoder
    weights: np.ndarray  # (network, weight)
    known: np.ndarray  # by class: whether the sample had enough of it

    @classmethod
    def fit(
        cls,
        photometry: Photometry,
        classes: np.ndarray,
        weight: np.ndarray,
        settings: TrainSettings,
        workshop: Workshop,
    ) -> "Classifier | None":
        """`classes` index `CLASSES`. None unless there are two to tell apart."""
        known = np.bincount(classes, minlength=len(CLASSES)) >= _LEAST_EXAMPLES
        if known.sum() < 2:
            return None
        sample = TrainingSet(photometry, (np.cumsum(known) - 1.0)[classes], weight)[known[classes]]
        lessons = Lessons.of(sample.shuffled(settings.seed), None)
        store(workshop.folder, "lessons", lessons)
        task = partial(_train_one, workshop.folder, settings, _shape(lessons.encoder, known))
        return cls(lessons.encoder, np.stack(list(workshop.map(task, range(_NETWORKS), "classes"))), known)

    def columns(self, photometry: Photometry) -> dict[str, np.ndarray]:
        """A class that the sample lacked gets NaN, since nothing was learned of it."""
        inputs, chances = (
            self.encoder.encode(photometry),
            np.full((len(CLASSES), len(photometry)), np.nan, np.float32),
        )
        chances[self.known] = 0
        for weights in self.weights:
            logits = outputs_of(weights, _shape(self.encoder, self.known), inputs).T
            odds = np.exp(logits - logits.max(axis=0))
            chances[self.known] += odds / sum(odds, 0) / len(self.weights)
        return {f"p_{name}": values for name, values in zip(CLASSES, chances, strict=True)}


def _shape(encoder: Encoder, known: np.ndarray) -> Shape:
    return Shape(encoder.size, _WIDTH, _DEPTH, int(known.sum()))


def _train_one(folder: Path, settings: TrainSettings, shape: Shape, number: int) -> np.ndarray:
    lessons = fetch(folder, "lessons", Lessons)
    rows = len(lessons.training)
    return train_perceptron(
        shape,
        Teacher(lessons, np.arange(rows)).classes,
        np.zeros(shape.outputs),
        generator(settings.seed, "classifier", number),
        steps=settings.steps or usual_steps(rows) // 2,
        decay=2 * usual_decay(rows),
        classes=True,
    )
