"""Template fitting as an estimator."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from allskyz.estimators.base import Estimator, HeldOut, Workshop, by_fold
from allskyz.estimators.settings import TrainSettings
from allskyz.estimators.templates import bands as band_rules
from allskyz.estimators.templates.bands import Errors
from allskyz.estimators.templates.blocks import Blocks
from allskyz.estimators.templates.fitting import fit, whiten
from allskyz.estimators.templates.learning import learn
from allskyz.estimators.templates.library import Kind
from allskyz.estimators.templates.models import Models, bins_per_node, build_models
from allskyz.estimators.templates.prior import MAGNITUDES, case_tables, cases_of, magnitude_rows
from allskyz.fastmath import read_only
from allskyz.keyed import folds_of
from allskyz.lanes import WIDTH
from allskyz.photometry.bands import instruments_of
from allskyz.photometry.curves import has_builtin_curve
from allskyz.photometry.magnitudes import ZERO_POINT
from allskyz.photometry.measurements import FACTS, Curves, Photometry, TrainingSet
from allskyz.pz.blur import blur, choose_blur
from allskyz.stored import fetch, store

log = logging.getLogger(__name__)

_LEARNING_ROWS = 20_000
_FOLDS = 2
_TYPICAL_OBJECTS, _TYPICAL_MAGNITUDES = 2000, (16, 23.5)


@dataclass
class TemplateFit(Estimator):
    settings: TrainSettings
    bands: Sequence[str]
    angstrom: np.ndarray
    errors: Errors
    z: np.ndarray
    names: np.ndarray  # by model
    kinds: np.ndarray
    ebv: np.ndarray
    blocks: Blocks
    usual_chi2: float
    blur: float = 0  # in log(1 + z), for what a finite library leaves out

    needs_spectra = False

    @classmethod
    def columns_used(
        cls, settings: TrainSettings, bands: Sequence[str], extras: Sequence[str], curves: Curves
    ) -> tuple[list[str], list[str]]:
        if lacking := [band for band in bands if not (band in curves or has_builtin_curve(band))]:
            log.warning(f"Template fitting leaves out {', '.join(lacking)}, for want of a filter curve")
        return band_rules.usable_bands(bands, curves), []

    @classmethod
    def fit(cls, training: TrainingSet, settings: TrainSettings, workshop: Workshop) -> tuple[Self, HeldOut]:
        bands = band_rules.usable_bands(training.photometry.bands, training.curves)
        if not (settings.learn and len(training)):
            unlearned = cls.of(build_models(bands, training.curves, settings), bands, settings)
            return unlearned, by_fold([unlearned], settings.seed)
        sample = training.shuffled(settings.seed)[:_LEARNING_ROWS]
        parts = cls.learn_in(workshop, sample, bands, settings, left_out=[None, *range(_FOLDS)])
        held_out, grid = by_fold(parts[1:], settings.seed), parts[0].grid
        chosen = max(choose_blur(held_out(sample), sample.z_spec, grid), (bins_per_node(settings) - 1) * grid.step)
        for part in parts:
            part.blur = chosen
        return parts[0], held_out

    @classmethod
    def learn_in(
        cls,
        workshop: Workshop,
        sample: TrainingSet,
        bands: Sequence[str],
        settings: TrainSettings,
        left_out: Sequence[int | None],
    ) -> list[Self]:
        """One for each fold that is left out."""
        store(workshop.folder, "sample", sample.measured_as(sample.photometry.in_bands(bands)))
        store(workshop.folder, "start", build_models(bands, sample.curves, settings))
        names = workshop.map(partial(_learn_without, workshop.folder, settings), left_out, "templates")
        return [fetch(workshop.folder, name, cls) for name in names]

    def twin(self, training: TrainingSet, workshop: Workshop) -> Self:
        """Learned from other rows, with this one's choices."""
        sample = training[: _LEARNING_ROWS // 4]
        return replace(self.learn_in(workshop, sample, self.bands, self.settings, [None])[0], blur=self.blur)

    @classmethod
    def of(cls, models: Models, bands: Sequence[str], settings: TrainSettings) -> Self:
        return cls(
            settings,
            bands,
            models.angstrom,
            models.errors,
            models.z,
            models.names,
            models.kinds,
            models.ebv,
            models.packed(),
            models.usual_chi2,
        )

    def pz(self, photometry: Photometry) -> np.ndarray:
        return self.estimate(photometry)[0]

    def estimate(self, photometry: Photometry) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        photometry = photometry.in_bands(self.bands)
        data = whiten(photometry, self.errors, instruments_of(self.bands))
        rows = magnitude_rows(photometry, band_rules.by_nearness_to_reference(self.angstrom))
        blocks = Blocks(*map(read_only, self.blocks))
        observed = (data.weight > 0).sum(axis=1, dtype=np.int32)
        freedom = np.maximum(observed - 2, 1) * (self.usual_chi2 if self.settings.rescale_errors else np.inf)
        weights, chi2, at = fit(blocks, data, rows, cases_of(photometry), *case_tables(self.kinds), freedom)
        model, node = self.blocks.model[at[:, 0]], np.minimum(at[:, 1], len(self.z) - 1)
        best_fit = {
            "z_chi2": self.z[node].astype(np.float32),
            "chi2": chi2,
            "chi2_bands": observed,
            "template": self.names.astype(object)[model],
            "template_class": np.array([kind.name.lower() for kind in Kind], object)[self.kinds[model]],
            "template_ebv": self.ebv[model].astype(np.float32),
        }
        return blur(self._density(weights[:, : len(self.z)]), self.blur, self.grid), best_fit

    def _density(self, weights: np.ndarray) -> np.ndarray:
        if self.settings.z_step:
            edges = np.concatenate([[0], (self.z[1:] + self.z[:-1]) / 2, [self.grid.z_max]])
            place = np.interp(self.grid.edges, edges, np.arange(len(edges)))
            node = np.minimum(place.astype(int), len(self.z) - 1)
            below = np.cumsum(weights, axis=1, dtype=float)[:, node] - weights[:, node] * (1 - place + node)
            weights = np.maximum(np.diff(below, axis=1), 0).astype(np.float32, order="C")
        elif (bins := bins_per_node(self.settings)) > 1:
            weights = weights.repeat(bins, axis=1)[:, : self.grid.size]
        return self.grid.density_of(np.ascontiguousarray(weights))

    def typical_objects(self) -> Photometry:
        """Drawn from the prior, with every kind as common as any other, and measured well."""
        rng, count = np.random.default_rng(0), _TYPICAL_OBJECTS
        slot = np.flatnonzero(self.blocks.model >= 0)
        kind = self.kinds[self.blocks.model[slot]]
        picked = rng.choice(len(slot), count, p=1 / np.bincount(kind)[kind] / len(set(kind)))
        row = np.searchsorted(MAGNITUDES, rng.uniform(*_TYPICAL_MAGNITUDES, count))
        log_prior = self.blocks.log_prior[row, kind[picked]].reshape(count, -1)
        span, lane = np.divmod((log_prior + rng.gumbel(size=log_prior.shape)).argmax(axis=1), WIDTH)
        flux = self.blocks.fluxes[span, slot[picked], :-1, lane].T
        flux = (
            flux
            / flux[band_rules.by_nearness_to_reference(self.angstrom)[0]]
            * 10 ** (0.4 * (ZERO_POINT - MAGNITUDES[row]))
        )
        flux *= rng.lognormal(0, np.hypot(*self.errors)[:, None], flux.shape)
        unknown = np.full((len(FACTS), count), np.nan)
        flux = flux.astype(np.float32)
        return Photometry(
            tuple(self.bands), flux, 0.02 * flux + 0.02, (), flux[:0], np.arange(count, dtype=np.uint64), unknown
        )


def _learn_without(folder: Path, settings: TrainSettings, fold: int | None) -> str:
    sample, name = fetch(folder, "sample", TrainingSet), f"without-{fold}"
    sample = sample[folds_of(sample.photometry.keys, _FOLDS, settings.seed) != fold]
    models = learn(fetch(folder, "start", Models), sample, settings)
    store(folder, name, TemplateFit.of(models, sample.photometry.bands, settings))
    return name
