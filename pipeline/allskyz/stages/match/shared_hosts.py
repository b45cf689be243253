"""Flagging sources that claim one host. They may lie in different tiles, so it takes a second pass."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from allskyz.catalog.photometry import object_keys
from allskyz.catalog.result import Flag, combine_flags
from allskyz.catalog.standard import numbers, with_values
from allskyz.files import save_array
from allskyz.keyed import find_keys
from allskyz.stages.cluster import Cluster
from allskyz.stages.unique_ids import key_shares, rows_in_share

_CLAIMING_P_ANY = 0.1  # a source that almost surely has no host casts no doubt on another's
_CLAIM = np.dtype([("key", "u8"), ("claimant", "u8")])


def save_claims(path: Path, rows: pa.Table, claimants: np.ndarray) -> None:
    """The components of a group are one claimant."""
    claims = np.rec.fromarrays([object_keys(rows), claimants], _CLAIM)[_are_claiming(rows)]
    save_array(path, claims[np.argsort(claims["key"])])


def save_shared_hosts(path: Path, claims: Sequence[Path], sources: int, cluster: Cluster) -> Path:
    save_array(path, np.concatenate(list(cluster.map(partial(_shared, list(claims)), key_shares(sources)))))
    return path


def flag_shared_hosts(rows: pa.Table, path: Path) -> pa.Table:
    is_shared = find_keys(np.load(path, mmap_mode="r"), object_keys(rows))[0] & _are_claiming(rows)
    flags = rows["match_flags"].to_numpy() | combine_flags({Flag.SHARED_HOST: is_shared})
    return with_values(rows, "match_flags", pa.array(flags))


def _are_claiming(rows: pa.Table) -> np.ndarray:
    return rows["counterpart_id"].is_valid().to_numpy() & ~(numbers(rows, "p_any") < _CLAIMING_P_ANY)


def _shared(paths: list[Path], share: tuple[int, int]) -> np.ndarray:
    claims = rows_in_share(paths, share)
    order = np.argsort(claims["key"])
    keys, claimants = claims["key"][order], claims["claimant"][order]
    return np.unique(keys[1:][(keys[1:] == keys[:-1]) & (claimants[1:] != claimants[:-1])])
