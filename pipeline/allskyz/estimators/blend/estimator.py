"""The blend as an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from allskyz.estimators.base import Estimator, HeldOut, Workshop
from allskyz.estimators.blend.pooling import Evidence, Pool
from allskyz.estimators.familiarity import Familiarity, Strangeness
from allskyz.estimators.forest.estimator import Forest
from allskyz.estimators.network.estimator import Network
from allskyz.estimators.settings import MEMBERS, TrainSettings
from allskyz.estimators.templates.bands import bands_within_reach
from allskyz.estimators.templates.estimator import TemplateFit
from allskyz.keyed import generator
from allskyz.photometry.degrading import shallower, without_surveys
from allskyz.photometry.measurements import Curves, Photometry, TrainingSet
from allskyz.photometry.wavelengths import reference_band
from allskyz.pz.calibration import learn_reshaping, pit, reshape
from allskyz.pz.summaries import peaks

_PLAIN_ROWS, _ALTERED_ROWS = 8000, 2000
_BRIGHT_SHARE, _LEAST_BRIGHT_ROWS, _MOST_BRIGHT_ROWS = 0.55, 200, 10_000
_ALTERED_WEIGHT = 0.5
_CHUNK_ROWS = 256  # whose p(z) stay in the cache while they are pooled

Member = Network | Forest | TemplateFit


@dataclass
class Blend(Estimator):
    settings: TrainSettings
    network: Network
    forest: Forest
    templates: TemplateFit | None  # none if too few bands have a curve
    familiarity: Familiarity
    pool: Pool
    reshaping: np.ndarray

    @classmethod
    def columns_used(
        cls, settings: TrainSettings, bands: Sequence[str], extras: Sequence[str], curves: Curves
    ) -> tuple[list[str], list[str]]:
        return Forest.columns_used(settings, bands, extras, curves)

    @classmethod
    def fit(cls, training: TrainingSet, settings: TrainSettings, workshop: Workshop) -> tuple[Self, HeldOut]:
        training = training.shuffled(settings.seed)
        templates, fits = None, []
        # First, since it is the one that may refuse its settings.
        if bands := bands_within_reach(training.photometry.bands, training.curves):
            fitted = training.measured_as(training.photometry.in_bands(bands))
            templates, templates_held_out = TemplateFit.fit(fitted, settings, workshop.corner("templates"))
            fits = [(templates, templates_held_out)]
        forest, forest_held_out = Forest.fit(training, settings, workshop.corner("forest"))
        network, network_held_out = Network.fit(training, settings, workshop.corner("network"))
        members, held_outs = zip((network, network_held_out), (forest, forest_held_out), *fits, strict=True)
        familiarity = Familiarity.of(training.photometry)

        def evidence_of(sample: TrainingSet, importance: float = 1) -> Evidence:
            strangeness = familiarity.strangeness(sample.photometry, held_out=True)
            weight = importance * sample.weight / training.weight.mean()
            return Evidence([held_out(sample) for held_out in held_outs], strangeness, sample.z_spec, weight)

        rng, some = generator(settings.seed, "altered"), training[-_ALTERED_ROWS:]
        plain = evidence_of(training[:_PLAIN_ROWS])
        altered = [
            evidence_of(some.measured_as(alter(some.photometry, 1, rng)), _ALTERED_WEIGHT)
            for alter in (without_surveys, shallower)
        ]
        evidence = [plain, *altered, *_beyond_the_edge(members, training, workshop)]
        pool = Pool.learn(MEMBERS[: len(members)], evidence, network.grid)
        pooled = network.grid.density_of(pool.masses(plain.densities, plain.strangeness, network.grid))
        reshaping = learn_reshaping(pit(pooled, plain.z_spec, network.grid), plain.weight)
        blend = cls(settings, network, forest, templates, familiarity, pool, reshaping)
        return blend, lambda sample: blend.combine(*evidence_of(sample)[:2])

    def pz(self, photometry: Photometry) -> np.ndarray:
        return self.estimate(photometry)[0]

    def estimate(self, photometry: Photometry) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        densities = {name: getattr(self, name).pz(photometry) for name in MEMBERS if getattr(self, name)}
        strangeness = self.familiarity.strangeness(photometry)
        columns = {f"z_phot_{name}": peaks(density, self.grid) for name, density in densities.items()}
        columns["novelty"] = strangeness.novelty
        return self.combine(list(densities.values()), strangeness), columns

    def combine(self, densities: Sequence[np.ndarray], strangeness: Strangeness) -> np.ndarray:
        combined = np.empty_like(densities[0])
        for start in range(0, len(combined), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            part = Strangeness(*(values[rows] for values in strangeness))
            masses = self.pool.masses([density[rows] for density in densities], part, self.grid)
            combined[rows] = self.grid.density_of(reshape(masses, self.reshaping))
        return combined


def _beyond_the_edge(members: Sequence[Member], training: TrainingSet, workshop: Workshop) -> list[Evidence]:
    """How the members fare on fainter objects than they know: twins learn from the bright ones alone."""
    flux = training.photometry.flux[reference_band(training.photometry, training.curves)]
    is_bright = flux > np.nanquantile(flux, 1 - _BRIGHT_SHARE)
    bright, faint = (
        training[is_bright][:_MOST_BRIGHT_ROWS],
        training[~is_bright & np.isfinite(flux)][:_ALTERED_ROWS],
    )
    if len(bright) < _LEAST_BRIGHT_ROWS:
        return []
    twins = (member.twin(bright, workshop.corner(f"twin{number}")) for number, member in enumerate(members))
    densities = [twin.pz(faint.photometry) for twin in twins]
    strangeness = Familiarity.of(bright.photometry).strangeness(faint.photometry)
    return [Evidence(densities, strangeness, faint.z_spec, _ALTERED_WEIGHT * faint.weight / faint.weight.mean())]
