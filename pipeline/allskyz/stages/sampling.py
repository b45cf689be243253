"""A sample of all of an input's objects, which no order or tiling changes."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
import pyarrow as pa

from allskyz.catalog.photometry import PhotometryPlan, object_keys
from allskyz.errors import AllskyzError
from allskyz.photometry.measurements import Photometry
from allskyz.photometry.unit_check import sample_rows
from allskyz.stages.cluster import Cluster
from allskyz.stages.portions import Portion

_MOST_TASKS = 2000


def sample_photometry(
    portions: Sequence[Portion], plan: PhotometryPlan, count: int, cluster: Cluster, *, lenient: bool = False
) -> Photometry:
    """With `lenient`, unreadable portions are passed over."""
    task = partial(_sample, plan, count, lenient)
    return reduce(partial(_merge, count), cluster.map(task, portions, per_task=len(portions) // _MOST_TASKS + 1))


def _sample(plan: PhotometryPlan, count: int, lenient: bool, portion: Portion) -> Photometry:
    try:
        rows = portion.read(plan.columns)
    except AllskyzError:
        if not lenient:
            raise
        return plan.apply(pa.table({"id": pa.array([], pa.int64())}), np.empty(0))
    if "counterpart_id" in rows.schema.names:
        rows = rows.filter(rows["counterpart_id"].is_valid())
    return plan.apply(rows.take(sample_rows(object_keys(rows), count)))


def _merge(count: int, first: Photometry, second: Photometry) -> Photometry:
    both = Photometry.concatenate([first, second])
    return both[sample_rows(both.keys, count)]
