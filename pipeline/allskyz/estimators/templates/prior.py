"""How common each kind of object is, by redshift and apparent magnitude, and which kinds a source may be."""

import numpy as np

from allskyz.estimators.templates.library import Kind
from allskyz.estimators.templates.synthetic import UNIT_MAGNITUDE, volume_per_redshift
from allskyz.photometry.magnitudes import ZERO_POINT
from allskyz.photometry.measurements import Photometry

MAGNITUDE_STEP = 0.125
MAGNITUDES = np.arange(12, 28, MAGNITUDE_STEP)

_EXTENDED, _POINT_LIKE, _EITHER = (-24, -8), (-30, -20), (-30, -8)  # absolute g, after Norris et al. 2019
# By what is known of a source: the weights of galaxies, obscured AGN, hybrids and quasars, and the AGN's range.
_CASES = {
    ("x-ray", "extended"): ((0, 1, 1, 0.3), _EXTENDED),
    ("x-ray", "point-like"): ((0, 0.1, 0.5, 1), _POINT_LIKE),
    ("x-ray", "unknown"): ((0, 1, 1, 1), _EITHER),
    ("no x-ray", "extended"): ((1, 0, 0, 0), _EXTENDED),
    ("no x-ray", "point-like"): ((0.02, 0.02, 0.2, 1), _POINT_LIKE),
    ("no x-ray", "unknown"): ((1, 0, 0, 0), _EITHER),
    ("unknown", "extended"): ((1, 1, 1, 0.1), _EXTENDED),
    ("unknown", "point-like"): ((0.01, 0.05, 0.3, 1), _POINT_LIKE),
    ("unknown", "unknown"): ((1, 1, 1, 1), _EITHER),
}
# Rough luminosity functions, as double power laws: objects a Mpc^3 and magnitude at the break, its absolute g
# magnitude today, the faint and bright slopes, and by how much it is brighter at z = 2.
_LUMINOSITY_FUNCTIONS = {
    Kind.PASSIVE: (2e-3, -20.6, -0.5, -5.5, 1.3),
    Kind.SPIRAL: (2e-3, -20.5, -1.0, -5.5, 1.5),
    Kind.STARBURST: (1.2e-3, -20.2, -1.45, -5.5, 2.0),
    Kind.OBSCURED: (1e-4, -21.0, -0.3, -5.0, 1.6),
    Kind.HYBRID: (2.5e-5, -21.3, -0.6, -4.0, 2.4),
    Kind.QUASAR: (2e-6, -22.3, -1.3, -3.5, 3.6),
}
_THINNING_WITH_Z = {Kind.PASSIVE: (0.7, 0.7), Kind.SPIRAL: (1.0, 0.4)}  # from a redshift on, dex for each unit
_USUAL_THINNING = (2.5, 0.45)
_FAINTEST = {Kind.OBSCURED: -18.5, Kind.HYBRID: -19.5, Kind.QUASAR: -22.5}  # a fainter quasar would show its host
_RAREST = 1e-9
_IMAGINED_OBJECTS, _ASSUMED_SHARE = 8, 0.01
_OWN_KINDS_SHARE = 0.4
_SMOOTHING_MAG, _SMOOTHING_LOG_Z = 0.35, 0.03


def cases_of(photometry: Photometry) -> np.ndarray:
    """Each source's row in `case_tables`."""
    xray, point_like = np.nan_to_num(photometry.facts[0], nan=-1), np.nan_to_num(photometry.facts[1], nan=2)
    return (3 * (1 - xray) + point_like).astype(np.int64)


def case_tables(kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By case and kind: the log of its weight, and the least and most luminosity, in units of the models'."""
    weights = np.array([(galaxy, galaxy, galaxy, *active) for (galaxy, *active), _ in _CASES.values()], float)
    present = np.isin(list(Kind), kinds)
    weights[weights @ present == 0] = 1  # a library without AGN, say, serves every source with what it has
    ranges = np.array([[_EXTENDED] * 3 + [limits] * 3 for _, limits in _CASES.values()])
    with np.errstate(divide="ignore"):
        return np.log(weights * present), 10 ** (0.4 * (UNIT_MAGNITUDE - ranges[..., ::-1]))


def magnitude_rows(photometry: Photometry, preferred: np.ndarray) -> np.ndarray:
    """Each source's place in `MAGNITUDES`, by the first of the preferred bands that detects it.

    Where none does, the first that is observed gives a limit.
    """
    flux, error = photometry.flux[preferred], photometry.flux_err[preferred]
    band = (np.isfinite(flux) * 1 + (flux > 2 * error)).argmax(axis=0)[None]
    level = np.take_along_axis(np.fmax(flux, error), band, axis=0)[0]
    magnitude = ZERO_POINT - 2.5 * np.log10(np.fmax(level, 1e-9, dtype=float))
    return np.clip(np.rint((magnitude - MAGNITUDES[0]) / MAGNITUDE_STEP), 0, len(MAGNITUDES) - 1).astype(np.int64)


def assumed_prior(reference_flux: np.ndarray, kinds: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Shape (magnitude, kind, redshift), summing to one for each magnitude, from luminosity functions and volume.

    `reference_flux` is the models', of shape (model, redshift).
    """
    counts = np.zeros((len(MAGNITUDES), len(Kind), len(z)))
    for kind in np.unique(kinds):
        density, knee, faint, bright, brightening = _LUMINOSITY_FUNCTIONS[kind]
        onset, rate = _THINNING_WITH_Z.get(kind, _USUAL_THINNING)
        apparent = ZERO_POINT - 2.5 * np.log10(np.median(reference_flux[kinds == kind], axis=0) + 1e-20)
        knee_at_z = knee - brightening * np.log1p(np.minimum(z, 2.2)) / np.log(3)
        absolute = np.clip(MAGNITUDES[:, None] - apparent + UNIT_MAGNITUDE, -50, 0)
        excess = 0.4 * (absolute - knee_at_z)
        shape = 1 / (10 ** ((faint + 1) * excess) + 10 ** ((bright + 1) * excess))
        shape /= 1 + 10 ** (0.8 * (absolute - _FAINTEST.get(kind, 0)))
        counts[:, kind] = density * shape * 10 ** (-rate * np.maximum(z - onset, 0))
    counts = _normalised(counts * volume_per_redshift(z) * np.gradient(z))
    return counts + _RAREST / counts[0].size


def learned_prior(
    assumed: np.ndarray, z: np.ndarray, rows: np.ndarray, nodes: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Smoothed counts of a sample, with `shares` by object and kind. Where it has few, the assumed prior stays."""
    counts = np.zeros((len(MAGNITUDES), len(z), len(Kind)))
    np.add.at(counts, (rows, nodes), shares)
    nearby = np.exp(-0.5 * (np.subtract.outer(MAGNITUDES, MAGNITUDES) / _SMOOTHING_MAG) ** 2)
    distance = np.subtract.outer(np.log1p(z), np.log1p(z)) / _SMOOTHING_LOG_Z
    spreading = (
        (1 + distance**2 / 5) ** -3 * np.gradient(z) / (1 + z)
    )  # with tails, for the gaps of a small sample
    counts = np.tensordot(nearby, counts, 1).swapaxes(1, 2) @ (spreading / spreading.sum(axis=1, keepdims=True))
    return (1 - _ASSUMED_SHARE) * _normalised(counts + _IMAGINED_OBJECTS * assumed) + _ASSUMED_SHARE * assumed


def _normalised(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=(1, 2), keepdims=True)


def with_own_kinds(learned: np.ndarray, assumed: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Keeps the sample's mix of kinds in play at every magnitude.

    Beyond a sample, the prior is that of the field, where quasars are far rarer than among radio or X-ray sources.
    In a blend it would then rule out quasars that the networks have recognised.
    """
    kinds = learned.sum(axis=2)[rows].mean(axis=0)[:, None]
    return (1 - _OWN_KINDS_SHARE) * learned + _OWN_KINDS_SHARE * kinds * assumed / assumed.sum(
        axis=2, keepdims=True
    )
