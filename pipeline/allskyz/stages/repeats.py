"""Keeping one of the rows that share an id, or that overlapping fields list more than once.

The row kept is the one that the description prefers, and of equals the first in the input.
"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from allskyz.catalog.conversion.table import OVERLAP_FIELD, PREFERENCE
from allskyz.catalog.sky_table import open_sky_table, sky_index, write_spool_index
from allskyz.catalog.standard import FIELDS, HEALPIX_FIELD, numbers
from allskyz.catalog.storage import map_arrow
from allskyz.files import save_array
from allskyz.keyed import id_keys
from allskyz.matching.neighbours import within
from allskyz.stages.cluster import Cluster
from allskyz.stages.portions import SOURCE_TILE_ROWS, SkyPortion, sky_portions
from allskyz.stages.spool import ORDER, PART_SHIFT, Segment, Spool
from allskyz.stages.unique_ids import key_shares, rows_in_share

_RANKING = np.dtype([("key", "u8"), ("check", "u8"), ("rank", "f8"), ("order", "i8")])
_WORKING_FIELDS = [
    pa.field(ORDER, pa.int64()),
    pa.field(PREFERENCE, pa.float64()),
    pa.field(OVERLAP_FIELD, pa.string()),
]


def drop_repeated_ids(spool: Spool, cluster: Cluster) -> None:
    rankings = list(cluster.map(_save_ranking, spool.segments))
    shares = key_shares(sum(segment.rows for segment in spool.segments))
    _drop(spool, cluster.map(partial(_outranked_ids, rankings), shares), "repeated id", cluster)


def drop_overlaps(spool: Spool, radius_arcsec: float, folder: Path, cluster: Cluster) -> None:
    schema = pa.schema([HEALPIX_FIELD, spool.settle(FIELDS["id"]), FIELDS["ra"], FIELDS["dec"], *_WORKING_FIELDS])
    write_spool_index(folder, schema, {segment.path: segment.span for segment in spool.segments})
    portions = sky_portions(folder, SOURCE_TILE_ROWS, cluster)
    losers = cluster.map(partial(_outranked_neighbours, radius_arcsec), portions, "Find overlaps")
    _drop(spool, losers, "repeated in another field", cluster)


def _preference(rows: pa.Table) -> np.ndarray:
    return np.nan_to_num(numbers(rows, PREFERENCE), nan=-np.inf)


def _save_ranking(segment: Segment) -> Path:
    rows, path = map_arrow(segment.path), segment.path.with_suffix(".ranks.npy")
    # A second key, because among billions of ids two are likely to share the first.
    keys = id_keys(rows["id"]), id_keys(rows["id"], salt=1)
    ranking = np.rec.fromarrays([*keys, -_preference(rows), rows[ORDER].to_numpy()], _RANKING)
    save_array(path, ranking[np.argsort(keys[0])])
    return path


def _outranked_ids(rankings: list[Path], share: tuple[int, int]) -> np.ndarray:
    rows = rows_in_share(rankings, share)
    keys = np.sort(rows["key"])
    rows = rows[np.isin(rows["key"], keys[1:][keys[1:] == keys[:-1]])]
    rows = rows[np.lexsort([rows[name] for name in ("order", "rank", "check", "key")])]
    return rows["order"][1:][(rows["key"][1:] == rows["key"][:-1]) & (rows["check"][1:] == rows["check"][:-1])]


def _outranked_neighbours(radius_arcsec: float, portion: SkyPortion) -> np.ndarray:
    rows = portion.read()
    nearby = open_sky_table(portion.folder).read_near(numbers(rows, "ra"), numbers(rows, "dec"), radius_arcsec)
    row, found = within(sky_index(nearby), numbers(rows, "ra"), numbers(rows, "dec"), radius_arcsec)
    own, other = rows.take(row), nearby.take(found.row)
    own_order, own_preference, other_preference = own[ORDER].to_numpy(), _preference(own), _preference(other)
    better = (other_preference > own_preference) | (
        (other_preference == own_preference) & (other[ORDER].to_numpy() < own_order)
    )
    return np.unique(own_order[better & (id_keys(own[OVERLAP_FIELD]) != id_keys(other[OVERLAP_FIELD]))])


def _drop(spool: Spool, losers: Iterable[np.ndarray], reason: str, cluster: Cluster) -> None:
    orders = np.sort(np.concatenate(list(losers)))
    bounds = [
        np.searchsorted(orders, np.array([segment.part, segment.part + 1]) << PART_SHIFT)
        for segment in spool.segments
    ]
    tasks = [(segment, orders[start:stop]) for segment, (start, stop) in zip(spool.segments, bounds, strict=True)]
    spool.segments = []
    for rewritten in cluster.map(partial(_rewrite, reason), tasks):
        spool.absorb(rewritten)


def _rewrite(reason: str, task: tuple[Segment, np.ndarray]) -> Spool:
    segment, losers = task
    if len(losers) == 0:
        return Spool([segment])
    spool, rows = Spool(), map_arrow(segment.path)
    kept = spool.set_aside(segment.path, rows, np.isin(rows[ORDER].to_numpy(), losers), reason)
    spool.keep(segment.path.with_stem(f"{segment.path.stem}-kept"), kept, segment.part)
    return spool
