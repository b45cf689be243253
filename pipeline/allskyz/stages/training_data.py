"""Gathering a training sample, and what it needs to know of the targets."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from allskyz.catalog.inputs import Input
from allskyz.catalog.photometry import PhotometryPlan, object_keys
from allskyz.catalog.standard import numbers
from allskyz.catalog.training_rows import SECURE_P_MATCH, TRAINING_COLUMNS, Candidates, classes_of
from allskyz.keyed import find_keys
from allskyz.photometry.measurements import Photometry
from allskyz.stages.cluster import Cluster
from allskyz.stages.portions import Portion
from allskyz.stages.reading import Reading

log = logging.getLogger(__name__)


class Gathered(NamedTuple):
    """The rows that have a redshift or a class."""

    candidates: Candidates
    photometry: Photometry
    others: int


def gather(samples: Sequence[Input], plan: PhotometryPlan, reading: Reading) -> Gathered:
    nothing = samples[0].schema.empty_table()
    candidates, photometry, others = [Candidates.of(nothing)], [plan.apply(nothing, np.empty(0))], 0
    for number, sample in enumerate(samples):
        for portion in reading.in_order(sample, f"sample{number}") if "z_spec" in sample.schema.names else ():
            rows = portion.read([*plan.columns, *TRAINING_COLUMNS])
            wanted = rows["z_spec"].is_valid().to_numpy() | (classes_of(rows) >= 0)
            rows, others = rows.filter(wanted), others + int((~wanted).sum())
            candidates.append(Candidates.of(rows))
            photometry.append(plan.apply(rows))
    joined = Candidates(*map(np.concatenate, zip(*candidates, strict=True)))
    return Gathered(joined, Photometry.concatenate(photometry), others)


def filled_columns(photometry: Photometry, used: np.ndarray | slice = slice(None)) -> tuple[list[str], list[str]]:
    """The bands and the extra features that some object has."""

    def filled(names: Sequence[str], rows: np.ndarray) -> list[str]:
        return [name for name, row in zip(names, rows, strict=True) if np.isfinite(row[used]).any()]

    return filled(photometry.bands, photometry.flux), filled(photometry.extra_names, photometry.extras)


def without_empty_columns(photometry: Photometry, used: np.ndarray) -> Photometry:
    bands, extras = filled_columns(photometry, used)
    if empty := [name for name in photometry.bands + photometry.extra_names if name not in bands + extras]:
        log.warning(f"No training object has {', '.join(empty)}, so the model goes without")
    return photometry.only(bands, extras) if empty else photometry


def with_source_features(
    photometry: Photometry, names: Sequence[str], sources: Sequence[Portion], cluster: Cluster
) -> Photometry:
    """An object that hosts a source takes on its features: of several sources, the likeliest one's."""
    found = np.concatenate(list(cluster.map(partial(_hosted, np.unique(photometry.keys), names), sources)))
    found = np.sort(found, order=["key", "doubt"])
    known, places = find_keys(found["key"], photometry.keys)
    extras = photometry.extras.copy()
    for name in set(names) & set(photometry.extra_names):
        extras[photometry.extra_names.index(name), known] = found[name][places]
    return replace(photometry, extras=extras)


def _hosted(keys: np.ndarray, names: Sequence[str], portion: Portion) -> np.ndarray:
    rows = portion.read(["id", "counterpart_id", "counterpart_survey", "p_match", *names])
    rows = rows.filter(find_keys(keys, object_keys(rows))[0] & ~(numbers(rows, "p_match") < SECURE_P_MATCH))
    columns = [object_keys(rows), -numbers(rows, "p_match"), *(numbers(rows, name) for name in names)]
    return np.rec.fromarrays(columns, [("key", "u8"), *((name, "f8") for name in ("doubt", *names))])
