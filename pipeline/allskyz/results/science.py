"""Functions for science with a result.

`rows` are what `read_result` gives, or any pandas or Arrow table with `z_quantiles`. A source without a redshift
gets NaN, and adds nothing to a stack.
"""

from collections.abc import Iterator, Sequence
from os import PathLike as OsPathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from allskyz.catalog.cone import Cone
from allskyz.catalog.inputs import Paths
from allskyz.catalog.standard import numbers
from allskyz.catalog.storage import ROW_GROUP_ROWS
from allskyz.errors import AllskyzError
from allskyz.keyed import id_keys, label_key, rekey, uniform
from allskyz.pz.quantiles import cumulative, redshifts_at
from allskyz.results.reader import ResultReader, knots_in

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


def read_result(
    result: Paths,
    *,
    cone: tuple[float, float, float] | None = None,
    where: str | None = None,
    columns: Sequence[str] | None = None,
) -> "pd.DataFrame":
    """The rows within a cone (RA, Dec and radius, in degrees) that pass a cut such as `"z_conf > 0.7"`.

    Only the tiles that the cone touches are read. Ids stay exact where some are null.
    """
    import pandas as pd

    reader = ResultReader(result, Cone.of(cone), where)
    tables = list(reader.batches(columns)) or [reader.schema.empty_table().select(reader.names(columns))]
    return pa.concat_tables(tables).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get, ignore_metadata=True)


def pz_on_grid(rows: Any, z: ArrayLike) -> np.ndarray:
    """p(z) per unit z, of shape (source, point). It is the mean between the midpoints to a point's neighbours."""
    points = _ascending(z)
    middles = (points[1:] + points[:-1]) / 2
    edges = np.concatenate([[2 * points[0] - middles[0]], middles, [2 * points[-1] - middles[-1]]])
    parts = [np.diff(cumulative(knots, edges)) / np.diff(edges) for _, knots in _chunks(rows)]
    return np.concatenate(parts)


def p_above(rows: Any, z: float) -> np.ndarray:
    """Each source's chance of lying beyond a redshift, given that it has a counterpart."""
    return np.concatenate([1 - cumulative(knots, np.array([z]))[:, 0] for _, knots in _chunks(rows)])


def draw_samples(rows: Any, count: int, seed: int = 0) -> np.ndarray:
    """Redshifts of shape (source, count). A source's draws follow from its `id`, whatever the other rows are."""
    if count < 0:
        raise AllskyzError(f"cannot draw {count} samples")
    draws = rekey(np.arange(count, dtype=np.uint64), label_key("sample", seed))
    parts = [
        redshifts_at(knots, uniform(rekey(id_keys(chunk["id"])[:, None], draws), label_key("level")))
        for chunk, knots in _chunks(rows, "id")
    ]
    return np.concatenate(parts)


def stack_nz(rows: Any, edges: ArrayLike, *, weight: str | None = "p_any", where: str | None = None) -> np.ndarray:
    """The expected number of sources in each bin of redshift.

    `rows` may be a result's path, with a cut `where`; it is then read in bounded memory. A null weight counts as
    one, as `p_any` is null where the input was not matched.
    """
    bins, names = _ascending(edges), [weight] if weight else []
    if isinstance(rows, str | OsPathLike):
        tables: Any = ResultReader(rows, where=where).batches(["z_quantiles", *names])
    elif where:
        raise AllskyzError("'where' is for a result's path; cut a table before you give it")
    else:
        tables = [rows]
    below = np.zeros(len(bins))
    for table in tables:
        for chunk, knots in _chunks(table, *names):
            known = ~np.isnan(knots[:, 0])
            below += np.nan_to_num(numbers(chunk, weight or ""), nan=1)[known] @ cumulative(knots[known], bins)
    return np.diff(below)


def plot_source(rows: Any, id: int | str, ax: "Axes | None" = None) -> "Axes":
    """One source's p(z), with its estimates and any spectroscopic redshift. `rows` may be a result's path."""
    from matplotlib import pyplot

    from allskyz.report.sources import draw_pz

    if isinstance(rows, str | OsPathLike):
        reader = ResultReader(rows, where=f"id == {id!r}" if isinstance(id, str) else f"id == {int(id)}")
        found = next(reader.batches(), reader.schema.empty_table())
    else:
        place = np.flatnonzero(np.asarray(rows["id"]) == id)
        found = pa.table(rows.take(place))
    if not len(found):
        raise AllskyzError(f"no source has the id {id!r}")
    if not found["z_quantiles"][0].is_valid:
        raise AllskyzError(f"source {id!r} has no redshift; its flags say why")
    ax = ax or pyplot.subplots(layout="constrained")[1]
    draw_pz(ax, found[:1])
    return ax


def _ascending(z: ArrayLike) -> np.ndarray:
    points = np.asarray(z, float)
    if points.ndim != 1 or len(points) < 2 or not (np.diff(points) > 0).all():
        raise AllskyzError("the redshifts must be two or more, in ascending order")
    return points


def _chunks(rows: Any, *further: str) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """At least one, with its knots."""
    names = ["z_quantiles", *further]
    for name in names:
        if name not in getattr(rows, "column_names", getattr(rows, "columns", ())):
            raise AllskyzError(f"the rows must be a table with the column '{name}', as from read_result")
    for start in range(0, max(len(rows), 1), ROW_GROUP_ROWS):
        if isinstance(rows, pa.Table):
            chunk = rows.slice(start, ROW_GROUP_ROWS)
        else:
            part, kinds = rows.iloc[start : start + ROW_GROUP_ROWS], {"z_quantiles": pa.list_(pa.float32())}
            chunk = pa.table({name: pa.array(part[name], kinds.get(name), from_pandas=True) for name in names})
        yield chunk, knots_in(chunk, np.inf)
