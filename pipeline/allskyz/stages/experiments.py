"""Running the experiments: one task for each experiment and method."""

import json
import logging
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from allskyz.catalog.inputs import Input
from allskyz.catalog.locations import PathLike
from allskyz.catalog.output import Output
from allskyz.catalog.photometry import extinction_setting
from allskyz.catalog.training_rows import choose_rows
from allskyz.errors import AllskyzError, blame
from allskyz.estimators.base import Workshop
from allskyz.estimators.model import ESTIMATORS
from allskyz.estimators.settings import TrainSettings
from allskyz.estimators.templates.bands import bands_within_reach
from allskyz.files import save_text
from allskyz.photometry.measurements import TrainingSet
from allskyz.pz.statistics import Outcomes, statistics_of
from allskyz.pz.summaries import summarise
from allskyz.report.experiments import experiment_figure
from allskyz.report.pages import write_page
from allskyz.stages.cluster import Cluster
from allskyz.stages.reading import Reading
from allskyz.stages.train import MIN_TRAINING_ROWS, own_curves, plan_training
from allskyz.stages.training_data import filled_columns, gather
from allskyz.stored import fetch, store
from allskyz.trials.design import (
    Experiment,
    ExperimentSettings,
    as_known_to,
    experiments_for,
    is_agn,
    split,
    too_faint,
)
from allskyz.trials.outcome import TABLE, Experiments

log = logging.getLogger(__name__)

_BY_MEAN = ("knn", "rf-jhu", "rf-na", "mlpqna")  # as in the paper. The others are scored by their peak
_IN_BLEND = ("forest", "network")  # the blend's members are these very models, so they are trained once
_CHUNK_ROWS = 16_384


def run_experiments(
    table: Input,
    out: PathLike,
    cluster: Cluster,
    settings: ExperimentSettings,
    *,
    extinction: PathLike,
    overwrite: bool,
) -> Experiments:
    extinction, dust_map = extinction_setting(extinction)
    recorded = settings.model_dump() | {"extinction": extinction}
    output = Output.of(out, "experiments", recorded, [table.origin, dust_map], overwrite)
    output.require_folder()
    if output.already_done():
        return Experiments.load(output.path)
    table.require(("z_spec",), "an experiment")
    with blame(table.name):
        plan = plan_training(table.schema, TrainSettings(), extinction)
    with cluster.draft(output) as draft:
        candidates, photometry, _ = gather([table], plan, Reading(output, draft, cluster))
        used = choose_rows(candidates, photometry, TrainSettings().z_max).used
        if used.sum() < 2 * MIN_TRAINING_ROWS:
            raise AllskyzError(f"{table.name}: only {used.sum()} rows have a usable 'z_spec' and photometry")
        sample = TrainingSet(photometry, candidates.z_spec, candidates.weight, own_curves(table.schema))
        sample = sample[used].shuffled(settings.seed)
        with blame(table.name):
            experiments, lost = list(experiments_for(sample, settings)), too_faint(sample, settings.depths).mean()
        log.info(
            f"{len(experiments)} experiments on {len(sample):,} objects; shallow ones lose {lost:.0%} of fluxes"
        )
        store(draft.scratch, "sample", sample)
        methods = [name for name in settings.methods if not (name in _IN_BLEND and "blend" in settings.methods)]
        tasks = [(experiment, method) for method in reversed(methods) for experiment in experiments]
        z_phot: dict[Experiment, dict[str, np.ndarray]] = {experiment: {} for experiment in experiments}
        results = cluster.map(
            partial(_estimates, draft.scratch, settings), tasks, "Experiments", step="experiments"
        )
        for estimates, (experiment, _) in zip(results, tasks, strict=True):
            z_phot[experiment] |= estimates

        scores: list[dict[str, Any]] = []
        figures = {}
        for experiment in experiments:
            training, test = split(sample, experiment, settings)
            own = {method: z_phot[experiment][method] for method in settings.methods}
            scores += _scores(experiment, len(training), test.z_spec, own)
            figures[f"{experiment.name}: {experiment.code}"] = test.z_spec, is_agn(test.photometry), own
        save_text(draft.path / TABLE, json.dumps(scores, indent=1))
        write_page(
            draft.path / "experiments.html",
            "experiments.html",
            name=Path(table.name).name,
            tables=Experiments(output.path, scores).tables(),
            figures=((title, experiment_figure(*content)) for title, content in figures.items()),
        )
    return Experiments(output.path, scores)


def _estimates(folder: Path, settings: ExperimentSettings, task: tuple[Experiment, str]) -> dict[str, np.ndarray]:
    """For each test object. A method that lacks the rows or the curves that it needs gives none."""
    experiment, method = task
    sets = split(fetch(folder, "sample", TrainingSet), experiment, settings)
    training, test = (as_known_to(method, experiment, part) for part in sets)
    training = training[training.photometry.observed_band_count() > 0]
    estimates = {name: np.full(len(test), np.nan) for name in (method, *_IN_BLEND * (method == "blend"))}
    bands, extras = filled_columns(training.photometry)
    if method == "templates":
        bands, chosen = bands_within_reach(test.photometry.bands, test.curves), {"method": method, "learn": False}
    else:
        chosen = {"variant" if method.startswith("rf-") else "method": method}
    if not bands or (method != "templates" and len(training) < MIN_TRAINING_ROWS):
        return estimates
    own, photometry = TrainSettings.parse(chosen | {"seed": settings.seed}), test.photometry.only(bands, extras)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        training = training.measured_as(training.photometry.only(bands, extras))
        estimator, _ = ESTIMATORS[own.method].fit(training, own, Workshop(Path(scratch)))
        seen = np.flatnonzero(photometry.observed_band_count())
        for rows in np.array_split(seen, len(seen) // _CHUNK_ROWS + 1):
            density, columns = estimator.estimate(photometry[rows])
            columns[f"z_phot_{method}"] = summarise(density, estimator.grid)[
                "z_mean" if method in _BY_MEAN else "z_phot"
            ]
            for name, values in estimates.items():
                values[rows] = columns[f"z_phot_{name}"]
    return estimates


def _scores(
    experiment: Experiment, trained: int, z_spec: np.ndarray, z_phot: dict[str, np.ndarray]
) -> Iterator[dict[str, Any]]:
    facts = {
        "experiment": experiment.name,
        "code": experiment.code,
        "is_combination": bool(experiment.instruments),
    }
    for method, estimates in z_phot.items():
        _, estimated, figures = statistics_of(Outcomes.of(z_spec, estimates))
        counts = {"method": method, "training": trained, "test": len(z_spec), "estimated": estimated}
        yield facts | counts | {name: figure.value for name, figure in figures.items()}
