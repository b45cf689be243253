"""Band names: `<instrument>_<filter>[_<measure>]`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Band(NamedTuple):
    """The parts of a band's name.

    >>> Band.parse("sdss_g_psf")
    Band(name='sdss_g_psf', instrument='sdss', filter='g', measure='psf')
    """

    name: str
    instrument: str
    filter: str
    measure: str

    @classmethod
    def parse(cls, name: str) -> "Band":
        parts = name.split("_", 2)
        if len(parts) == 1:
            return cls(name, "", name, "")
        return cls(name, parts[0], parts[1], "".join(parts[2:]))

    @property
    def passband(self) -> str:
        return f"{self.instrument}_{self.filter}"


def instruments_of(bands: Sequence[str]) -> np.ndarray:
    """A number for each band. Sorted bands of one instrument are neighbours."""
    return np.unique([Band.parse(name).instrument for name in bands], return_inverse=True)[1]
