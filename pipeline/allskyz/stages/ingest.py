"""Survey files to a HATS catalogue."""

import logging
from operator import methodcaller
from pathlib import Path

from allskyz.catalog.inputs import Input
from allskyz.catalog.locations import PathLike
from allskyz.catalog.output import Output
from allskyz.stages.cluster import Cluster
from allskyz.stages.portions import check_tile_rows, sky_portions
from allskyz.stages.reading import Reading
from allskyz.stages.writing import write_portions

log = logging.getLogger(__name__)


def ingest_catalogue(source: Input, out: PathLike, cluster: Cluster, *, tile_rows: int, overwrite: bool) -> Path:
    output = Output.of(out, "ingest", {"tile_rows": check_tile_rows(tile_rows)}, [source.origin], overwrite)
    if output.already_done():
        return output.path
    with cluster.draft(output) as draft:
        portions = sky_portions(Reading(output, draft, cluster).on_sky(source), tile_rows, cluster)
        counts = write_portions(methodcaller("read"), portions, output, draft, cluster, "Write tiles")
    log.info(f"{output.path}: {counts['id']:,} rows; tiles: {len(portions):,}")
    return output.path
