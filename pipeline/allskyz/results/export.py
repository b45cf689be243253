"""A result as FITS, CSV or a qp file, written in bounded memory."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from allskyz.catalog.standard import unit_of
from allskyz.errors import AllskyzError
from allskyz.files import unasked_only_if_same
from allskyz.pz.quantiles import cumulative
from allskyz.pz.summaries import QUANTILE_LEVELS
from allskyz.results.reader import ResultReader, knots_in, matrix_of

log = logging.getLogger(__name__)

_FITS_BLOCK = 2880
_FORMULA = r"^([=+\-@\t\r])"  # what a spreadsheet would evaluate


def export_result(reader: ResultReader, out: Path, columns: Sequence[str] | None, overwrite: bool) -> Path:
    writers = {".fits": _write_fits, ".csv": _write_csv, ".hdf5": _write_qp, ".h5": _write_qp}
    if out.suffix.lower() not in writers:
        raise AllskyzError(f"{out}: the name must end in .fits, .csv, or for qp .hdf5")
    if out.resolve() in map(Path.resolve, reader.files):
        raise AllskyzError(f"{out}: the output would replace an input; choose another output")
    with unasked_only_if_same(out, overwrite) as place:
        rows = writers[out.suffix.lower()](reader, reader.names(columns), place)
    log.info(f"{out}: {rows:,} rows")
    return out


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)


def _widths(reader: ResultReader, names: Sequence[str]) -> dict[str, int]:
    """The longest list or text in each column that has such. It takes a pass of its own."""
    kinds = {name: reader.schema.field(name).type for name in names}
    for name, kind in kinds.items():
        if pa.types.is_nested(kind) and not (_is_list(kind) and _is_number(kind.value_type)):
            raise AllskyzError(
                f"{reader.name}: column '{name}' is nested, and cannot be exported; choose --columns"
            )
    widths = {name: 1 for name, kind in kinds.items() if not _is_number(kind)}
    known = {"z_quantiles": len(QUANTILE_LEVELS)} if "z_quantiles" in widths else {}
    unknown = [name for name in widths if name not in known]
    for rows in reader.batches(unknown) if unknown else ():
        for name in unknown:
            column = rows[name]
            lengths = (
                pc.list_value_length(column)
                if _is_list(column.type)
                else pc.binary_length(column.cast(pa.string()))
            )
            widths[name] = max(widths[name], pc.max(lengths).as_py() or 0)
    return widths | known


def _cells(column: pa.ChunkedArray, width: int) -> np.ndarray:
    """As fixed-size values. Null is NaN, the lowest integer, or empty text."""
    kind = column.type
    if _is_list(kind):
        return matrix_of(column, width)
    if pa.types.is_integer(kind):
        wider = column if kind.bit_width > 16 and pa.types.is_signed_integer(kind) else column.cast(pa.int64())
        return wider.fill_null(-(2 ** (wider.type.bit_width - 1))).to_numpy()
    if pa.types.is_boolean(kind):
        return pc.if_else(column, ord("T"), ord("F")).fill_null(0).to_numpy().astype(np.uint8)
    if pa.types.is_floating(kind):
        return column.to_numpy()
    return column.cast(pa.string()).cast(pa.binary()).fill_null(b"").to_numpy().astype(f"S{width}")


def _write_fits(reader: ResultReader, names: list[str], path: Path) -> int:
    from astropy.io import fits

    widths, empty, described = _widths(reader, names), reader.schema.empty_table(), []
    samples = {name: _cells(empty[name], widths.get(name, 1)) for name in names}
    for name, sample in samples.items():
        code = {"f4": "E", "f8": "D", "i4": "J", "i8": "K", "u1": "L"}.get(sample.dtype.str[1:], "A")
        null = np.iinfo(sample.dtype).min if code in "JK" else None
        unit = _ascii(unit_of(empty.field(name))) or None
        described.append(fits.Column(_ascii(name), f"{widths.get(name, '')}{code}", unit, null))
    header = fits.BinTableHDU.from_columns(described, name="ALLSKYZ").header
    for number, name in enumerate(names, 1):
        header[f"TCOMM{number}"] = _ascii((empty.field(name).metadata or {}).get(b"description", b"").decode())
    header["CREATOR"] = f"allskyz {reader.manifest.get('allskyz_version', '')}".strip()
    header["MODEL"] = reader.manifest.get("model_hash", "")
    layout = np.dtype([(name, cell.dtype.newbyteorder(">"), cell.shape[1:]) for name, cell in samples.items()])
    with path.open("wb") as file:
        start = file.write(fits.PrimaryHDU().header.tostring().encode())
        file.write(header.tostring().encode())
        for rows in reader.batches(names):
            records = np.empty(len(rows), layout)
            for name in names:
                records[name] = _cells(rows[name], widths.get(name, 1))
            file.write(records.data)
            header["NAXIS2"] += len(rows)
        file.write(bytes(-file.tell() % _FITS_BLOCK))
        file.seek(start)
        file.write(header.tostring().encode())
    return header["NAXIS2"]


def _ascii(text: str) -> str:
    return text.encode("unicode_escape").decode()


def _write_csv(reader: ResultReader, names: list[str], path: Path) -> int:
    """A list becomes numbered columns."""
    widths = _widths(reader, [name for name in names if pa.types.is_nested(reader.schema.field(name).type)])

    def as_text(column: Any) -> Any:
        return pc.replace_substring_regex(column, _FORMULA, r"'\1")

    def flat(rows: pa.Table) -> pa.Table:
        columns: dict[str, Any] = {}
        for name, column in zip(names, rows.columns, strict=True):
            if name in widths:
                matrix = matrix_of(column, widths[name]).T
                columns |= {
                    f"{name}_{place}": pa.array(values, from_pandas=True) for place, values in enumerate(matrix)
                }
            else:
                columns[name] = column if _is_number(column.type) else as_text(column.cast(pa.string()))
        return pa.table(list(columns.values()), as_text(pa.array(columns.keys(), pa.string())).to_pylist())

    count = 0
    with pyarrow.csv.CSVWriter(str(path), flat(reader.schema.empty_table().select(names)).schema) as writer:
        for rows in reader.batches(names):
            writer.write_table(flat(rows))
            count += len(rows)
    return count


def _write_qp(reader: ResultReader, names: list[str], path: Path) -> int:
    """On the grid, since qp would bend quantiles through a spline. It has no place for a source without a p(z)."""
    import h5py

    grid = reader.grid
    scalars = [name for name in names if not pa.types.is_nested(reader.schema.field(name).type)]
    widths, wanted = _widths(reader, scalars), reader.names([*scalars, "z_phot", "z_quantiles"])

    def arrays(rows: pa.Table) -> dict[str, np.ndarray]:
        rows = rows.filter(rows["z_quantiles"].is_valid())
        density = np.diff(cumulative(knots_in(rows, grid.z_max), grid.edges)) / grid.widths
        found = {"data/yvals": density.astype(np.float32), "ancil/zmode": rows["z_phot"].to_numpy()[:, None]}
        for name in scalars:
            cells = _cells(rows[name], widths.get(name, 1))
            found[f"ancil/{name.replace('/', '_')}"] = cells == ord("T") if cells.dtype == np.uint8 else cells
        return found

    with h5py.File(path, "w") as file:
        file["meta/pdf_name"], file["meta/pdf_version"] = np.array([b"interp"]), np.array([0])
        file["meta/xvals"] = grid.centres[None]
        for name, empty in arrays(reader.schema.empty_table().select(wanted)).items():
            file.create_dataset(
                name,
                data=empty,
                maxshape=(None, *empty.shape[1:]),
                chunks=(1024, *empty.shape[1:]),
                compression="lzf",
            )
        for rows in reader.batches(wanted):
            for name, values in arrays(rows).items():
                before = len(file[name])
                file[name].resize(before + len(values), axis=0)
                file[name][before:] = values
        return len(file["data/yvals"])
