"""Scoring a table of redshifts, overall and in groups."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from allskyz.catalog.conversion import values
from allskyz.catalog.conversion.expressions import Expression
from allskyz.catalog.standard import truths
from allskyz.errors import AllskyzError, blame
from allskyz.keyed import find_keys, id_keys
from allskyz.pz.statistics import Outcomes, Statistics, statistics_of
from allskyz.results.reader import ResultReader, knots_in

_Z_EDGES = (0, 0.25, 0.5, 1, 1.5, 2, 3, np.inf)
_CONFIDENCE_CUTS = (0.3, 0.5, 0.7, 0.9)
_MOST_LABELS = 12
_FAILED_Z = -1  # other codes' mark for no estimate, or anything below it
_SCORED_AT_ONCE = 2048
_POINT_COLUMNS = {
    "nmad": ".4f",
    "nmad_dz": ".4f",
    "sigma_dz": ".3f",
    "bias": "+.4f",
    "outliers": ".1%",
    "success": ".1%",
}
_DISTRIBUTION_COLUMNS = {
    "pit_ks": ".3f",
    "coverage68": ".1%",
    "coverage95": ".1%",
    "crps": ".4f",
    "cde_loss": ".2f",
}


class Group(NamedTuple):
    by: str
    name: str
    statistics: Statistics


class Evaluation(NamedTuple):
    """Printing it gives tables. `overall` has the figures of all the sources."""

    groups: list[Group]
    left_out: dict[str, int]  # by reason

    @property
    def overall(self) -> Statistics:
        return self.groups[0].statistics

    def to_json(self) -> str:
        def plain(group: Group) -> dict[str, Any]:
            sources, estimated, figures = group.statistics
            counts = {"by": group.by, "name": group.name, "sources": sources, "estimated": estimated}
            return counts | {name: figure._asdict() for name, figure in figures.items()}

        return json.dumps({"left_out": self.left_out, "groups": list(map(plain, self.groups))}, indent=1)

    def __str__(self) -> str:
        left_out = ", ".join(f"{count:,} ({why})" for why, count in self.left_out.items())
        parts = [f"{self.overall.sources:,} sources are scored; left out: {left_out}. Errors are 1 sigma."]
        for columns in (_POINT_COLUMNS, _DISTRIBUTION_COLUMNS):
            if columns.keys() & self.overall.figures.keys():
                rows = [
                    [f"{by} {name}".strip(), f"{of.estimated:,}", *cells(of, columns)]
                    for by, name, of in self.groups
                ]
                parts.append(aligned([["", "N", *columns], *rows]))
        return "\n\n".join(parts)


def cells(statistics: Statistics, columns: dict[str, str]) -> Iterator[str]:
    for name, style in columns.items():
        figure = statistics.figures.get(name)
        yield f"{figure.value:{style}} ±{figure.error:{style.lstrip('+')}}" if figure else ""


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


class Columns(NamedTuple):
    """Each is a column's name or an expression."""

    z_phot: str
    z_spec: str
    magnitude: str | None
    classes: str | None


class _Truth:
    """Redshifts and classes from another table, by id."""

    def __init__(self, reader: ResultReader, columns: Columns) -> None:
        with blame(reader.name):
            wanted = _bind(reader, {"id": "id", "z_spec": columns.z_spec, "class": columns.classes}, ["class"])
        self._rows = pa.concat_tables([_converted(reader, wanted, rows) for rows in _batches(reader, wanted)])
        keys = id_keys(self._rows["id"])
        self._order = np.argsort(keys)
        self._keys = keys[self._order]
        for place in self._order[1:][np.diff(self._keys) == 0][:1]:
            raise AllskyzError(f"{reader.name}: the id {self._rows['id'][place].as_py()!r} repeats")

    def added_to(self, rows: pa.Table) -> pa.Table:
        known, places = find_keys(self._keys, id_keys(rows["id"]))
        indices = np.zeros(len(rows), int)
        indices[known] = self._order[places]
        own = self._rows.drop_columns("id").take(pa.array(indices, mask=~known))
        return pa.table({name: table[name] for table in (rows, own) for name in table.schema.names})


def evaluate_table(reader: ResultReader, truth: ResultReader | None, columns: Columns) -> Evaluation:
    # The result's own p(z) says nothing of another code's column.
    is_own = columns.z_phot == "z_phot" and "z_quantiles" in reader.schema.names
    texts = {"z_phot": columns.z_phot, "magnitude": columns.magnitude}
    texts |= {"id": "id"} if truth else {"z_spec": columns.z_spec, "class": columns.classes}
    with blame(reader.name):
        wanted = _bind(reader, texts, ["magnitude", "surveys", "in_training", "class", *["z_conf"] * is_own])
    spectra, left_out = truth and _Truth(truth, columns), Counter({"no spectrum": 0, "trained on": 0})
    outcomes, traits = [], []
    for batch in _batches(reader, wanted, *["z_quantiles"] * is_own):
        rows = _converted(reader, wanted, batch)
        rows = spectra.added_to(rows) if spectra else rows
        z_spec, z_phot = (rows[name].to_numpy().astype(float) for name in ("z_spec", "z_phot"))
        z_phot[~(z_phot > _FAILED_Z)] = np.nan
        has_spectrum, trained = z_spec > 0, truths(rows, "in_training")
        left_out.update(
            {"no spectrum": int((~has_spectrum).sum()), "trained on": int((has_spectrum & trained).sum())}
        )
        kept = np.flatnonzero(has_spectrum & ~trained)
        traits.append(rows.take(kept))
        for part in (kept[start : start + _SCORED_AT_ONCE] for start in range(0, len(kept), _SCORED_AT_ONCE)):
            knots = knots_in(batch.take(part), reader.grid.z_max) if is_own else None
            outcomes.append(Outcomes.of(z_spec[part], z_phot[part], knots, reader.grid))
    if not outcomes:
        raise AllskyzError(
            f"{reader.name}: nothing to score, since {left_out['no spectrum']:,} sources have no spectroscopic "
            f"redshift and {left_out['trained on']:,} were trained on; give held-out spectra, by id, as --truth"
        )
    everything = Outcomes(*map(np.concatenate, zip(*outcomes, strict=True)))
    groups = _groups(pa.concat_tables(traits), everything.z_spec)
    return Evaluation(
        [Group(by, name, statistics_of(everything.take(rows))) for by, name, rows in groups if rows.any()],
        dict(left_out),
    )


def _bind(reader: ResultReader, texts: dict[str, str | None], usual: list[str]) -> dict[str, Expression]:
    """Those that are given must exist. The usual ones are taken where they do."""
    given = {name: name for name in usual if reader.binder.has(name)} | {
        k: text for k, text in texts.items() if text
    }
    return {name: reader.binder.bind([text]) for name, text in given.items()}


def _batches(reader: ResultReader, wanted: dict[str, Expression], *further: str) -> Iterator[pa.Table]:
    names = reader.names([*(name for expression in wanted.values() for name in expression.columns), *further])
    yield reader.schema.empty_table().select(names)
    yield from reader.batches(names)


def _converted(reader: ResultReader, wanted: dict[str, Expression], rows: pa.Table) -> pa.Table:
    def as_id(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return values.as_ids(column).cast(pa.string()).fill_null("")

    def as_number(column: pa.ChunkedArray) -> pa.Array:
        return pa.array(reader.binder.numbers(column), pa.float64())

    kinds: dict[str, Any] = {
        "id": as_id,
        "class": values.as_text,
        "surveys": values.as_text,
        "in_training": values.as_booleans,
    }
    with blame(reader.name):
        return pa.table({name: text.read(rows, kinds.get(name, as_number)) for name, text in wanted.items()})


def _groups(traits: pa.Table, z_spec: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
    yield "", "all", np.ones(len(z_spec), bool)
    for low, high in pairwise(_Z_EDGES):
        yield (
            "z_spec",
            f"{low:g} to {high:g}" if high < np.inf else f"above {low:g}",
            (low < z_spec) & (z_spec <= high),
        )
    names = traits.schema.names
    if "magnitude" in names and np.isfinite(magnitude := np.floor(traits["magnitude"].to_numpy())).any():
        low, high = np.nanpercentile(magnitude, [1, 99], method="nearest")
        for edge in np.unique(np.clip(magnitude[np.isfinite(magnitude)], low, high))[:_MOST_LABELS]:
            name = (
                f"below {edge + 1:g}"
                if edge == low
                else f"from {edge:g}"
                if edge == high
                else f"{edge:g} to {edge + 1:g}"
            )
            yield "magnitude", name, np.clip(magnitude, low, high) == edge
    for by in ("class", "surveys"):
        counted = pc.value_counts(traits[by].drop_null()).to_pylist() if by in names else []
        for entry in sorted(counted, key=lambda entry: (-entry["counts"], entry["values"]))[:_MOST_LABELS]:
            yield by, entry["values"], pc.equal(traits[by], entry["values"]).fill_null(False).to_numpy()
    for cut in _CONFIDENCE_CUTS if "z_conf" in names else ():
        yield "z_conf", f"above {cut}", traits["z_conf"].to_numpy() > cut
