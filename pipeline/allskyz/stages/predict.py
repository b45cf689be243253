"""p(z) for every row."""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from allskyz.catalog.inputs import Input
from allskyz.catalog.locations import PathLike
from allskyz.catalog.output import Companion, Origin, Output
from allskyz.catalog.photometry import PhotometryPlan, extinction_setting
from allskyz.catalog.standard import bands_of, carried_names
from allskyz.errors import AllskyzError, blame
from allskyz.estimators.model import read_description, verify_model
from allskyz.pz.grid import Grid
from allskyz.stages.cluster import Cluster
from allskyz.stages.portions import check_tile_rows, sky_portions
from allskyz.stages.predict_tile import TilePrediction
from allskyz.stages.reading import Reading
from allskyz.stages.unit_guard import guard_units
from allskyz.stages.writing import write_portions

log = logging.getLogger(__name__)


def predict_catalogue(
    targets: Input,
    model: PathLike,
    out: PathLike,
    cluster: Cluster,
    *,
    extinction: PathLike | None,
    check_units: bool,
    pz: bool,
    tile_rows: int,
    overwrite: bool,
    recorded_as: Output | None = None,
    companions: Mapping[Companion, Path] | None = None,
) -> Path:
    """`recorded_as` lets a run record its own settings in the result, and `companions` put files beside it."""
    description = read_description(Path(model).expanduser())
    folder = Path(model).expanduser().resolve()
    extinction, dust_map = extinction_setting(extinction or _extinction_as_trained(description))
    settings = {"extinction": extinction, "pz": pz, "tile_rows": check_tile_rows(tile_rows)}
    origins = [targets.origin, Origin(description["hash"], [folder]), dust_map]
    output = replace(recorded_as or Output.of(out, "predict", settings, origins, overwrite), overwrite=overwrite)
    if output.already_done():
        return output.path
    plan = plan_photometry(targets.name, targets.schema, description, extinction)
    verify_model(folder)
    if not output.is_one_file:
        targets.require(("ra", "dec"), "a catalogue folder, unlike a .parquet file,")

    grid = Grid(description["settings"]["z_max"])
    facts = {
        "model_hash": description["hash"],
        "model_settings": description["settings"],
        "reference_band": description["reference_band"],
        "z_grid": {"edges": grid.edges.tolist(), "centres": grid.centres.tolist()} if pz else None,
    }
    with cluster.draft(output) as draft:
        reading = Reading(output, draft, cluster)
        if output.is_one_file:
            portions = reading.in_order(targets)
        else:
            portions = sky_portions(reading.on_sky(targets), tile_rows, cluster)
        if check_units:
            with blame(targets.name):
                guard_units(portions, plan, description["magnitudes"], cluster)
        task = TilePrediction(folder, description["hash"], plan, pz, carried_names(targets.schema))
        counts = write_portions(task, portions, output, draft, cluster, "Predict", **facts)
        for kind, path in (companions or {}).items():
            if path.exists():
                shutil.copyfile(path, kind.beside(draft.path))
    log.info(f"{output.path}: {counts['z_phot']:,} of {counts['id']:,} sources have a redshift")
    return output.path


def _extinction_as_trained(model: dict[str, Any]) -> str:
    return "none" if False in model["dereddened"].values() else model["settings"]["extinction"]


def plan_photometry(name: str, schema: pa.Schema, model: dict[str, Any], extinction: str) -> PhotometryPlan:
    """How to give an input to a model."""
    bands, trained = model["bands"], model["dereddened"]
    with blame(name):
        plan = PhotometryPlan.make(schema, bands, model["extra_names"], extinction)
        if not plan.dereddened:
            has = ", ".join(bands_of(schema.names)) or "none"
            raise AllskyzError(f"has none of the model's bands ({', '.join(bands)}); its bands are: {has}")
        for band, dereddened in plan.dereddened.items():
            if dereddened is False and trained[band]:
                raise AllskyzError(
                    f"the model was trained on dereddened fluxes, but band '{band}' is as observed; give an "
                    "'ebv' column with extinction 'survey' or a dust map, or describe it as dereddened = true"
                )
            if dereddened and trained[band] is False:
                raise AllskyzError(
                    f"the model was trained on observed fluxes, but band '{band}' is dereddened; "
                    "give observed fluxes with extinction 'none', or train on dereddened ones"
                )
    absent = [band for band in bands if band not in plan.dereddened]
    absent += [extra for extra in model["extra_names"] if extra not in schema.names]
    if absent:
        log.warning(f"{name}: lacks the model's {', '.join(absent)}; every row is flagged MISSING_BANDS")
    return plan
