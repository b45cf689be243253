"""The flags that cast doubt on a redshift."""

from collections.abc import Mapping

import numpy as np

from allskyz.catalog.result import Flag, combine_flags
from allskyz.estimators.settings import MEMBERS
from allskyz.photometry.bands import Band
from allskyz.photometry.measurements import Photometry
from allskyz.pz.metrics import OUTLIER_LIMIT

_LEAST_FILTERS, _DETECTION_SIGMAS = 3, 2
_LEAST_SECOND_CONF = 0.1
_FORESTS_REACH = 0.5  # in novelty: beyond it, the blend gives the forest next to no weight


def doubt_flags(columns: Mapping[str, np.ndarray], best: Photometry) -> np.ndarray:
    """From the redshift columns of some sources, and the photometry of their best candidates."""
    z_phot, unknown = columns["z_phot"], np.full(len(best), np.nan)
    z_best = columns.get("z_phot_best", z_phot)

    def is_apart(z: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return np.abs(z - reference) > OUTLIER_LIMIT * (1 + reference)

    passbands = np.array([Band.parse(band).passband for band in best.bands])
    detected = best.flux > _DETECTION_SIGMAS * best.flux_err
    filters = sum(detected[passbands == passband].any(axis=0) for passband in set(passbands))
    novelty = columns.get("novelty", unknown)
    dissent = {member: is_apart(columns.get(f"z_phot_{member}", unknown), z_best) for member in MEMBERS}
    dissent["forest"] &= novelty < _FORESTS_REACH
    return combine_flags(
        {
            Flag.FEW_BANDS: np.asarray(filters < _LEAST_FILTERS),
            Flag.OUTSIDE_TRAINING: novelty > 1,
            Flag.METHODS_DISAGREE: np.any(list(dissent.values()), axis=0),
            Flag.MULTIPLE_PEAKS: (columns["z_second_conf"] > _LEAST_SECOND_CONF)
            & is_apart(columns["z_second"], z_phot),
            Flag.LIKELY_STAR: columns.get("p_star", unknown) > 0.5,
        }
    )
