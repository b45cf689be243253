"""The statistics of both papers, and those of distributions, with bootstrap errors."""

from typing import Any, NamedTuple

import numpy as np

from allskyz.fastmath import kernel, read_only
from allskyz.keyed import generator
from allskyz.pz.grid import Grid
from allskyz.pz.metrics import MAD_TO_SIGMA, OUTLIER_LIMIT
from allskyz.pz.quantiles import cumulative

_RESAMPLES, _MOST_RESAMPLED = 200, 4000


class Outcomes(NamedTuple):
    """For sources with a spectrum. Whatever is unknown is NaN."""

    z_spec: np.ndarray
    z_phot: np.ndarray
    pit: np.ndarray
    crps: np.ndarray
    cde_loss: np.ndarray

    @classmethod
    def of(
        cls, z_spec: np.ndarray, z_phot: np.ndarray, knots: np.ndarray | None = None, grid: Grid | None = None
    ) -> "Outcomes":
        if knots is None or grid is None:
            return cls(z_spec, z_phot, *np.full((3, len(z_spec)), np.nan))
        crps, cde_loss = _losses(cumulative(knots, grid.edges), grid.edges, read_only(z_spec.astype(float)))
        return cls(z_spec, z_phot, cumulative(knots, z_spec[:, None])[:, 0], crps, cde_loss)

    def take(self, rows: np.ndarray) -> "Outcomes":
        return Outcomes(*(values[rows] for values in self))


@kernel
def _losses(below: Any, edges: Any, z_spec: Any) -> Any:
    """The CRPS and the CDE loss, from the cumulative probability at the grid's edges."""
    losses, per_z = np.empty((2, len(below))), 1 / np.diff(edges)
    for source, truth in enumerate(z_spec):
        crps, cde_loss = max(truth - edges[-1], 0.0), 0.0
        for index in range(len(per_z)):
            low, high = below[source, index], below[source, index + 1]
            middle, past_truth = (low + high) / 2, min(max((edges[index + 1] - truth) * per_z[index], 0.0), 1.0)
            crps += (middle**2 - 2 * middle * past_truth + past_truth) * (edges[index + 1] - edges[index])
            cde_loss += (high - low) * per_z[index] * (high - low - 2 * (edges[index] < truth <= edges[index + 1]))
        losses[0, source], losses[1, source] = crps, cde_loss
    return losses


class Figure(NamedTuple):
    value: float
    error: float


class Statistics(NamedTuple):
    sources: int
    estimated: int  # the papers' N
    figures: dict[str, Figure]


def statistics_of(outcomes: Outcomes) -> Statistics:
    """All but `success` are over the sources that have an estimate."""
    estimated = outcomes.take(np.isfinite(outcomes.z_phot))
    count, total = len(estimated.z_spec), len(outcomes.z_spec)
    figures = {}
    if count:
        # Sorted, so that the errors do not depend on the order of the rows.
        estimated = estimated.take(np.lexsort((estimated.z_phot, estimated.z_spec)))
        size = min(count, _MOST_RESAMPLED)
        resampled = _figures(estimated.take(generator("bootstrap").integers(count, size=(_RESAMPLES, size))))
        for name, value in _figures(estimated).items():
            figures[name] = Figure(float(value), float(resampled[name].std() * np.sqrt(size / count)))
    success = count / total * (1 - figures["outliers"].value) if count else 0.0
    figures["success"] = Figure(success, float(np.sqrt(success * (1 - success) / max(total, 1))))
    return Statistics(
        total, count, {name: figure for name, figure in figures.items() if np.isfinite(figure.value)}
    )


def _figures(outcomes: Outcomes) -> dict[str, np.ndarray]:
    """Along the last axis."""
    dz = outcomes.z_phot - outcomes.z_spec
    scaled = dz / (1 + outcomes.z_spec)
    bias = np.median(scaled, axis=-1, keepdims=True)
    figures = {
        "nmad": MAD_TO_SIGMA * np.median(np.abs(scaled), axis=-1),
        "nmad_dz": MAD_TO_SIGMA * np.median(np.abs(dz), axis=-1),
        "nmad_centred": MAD_TO_SIGMA * np.median(np.abs(scaled - bias), axis=-1),
        "sigma": scaled.std(axis=-1),
        "sigma_dz": dz.std(axis=-1),
        "bias": bias[..., 0],
        "outliers": np.mean(np.abs(scaled) > OUTLIER_LIMIT, axis=-1),
    }
    if np.isnan(outcomes.pit).any():
        return figures
    pit = np.sort(outcomes.pit, axis=-1)
    count = pit.shape[-1]
    return figures | {
        "pit_ks": np.abs(pit - (np.arange(count) + 0.5) / count).max(axis=-1) + 0.5 / count,
        "coverage68": np.mean(np.abs(2 * pit - 1) <= 0.68, axis=-1),
        "coverage95": np.mean(np.abs(2 * pit - 1) <= 0.95, axis=-1),
        "crps": outcomes.crps.mean(axis=-1),
        "cde_loss": outcomes.cde_loss.mean(axis=-1),
    }
