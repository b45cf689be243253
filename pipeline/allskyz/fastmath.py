"""Float32 functions for numba loops, written so that they vectorise and give the same bits in every lane.

numba's own `fastmath` may round a loop's vector body and its scalar tail differently, which would make a
result depend on a source's position in its tile. These use only exactly rounded operations.
"""

from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic


def kernel(function: Any, **options: Any) -> Any:
    """Compiled on first use, and kept beside the source or else in the user's cache folder."""
    compiler = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
    try:
        return compiler(cache=True)
    except RuntimeError:  # neither can be written
        return compiler()


inlined = partial(kernel, forceinline=True)

# Least-squares fit of log(1 + f) / f for 1 + f between sqrt(1/2) and sqrt(2), highest power first.
_LOG_SERIES = tuple(
    np.array(
        [0.119310544, -0.186807514, 0.204917597, -0.249082892, 0.333146738, -0.50001145, 1.00000096], np.float32
    )
)
_SQRT_HALF_BITS = np.float32(np.sqrt(0.5)).view(np.int32)
_LOG_2 = np.float32(np.log(2))
_ONE = np.float32(1)


@intrinsic
def _fused_multiply_add(_context: Any, a: Any, b: Any, c: Any) -> Any:
    return numba.float32(*[numba.float32] * 3), lambda _, builder, __, args: builder.fma(*args)


@intrinsic
def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        byte_pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        kind = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], kind)
        builder.call(function, [builder.bitcast(address, byte_pointer), int32(0), int32(3), int32(1)])

    return numba.void(array, index), generate


fma: Any = _fused_multiply_add
prefetch: Any = _prefetch  # (array, index): start to load that element into the cache


@inlined
def polynomial(x: Any, series: Any) -> Any:
    total = series[0]
    for coefficient in series[1:]:
        total = fma(total, x, coefficient)
    return total


@inlined
def log(x: Any) -> Any:
    """Natural logarithm of a positive, finite float32, to 5e-7 before rounding."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> 23)
    fraction = np.int32(bits - (exponent << 23)).view(np.float32) - _ONE
    return fma(np.float32(exponent), _LOG_2, fraction * polynomial(fraction, _LOG_SERIES))


@inlined
def asinh(x: Any) -> Any:
    """Inverse hyperbolic sine of a float32 below 1e19 in size. NaN stays NaN."""
    size = np.abs(x)
    return np.copysign(log(size + np.sqrt(fma(x, x, _ONE))), x) + (x - x)


def read_only(array: np.ndarray) -> np.ndarray:
    """numba would compile a loop again for each mix of writable and read-only arguments."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
