"""A result, or any table of redshifts, in batches of bounded size."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from allskyz.catalog import hats
from allskyz.catalog.cone import Cone
from allskyz.catalog.conversion import values
from allskyz.catalog.conversion.expressions import Binder
from allskyz.catalog.description import listed
from allskyz.catalog.inputs import Input, Paths, open_file
from allskyz.catalog.output import read_manifest
from allskyz.catalog.standard import HEALPIX, numbers
from allskyz.catalog.storage import ROW_GROUP_ROWS
from allskyz.errors import AllskyzError, blame
from allskyz.pz.grid import Grid
from allskyz.pz.quantiles import knots_of
from allskyz.pz.summaries import QUANTILE_LEVELS


class ResultReader:
    def __init__(self, paths: Paths, cone: Cone | None = None, where: str | None = None) -> None:
        """A run's folder stands for its result."""
        results = [(path, Path(path).expanduser() / "result") for path in listed(paths)]
        source = Input.find([result if (result / "allskyz.json").is_file() else path for path, result in results])
        self.name, self.files, self._cone = source.name, source.files, cone
        with blame(self.files[0]):
            schema = open_file(self.files[0]).schema
        if cone and source.catalogue:
            tiles = hats.read_tiles(source.catalogue)
            self.files = tuple(path for path, tile in zip(self.files, tiles, strict=True) if cone.may_touch(tile))
        self.manifest = read_manifest(schema) or {}
        self.grid = Grid(self.manifest.get("model_settings", {}).get("z_max", Grid.z_max))
        self.schema = pa.schema(column for column in schema if column.name != HEALPIX)
        self.binder = Binder(self.schema, {}, values.USUAL_PLACEHOLDERS)
        with blame(self.name):
            self._where = self.binder.bind([where]) if where else None
        self._needed = [*(self._where.columns if self._where else ()), *self.names(["ra", "dec"] if cone else [])]

    def names(self, columns: Sequence[str] | None) -> list[str]:
        """All, or those that are asked for, which must exist."""
        for name in columns or ():
            if name not in self.schema.names:
                raise AllskyzError(f"{self.name}: no column '{name}' among {', '.join(self.schema.names)}")
        return self.schema.names if columns is None else list(dict.fromkeys(columns))

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Of the rows in the cone that pass the cut."""
        names = self.names(columns)
        for path in self.files:
            with blame(path):
                for batch in _batches_of(path, list(dict.fromkeys([*names, *self._needed]))):
                    if self._cone:
                        batch = batch.filter(self._cone.contains(numbers(batch, "ra"), numbers(batch, "dec")))
                    if self._where:
                        batch = batch.filter(self._where.read(batch, values.as_mask))
                    if len(batch):
                        yield batch.select(names)


def _batches_of(path: Path, columns: list[str]) -> Iterator[pa.Table]:
    reader = open_file(path)
    if lacking := set(columns) - set(reader.schema.names):
        raise AllskyzError(f"lacks '{min(lacking)}', which the first file has")
    for part in reader.parts():
        for rows in reader.read(part, columns):
            yield from (rows.slice(start, ROW_GROUP_ROWS) for start in range(0, len(rows), ROW_GROUP_ROWS))


def matrix_of(lists: pa.ChunkedArray | pa.Array, width: int) -> np.ndarray:
    """Lists of numbers as rows, filled up with NaN."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    flat = pc.list_flatten(lists).to_numpy(zero_copy_only=False)
    matrix = np.full((len(lists), width), np.nan, np.result_type(flat.dtype, np.float32))
    matrix[np.arange(width) < lengths[:, None]] = flat
    return matrix


def knots_in(rows: pa.Table, z_max: float) -> np.ndarray:
    """NaN for a source without a redshift."""
    return knots_of(matrix_of(rows["z_quantiles"], len(QUANTILE_LEVELS)), z_max)
