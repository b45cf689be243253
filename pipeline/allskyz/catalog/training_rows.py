"""Choosing the rows that a model learns from, and counting the rest."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from allskyz.catalog.standard import numbers
from allskyz.keyed import id_keys
from allskyz.photometry.measurements import CLASSES, Photometry

TRAINING_COLUMNS = ("z_spec", "class", "weight", "separation", "p_match")

SECURE_P_MATCH = 0.5
# As spectroscopic surveys name them. A narrow-line AGN counts as a galaxy, as in SDSS.
_CLASS_NAMES = {
    "star": ("star",),
    "galaxy": ("galaxy", "gal", "nlagn"),
    "quasar": ("quasar", "qso", "blagn"),
}


class Candidates(NamedTuple):
    """What choosing needs to know of each row, besides its photometry."""

    z_spec: np.ndarray
    weight: np.ndarray
    classes: np.ndarray  # indices into `CLASSES`, or -1
    is_doubtful: np.ndarray
    separation: np.ndarray
    row_keys: np.ndarray

    @classmethod
    def of(cls, table: pa.Table) -> "Candidates":
        weight, separation = (
            np.nan_to_num(numbers(table, "weight"), nan=1),
            np.nan_to_num(numbers(table, "separation")),
        )
        is_doubtful = numbers(table, "p_match") < SECURE_P_MATCH
        return cls(
            numbers(table, "z_spec"), weight, classes_of(table), is_doubtful, separation, id_keys(table["id"])
        )


def classes_of(table: pa.Table) -> np.ndarray:
    classes = np.full(len(table), -1)
    if "class" in table.schema.names:
        names = pc.utf8_lower(pc.utf8_trim_whitespace(table["class"]))
        for number, name in enumerate(CLASSES):
            classes[pc.is_in(names, pa.array(_CLASS_NAMES[name])).to_numpy()] = number
    return classes


class Choice(NamedTuple):
    used: np.ndarray  # mask of the rows to train on
    known: np.ndarray  # mask of one row with a redshift for each object, whether used or not
    classed: np.ndarray  # mask of the rows to learn classes from
    dropped: dict[str, int]  # by the first reason that applies


def choose_rows(candidates: Candidates, photometry: Photometry, z_max: float) -> Choice:
    """Among rows that have a redshift or a class."""
    z_spec, has_photometry = candidates.z_spec, photometry.observed_band_count() > 0
    complete = has_photometry & ~candidates.is_doubtful
    tests = {
        "stars": candidates.classes != CLASSES.index("star"),
        "no redshift": ~np.isnan(z_spec),
        f"redshift outside 0 < z <= {z_max:g}": (z_spec > 0) & (z_spec <= z_max),
        "no photometry": has_photometry,
        f"p_match below {SECURE_P_MATCH:g}": ~candidates.is_doubtful,
        "zero weight": candidates.weight > 0,
    }
    usable = np.logical_and.reduce(list(tests.values()))
    # Of an object's spectra the nearest usable one stands for it. The last keys only make ties repeatable.
    order = np.lexsort((z_spec, candidates.row_keys, candidates.separation, ~complete, ~usable, photometry.keys))
    keys = photometry.keys[order]
    first = np.zeros(len(order), bool)
    first[order] = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    tests["repeats of a counterpart"] = first

    used, dropped = np.ones(len(order), bool), {}
    for reason, passed in tests.items():
        if count := int((used & ~passed).sum()):
            dropped[reason] = count
        used &= passed
    return Choice(
        used,
        first & complete & ~np.isnan(z_spec),
        first & complete & (candidates.classes >= 0) & (candidates.weight > 0),
        dropped,
    )
