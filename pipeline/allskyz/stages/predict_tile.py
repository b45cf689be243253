"""The result's rows for one portion of an input."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from allskyz.catalog.photometry import PhotometryPlan
from allskyz.catalog.result import MATCH_COLUMNS, SOURCE_COLUMNS, Flag, combine_flags, result_table
from allskyz.catalog.standard import RIVALS, nullable, numbers, truths
from allskyz.estimators.doubts import doubt_flags
from allskyz.estimators.mixture import Hosts, estimate
from allskyz.estimators.model import load_model
from allskyz.photometry.bands import Band
from allskyz.photometry.magnitudes import ZERO_POINT
from allskyz.photometry.measurements import Photometry
from allskyz.stages.portions import Portion


@dataclass(frozen=True)
class TilePrediction:
    model_folder: Path
    model_hash: str
    plan: PhotometryPlan
    keep_pz: bool
    carried: list[str]

    def __call__(self, portion: Portion) -> pa.Table:
        model = load_model(self.model_folder, self.model_hash)
        facts = [*SOURCE_COLUMNS, *MATCH_COLUMNS, RIVALS, "match_flags", "z_spec", "class", "masked"]
        rows = portion.read([*facts, *self.carried, *self.plan.columns])
        ebv = self.plan.ebv(rows)
        photometry = self.plan.apply(rows, ebv)
        observed = photometry.observed_band_count()
        hosts = self._hosts(rows, photometry)
        estimated = np.bincount(hosts.source, minlength=len(rows)) > 0
        redshifts = estimate(model, hosts, keep_pz=self.keep_pz)

        unmatched = np.zeros(len(rows), bool)
        if "counterpart_id" in rows.schema.names:
            unmatched = rows["counterpart_id"].is_null().to_numpy()
        from_match = np.nan_to_num(numbers(rows, "match_flags")).astype(np.int32)
        incomplete = (observed < len(photometry.bands)) | np.isnan(photometry.extras).any(axis=0)
        reasons = {
            Flag.NO_COUNTERPART: unmatched & (from_match & Flag.OUTSIDE_FOOTPRINT.value == 0),
            Flag.NO_PHOTOMETRY: ~estimated & ~unmatched,
            Flag.MISSING_BANDS: estimated & incomplete,
            Flag.NO_EBV: estimated & np.isnan(ebv),
            Flag.MASKED: truths(rows, "masked"),
        }
        flags = from_match | combine_flags(reasons)
        flags[estimated] |= doubt_flags(redshifts, photometry[estimated])
        known_z, in_training = model.knowledge.spectra.look_up(photometry)
        own_z = numbers(rows, "z_spec")
        return result_table(
            rows,
            estimated,
            redshifts,
            magnitude=nullable(_magnitudes(photometry, model.description["reference_band"])),
            surveys=_surveys(photometry),
            z_spec=nullable(np.where(np.isnan(own_z), known_z, own_z)),
            in_training=pa.array(in_training),
            flags=pa.array(flags),
        )

    def _hosts(self, rows: pa.Table, best: Photometry) -> Hosts:
        """The candidates that have photometry."""
        hosts = Hosts(best, np.arange(len(rows)), None, np.ones(len(rows), bool))
        if RIVALS in rows.schema.names:
            source = pc.list_parent_indices(rows[RIVALS]).to_numpy()
            own = pa.Table.from_struct_array(pc.list_flatten(rows[RIVALS]))
            # A rival has its source's features, and no band that has been taken out of the table.
            names = [name for name in (*self.plan.columns, "p_match") if name in rows.schema.names]
            rivals = pa.table(
                {
                    name: own[name] if name in own.schema.names else rows[name].take(source)
                    for name in dict.fromkeys(names)
                }
            )
            hosts = Hosts(
                Photometry.concatenate([best, self.plan.apply(rivals)]),
                np.append(hosts.source, source),
                np.append(numbers(rows, "p_match"), numbers(rivals, "p_match")),
                np.arange(len(rows) + len(rivals)) < len(rows),
            )
            hosts = hosts.take(np.argsort(hosts.source, kind="stable"))
        observed = hosts.photometry.observed_band_count() > 0
        return hosts if observed.all() else hosts.take(observed)


def _magnitudes(photometry: Photometry, band: str) -> np.ndarray:
    """In steps of 1/128, which take half the space."""
    flux = photometry.flux[photometry.bands.index(band)]
    return np.round(128 * (ZERO_POINT - 2.5 * np.log10(np.where(flux > 0, flux, np.nan)))) / np.float32(128)


def _surveys(photometry: Photometry) -> pa.Array:
    instruments = np.array([Band.parse(band).instrument or band for band in photometry.bands])
    names = np.unique(instruments)
    seen = np.stack([np.isfinite(photometry.flux[instruments == name]).any(axis=0) for name in names], axis=1)
    _, first, which = np.unique(seen.view(f"V{len(names)}").ravel(), return_index=True, return_inverse=True)
    return pa.array(["+".join(names[seen[row]]) or None for row in first], pa.string()).take(which)
