"""How rows are encoded: Parquet for what users keep, Arrow files for work in progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from allskyz.files import whole

CATALOGUE_FORMAT = 1
ROW_GROUP_ROWS = 32_768  # small, so that a neighbour's border costs little to read


@contextmanager
def parquet_writer(path: Path, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    with whole(path) as place, _writer(place, schema) as writer:
        yield writer


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    lists = [f"{name}.list.element" for name in ("z_quantiles", "pz") if name in schema.names]
    floats = [column.name for column in schema if column.type in (pa.float32(), pa.float64())]
    integers = [column.name for column in schema if column.type == pa.int64()]
    return pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=[
            name for name in ("class", "flags", "surveys", "template", "template_class") if name in schema.names
        ],
        column_encoding=dict.fromkeys(floats + lists, "BYTE_STREAM_SPLIT")
        | dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
        write_statistics=[column.name for column in schema if not pa.types.is_nested(column.type)],
        write_page_checksum=True,
        write_batch_size=16_384,
    )


def write_parquet(path: Path, table: pa.Table) -> None:
    with parquet_writer(path, table.schema) as writer:
        writer.write_table(table, ROW_GROUP_ROWS)


def write_arrow(path: Path, table: pa.Table) -> None:
    with whole(path) as place, pa.ipc.new_file(place, table.schema) as writer:
        writer.write_table(table)


def map_arrow(path: Path) -> pa.Table:
    """The table, without reading it: pages come in as they are touched."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()
