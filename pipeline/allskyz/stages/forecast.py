"""A run's size and cost, estimated from its files' headers and the rates in docs/benchmarks.md."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from allskyz.catalog import hats
from allskyz.catalog.inputs import Input
from allskyz.catalog.sky_table import open_sky_table
from allskyz.catalog.standard import bands_of
from allskyz.stages.spool import Part, count_rows

# Core seconds and bytes for each value that is ingested, each object and source matched, and each source's bands.
_INGEST_SECONDS, _VALUE_BYTES, _SPOOLED_VALUE_BYTES = 7e-8, 4.0, 5.0
_OBJECT_SECONDS, _SOURCE_SECONDS, _MATCHED_BAND_BYTES = 0.3e-6, 15e-6, 8
_PREDICT_SECONDS = {
    "blend": 105e-6,
    "network": 45e-6,
    "forest": 30e-6,
    "templates": 65e-6,
    "knn": 200e-6,
    "mlpqna": 25e-6,
}
_TRAIN_SECONDS, _TRAIN_ROWS, _TRAIN_POWER = 75, 2400, 0.7
_RESULT_BYTES, _MODEL_BYTES = 200, 2000
_WORKER_BYTES = 1.2e9
_TILE_FILLING = 0.45  # a tile that is too full becomes four


class Size(NamedTuple):
    rows: int
    tiles: int
    values: int  # that are yet to be ingested


class Forecast(NamedTuple):
    """Printing it gives a table."""

    sizes: dict[str, Size]  # by input
    core_hours: dict[str, float]  # by stage
    worker_bytes: float
    disk_bytes: float

    def __str__(self) -> str:
        lines = ["The settings and inputs are in order. Estimates for the whole run, from its start:"]
        lines += [
            f"  {name}: about {size.rows:,} rows in {size.tiles:,} tiles" for name, size in self.sizes.items()
        ]
        stages = ", ".join(f"{name} {hours:,.2f}" for name, hours in self.core_hours.items())
        return "\n".join(
            [
                *lines,
                f"  core-hours: {sum(self.core_hours.values()):,.2f} ({stages})",
                f"  memory: {self.worker_bytes / 1e9:.1f} GB for each worker",
                f"  disk: {self.disk_bytes / 1e9:,.1f} GB at most",
            ]
        )


def forecast(
    sources: Input, photometry: Sequence[Input], spectra: Sequence[Input], method: str, tile_rows: tuple[int, int]
) -> Forecast:
    """`tile_rows` is of the sources and of the surveys."""
    own = _size(sources, tile_rows[0])
    surveys, samples = ([_size(table, tile_rows[1]) for table in tables] for tables in (photometry, spectra))
    values, objects = [size.values for size in (own, *surveys)], sum(size.rows for size in surveys)
    trained, bands = (
        sum(size.rows for size in samples),
        sum(len(bands_of(table.schema.names)) for table in photometry),
    )
    seconds = {
        "ingest": _INGEST_SECONDS * sum(values),
        "match": _OBJECT_SECONDS * objects * (1 + len(samples)) + _SOURCE_SECONDS * (own.rows + trained),
        "train": _TRAIN_SECONDS * (trained / _TRAIN_ROWS) ** _TRAIN_POWER,
        "predict": _PREDICT_SECONDS[method] * own.rows,
    }
    matched = (own.rows + trained) * (60 + _MATCHED_BAND_BYTES * bands)
    passing = max(_SPOOLED_VALUE_BYTES * max(values), 1.5 * matched, 3 * _MODEL_BYTES * trained)
    disk = _VALUE_BYTES * sum(values) + matched + _MODEL_BYTES * trained + _RESULT_BYTES * own.rows + passing
    names = [table.name for table in (sources, *photometry, *spectra)]
    sizes = dict(zip(names, (own, *surveys, *samples), strict=True))
    return Forecast(sizes, {name: value / 3600 for name, value in seconds.items()}, _WORKER_BYTES, disk)


def _size(table: Input, tile_rows: int) -> Size:
    if table.catalogue:
        counts = open_sky_table(table.catalogue).tile_rows
        return Size(sum(counts.values()), len(counts), 0)
    if table.foreign and (listed := hats.read_properties(table.foreign).get("hats_nrows", "")).isdigit():
        rows, tiles = int(listed), len(hats.read_tiles(table.foreign))
        return Size(rows, tiles, 0 if table.is_matched_in_place else rows * len(table.schema))
    # Rows are counted in a part of the largest file, and taken to be as dense everywhere.
    sizes: dict[Path, int] = {layout.path: layout.path.stat().st_size for layout in table.layouts}
    path, parts, _ = max(table.layouts, key=lambda layout: sizes[layout.path])
    counted = count_rows(table.description, Part(0, path, parts[0])) if parts else 0
    scale = sum(map(len, parts)) / len(parts[0]) if len(parts) > 1 else 1
    rows = round(counted * scale * sum(sizes.values()) / sizes[path])
    return Size(
        rows, math.ceil(rows / tile_rows / _TILE_FILLING) if rows > tile_rows else 1, rows * len(table.schema)
    )
