"""Asinh magnitudes: equation 1 of Borisov et al. 2021, with 23.9 added for fluxes in microjansky.

    m = 23.9 - 2.5 / ln(10) * (asinh(flux / (2 b)) + ln(b))

The paper softens by each source's own error. That puts survey depth into the colours, so by default b is
fixed for each band. A perturbation changes the flux and never b.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from allskyz.fastmath import asinh, fma, inlined, kernel, log
from allskyz.keyed import label_key, normal, rekey
from allskyz.photometry.measurements import Photometry

ZERO_POINT = 23.9
POGSON = np.float32(2.5 / np.log(10))
_LARGEST_SCALED_FLUX = np.float32(1e17)  # keeps the square inside asinh finite

BLOCK = 128  # objects whose magnitudes are made together, few enough to stay in the first-level cache


class Softening(NamedTuple):
    """Each band's b in microjansky. With `own_error`, it only stands in for an error of zero."""

    per_band: np.ndarray
    own_error: bool = False


def typical_sizes(rows: np.ndarray) -> np.ndarray:
    """The median of each row's non-zero sizes. That of a band's errors is its default softening."""
    usable = (sizes[sizes > 0] for sizes in np.abs(rows))
    return np.array([np.median(sizes) if len(sizes) else 1.0 for sizes in usable], np.float32)


def compressed(extras: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """`feature_*` values of about unit size, whether they are X-ray fluxes in cgs or sizes in arcsec."""
    return np.arcsinh(extras.astype(np.float64) / scales[:, None]).astype(np.float32)


class Blocks(NamedTuple):
    """Photometry in blocks of `BLOCK` objects, with all the work done that does not depend on the draw."""

    terms: np.ndarray  # (block, band, 3, BLOCK): flux / 2b, error / 2b, and the magnitude of zero flux
    extras: np.ndarray  # (block, extra, BLOCK)
    keys: np.ndarray  # (block, BLOCK) uint32


def to_blocks(photometry: Photometry, softening: Softening, *, perturb: bool) -> Blocks:
    def blocked(rows: np.ndarray) -> np.ndarray:
        padded = np.pad(rows, ((0, 0), (0, -len(photometry) % BLOCK)))
        return np.ascontiguousarray(padded.reshape(len(rows), padded.shape[1] // BLOCK, BLOCK).swapaxes(0, 1))

    terms = _terms(blocked(photometry.flux), blocked(photometry.flux_err), *softening, perturb)
    keys = rekey(photometry.keys, label_key("flux")).astype(np.uint32)
    return Blocks(terms, blocked(photometry.extras), blocked(keys[None])[:, 0])


@kernel
def _terms(flux: Any, flux_err: Any, per_band: Any, own_error: bool, perturb: bool) -> np.ndarray:
    terms = np.empty((flux.shape[0], flux.shape[1], 3, BLOCK), np.float32)
    limit = _LARGEST_SCALED_FLUX
    for block in range(flux.shape[0]):
        for band in range(flux.shape[1]):
            for lane in range(BLOCK):
                error = flux_err[block, band, lane]
                b = error if own_error and error > 0 else per_band[band]
                scaled = flux[block, band, lane] / (b + b)
                terms[block, band, 0, lane] = np.copysign(limit, scaled) if abs(scaled) > limit else scaled
                terms[block, band, 1, lane] = min(error / (b + b), limit) if perturb else np.float32(0)
                terms[block, band, 2, lane] = fma(-POGSON, log(b), np.float32(ZERO_POINT))
    return terms


def draw_streams(seed: int, draws: Sequence[object], bands: Sequence[str]) -> np.ndarray:
    """A 32-bit key for each draw (a tree's number, say) and band."""
    draw_keys = np.array([label_key(seed, draw) for draw in draws])
    band_keys = np.array([label_key(band) for band in bands])
    return rekey(draw_keys[:, None], band_keys).astype(np.uint32)


@kernel
def draw_block(terms: Any, extras: Any, keys: Any, streams: Any, rows: Any) -> None:
    """Fill `rows` with one draw of a block's magnitudes, followed by its extra features."""
    for band in range(len(streams)):
        _draw_band(terms[band], keys, streams[band], rows[band])
    for extra in range(len(extras)):
        for lane in range(BLOCK):
            rows[len(streams) + extra, lane] = extras[extra, lane]


@inlined
def _draw_band(terms: Any, keys: Any, stream: Any, magnitudes: Any) -> None:
    # Two short loops run faster than one long one, whose chain of dependent steps stalls the processor.
    for lane in range(len(keys)):
        magnitudes[lane] = fma(terms[1, lane], normal(keys[lane], stream), terms[0, lane])
    for lane in range(len(keys)):
        magnitudes[lane] = fma(-POGSON, asinh(magnitudes[lane]), terms[2, lane])


def feature_rows(photometry: Photometry, softening: Softening, streams: np.ndarray | None = None) -> np.ndarray:
    """The rows that features are differences of: magnitudes, extra features, and a last row of zeros.

    With `streams` (one row of `draw_streams`), the fluxes are first perturbed by their errors.
    """
    blocks = to_blocks(photometry, softening, perturb=streams is not None)
    if streams is None:
        streams = np.zeros(len(photometry.bands), np.uint32)
    rows = _draw_blocks(*blocks, streams)
    return rows.swapaxes(0, 1).reshape(rows.shape[1], -1)[:, : len(photometry)]


@kernel
def _draw_blocks(terms: Any, extras: Any, keys: Any, streams: Any) -> np.ndarray:
    rows = np.zeros((len(terms), len(streams) + extras.shape[1] + 1, BLOCK), np.float32)
    for block in range(len(terms)):
        draw_block(terms[block], extras[block], keys[block], streams, rows[block])
    return rows
