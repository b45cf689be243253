"""Hashes and random draws that depend on what is drawn for, never on the order of drawing."""

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa

from allskyz.fastmath import fma, inlined, kernel, log, polynomial

# Fit of the normal quantile over u, as a series in -log(1 - u^2), for u uniform on (-1, 1).
_QUANTILE_SERIES = tuple(
    np.array(
        [4.07273101e-07, -2.31943037e-05, 5.1802146e-4, -5.4787322e-3, 0.0192555756, 0.326791257, 1.25339509],
        np.float32,
    )
)


def label_key(*labels: object) -> np.uint64:
    """A key for a purpose, such as `(seed, "bootstrap", tree)`."""
    digest = hashlib.blake2b("\0".join(map(str, labels)).encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


def id_keys(ids: pa.Array | pa.ChunkedArray, salt: int = 0) -> np.ndarray:
    """A 64-bit key for each id. The integer 12 and the text "12" get the same key."""
    text = ids.cast(pa.large_string())
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    if len(text) == 0:
        return np.empty(0, np.uint64)
    _, offsets, characters = text.buffers()
    bounds = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    return _hash_texts(np.frombuffer(characters, np.uint8), bounds, np.uint64(salt << 32))


@kernel
def _hash_texts(characters: np.ndarray, bounds: np.ndarray, salt: np.uint64) -> np.ndarray:
    keys = np.empty(len(bounds) - 1, np.uint64)
    for row in range(len(keys)):
        state = np.uint64(0xCBF29CE484222325) ^ salt
        for position in range(bounds[row], bounds[row + 1]):
            state = (state ^ np.uint64(characters[position])) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(32)
        keys[row] = state
    return keys


def rekey(keys: np.ndarray, salt: np.uint64 | np.ndarray) -> np.ndarray:
    """Keys that are independent of `keys` and of those made with another salt (the SplitMix64 finaliser)."""
    mixed = keys ^ salt
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def find_keys(sorted_keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each wanted key is there, and the places of those that are.

    >>> [part.tolist() for part in find_keys(np.array([2, 5]), np.array([5, 9, 3]))]
    [[True, False, False], [1]]
    """
    places = np.searchsorted(sorted_keys, wanted)
    found = places < len(sorted_keys)
    found[found] = sorted_keys[places[found]] == wanted[found]
    return found, places[found]


def uniform(keys: np.ndarray, salt: np.uint64) -> np.ndarray:
    """One number in [0, 1) for each key."""
    return (rekey(keys, salt) >> np.uint64(11)) * 2.0**-53


def folds_of(keys: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each key's fold, from 0."""
    return (uniform(keys, label_key(seed, "fold")) * count).astype(int)


def generator(*labels: object) -> np.random.Generator:
    """For draws over a whole training set, once it is in an order of its own."""
    return np.random.default_rng(label_key(*labels))


@inlined
def normal(key: Any, stream: Any) -> Any:
    """One standard normal float32 for a pair of 32-bit keys. It reaches 5.4 sigma and is exact to 0.002."""
    bits = np.uint32(key ^ stream)
    bits = np.uint32(bits * np.uint32(0x7FEB352D))
    bits = np.uint32(bits ^ (bits >> np.uint32(15)))
    bits = np.uint32(bits * np.uint32(0x846CA68B))
    # The lowest bit is set so that u is symmetric about zero and never reaches -1.
    u = np.float32(np.int32((np.int32(bits) >> 7) | 1)) * np.float32(2.0**-24)
    return u * polynomial(-log(fma(-u, u, np.float32(1))), _QUANTILE_SERIES)
