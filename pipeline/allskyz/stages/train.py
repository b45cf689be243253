"""A model from sources with spectroscopic redshifts."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from allskyz.catalog.inputs import Input, file_stamp
from allskyz.catalog.locations import PathLike
from allskyz.catalog.output import Origin, Output
from allskyz.catalog.photometry import PhotometryPlan, extinction_setting
from allskyz.catalog.standard import BandFacts, bands_of, is_feature
from allskyz.catalog.training_rows import choose_rows
from allskyz.errors import AllskyzError, blame
from allskyz.estimators.base import HELD_OUT_ROWS, Workshop
from allskyz.estimators.blend.estimator import Blend
from allskyz.estimators.classifier import Classifier
from allskyz.estimators.familiarity import Familiarity
from allskyz.estimators.model import ESTIMATORS, HeldOutSample, Knowledge, KnownSpectra, Model
from allskyz.estimators.resemblance import weights_like
from allskyz.estimators.settings import BUILT_IN_LIBRARIES, TrainSettings, is_named_by
from allskyz.estimators.templates.library_files import listed_files
from allskyz.photometry.measurements import Curves, Photometry, TrainingSet
from allskyz.photometry.unit_check import summarise_training
from allskyz.photometry.wavelengths import reference_band
from allskyz.pz.statistics import statistics_of
from allskyz.stages.cluster import Cluster
from allskyz.stages.portions import Portion
from allskyz.stages.reading import Reading
from allskyz.stages.sampling import sample_photometry
from allskyz.stages.training_data import gather, with_source_features, without_empty_columns

log = logging.getLogger(__name__)

MIN_TRAINING_ROWS = 20
_TARGET_ROWS = 50_000


class Targets(NamedTuple):
    """The sources that a model is meant for."""

    table: Input
    resemble: bool = True  # weigh the training objects to resemble them
    features: Sequence[str] = ()  # of theirs, which the training objects that host them take on


def train_model(
    samples: Sequence[Input],
    out: PathLike,
    cluster: Cluster,
    settings: TrainSettings,
    *,
    extinction: PathLike,
    overwrite: bool,
    targets: Targets | None = None,
    command: str = "train",
) -> Path:
    """Several samples must have the same bands, as they do when joined to the same surveys."""
    extinction, dust_map = extinction_setting(extinction)
    origins = [*(sample.origin for sample in samples), dust_map, library_origin(settings)]
    origins += [targets.table.origin, Origin(targets[1:], [])] if targets else []
    output = Output.of(out, command, settings.model_dump() | {"extinction": extinction}, origins, overwrite)
    output.require_folder()
    if output.already_done():
        return output.path
    method, name = ESTIMATORS[settings.method], samples[0].name
    for sample in samples if method.needs_spectra or settings.tune or targets else ():
        sample.require(("z_spec",), "training")
    with blame(name):
        plan = plan_training(samples[0].schema, settings, extinction, targets.features if targets else ())

    with cluster.draft(output) as draft:
        reading = Reading(output, draft, cluster)
        workshop = Workshop(draft.scratch, cluster.map)
        candidates, photometry, without_redshift = gather(samples, plan, reading)
        used, known, classed, dropped = choose_rows(candidates, photometry, settings.z_max)
        dropped = Counter({"no redshift": without_redshift}) + Counter(dropped)
        needed = method.needs_spectra or settings.tune or targets is not None
        used &= (settings.learn or needed) and _are_enough(int(used.sum()), dropped, name, needed)
        sources = reading.in_order(targets.table, "targets") if targets else ()
        if targets and targets.features:
            photometry = with_source_features(photometry, targets.features, sources, cluster)
        if method.needs_spectra:
            photometry = without_empty_columns(photometry, used)
        everything = TrainingSet(photometry, candidates.z_spec, candidates.weight, own_curves(samples[0].schema))
        if settings.tune:
            from allskyz.estimators.tuning import tune  # dask-ml takes seconds to import

            settings = tune(everything[used], settings, workshop.corner("tuning").folder, cluster.get)
            everything = settings.narrowed(everything)
        photometry, training = everything.photometry, everything[used].shuffled(settings.seed)
        if targets and targets.resemble:
            with blame(targets.table.name):
                like = _sample_of(targets.table, sources, photometry, extinction, cluster)
            training = replace(training, weight=weights_like(like, training))

        estimator, held_out = method.fit(training, settings, workshop)
        checked = HeldOutSample.of(held_out, training[:HELD_OUT_ROWS], estimator.grid)
        labelled = photometry[classed], candidates.classes[classed], candidates.weight[classed]
        knowledge = Knowledge(
            KnownSpectra.of(photometry[known], candidates.z_spec[known], used[known]),
            Classifier.fit(*labelled, settings, workshop.corner("classifier")) if len(training) else None,
            Familiarity.of(training.photometry) if method.needs_spectra and method is not Blend else None,
            checked,
        )
        usual = training.photometry if len(training) else estimator.typical_objects()
        description = {
            "method": settings.method,
            "settings": settings.model_dump() | {"extinction": extinction},
            "bands": photometry.bands,
            "extra_names": photometry.extra_names,
            "dereddened": {band: plan.dereddened[band] for band in photometry.bands},
            "curves": {band: curve for band, curve in training.curves.items() if band in photometry.bands},
            "magnitudes": summarise_training(usual),
            "reference_band": usual.bands[reference_band(usual, training.curves)],
            "training": {
                "rows": len(training),
                "dropped": dropped,
                "held_out_scores": checked and checked.scores._asdict(),
            },
        }
        Model(estimator, knowledge, description).save(draft.path)
    log.info(f"{output.path}: {len(photometry.bands)} bands; {_in_words(checked)}")
    return output.path


def _sample_of(
    targets: Input, portions: Sequence[Portion], like: Photometry, extinction: str, cluster: Cluster
) -> Photometry:
    plan = PhotometryPlan.make(targets.schema, like.bands, like.extra_names, extinction)
    sample = sample_photometry(portions, plan, _TARGET_ROWS, cluster)
    sample = sample[sample.observed_band_count() > 0]
    if len(sample) < MIN_TRAINING_ROWS:
        raise AllskyzError(f"only {len(sample)} targets have any of the bands {', '.join(like.bands)}")
    return sample


def _in_words(held_out: HeldOutSample | None) -> str:
    if held_out is None:
        return "nothing was learned from spectra"
    figures = statistics_of(held_out.outcomes).figures
    held = " and ".join(f"{figures[name].value:.0%}" for name in ("coverage68", "coverage95"))
    return f"held out from its own sample, {held_out.scores}; the 68% and 95% intervals hold {held}"


def library_origin(settings: TrainSettings) -> Origin:
    """Of a user's own templates."""
    if settings.templates in BUILT_IN_LIBRARIES:
        return Origin(None, [])
    listing = Path(settings.templates).expanduser()
    files = [listing, *(path for path, _ in listed_files(listing))]
    return Origin(list(map(file_stamp, files)), files)


def plan_training(
    schema: pa.Schema, settings: TrainSettings, extinction: str, lent: Sequence[str] = ()
) -> PhotometryPlan:
    """Only the columns that the method uses. `lent` are features that come from another table."""
    bands, extras = bands_of(schema.names), sorted({*filter(is_feature, schema.names), *lent})
    if not bands:
        raise AllskyzError(
            "no bands: a table needs <band>_flux and <band>_flux_err columns, or a survey description"
        )
    for start in settings.without:
        if not any(is_named_by(name, start) for name in bands + extras):
            raise AllskyzError(f"'without' names '{start}', but the columns are {', '.join(bands + extras)}")
    bands, extras = (list(filter(settings.keeps, names)) for names in (bands, extras))
    if not bands:
        raise AllskyzError("'without' leaves no band")
    used = ESTIMATORS[settings.method].columns_used(settings, bands, extras, own_curves(schema))
    return PhotometryPlan.make(schema, *used, extinction)


def own_curves(schema: pa.Schema) -> Curves:
    curves = {band: BandFacts.of(schema.field(f"{band}_flux")).curve for band in bands_of(schema.names)}
    return {band: curve for band, curve in curves.items() if curve}


def _are_enough(rows: int, dropped: dict[str, int], name: str, needed: bool) -> bool:
    left_out = "; dropped " + ", ".join(f"{count:,} ({why})" for why, count in dropped.items()) if dropped else ""
    if rows >= MIN_TRAINING_ROWS:
        log.info(f"Training on {rows:,} objects{left_out}")
        return True
    shortfall = f"{name}: only {rows} rows have a usable 'z_spec' and photometry, "
    shortfall += f"and training needs {MIN_TRAINING_ROWS}{left_out}"
    if needed:
        raise AllskyzError(shortfall)
    if rows or dropped:
        log.warning(shortfall)
    return False
