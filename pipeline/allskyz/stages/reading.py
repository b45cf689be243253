"""Reading, converting and checking all of an input before any costly work."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path

import pyarrow as pa

from allskyz.catalog.inputs import Input
from allskyz.catalog.locations import plain_name
from allskyz.catalog.output import Companion, Draft, Output
from allskyz.catalog.sky_table import write_spool_index
from allskyz.catalog.standard import HEALPIX_FIELD, POSITION_ERRORS, conform
from allskyz.catalog.storage import ROW_GROUP_ROWS, map_arrow, parquet_writer
from allskyz.errors import AllskyzError, blame
from allskyz.stages.cluster import Cluster
from allskyz.stages.portions import SOURCE_TILE_ROWS, Portion, RowPortion, sky_portions
from allskyz.stages.repeats import drop_overlaps, drop_repeated_ids
from allskyz.stages.spool import REASON, Part, Spool, count_rows, spool_part
from allskyz.stages.unique_ids import check_unique_ids

log = logging.getLogger(__name__)

_LARGEST_TYPICAL_ERROR_ARCSEC = 200


class Reading:
    """Reads the inputs of one output. Rows that the main input cannot use are kept beside the output.

    An input with a `role` only serves the main one, so its unusable rows are just counted.
    """

    def __init__(self, output: Output, draft: Draft, cluster: Cluster) -> None:
        self._output, self._draft, self._cluster = output, draft, cluster

    def on_sky(self, source: Input, role: str = "") -> Path:
        """A folder that `open_sky_table` reads."""
        if source.catalogue:
            return source.catalogue
        spool, schema = self._spool(source, role, by_position=True)
        spans = {segment.path: segment.span for segment in spool.segments}
        return write_spool_index(self._folder(role) / "index", schema.insert(0, HEALPIX_FIELD), spans)

    def in_order(self, source: Input, role: str = "") -> Sequence[Portion]:
        """All the rows, in the input's own order. Positions are not needed."""
        if source.catalogue or source.description.overlap_radius_arcsec:
            return sky_portions(self.on_sky(source, role), SOURCE_TILE_ROWS, self._cluster)
        spool, schema = self._spool(source, role, by_position=False)
        starts = (
            (segment, start) for segment in spool.segments for start in range(0, segment.rows, ROW_GROUP_ROWS)
        )
        return [RowPortion(segment.path, start, schema) for segment, start in starts]

    def _folder(self, role: str) -> Path:
        return self._draft.scratch / (role or "input")

    def _spool(self, source: Input, role: str, *, by_position: bool) -> tuple[Spool, pa.Schema]:
        source.require(("ra", "dec") if by_position else (), "tiling")
        folder, description, spool = self._folder(role), source.description, Spool()
        task = partial(spool_part, description, folder, by_position)
        for part_spool in self._cluster.map(
            task, self._parts(source), f"Read {Path(source.name).name}", step=f"read-{role}"
        ):
            spool.absorb(part_spool)

        with blame(source.name):
            _check_whole(source, spool, by_position)
            if description.overlap_radius_arcsec:
                drop_overlaps(spool, description.overlap_radius_arcsec, folder / "overlaps", self._cluster)
            if description.repeated_ids == "keep_one":
                drop_repeated_ids(spool, self._cluster)
            else:
                check_unique_ids({segment.path: segment.rows for segment in spool.segments}, self._cluster)
        schema = pa.schema(map(spool.settle, source.schema))
        if spool.filtered:
            log.warning(f"{source.name}: filters left out rows: {_counts(spool.filtered)}")
        if +spool.without_error:
            log.warning(
                f"{source.name}: values with no usable error count as not observed: {_counts(spool.without_error)}"
            )
        if spool.rejected:
            fate = "not used" if role else f"kept aside in {Companion.REJECTED.beside(self._output.path)}"
            log.warning(f"{source.name}: {spool.reasons.total():,} rows are {fate}: {_counts(spool.reasons)}")
            if not role:
                self._keep_rejected(spool.rejected, schema)
        return spool, schema

    def _parts(self, source: Input) -> list[Part]:
        labels = _file_labels(source.files)
        spans = [
            (path, span, label)
            for (path, spans, _), label in zip(source.layouts, labels, strict=True)
            for span in spans
        ]
        parts = [Part(number, *span) for number, span in enumerate(spans)]
        if source.layouts[0].conversion.has_ids:
            return parts
        log.warning(f"{source.name}: has no id column, so each row's id is its number, counted from 0")
        counts = list(self._cluster.map(partial(count_rows, source.description), parts[:-1]))
        return [
            part._replace(first_row=first) for part, first in zip(parts, accumulate([0, *counts]), strict=False)
        ]

    def _keep_rejected(self, paths: list[Path], schema: pa.Schema) -> None:
        # Without their metadata, these rows' gaps are not filled with typical values.
        columns = [column.remove_metadata() if column.name in POSITION_ERRORS else column for column in schema]
        schema = pa.schema([*columns, REASON], self._output.metadata())
        with parquet_writer(Companion.REJECTED.beside(self._draft.path), schema) as writer:
            for path in paths:
                writer.write_table(conform(map_arrow(path), schema))


def _file_labels(files: Sequence[Path]) -> list[str]:
    """What tells each file from the others: its name, and its folders as far as they differ."""
    if len(files) == 1:
        return [""]
    folders = [file.parent.parts for file in files]
    shared = len(Path(os.path.commonpath([Path(*folder) for folder in folders])).parts)
    names = [Path(plain_name(file)).stem for file in files]
    return ["_".join([*folder[shared:], name]) for folder, name in zip(folders, names, strict=True)]


def _check_whole(source: Input, spool: Spool, by_position: bool) -> None:
    if not spool.segments:
        if spool.reasons.keys() - {"no id"}:
            raise AllskyzError("no row has a usable 'ra' and 'dec'")
        left_out = spool.reasons + spool.filtered
        raise AllskyzError(f"no rows are left: {_counts(left_out)}" if left_out else "the table has no rows")
    conversion = source.layouts[0].conversion
    if by_position and conversion.may_be_radians and not spool.beyond_radians:
        raise AllskyzError(
            "columns 'ra' and 'dec' state no unit and could be radians; "
            'extend the description with ra = { column = "ra", unit = "rad" } or "deg", and the same for dec'
        )
    for name in POSITION_ERRORS:
        if (typical := spool.typical(name) or 0) > _LARGEST_TYPICAL_ERROR_ARCSEC:
            raise AllskyzError(f"'{name}' is typically {typical:.0f} arcsec, so its unit must be wrong")


def _counts(counter: Counter[str]) -> str:
    return ", ".join(f"{count:,} ({name})" for name, count in counter.items() if count)
