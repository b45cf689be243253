"""Dividing an input into the portions that tasks work on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa

from allskyz.catalog.cone import Cone
from allskyz.catalog.sky_table import open_sky_table
from allskyz.catalog.standard import conform, numbers
from allskyz.catalog.storage import ROW_GROUP_ROWS, map_arrow
from allskyz.catalog.tiles import Tile, ancestors, ranges_of, split_tile
from allskyz.errors import AllskyzError
from allskyz.stages.cluster import Cluster

SURVEY_TILE_ROWS = 1_000_000
SOURCE_TILE_ROWS = 100_000  # a few seconds of prediction
_MAX_TILE_ROWS = 4_000_000  # Arrow's lists and strings have 32-bit offsets


@dataclass(frozen=True)
class SkyPortion:
    folder: Path
    tile: Tile
    cone: Cone | None = None

    def __str__(self) -> str:
        return f"tile Norder={self.tile.order}, Npix={self.tile.pixel}"

    def read(self, wanted: Sequence[str] | None = None) -> pa.Table:
        """The rows, with those of the wanted columns that exist."""
        table = open_sky_table(self.folder)
        rows = table.read(ranges_of([self.tile]), _existing(table.schema, wanted).names)
        return rows.filter(self.cone.contains(numbers(rows, "ra"), numbers(rows, "dec"))) if self.cone else rows


@dataclass(frozen=True)
class RowPortion:
    segment: Path
    start: int
    schema: pa.Schema = field(repr=False)

    def __str__(self) -> str:
        return f"rows from {self.start:,} of batch {self.segment.stem}"

    def read(self, wanted: Sequence[str] | None = None) -> pa.Table:
        return conform(map_arrow(self.segment).slice(self.start, ROW_GROUP_ROWS), _existing(self.schema, wanted))


Portion = SkyPortion | RowPortion


def _existing(schema: pa.Schema, wanted: Sequence[str] | None) -> pa.Schema:
    return schema if wanted is None else pa.schema(column for column in schema if column.name in wanted)


def check_tile_rows(tile_rows: int) -> int:
    if not 1 <= tile_rows <= _MAX_TILE_ROWS:
        raise AllskyzError(f"tile_rows must be between 1 and {_MAX_TILE_ROWS:,}, not {tile_rows}")
    return tile_rows


def sky_portions(
    folder: Path,
    tile_rows: int,
    cluster: Cluster,
    *,
    no_coarser_than: Sequence[Tile] = (),
) -> list[SkyPortion]:
    """Tiles that adapt to the density: none is empty, and none has more than `tile_rows` rows."""
    table = open_sky_table(folder)
    roots: dict[Tile, set[Tile]] = {tile: set() for tile in table.tiles}
    for divided in ancestors(no_coarser_than):
        root = divided
        while root not in roots and root.order > 0:
            root = root.parent()
        if root in roots:
            roots[root].add(divided)
    unsure = {
        tile: parts for tile, parts in roots.items() if parts or not 0 < table.tile_rows.get(tile, 0) <= tile_rows
    }
    splits = dict(
        zip(unsure, cluster.map(partial(_split, folder, tile_rows), list(unsure.items()), per_task=4), strict=True)
    )
    return [SkyPortion(folder, tile) for root in roots for tile in splits.get(root, [root])]


def _split(folder: Path, tile_rows: int, task: tuple[Tile, set[Tile]]) -> list[Tile]:
    try:
        return split_tile(task[0], open_sky_table(folder).count, tile_rows, frozenset(task[1]))
    except AllskyzError:  # an unreadable tile fails again in the stage itself, which then finishes the others
        return [task[0]]
