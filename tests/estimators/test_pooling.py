import numpy as np
from scipy import stats

from allskyz.estimators.blend.pooling import Evidence, Pool
from allskyz.estimators.familiarity import Strangeness
from allskyz.estimators.settings import MEMBERS
from allskyz.pz.grid import Grid

GRID = Grid(3)


def evidence(seed, scatters, **strange):
    """Members that are independent, and each claims a scatter of 0.05."""
    rng = np.random.default_rng(seed)
    z = rng.uniform(1, 2, 1500)
    densities = [np.float32(stats.norm.pdf(GRID.centres, rng.normal(z, s)[:, None], 0.05)) for s in scatters]
    strangeness = Strangeness(*(np.full(1500, strange.get(name, 0.0)) for name in Strangeness._fields))
    return Evidence(densities, strangeness, z, np.ones(1500))


def scatter(pool, case):
    masses = pool.masses(case.densities, case.strangeness, GRID)
    return stats.median_abs_deviation(GRID.centres[masses.argmax(axis=1)] - case.z_spec, scale="normal")


def test_weights_follow_the_members_merit_in_each_situation():
    near, faint = (0.05, 0.05, 0.3), (0.3, 0.3, 0.05)
    pool = Pool.learn(MEMBERS, [evidence(0, near), evidence(1, faint, faint=1.0)], GRID)
    assert scatter(pool, evidence(2, near)) < 0.04  # better than any one member
    assert scatter(pool, evidence(3, faint, faint=1.0)) < 0.06


def test_far_from_the_sample_the_templates_take_over_without_evidence_for_it():
    pool = Pool.learn(MEMBERS, [evidence(0, (0.05, 0.1, 0.1))], GRID)
    assert scatter(pool, evidence(1, (0.4, 0.4, 0.05), far=3.0)) < 0.06
