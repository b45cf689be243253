"""A trained model on disk: an estimator, and all else that prediction needs. Arrays and JSON only."""

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from allskyz._version import __version__
from allskyz.errors import AllskyzError
from allskyz.estimators.base import Estimator, HeldOut
from allskyz.estimators.blend.estimator import Blend
from allskyz.estimators.classifier import Classifier
from allskyz.estimators.familiarity import Familiarity
from allskyz.estimators.forest.estimator import Forest
from allskyz.estimators.knn import Neighbours
from allskyz.estimators.mlpqna import Mlpqna
from allskyz.estimators.network.estimator import Network
from allskyz.estimators.templates.estimator import TemplateFit
from allskyz.keyed import find_keys
from allskyz.photometry.measurements import Photometry, TrainingSet
from allskyz.pz.grid import Grid
from allskyz.pz.metrics import Scores, score
from allskyz.pz.quantiles import knots_of
from allskyz.pz.statistics import Outcomes
from allskyz.pz.summaries import summarise
from allskyz.stored import fetch, store

MODEL_FORMAT = 1
ESTIMATORS: dict[str, type[Estimator]] = {
    "blend": Blend,
    "network": Network,
    "forest": Forest,
    "templates": TemplateFit,
    "knn": Neighbours,
    "mlpqna": Mlpqna,
}

_DESCRIPTION = "model.json"


@dataclass(frozen=True)
class KnownSpectra:
    """The objects with a spectrum that training saw, used or not, sorted by `Photometry.signatures`."""

    signatures: np.ndarray
    z_spec: np.ndarray
    in_training: np.ndarray

    @classmethod
    def of(cls, photometry: Photometry, z_spec: np.ndarray, in_training: np.ndarray) -> "KnownSpectra":
        signatures = photometry.signatures()
        order = np.argsort(signatures)
        return cls(signatures[order], z_spec[order], in_training[order])

    def look_up(self, photometry: Photometry) -> tuple[np.ndarray, np.ndarray]:
        """Each object's z_spec, or NaN, and whether it was trained on."""
        known, rows = find_keys(self.signatures, photometry.signatures())
        z_spec, in_training = np.full(len(photometry), np.nan), np.zeros(len(photometry), bool)
        z_spec[known], in_training[known] = self.z_spec[rows], self.in_training[rows]
        return z_spec, in_training


@dataclass(frozen=True)
class HeldOutSample:
    """How training objects fared with the parts of the estimator that never saw them."""

    outcomes: Outcomes
    z_conf: np.ndarray

    @classmethod
    def of(cls, held_out: HeldOut, sample: TrainingSet, grid: Grid) -> "HeldOutSample | None":
        columns = summarise(held_out(sample), grid)
        outcomes = Outcomes.of(
            sample.z_spec, columns["z_phot"], knots_of(columns["z_quantiles"], grid.z_max), grid
        )
        scored = np.isfinite(outcomes.z_phot)  # a forest of few trees has some objects in every bag
        return cls(outcomes.take(scored), columns["z_conf"][scored]) if scored.any() else None

    @property
    def scores(self) -> Scores:
        return score(self.outcomes.z_phot, self.outcomes.z_spec)


@dataclass(frozen=True)
class Knowledge:
    """What a model has learned besides redshifts."""

    spectra: KnownSpectra
    classifier: Classifier | None
    familiarity: Familiarity | None  # none for templates alone, and for the blend, which has its own
    held_out: HeldOutSample | None


@dataclass(frozen=True)
class Model:
    estimator: Estimator
    knowledge: Knowledge
    # method, settings, bands, extra_names, dereddened (by band; null where unknown), curves (the user's own),
    # magnitudes (for the unit check), training (counts and scores)
    description: dict[str, Any]

    def estimate(self, photometry: Photometry) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """p(z), and further columns for the result."""
        density, columns = self.estimator.estimate(photometry)
        if classifier := self.knowledge.classifier:
            columns |= classifier.columns(photometry)
        if familiarity := self.knowledge.familiarity:
            columns["novelty"] = familiarity.strangeness(photometry).novelty
        return density, columns

    def save(self, folder: Path) -> None:
        method = self.description["method"]
        store(folder, method, self.estimator)
        store(folder, "knowledge", self.knowledge)
        checksums = {
            path.name: _sha256(path)
            for path in sorted(folder.glob("*.*"))
            if path.name.startswith((method, "knowledge"))
        }
        content = self.description | {"format_version": MODEL_FORMAT, "sha256": checksums}
        header = {"hash": _content_hash(content), "allskyz_version": __version__}
        (folder / _DESCRIPTION).write_text(json.dumps(header | content, indent=1))


def read_description(folder: Path) -> dict[str, Any]:
    """A model's `model.json`, after checking its format version and that it is whole."""
    try:
        description = json.loads((folder / _DESCRIPTION).read_bytes())
        version = description["format_version"]
    except (FileNotFoundError, NotADirectoryError):
        raise AllskyzError(f"{folder}: not a model, which is a folder with a {_DESCRIPTION}") from None
    except (ValueError, KeyError, TypeError):
        raise _damaged(folder, _DESCRIPTION) from None
    if version != MODEL_FORMAT:
        raise AllskyzError(f"{folder}: model format {version} needs a newer allskyz than {__version__}")
    content = {name: value for name, value in description.items() if name not in ("hash", "allskyz_version")}
    if _content_hash(content) != description.get("hash"):
        raise _damaged(folder, _DESCRIPTION)
    return description


def verify_model(folder: Path) -> None:
    """Compiled loops trust a model's arrays, so check them before any worker maps them."""
    for name, checksum in read_description(folder)["sha256"].items():
        if not (folder / name).is_file() or _sha256(folder / name) != checksum:
            raise _damaged(folder, name)


def load_model(folder: Path, expected_hash: str) -> Model:
    """Map a verified model into memory, once for each process."""
    # A damaged model that was trained again has its old hash, but other files.
    return _load(folder, expected_hash, (folder / _DESCRIPTION).stat().st_ctime_ns)


@lru_cache(maxsize=1)
def _load(folder: Path, expected_hash: str, _version: int) -> Model:
    description = read_description(folder)
    if description["hash"] != expected_hash:
        raise AllskyzError(f"{folder}: the model was replaced while it was in use")
    method = description["method"]
    return Model(fetch(folder, method, ESTIMATORS[method]), fetch(folder, "knowledge", Knowledge), description)


def _damaged(folder: Path, name: str) -> AllskyzError:
    return AllskyzError(f"{folder / name}: missing or changed since training; copy or train the model again")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content_hash(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
