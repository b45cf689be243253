"""Checking that no id repeats in a spooled input, in bounded memory."""

from bisect import bisect_left
from collections import Counter
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from allskyz.catalog.storage import map_arrow
from allskyz.errors import AllskyzError
from allskyz.files import save_array
from allskyz.keyed import id_keys
from allskyz.stages.cluster import Cluster

_KEYS_PER_TASK = 4_000_000
_SUSPECTS_KEPT = 1000  # two different ids share a key far more rarely than this


def save_id_keys(segment: Path, ids: pa.ChunkedArray) -> None:
    save_array(_keys_path(segment), np.sort(id_keys(ids)).view([("key", np.uint64)]))


def check_unique_ids(segment_rows: dict[Path, int], cluster: Cluster) -> None:
    segments = list(segment_rows)
    for suspects in list(cluster.map(partial(_repeated_keys, segments), key_shares(sum(segment_rows.values())))):
        if len(suspects):
            found = cluster.map(partial(_ids_with_keys, suspects), segments)
            repeated, count = Counter(id_text for ids in found for id_text in ids).most_common(1)[0]
            if count > 1:
                raise AllskyzError(
                    f"column 'id' must be unique, but {count:,} rows have the id {repeated!r}; "
                    'a survey description can say repeated_ids = "keep_one", or ids_per_file = true'
                )


def key_shares(rows: int) -> list[tuple[int, int]]:
    """Ranges of keys that one task can hold the rows of."""
    count = rows // _KEYS_PER_TASK + 1
    return list(pairwise(2**64 * share // count for share in range(count + 1)))


def rows_in_share(paths: list[Path], share: tuple[int, int]) -> np.ndarray:
    """The records in a range of keys, from files that are each sorted by `key`."""
    pieces = []
    for path in paths:
        records = np.asarray(np.load(path, mmap_mode="r"))
        start, stop = (bisect_left(records["key"], bound, key=int) for bound in share)
        pieces.append(records[start:stop].copy())
    return np.concatenate(pieces)


def _keys_path(segment: Path) -> Path:
    return segment.with_suffix(".keys.npy")


def _repeated_keys(segments: list[Path], share: tuple[int, int]) -> np.ndarray:
    keys = np.sort(rows_in_share(list(map(_keys_path, segments)), share)["key"])
    return np.unique(keys[1:][keys[1:] == keys[:-1]])[:_SUSPECTS_KEPT]


def _ids_with_keys(keys: np.ndarray, segment: Path) -> list[str]:
    ids = map_arrow(segment)["id"]
    return ids.filter(np.isin(id_keys(ids), keys)).cast(pa.string()).to_pylist()
