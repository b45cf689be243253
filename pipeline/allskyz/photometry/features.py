"""Which magnitudes and colours a model learns from.

A feature is one row minus another: two bands for a colour, or a band or a `feature_*` column minus nothing.
docs/methods.md says how the paper's lists are read.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, product
from typing import Literal, NamedTuple

import numpy as np

from allskyz.errors import AllskyzError
from allskyz.photometry.bands import Band
from allskyz.photometry.measurements import Photometry

FeaturePreset = Literal[
    "auto",
    "magnitudes",
    "paper",
    "sdss+wise",
    "ps1+wise",
    "legacy+wise",
    "ps1+legacy+wise",
    "sdss+ps1+legacy+wise",
]


class Feature(NamedTuple):
    first: str
    second: str | None = None

    def __str__(self) -> str:
        return f"{self.first} - {self.second}" if self.second else self.first


def select_features(preset: FeaturePreset, bands: Sequence[str], extras: Sequence[str] = ()) -> list[Feature]:
    """The features that a preset makes of the columns present.

    >>> [str(feature) for feature in select_features("auto", ["sdss_g", "wise_w1"], ["feature_size"])]
    ['sdss_g', 'wise_w1', 'sdss_g - wise_w1', 'feature_size']
    """
    parsed = [Band.parse(name) for name in sorted(bands)]
    if preset == "auto":
        return _automatic_features(parsed) + _alone(sorted(extras))
    if preset == "magnitudes":
        return _alone([*sorted(bands), *sorted(extras)])
    surveys = _PAPER_SURVEYS if preset == "paper" else preset.split("+")
    return _paper_features(parsed, list(surveys), preset)


def columns_used(
    preset: FeaturePreset, bands: Sequence[str], extras: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The bands and the extra features that a preset uses, sorted."""
    used = {name for feature in select_features(preset, bands, extras) for name in feature}
    return sorted(filter(used.__contains__, bands)), sorted(filter(used.__contains__, extras))


def best_filled(photometry: Photometry) -> tuple[list[str], list[str]]:
    """The bands and extra features that leave the most values once objects with any gap are dropped."""
    observed = np.isfinite(np.concatenate([photometry.flux, photometry.extras]))
    order = np.argsort(-observed.sum(axis=1), kind="stable")
    values = np.logical_and.accumulate(observed[order]).sum(axis=1) * np.arange(1, len(order) + 1)
    values *= np.logical_or.accumulate(order < len(photometry.bands))
    kept = {(photometry.bands + photometry.extra_names)[row] for row in order[: values.argmax() + 1]}
    return sorted(kept.intersection(photometry.bands)), sorted(kept.intersection(photometry.extra_names))


def is_complete(photometry: Photometry) -> np.ndarray:
    return np.isfinite(photometry.flux).all(axis=0) & np.isfinite(photometry.extras).all(axis=0)


def row_pairs(features: Sequence[Feature], rows: Sequence[str]) -> np.ndarray:
    """Each feature as two indices into `rows`. The index after the last row stands for zero."""
    index = {name: position for position, name in enumerate([*rows, None])}
    return np.array([(index[first], index[second]) for first, second in features])


def _alone(names: Iterable[str]) -> list[Feature]:
    return [Feature(name) for name in names]


def _colours(pairs: Iterable[tuple[str, str]]) -> list[Feature]:
    return [Feature(*pair) for pair in pairs]


def _automatic_features(bands: list[Band]) -> list[Feature]:
    """Magnitudes, colours within a measure, one filter's measures against each other, and survey to survey."""
    measures: dict[str, set[str]] = {}
    for band in bands:
        measures.setdefault(band.passband, set()).add(band.measure)

    def is_total(band: Band) -> bool:
        # A PSF flux misses part of a galaxy, which would put its size into a colour between surveys.
        return band.measure != "psf" or measures[band.passband] == {"psf"}

    def belong_together(first: Band, second: Band) -> bool:
        same_measure = (first.instrument, first.measure) == (second.instrument, second.measure)
        return same_measure or first.passband == second.passband or (is_total(first) and is_total(second))

    pairs = [(a.name, b.name) for a, b in combinations(bands, 2) if belong_together(a, b)]
    return _alone(band.name for band in bands) + _colours(pairs)


_PAPER_SURVEYS = ("sdss", "ps1", "legacy", "wise")


def _paper_features(bands: list[Band], surveys: list[str], preset: str) -> list[Feature]:
    find = _band_finder(bands, preset)
    wise = find("wise", ("w1", "w2"), "model")
    features = _alone(wise) + _colours(combinations(wise, 2))
    totals = {}
    for survey, filters, total in (("sdss", "ugriz", "model"), ("ps1", "grizy", "kron")):
        if survey in surveys:
            psf, totals[survey] = find(survey, filters, "psf"), find(survey, filters, total)
            features += _alone(psf + totals[survey]) + _colours(combinations(psf, 2))
            features += _colours(zip(psf, totals[survey], strict=True))
    if "legacy" in surveys:
        totals["legacy"] = find("decam", "grz", "model")
        features += _alone(totals["legacy"]) + _colours(combinations(totals["legacy"], 2))
    for names in totals.values():
        features += _colours(product(names, wise))
    if "legacy" in surveys and "sdss" in surveys:
        features += _colours(zip(totals["legacy"], find("sdss", "grz", "model"), strict=True))
    return features


def _band_finder(bands: list[Band], preset: str) -> Callable[[str, Iterable[str], str], list[str]]:
    def find_one(instrument: str, filter_name: str, measure: str) -> str:
        wanted = f"{instrument}_{filter_name}_{measure}"
        present = [band.name for band in bands if (band.instrument, band.filter) == (instrument, filter_name)]
        if wanted in present:
            return wanted
        # The paper has one measure of these, so whichever the user has will do.
        if instrument in ("decam", "wise") and len(present) == 1:
            return present[0]
        raise AllskyzError(f"features '{preset}' need the band {wanted}, which the training sample lacks")

    return lambda instrument, filters, measure: [find_one(instrument, name, measure) for name in filters]
