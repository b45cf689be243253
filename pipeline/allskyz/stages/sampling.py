"""A sample of all of an input's objects, which no order or tiling changes."""

from collections.abc import Sequence
from functools import partial, reduce

from allskyz.catalog.photometry import PhotometryPlan, object_keys
from allskyz.photometry.measurements import Photometry
from allskyz.photometry.unit_check import sample_rows
from allskyz.stages.cluster import Cluster
from allskyz.stages.portions import Portion


def sample_photometry(
    portions: Sequence[Portion], plan: PhotometryPlan, count: int, cluster: Cluster
) -> Photometry:
    return reduce(partial(_merge, count), cluster.map(partial(_sample, plan, count), portions))


def _sample(plan: PhotometryPlan, count: int, portion: Portion) -> Photometry:
    rows = portion.read(plan.columns)
    if "counterpart_id" in rows.schema.names:
        rows = rows.filter(rows["counterpart_id"].is_valid())
    return plan.apply(rows.take(sample_rows(object_keys(rows), count)))


def _merge(count: int, first: Photometry, second: Photometry) -> Photometry:
    both = Photometry.concatenate([first, second])
    return both[sample_rows(both.keys, count)]
