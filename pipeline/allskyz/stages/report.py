"""A run's report."""

import json
from collections.abc import Iterator
from datetime import date
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from allskyz.catalog.output import Companion, read_manifest
from allskyz.catalog.result import FLAG_MEANINGS
from allskyz.catalog.sky_table import open_sky_table
from allskyz.catalog.standard import HEALPIX
from allskyz.estimators.model import Knowledge, read_description
from allskyz.matching.report import MatchReport
from allskyz.photometry.measurements import Photometry
from allskyz.pz.statistics import statistics_of
from allskyz.report import figures, overview, sources
from allskyz.report.census import SECURE_CONFIDENCE, Census
from allskyz.report.pages import write_page
from allskyz.results.evaluation import cells
from allskyz.stages.cluster import Cluster
from allskyz.stages.portions import SkyPortion
from allskyz.stages.predict import plan_photometry
from allskyz.stored import fetch

_Z_BINS = 70
_SCORES = {
    "nmad": ".4f",
    "bias": "+.4f",
    "outliers": ".1%",
    "coverage68": ".1%",
    "coverage95": ".1%",
    "pit_ks": ".3f",
    "crps": ".4f",
}
_HEADINGS = ("NMAD", "Bias", "Outliers", "In the 68% interval", "In the 95%", "KS of the PIT", "CRPS")


def write_report(
    path: Path, result: Path, model: Path, matched: Path, cluster: Cluster, *, simulated: bool
) -> None:
    """Without `matched`, a work folder that may have been removed, the sample sources have no spectra."""
    result, description = result.resolve(), read_description(model)
    manifest, held_out = read_manifest(result) or {}, fetch(model, "knowledge", Knowledge).held_out
    z_edges = np.expm1(np.linspace(0, np.log1p(description["settings"]["z_max"]), _Z_BINS + 1))
    portions = [SkyPortion(result, tile) for tile in open_sky_table(result).tiles]
    census = reduce(Census.plus, cluster.map(partial(_census, z_edges), portions, "Report"))
    saved = Companion.MATCH_REPORT.beside(result)
    match = MatchReport.load(saved) if saved.exists() else None
    rows, settings = {name: example.row for name, example in census.examples.items()}, manifest["settings"]
    photometry = _photometry(list(rows.values()), matched, description, settings["extinction"]) if rows else None
    statistics = held_out and statistics_of(held_out.outcomes)
    write_page(
        path,
        "run.html",
        name=path.resolve().parent.name,
        date=date.today(),
        simulated=simulated,
        counts=census.counts,
        secure_confidence=SECURE_CONFIDENCE,
        sky=overview.sky_map(census.sky),
        match=match,
        matching=match and overview.matching(census, match.reliability),
        redshifts=overview.redshifts(census, z_edges),
        statistics=statistics,
        scores=statistics and dict(zip(_HEADINGS, cells(statistics, _SCORES), strict=True)),
        comparison=held_out and figures.comparison(held_out.outcomes),
        calibration=held_out and figures.calibration(held_out.outcomes, held_out.z_conf),
        flags=FLAG_MEANINGS,
        examples=rows and sources.examples(rows, photometry, description["curves"]),
        model=description,
        provenance=list(_provenance(manifest, description)),
        threads=cluster.ledger.record.threads,
        timings={
            name: stage.seconds for name, stage in cluster.ledger.record.stages.items() if stage.state == "done"
        },
        settings=settings,
        settings_text=json.dumps(settings, indent=1, ensure_ascii=False),
    )


def _census(z_edges: np.ndarray, portion: SkyPortion) -> Census:
    names = open_sky_table(portion.folder).schema.names
    return Census.of(
        portion.read([name for name in names if name.startswith("z_") or name in ("flags", "p_any")]), z_edges
    )


def _photometry(rows: list[pa.Table], matched: Path, model: dict[str, Any], extinction: str) -> Photometry | None:
    if not matched.is_dir():
        return None
    table = open_sky_table(matched.resolve())
    plan = plan_photometry("", table.schema, model, extinction)
    columns = [name for name in plan.columns if name in table.schema.names]
    found = (table.read(row[HEALPIX].to_numpy()[:, None] + [0, 1], columns) for row in rows)
    own = [near.filter(pc.equal(near["id"], row["id"][0])) for near, row in zip(found, rows, strict=True)]
    return plan.apply(pa.concat_tables(own)) if all(map(len, own)) else None


def _provenance(manifest: dict[str, Any], model: dict[str, Any]) -> Iterator[tuple[str, str]]:
    settings = manifest["settings"]
    for role, tables in (
        ("Sources", [settings["sources"]]),
        ("Photometry", settings["photometry"]),
        ("Spectra", settings["spectra"]),
    ):
        for table in tables:
            yield role, ", ".join(table["path"]) if isinstance(table["path"], list) else table["path"]
    yield "Method", model["method"]
    yield "Bands", ", ".join(model["bands"] + model["extra_names"])
    yield "Extinction", settings["extinction"]
    yield "Model hash", model["hash"][:16]
    yield "Result fingerprint", manifest["fingerprint"][:16]
