"""Standard rows that can be read by sky position: a HATS catalogue of ours, or a spooled input."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, lru_cache
from pathlib import Path
from threading import Lock

import cachetools
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from allskyz.catalog import hats
from allskyz.catalog.locations import open_parquet
from allskyz.catalog.readers.base import unreadable_as
from allskyz.catalog.standard import HEALPIX, conform
from allskyz.catalog.storage import map_arrow, write_arrow
from allskyz.catalog.tiles import BASE_TILES, Tile, overlaps, ranges_near, ranges_of
from allskyz.errors import blame
from allskyz.matching.neighbours import SkyIndex

_SPOOL_INDEX = "spool.arrow"
_REMEMBERED_BYTES = 200_000_000
_LONG_RUN = 4000  # rows that cost as much to copy as one more slice costs to handle


class SkyTable:
    """A HATS catalogue of ours. Its rows lie in segments, here the tiles, each sorted by `_healpix_29`."""

    _is_settled = True  # sorted from one segment to the next too, and all with the same columns

    def __init__(
        self, folder: Path, schema: pa.Schema, tiles: Sequence[Tile], rows: dict[Tile, int] | None = None
    ) -> None:
        self.folder, self.schema = folder, schema
        self.tile_rows = rows or {}  # as far as they are known without reading
        self.tiles = tiles  # disjoint, and together holding every row
        self._spans = ranges_of(tiles)  # each segment's range of pixels
        self._group_spans: dict[Path, np.ndarray] = {}

    def read(
        self, ranges: np.ndarray, columns: Sequence[str] | None = None, *, remember: bool = False
    ) -> pa.Table:
        """The rows in sorted, disjoint ranges of pixels, in an order that no tiling changes."""
        names = list(dict.fromkeys([HEALPIX, "id", *(self.schema.names if columns is None else columns)]))
        schema = pa.schema(self.schema.field(name) for name in names)
        pieces = [
            rows
            for index in self._segments_in(ranges)
            for rows in self._read_segment(index, ranges, names, remember)
        ]
        if not pieces:
            return schema.empty_table()
        if self._is_settled:
            return pa.table(pa.concat_tables(pieces).columns, schema)
        return sort_by_sky(pa.concat_tables([conform(rows, schema) for rows in pieces]))

    def read_near(
        self,
        ra: np.ndarray,
        dec: np.ndarray,
        radius_arcsec: float | np.ndarray,
        columns: Sequence[str] | None = None,
    ) -> pa.Table:
        """At least the rows within each position's radius, from whichever tiles hold them."""
        return self.read(ranges_near(ra, dec, radius_arcsec), columns, remember=True)

    def count(self, ranges: np.ndarray) -> np.ndarray:
        counts = np.zeros(len(ranges), np.int64)
        for index in self._segments_in(ranges):
            for block in self._blocks(index, ranges, [HEALPIX], False):
                counts += np.diff(np.searchsorted(block[HEALPIX].to_numpy(), ranges))[:, 0]
        return counts

    def _segments_in(self, ranges: np.ndarray) -> list[int]:
        return np.flatnonzero(overlaps(self._spans, ranges)).tolist()

    def _read_segment(
        self, index: int, ranges: np.ndarray, names: list[str], remember: bool
    ) -> Iterator[pa.Table]:
        for block in self._blocks(index, ranges, names, remember):
            yield from rows_in(block, ranges)

    def _blocks(self, index: int, ranges: np.ndarray, names: list[str], remember: bool) -> Iterator[pa.Table]:
        """Sorted tables that hold at least the segment's rows in the ranges."""
        return self._row_groups(hats.tile_path(self.folder, self.tiles[index]), ranges, names, remember)

    def _row_groups(self, path: Path, ranges: np.ndarray, names: list[str], remember: bool) -> Iterator[pa.Table]:
        with blame(path), unreadable_as("Parquet"), ExitStack() as stack:
            file = cache(lambda: stack.enter_context(open_parquet(path)))  # it may never be needed
            if path not in self._group_spans:
                self._group_spans[path] = _row_group_spans(file())
            read = _remembered_row_group if remember else _remembered_row_group.__wrapped__
            for group in np.flatnonzero(overlaps(self._group_spans[path], ranges)).tolist():
                yield read(file, (self, path), group, tuple(names))


class _SpooledTable(SkyTable):
    """Its segments are Arrow files, which may overlap on the sky and lack some columns."""

    _is_settled = False

    def __init__(self, folder: Path) -> None:
        schema = map_arrow(folder / _SPOOL_INDEX).schema
        super().__init__(folder, schema.remove_metadata(), BASE_TILES)
        spans = json.loads(schema.metadata[b"spans"])
        self._paths, self._spans = list(map(Path, spans)), np.array([*spans.values()])

    def _read_segment(
        self, index: int, ranges: np.ndarray, names: list[str], remember: bool
    ) -> Iterator[pa.Table]:
        # Copies, or a tile would keep a part of every segment mapped, in pages far larger than its rows.
        for rows in super()._read_segment(index, ranges, names, remember):
            yield pa.table([pa.concat_arrays(column.chunks) for column in rows.columns], rows.schema)

    def _blocks(self, index: int, ranges: np.ndarray, names: list[str], remember: bool) -> Iterator[pa.Table]:
        rows = map_arrow(self._paths[index])
        yield rows.select([name for name in rows.schema.names if name in names])


@cachetools.cached(
    cachetools.LRUCache(_REMEMBERED_BYTES, getsizeof=pa.Table.get_total_buffer_size),
    key=lambda _file, *key: key,
    lock=Lock(),
)
def _remembered_row_group(
    file: Callable[[], pq.ParquetFile], _file_key: object, group: int, names: tuple[str, ...]
) -> pa.Table:
    """One tile's border is its neighbour's inside, so a join would otherwise decode most rows twice."""
    return file().read_row_group(group, names, use_threads=False)


def forget_rows() -> None:
    """Free what `read_near` has kept."""
    _remembered_row_group.cache_clear()


def rows_in(block: pa.Table, ranges: np.ndarray) -> list[pa.Table]:
    """The rows of a sorted table that lie in the ranges. Long runs of them are not copied."""
    pixels = block[HEALPIX].to_numpy()
    if len(pixels) == 0:
        return []
    first, stop = (
        np.searchsorted(ranges[:, 1], pixels[0], "right"),
        np.searchsorted(ranges[:, 0], pixels[-1], "right"),
    )
    starts, stops = np.searchsorted(pixels, ranges[first:stop].T)
    starts, counts = starts[stops > starts], (stops - starts)[stops > starts]
    if counts.sum() >= _LONG_RUN * (len(counts) - 1):
        return [block.slice(start, count) for start, count in zip(starts, counts, strict=True)]
    return [block.take(np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum()))]


def sky_index(rows: pa.Table) -> SkyIndex:
    return SkyIndex(*(rows[name].to_numpy() for name in (HEALPIX, "ra", "dec")))


def sort_by_sky(table: pa.Table) -> pa.Table:
    """Sort by pixel, and rows that share one by id."""
    pixels = table[HEALPIX].to_numpy()
    if (pixels[1:] > pixels[:-1]).all():
        return table
    order = np.argsort(pixels)
    if (np.diff(pixels[order]) == 0).any():
        return table.sort_by([(HEALPIX, "ascending"), ("id", "ascending")])
    return table.take(order)


def _row_group_spans(file: pq.ParquetFile) -> np.ndarray:
    """The range of pixels that each may hold, going by its statistics."""
    paths = [file.schema.column(position).path for position in range(len(file.schema))]
    spans = np.tile([0, BASE_TILES[-1].stop], (file.num_row_groups, 1))
    for group in range(file.num_row_groups if HEALPIX in paths else 0):
        statistics = file.metadata.row_group(group).column(paths.index(HEALPIX)).statistics
        if statistics is not None and statistics.has_min_max:
            spans[group] = statistics.min, statistics.max + 1
    return spans


def write_spool_index(folder: Path, schema: pa.Schema, spans: dict[Path, tuple[int, int]]) -> Path:
    metadata = {"spans": json.dumps({str(path): span for path, span in spans.items()})}
    write_arrow(folder / _SPOOL_INDEX, schema.with_metadata(metadata).empty_table())
    return folder


def open_sky_table(folder: Path) -> SkyTable:
    """Tasks name a table by its folder, and each process reads the table's index once."""
    status = folder.stat()
    return _open(folder, status.st_ino, status.st_ctime_ns)


@lru_cache(maxsize=16)
def _open(folder: Path, *_version: int) -> SkyTable:
    if (folder / _SPOOL_INDEX).exists():
        return _SpooledTable(folder)
    return SkyTable(folder, hats.read_schema(folder), hats.read_tiles(folder), hats.read_tile_rows(folder))
