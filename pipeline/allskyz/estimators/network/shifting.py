"""Moving a training object to another redshift.

Each flux changes as that of a template that fits the object does. Only ratios are taken from the template,
so what is peculiar to the object and its survey stays.
"""

from typing import NamedTuple

import numpy as np

from allskyz.estimators.settings import TrainSettings
from allskyz.estimators.templates.bands import bands_within_reach
from allskyz.estimators.templates.learning import learn, posterior_at_truth
from allskyz.estimators.templates.library import Kind
from allskyz.estimators.templates.models import build_models
from allskyz.photometry.bands import Band
from allskyz.photometry.measurements import TrainingSet
from allskyz.pz.grid import Grid

_TEMPLATES_KEPT = 4
_LEARNING_ROWS = 6000
_CHUNK_ROWS = 20_000
_LOG_RATIO_RANGE = (-14, 3)


class Shifter(NamedTuple):
    log_fluxes: np.ndarray  # (template, bin, band), NaN for a band without a curve
    templates: np.ndarray  # (object, choice)
    is_quasar: np.ndarray  # by object
    step: float

    @classmethod
    def of(cls, training: TrainingSet, settings: TrainSettings) -> "Shifter | None":
        """The objects are in a random order. None unless most bands have a curve."""
        photometry = training.photometry
        bands = bands_within_reach(photometry.bands, training.curves)
        column_of = {Band.parse(band).passband: column for column, band in enumerate(bands)}
        columns = np.array([column_of.get(Band.parse(band).passband, -1) for band in photometry.bands])
        if (columns < 0).mean() > 0.5:
            return None
        fitted, plain = (
            training.measured_as(photometry.in_bands(bands)),
            TrainSettings(method="templates", z_max=settings.z_max),
        )
        models = learn(build_models(bands, training.curves, plain), fitted[:_LEARNING_ROWS], plain)
        chunks = (fitted[start : start + _CHUNK_ROWS] for start in range(0, len(fitted), _CHUNK_ROWS))
        best = [np.argsort(-posterior_at_truth(models, chunk)[0])[:, :_TEMPLATES_KEPT].copy() for chunk in chunks]
        templates = np.concatenate(best)
        is_quasar = models.kinds[templates[:, 0]] == Kind.QUASAR
        floored = models.fluxes + 1e-6 * models.fluxes.max(axis=1, keepdims=True) + 1e-30
        log_fluxes = np.where(columns < 0, np.nan, np.log(floored).swapaxes(1, 2)[:, :, columns])
        return cls(np.ascontiguousarray(log_fluxes, np.float32), templates, is_quasar, Grid(settings.z_max).step)

    def shift(
        self, objects: np.ndarray, old: np.ndarray, new: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The factors on the fluxes, by band and object, and the new log(1 + z). None leaves the grid."""
        templates = self.templates[objects, rng.integers(_TEMPLATES_KEPT, size=len(objects))]
        last = self.log_fluxes.shape[1] - 1

        def at(log_z: np.ndarray) -> np.ndarray:
            place = np.clip(log_z / self.step - 0.5, 0, last - 1e-3)
            below, share = place.astype(int), (place % 1).astype(np.float32)[:, None]
            return self.log_fluxes[templates, below] * (1 - share) + self.log_fluxes[templates, below + 1] * share

        new = np.where(new < (last + 1) * self.step, new, old)
        factors = np.exp(np.clip(at(new) - at(old), *_LOG_RATIO_RANGE)).T
        return np.where(new == old, 1, factors), new
