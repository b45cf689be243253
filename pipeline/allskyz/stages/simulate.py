"""Writing a mock sky, cell by cell, with a run file for it."""

import logging
from collections import Counter
from functools import partial
from pathlib import Path

from allskyz.catalog.locations import PathLike
from allskyz.catalog.output import Output
from allskyz.catalog.storage import write_parquet
from allskyz.simulation.sky import Sky, simulate_cell
from allskyz.stages.cluster import Cluster

log = logging.getLogger(__name__)

_RUN_FILE = """\
# A run on this simulated sky. Its truth is under truth/.
out = "photoz"

[sources]
path = "radio"  # or "xray"

[[photometry]]
path = "legacy"

[[photometry]]
path = "sdss"

[[photometry]]
path = "ps1"

[[spectra]]
path = "spectra"
"""


def simulate_sky(sky: Sky, out: PathLike, cluster: Cluster, *, overwrite: bool) -> Path:
    output = Output.of(out, "simulate", sky.model_dump(), [], overwrite)
    output.require_folder()
    if output.already_done():
        return output.path
    rows: Counter[str] = Counter()
    with cluster.draft(output) as draft:
        task = partial(_write_cell, sky, draft.path, output.metadata(simulated=True))
        for counts in cluster.map(task, sky.cells(), "Simulate", step="simulate"):
            rows.update(counts)
        (draft.path / "run.toml").write_text(_RUN_FILE)
    listed = ", ".join(f"{count:,} {name}" for name, count in rows.items() if not name.startswith("truth"))
    log.info(f"{output.path}: simulated rows: {listed or 'none'}")
    return output.path


def _write_cell(sky: Sky, folder: Path, metadata: dict[bytes, str], cell: int) -> dict[str, int]:
    tables = {name: table for name, table in simulate_cell(sky, cell).items() if len(table)}
    for name, table in tables.items():
        write_parquet(folder / name / f"cell{cell}.parquet", table.replace_schema_metadata(metadata))
    return {name: len(table) for name, table in tables.items()}
