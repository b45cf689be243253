"""How far an object lies from a training sample."""

from typing import NamedTuple

import numpy as np

from allskyz.estimators.network.inputs import Encoder
from allskyz.linear import product
from allskyz.photometry.measurements import Photometry

_RANDOM_LANDMARKS, _REMOTE_LANDMARKS = 768, 256
_SURVEYED_ROWS = 100_000
_MEASURED_ROWS = 5000
_CHUNK_ROWS = 128
# A novelty of one is this much fainter than the sample's edge, or this many times its usual distance.
_FAINT_MAG, _FAR_FACTOR = 2.0, 2.5


class Strangeness(NamedTuple):
    """For each object. All are about zero for a typical training object."""

    faint: np.ndarray  # beyond the sample's 99th percentile, in the band where that is most
    far: np.ndarray  # from the nearest landmark, in log, beyond the sample's 90th percentile
    gaps: np.ndarray  # the share of the usual bands that is missing
    noise: np.ndarray  # the log of how much larger the errors are than usual

    @property
    def novelty(self) -> np.ndarray:
        """Above one, an object is outside the training range."""
        return np.maximum(self.faint, self.far)


class Familiarity(NamedTuple):
    encoder: Encoder
    landmarks: np.ndarray  # (band, landmark): whitened magnitudes of training objects, common and rare
    landmark_keys: np.ndarray
    usual_distance: float
    faint_ends: np.ndarray  # by band
    filled: np.ndarray  # by band: the share of the sample that has it

    @classmethod
    def of(cls, sample: Photometry) -> "Familiarity":
        """The sample is in a random order."""
        sample = sample[:_SURVEYED_ROWS]
        encoder = Encoder.of(sample)
        filtered = encoder.colours.filtered(sample)
        points = encoder.colours.whitened(filtered)
        chosen = list(range(min(_RANDOM_LANDMARKS, len(sample))))
        distances = _distances(points, points[:, chosen])
        while len(chosen) < min(_RANDOM_LANDMARKS + _REMOTE_LANDMARKS, len(sample)):
            chosen.append(int(distances.argmax()))
            distances = np.minimum(distances, np.linalg.norm(points - points[:, chosen[-1:]], axis=0))
        landmarks, keys = np.ascontiguousarray(points[:, chosen]), sample.keys[chosen]
        own = _distances(points[:, :_MEASURED_ROWS], landmarks, sample.keys[:_MEASURED_ROWS, None] == keys)
        usual, faint_ends = float(np.percentile(own, 90)) + 1e-3, np.percentile(filtered, 99, axis=1)
        return cls(encoder, landmarks, keys, usual, faint_ends, np.isfinite(sample.flux).mean(axis=1))

    def strangeness(self, photometry: Photometry, *, held_out: bool = False) -> Strangeness:
        """With `held_out`, a training object is not its own landmark."""
        filtered, observed = self.encoder.colours.filtered(photometry), np.isfinite(photometry.flux)
        itself = photometry.keys[:, None] == self.landmark_keys if held_out else None
        distances = _distances(self.encoder.colours.whitened(filtered), self.landmarks, itself)
        # Python's sum adds bands in one order however many objects there are.
        return Strangeness(
            np.maximum(filtered - self.faint_ends[:, None], 0).max(axis=0) / _FAINT_MAG,
            np.log(np.maximum(distances / self.usual_distance, 1)) / np.log(_FAR_FACTOR),
            sum(~observed * self.filled[:, None], 0) / self.filled.sum(),
            np.maximum(sum(np.nan_to_num(self.encoder.noisiness(photometry)), 0) / len(observed), 0),
        )


def _distances(points: np.ndarray, landmarks: np.ndarray, barred: np.ndarray | None = None) -> np.ndarray:
    """From each column of `points` to the nearest of `landmarks`."""
    matrix, sizes = -2 * landmarks.T.copy(), (landmarks**2).sum(axis=0)[:, None]
    nearest = np.empty(points.shape[1], np.float32)
    for start in range(0, len(nearest), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        squares = product(matrix, points[:, chunk]) + sizes
        nearest[chunk] = (squares if barred is None else np.where(barred[chunk].T, np.inf, squares)).min(axis=0)
    return np.sqrt(np.maximum(nearest + sum(points**2, 0), 0))
