"""Magnitudes and further features with their gaps filled, for methods that cannot do with gaps."""

from typing import NamedTuple

import numpy as np

from allskyz.photometry.colours import Colours
from allskyz.photometry.magnitudes import compressed, typical_sizes
from allskyz.photometry.measurements import Photometry


class Completer(NamedTuple):
    colours: Colours
    extra_scales: np.ndarray
    extra_medians: np.ndarray

    @classmethod
    def of(cls, sample: Photometry) -> "Completer":
        """The sample is in a random order."""
        scales = typical_sizes(sample.extras)
        medians = np.ma.median(np.ma.masked_invalid(compressed(sample.extras, scales)), axis=1)
        return cls(Colours.of(sample), scales, np.ma.filled(medians, 0))

    def rows(self, photometry: Photometry) -> np.ndarray:
        """By band or feature, and object."""
        extras = compressed(photometry.extras, self.extra_scales)
        extras = np.where(np.isnan(extras), self.extra_medians[:, None], extras)
        return np.concatenate([self.colours.filtered(photometry, weigh=False), extras], dtype=np.float32)
