"""Stopping a prediction whose input has a band in the wrong unit. Decided once, on a sample of all of it."""

from collections.abc import Sequence
from typing import Any

from allskyz.catalog.photometry import PhotometryPlan
from allskyz.errors import AllskyzError
from allskyz.photometry.unit_check import SAMPLE_ROWS, find_offset
from allskyz.stages.cluster import Cluster
from allskyz.stages.portions import Portion
from allskyz.stages.sampling import sample_photometry

_KNOWN_SLIPS = {7.5: "mJy read as uJy", -7.5: "nJy read as uJy, or uJy as mJy", 15.0: "Jy read as uJy"}


def guard_units(
    portions: Sequence[Portion], plan: PhotometryPlan, training: dict[str, Any], cluster: Cluster
) -> None:
    if not portions:
        return
    offset = find_offset(sample_photometry(portions, plan, SAMPLE_ROWS, cluster, lenient=True), training)
    if offset is None:
        return
    band, worst = max(offset.magnitudes.items(), key=lambda item: abs(item[1]))
    direction = "fainter" if worst > 0 else "brighter"
    if offset.everything:
        finding = f"every band, such as '{band}', is {abs(worst):.1f} mag {direction} than in training, errors too"
    else:
        others = [f"'{name}' {abs(size):.1f}" for name, size in offset.magnitudes.items() if name != band]
        also = f" (also {', '.join(others)})" if others else ""
        finding = f"band '{band}' is {abs(worst):.1f} mag {direction} than the other bands predict{also}"
    slips = [slip for size, slip in _KNOWN_SLIPS.items() if abs(worst - size) < 1]
    cause = slips[0] if slips else "Vega read as AB, or the reverse" if abs(worst) < 7 else "a wrong unit"
    raise AllskyzError(
        f"{finding}, as from {cause}; correct the unit in a survey description, or if the input and the training "
        "sample are both right, say --no-check-units (check_units = false in a run file)"
    )
