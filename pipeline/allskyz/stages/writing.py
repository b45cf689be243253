"""Writing what a stage makes of each portion, as a HATS catalogue or as one Parquet file."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from allskyz.catalog import hats
from allskyz.catalog.output import Draft, Output, fingerprint
from allskyz.catalog.standard import HEALPIX
from allskyz.catalog.storage import ROW_GROUP_ROWS, map_arrow, parquet_writer, write_arrow, write_parquet
from allskyz.errors import AllskyzError
from allskyz.stages.cluster import Cluster
from allskyz.stages.portions import Portion, SkyPortion

AnyPortion = TypeVar("AnyPortion", bound=Portion)


class _Piece(NamedTuple):
    portion: Any
    path: Path

    def __str__(self) -> str:
        return str(self.portion)


def write_portions(
    transform: Callable[[AnyPortion], pa.Table],
    portions: Sequence[AnyPortion],
    output: Output,
    draft: Draft,
    cluster: Cluster,
    label: str,
    per_task: int = 1,
    **facts: Any,
) -> Counter[str]:
    """Gives the number of values that are not null, by column. `facts` join the files' metadata."""
    if output.is_one_file:
        paths = [draft.scratch / f"{fingerprint(repr(portion))[:20]}.arrow" for portion in portions]
    else:
        paths = [
            hats.tile_path(draft.path, portion.tile) for portion in portions if isinstance(portion, SkyPortion)
        ]
    metadata = output.metadata(**facts)
    results = cluster.map(
        partial(_write_portion, transform, metadata),
        list(map(_Piece, portions, paths)),
        label,
        per_task=per_task,
        step="write",
    )

    totals: Counter[str] = Counter()
    tile_rows = {}
    with ExitStack() as stack:
        stack.callback(results.close)
        writer = None
        for counts, portion, path in zip(results, portions, paths, strict=True):
            totals.update(counts)
            if counts and output.is_one_file:
                rows = map_arrow(path)
                writer = writer or stack.enter_context(parquet_writer(draft.path, rows.schema))
                writer.write_table(rows, ROW_GROUP_ROWS)
            elif counts and isinstance(portion, SkyPortion):
                tile_rows[portion.tile] = counts["id"]
    if not totals:
        raise AllskyzError("no source lies in the cone")
    if tile_rows:
        hats.write_index(draft.path, output.path.name, list(tile_rows), list(tile_rows.values()))
    return totals


def _write_portion(
    transform: Callable[[AnyPortion], pa.Table], metadata: dict[bytes, str], task: _Piece
) -> dict[str, int]:
    portion, path = task
    rows = transform(portion).replace_schema_metadata(metadata)
    if len(rows) == 0:
        return {}
    if path.suffix == ".arrow":
        write_arrow(path, rows.select([name for name in rows.schema.names if name != HEALPIX]))
    else:
        write_parquet(path, rows)
    return {name: len(rows) - rows[name].null_count for name in rows.schema.names}
