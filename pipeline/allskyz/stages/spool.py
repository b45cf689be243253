"""Converting one part of a file into Arrow files on disk, and noting what only the whole input can settle."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from allskyz.catalog import standard
from allskyz.catalog.conversion.table import OVERLAP_FIELD, Conversion
from allskyz.catalog.conversion.values import narrowest_type
from allskyz.catalog.description import Description
from allskyz.catalog.inputs import open_file
from allskyz.catalog.sky_table import sort_by_sky
from allskyz.catalog.standard import HEALPIX, HEALPIX_FIELD, ID_COLUMNS, POSITION_ERRORS
from allskyz.catalog.storage import write_arrow
from allskyz.errors import AllskyzError, blame
from allskyz.matching.cells import finest_pixels
from allskyz.stages.unique_ids import save_id_keys

ORDER = "_order"  # a working column: the row's place in the input, as part number and row within it
PART_SHIFT = 36
REASON = standard.field("reason", pa.string(), "Why the row was kept aside")

_ERROR_BIN = 0.005  # in dex: the precision of the typical position error


class Part(NamedTuple):
    number: int
    path: Path
    span: range
    file_label: str = ""  # set where there are several files
    first_row: int = 0  # set where rows are numbered for want of ids

    def __str__(self) -> str:
        return f"part {self.number + 1}"


class Segment(NamedTuple):
    path: Path
    rows: int
    span: tuple[int, int]  # of pixels, where the rows are sorted by position
    part: int


@dataclass
class Spool:
    """The rows of a part of an input, or of all of it."""

    segments: list[Segment] = field(default_factory=list)
    rejected: list[Path] = field(default_factory=list)
    reasons: Counter[str] = field(default_factory=Counter)
    filtered: Counter[str] = field(default_factory=Counter)
    without_error: Counter[str] = field(default_factory=Counter)
    position_errors: Counter[tuple[str, int]] = field(default_factory=Counter)  # a histogram for each column
    types: set[tuple[str, pa.DataType]] = field(default_factory=set)  # of the ids and carried columns
    beyond_radians: bool = False  # whether some position is too large to be in radians

    def absorb(self, other: "Spool") -> None:
        self.segments += other.segments
        self.rejected += other.rejected
        for name in ("reasons", "filtered", "without_error", "position_errors", "types"):
            getattr(self, name).update(getattr(other, name))
        self.beyond_radians |= other.beyond_radians

    def keep(self, path: Path, rows: pa.Table, part: int) -> None:
        if len(rows):
            write_arrow(path, rows.combine_chunks())
            save_id_keys(path, rows["id"])
            pixels = rows[HEALPIX].to_numpy() if HEALPIX in rows.schema.names else [0]
            self.segments.append(Segment(path, len(rows), (int(pixels[0]), int(pixels[-1]) + 1), part))

    def set_aside(self, stem: Path, rows: pa.Table, unwanted: np.ndarray, reason: str) -> pa.Table:
        """Gives the other rows."""
        if not unwanted.any():
            return rows
        path, rejected = stem.with_name(f"{stem.stem} {reason}.arrow"), rows.filter(unwanted)
        write_arrow(path, rejected.append_column(REASON, [pa.repeat(reason, len(rejected))]))
        self.rejected.append(path)
        self.reasons[reason] += len(rejected)
        return rows.filter(~unwanted)

    def settle(self, column: pa.Field) -> pa.Field:
        """The column with the type that all its values fit, and the typical value that fills its gaps."""
        kinds = {kind for name, kind in self.types if name == column.name}
        if len(kinds) > 1 and all(map(pa.types.is_integer, kinds)):
            kinds = {pa.int64()}
        elif len(kinds) > 1 and all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
            kinds = {pa.float64()}
        if kinds:
            return column.with_type(kinds.pop() if len(kinds) == 1 else pa.string())
        typical = self.typical(column.name)
        return column if typical is None else standard.with_typical(column, typical)

    def typical(self, position_error: str) -> float | None:
        histogram = sorted(
            (index, rows) for (name, index), rows in self.position_errors.items() if name == position_error
        )
        if not histogram:
            return None
        indices, rows = np.array(histogram).T
        return float(10 ** (_ERROR_BIN * indices[np.searchsorted(np.cumsum(rows), rows.sum() / 2)]))


def count_rows(description: Description, part: Part) -> int:
    with blame(part.path):
        reader = open_file(part.path)
        return sum(map(len, reader.read(part.span, Conversion(description, reader.schema).file_columns())))


def spool_part(description: Description, folder: Path, by_position: bool, part: Part) -> Spool:
    with blame(part.path):
        reader = open_file(part.path)
        conversion = Conversion(description, reader.schema)
        spool = Spool(filtered=conversion.filtered, without_error=conversion.without_error)
        rows_read = 0
        for batch, file_rows in enumerate(reader.read(part.span, conversion.file_columns())):
            rows, places = conversion.apply(file_rows)
            rows = _with_identity(rows, rows_read + places, description, part)
            rows_read += len(file_rows)
            _note_types(rows, spool, reader.is_untyped)
            path = folder / f"{part.number}-{batch}.arrow"
            rows = _placed(rows, spool, path) if by_position else rows
            if rows["id"].null_count and not description.name:
                raise AllskyzError(f"column '{conversion.origins['id'][0]}': some rows have no id")
            rows = spool.set_aside(path, rows, rows["id"].is_null().to_numpy(), "no id")
            _note_position_errors(rows, spool)
            spool.keep(path, sort_by_sky(rows) if by_position else rows, part.number)
    return spool


def _with_identity(rows: pa.Table, places: np.ndarray, description: Description, part: Part) -> pa.Table:
    if "id" not in rows.schema.names:
        rows = rows.add_column(0, standard.FIELDS["id"], [part.first_row + places])
    elif description.ids_per_file and part.file_label:
        ids = pc.binary_join_element_wise(part.file_label, rows["id"].cast(pa.string()), "_")
        rows = rows.set_column(0, rows.field("id").with_type(pa.string()), ids)
    if description.islands_per_file and part.file_label and "island" in rows.schema.names:
        islands = pc.binary_join_element_wise(part.file_label, rows["island"], "_")
        rows = standard.with_values(rows, "island", islands)
    if description.drops_repeats:
        rows = rows.append_column(ORDER, [(part.number << PART_SHIFT) + places])
    if description.overlap_radius_arcsec and not description.overlap_field:
        rows = rows.append_column(OVERLAP_FIELD, [pa.repeat(part.file_label, len(rows))])
    return rows


def _note_types(rows: pa.Table, spool: Spool, is_untyped: bool) -> None:
    for column in rows.schema:
        is_id = column.name in ID_COLUMNS
        if is_id or standard.is_carried(column):
            guess = is_untyped and column.type == pa.string()
            spool.types.add(
                (column.name, narrowest_type(rows[column.name], is_id=is_id) if guess else column.type)
            )


def _note_position_errors(rows: pa.Table, spool: Spool) -> None:
    for name in set(POSITION_ERRORS) & set(rows.schema.names):
        errors = standard.numbers(rows, name)
        indices, counts = np.unique(np.round(np.log10(errors[errors > 0]) / _ERROR_BIN), return_counts=True)
        spool.position_errors.update({(name, int(i)): int(n) for i, n in zip(indices, counts, strict=True)})


def _placed(rows: pa.Table, spool: Spool, path: Path) -> pa.Table:
    """The rows that have a position, with their pixels."""
    ra, dec = standard.numbers(rows, "ra"), standard.numbers(rows, "dec")
    missing, usable = np.isnan(ra + dec), (np.abs(ra) <= 360) & (np.abs(dec) <= 90)
    if not usable.all():
        rows = spool.set_aside(path, rows, missing | (dec <= -99), "no position")
        rows = spool.set_aside(path, rows, ~usable[~(missing | (dec <= -99))], "position out of range")
        ra, dec = ra[usable], dec[usable]
    spool.beyond_radians |= bool((np.abs(ra) > 2 * np.pi).any() or (np.abs(dec) > np.pi / 2).any())
    if ((ra < 0) | (ra == 360)).any():
        ra = ra % 360
        rows = standard.with_values(rows, "ra", pa.array(ra))
    return rows.add_column(0, HEALPIX_FIELD, [finest_pixels(ra, dec)])
