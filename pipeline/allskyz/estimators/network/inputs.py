"""What a perceptron is shown of an object."""

from typing import NamedTuple

import numpy as np

from allskyz.photometry.colours import Colours
from allskyz.photometry.magnitudes import compressed, typical_sizes
from allskyz.photometry.measurements import FACTS, Photometry

_ERROR_FLOOR = np.float32(0.02)  # mag: smaller errors tell nothing more
_POINT_LIKE = FACTS.index("point_like")


class Encoder(NamedTuple):
    colours: Colours
    usual_log_error: np.ndarray
    extra_scales: np.ndarray
    extra_means: np.ndarray  # the last of these and of the spreads is for `point_like`
    extra_spreads: np.ndarray  # zero where the sample had nothing to learn from

    @classmethod
    def of(cls, sample: Photometry) -> "Encoder":
        """The sample is in a random order."""
        colours, scales = Colours.of(sample), typical_sizes(sample.extras)
        log_errors = np.ma.masked_invalid(np.log(colours.errors(sample) + _ERROR_FLOOR))
        extras = np.ma.masked_invalid(_extras(sample, scales))
        usual, means, spreads = np.ma.median(log_errors, axis=1), extras.mean(axis=1), extras.std(axis=1)
        return cls(colours, usual.filled(0), scales, means.filled(0), spreads.filled(0))

    @property
    def size(self) -> int:
        return 3 * len(self.usual_log_error) + 2 * int(np.count_nonzero(self.extra_spreads)) + 1

    def noisiness(self, photometry: Photometry) -> np.ndarray:
        """By band and object: the log of the magnitude's error over the usual one, and NaN where not observed."""
        return np.minimum(
            np.log(self.colours.errors(photometry) + _ERROR_FLOOR) - self.usual_log_error[:, None], 4
        )

    def encode(self, photometry: Photometry) -> np.ndarray:
        """Shape (object, input): whitened magnitudes, errors, further features, marks of gaps, and a one."""
        used = self.extra_spreads > 0
        extras = _extras(photometry, self.extra_scales)[used] - self.extra_means[used, None]
        gappy = np.concatenate(
            [self.noisiness(photometry) / 2, np.clip(extras / self.extra_spreads[used, None], -6, 6)]
        )
        gaps = np.isnan(gappy)
        whitened = self.colours.whitened(self.colours.filtered(photometry))
        rows = [whitened, np.where(gaps, 0, gappy), gaps, np.ones((1, len(photometry)), bool)]
        return np.concatenate(rows, dtype=np.float32).T.copy()


def _extras(photometry: Photometry, scales: np.ndarray) -> np.ndarray:
    return np.concatenate([compressed(photometry.extras, scales), photometry.facts[[_POINT_LIKE]]])
