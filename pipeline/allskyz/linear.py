"""A float32 matrix product. Unlike a library's, it rounds a column alike wherever that stands among the others."""

from typing import Any

import numpy as np

from allskyz.fastmath import kernel, read_only
from allskyz.lanes import WIDTH, fma, load, spread, store

COLUMNS_AT_ONCE = 2 * WIDTH


def product(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`matrix @ columns`.

    >>> product(np.ones((1, 2)), np.arange(6).reshape(2, 3)).tolist()
    [[3.0, 5.0, 7.0]]
    """
    count = columns.shape[1]
    padded = np.zeros((len(columns), count + -count % COLUMNS_AT_ONCE), np.float32)
    padded[:, :count] = columns
    result = np.empty((len(matrix), padded.shape[1]), np.float32)
    multiply(read_only(matrix.T.astype(np.float32)), padded, result)
    return result[:, :count]


@kernel
def multiply(transposed: Any, columns: Any, result: Any) -> None:
    """`result = transposed.T @ columns`, for a multiple of `COLUMNS_AT_ONCE`. Three rows are summed at a time."""
    last, count = len(result) - 1, columns.shape[1]
    for start in range(0, count, COLUMNS_AT_ONCE):
        for a in range(0, len(result), 3):
            b, c = min(a + 1, last), min(a + 2, last)
            a0 = a1 = b0 = b1 = c0 = c1 = spread(0)
            for inner in range(len(columns)):
                left, right = load(columns, inner * count + start), load(columns, inner * count + start + WIDTH)
                factor = transposed[inner, np.uint64(a)]
                a0, a1 = fma(left, factor, a0), fma(right, factor, a1)
                factor = transposed[inner, np.uint64(b)]
                b0, b1 = fma(left, factor, b0), fma(right, factor, b1)
                factor = transposed[inner, np.uint64(c)]
                c0, c1 = fma(left, factor, c0), fma(right, factor, c1)
            for row, left, right in ((a, a0, a1), (b, b0, b1), (c, c0, c1)):
                store(result, row * count + start, left)
                store(result, row * count + start + WIDTH, right)
