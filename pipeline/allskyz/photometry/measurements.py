"""What an estimator is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from allskyz.keyed import label_key, rekey

FACTS = ("xray_detected", "point_like")
CLASSES = ("star", "galaxy", "quasar")
Curves = Mapping[str, Sequence[Sequence[float]]]  # a user's own, by band


@dataclass(frozen=True)
class Photometry:
    """Measurements of some objects. Arrays are float32, with one row per band and one column per object."""

    bands: tuple[str, ...]
    flux: np.ndarray  # microjansky; NaN where not observed
    flux_err: np.ndarray
    extra_names: tuple[str, ...]  # the `feature_*` columns
    extras: np.ndarray
    keys: np.ndarray  # uint64 hash of each object's id: it keys every random draw
    facts: np.ndarray  # a row for each of `FACTS`: 1, 0, or NaN for unknown

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(part, name) for part in parts], axis=-1)

        return cls(
            parts[0].bands,
            joined("flux"),
            joined("flux_err"),
            parts[0].extra_names,
            joined("extras"),
            joined("keys"),
            joined("facts"),
        )

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, objects: slice | np.ndarray) -> Self:
        return replace(
            self,
            flux=self.flux[:, objects],
            flux_err=self.flux_err[:, objects],
            extras=self.extras[:, objects],
            keys=self.keys[objects],
            facts=self.facts[:, objects],
        )

    def in_bands(self, bands: Sequence[str]) -> Self:
        rows = list(map(self.bands.index, bands))
        return replace(self, bands=tuple(bands), flux=self.flux[rows], flux_err=self.flux_err[rows])

    def only(self, bands: Sequence[str], extra_names: Sequence[str]) -> Self:
        rows = list(map(self.extra_names.index, extra_names))
        return replace(self.in_bands(bands), extra_names=tuple(extra_names), extras=self.extras[rows])

    def blanked(self, gone: np.ndarray) -> Self:
        """Not observed where `gone`, by band and object."""
        return replace(
            self, flux=np.where(gone, np.nan, self.flux), flux_err=np.where(gone, np.nan, self.flux_err)
        )

    def observed_band_count(self) -> np.ndarray:
        return np.isfinite(self.flux).sum(axis=0)

    def signatures(self) -> np.ndarray:
        """A hash of each object's id and fluxes, since two tables may well use one id for two objects."""
        flux_bits = np.where(np.isfinite(self.flux), self.flux, 0).view(np.uint32)
        weights = rekey(np.arange(1, len(self.bands) + 1, dtype=np.uint64), np.uint64(0))
        return rekey(self.keys, (flux_bits * weights[:, None]).sum(axis=0, dtype=np.uint64))


@dataclass(frozen=True)
class TrainingSet:
    photometry: Photometry
    z_spec: np.ndarray
    weight: np.ndarray
    curves: Curves = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.z_spec)

    def measured_as(self, photometry: Photometry) -> "TrainingSet":
        """The same objects, with other measurements."""
        return replace(self, photometry=photometry)

    def shuffled(self, seed: int) -> "TrainingSet":
        """In an order that follows from the objects, whatever order they came in."""
        return self[np.argsort(rekey(self.photometry.keys, label_key(seed, "order")))]

    def __getitem__(self, objects: slice | np.ndarray) -> "TrainingSet":
        return TrainingSet(self.photometry[objects], self.z_spec[objects], self.weight[objects], self.curves)
