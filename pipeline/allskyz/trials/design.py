"""The experiments' training and test sets."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from pydantic import Field, field_validator

from allskyz.errors import AllskyzError, Settings
from allskyz.keyed import folds_of
from allskyz.photometry.bands import Band
from allskyz.photometry.magnitudes import ZERO_POINT
from allskyz.photometry.measurements import FACTS, Photometry, TrainingSet
from allskyz.photometry.wavelengths import reference_band, wavelengths_of

METHODS = ("knn", "rf-jhu", "rf-na", "mlpqna", "templates", "forest", "network", "blend")
# AB, by filter. AllWISE reaches 54, 71, 730 and 5,000 microjansky at 5 sigma, and has nothing like IRAC 3 and 4.
PAPER_DEPTHS = {
    "i": 22,
    "w1": 19.6,
    "w2": 19.3,
    "w3": 16.7,
    "w4": 14.7,
    "ch1": 19.6,
    "ch2": 19.3,
    "ch3": 0,
    "ch4": 0,
}

_REDDEST_OPTICAL_ANGSTROM = 11_000
_XRAY = FACTS.index("xray_detected")


class ExperimentSettings(Settings):
    methods: tuple[str, ...] = Field(METHODS, min_length=1)
    depths: dict[str, float] | None = None
    combinations: tuple[str, ...] = ()
    seed: int = Field(0, ge=0)

    @field_validator("methods")
    @classmethod
    def _known(cls, methods: tuple[str, ...]) -> tuple[str, ...]:
        for method in set(methods) - set(METHODS):
            raise ValueError(f"'{method}' is none of {', '.join(METHODS)}")
        return tuple(filter(methods.__contains__, METHODS))

    @field_validator("depths", mode="before")
    @classmethod
    def _from_pairs(cls, depths: object) -> object:
        """The command line gives a list of band=magnitude."""
        return dict(str(pair).partition("=")[::2] for pair in depths) if isinstance(depths, list) else depths


class Experiment(NamedTuple):
    name: str  # the paper's, such as A1, or a combination of instruments
    bright: bool
    shallow: bool
    radio: bool
    with_agn: bool
    instruments: tuple[str, ...] = ()  # all if none

    @property
    def code(self) -> str:
        return "RB"[self.bright] + "DS"[self.shallow] + "NY"[self.radio] + "NY"[self.with_agn]


def is_agn(photometry: Photometry) -> np.ndarray:
    return photometry.facts[_XRAY] == 1


def experiments_for(sample: TrainingSet, settings: ExperimentSettings) -> Iterator[Experiment]:
    """Those that the sample allows: the radio ones need a radio feature, and half need AGN to leave out."""
    photometry = sample.photometry
    has_radio, has_agn = bool(_radio_features(photometry)), is_agn(photometry).any()
    for number, bright in enumerate((True, False), 1):
        variations = product((False, True), (True, False), (False, True))
        for letter, (shallow, with_agn, radio) in zip("ABCDEFGH", variations, strict=True):
            if (has_radio or not radio) and (has_agn or with_agn):
                yield Experiment(f"{letter}{number}", bright, shallow, radio, with_agn)
    present = sorted({Band.parse(band).instrument for band in photometry.bands})
    for name in dict.fromkeys(settings.combinations):
        for instrument in set(name.split("+")) - set(present):
            raise AllskyzError(
                f"combination '{name}' names '{instrument}', but the instruments are {', '.join(present)}"
            )
        yield Experiment(name, False, False, False, True, tuple(name.split("+")))


def split(
    sample: TrainingSet, experiment: Experiment, settings: ExperimentSettings
) -> tuple[TrainingSet, TrainingSet]:
    """As in the paper, AGN that are kept out of training join the test set."""
    photometry = sample.photometry
    flux = photometry.flux[reference_band(photometry, sample.curves)]
    trained = (
        flux > np.nanmedian(flux) if experiment.bright else folds_of(photometry.keys, 2, settings.seed + 1) == 0
    )
    trained &= experiment.with_agn | ~is_agn(photometry)
    if experiment.shallow:
        photometry = photometry.blanked(too_faint(sample, settings.depths))
    bands = [
        band
        for band in photometry.bands
        if Band.parse(band).instrument in experiment.instruments or not experiment.instruments
    ]
    sample = sample.measured_as(photometry.only(bands, _radio_features(photometry) if experiment.radio else []))
    return sample[trained], sample[~trained]


def too_faint(sample: TrainingSet, depths: Mapping[str, float] | None) -> np.ndarray:
    """By band and object. A depth names a filter, an instrument's filter or a band. That of `i` is the paper's:
    a source that is fainter loses all its optical bands.
    """
    photometry = sample.photometry
    bands, gone = list(map(Band.parse, photometry.bands)), np.zeros(photometry.flux.shape, bool)
    for name, depth in (PAPER_DEPTHS if depths is None else depths).items():
        least = 10 ** (0.4 * (ZERO_POINT - depth))
        if name == "i":
            is_optical = wavelengths_of(photometry.bands, sample.curves) < _REDDEST_OPTICAL_ANGSTROM
            gone |= is_optical[:, None] & (photometry.flux[reference_band(photometry, sample.curves)] < least)
            continue
        is_named = np.array([name in (band.name, band.passband, band.filter) for band in bands])
        if depths is not None and not is_named.any():
            raise AllskyzError(f"a depth names '{name}', but the bands are {', '.join(photometry.bands)}")
        gone |= is_named[:, None] & (photometry.flux < least)
    return gone


def as_known_to(method: str, experiment: Experiment, sample: TrainingSet) -> TrainingSet:
    """Only templates alone are told which sources are AGN, and without AGN they take all for galaxies."""
    facts = sample.photometry.facts.copy()
    facts[_XRAY] = is_agn(sample.photometry) & experiment.with_agn if method == "templates" else np.nan
    return sample.measured_as(replace(sample.photometry, facts=facts))


def _radio_features(photometry: Photometry) -> list[str]:
    return [name for name in photometry.extra_names if "radio" in name]
