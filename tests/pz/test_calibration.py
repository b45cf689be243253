import numpy as np
import pytest
from scipy import stats

from allskyz.pz.calibration import learn_reshaping, pit, reshape
from allskyz.pz.grid import Grid


@pytest.mark.parametrize(("offset", "width"), [(0, 1), (0, 1.4), (0, 0.8), (0.3, 1.2)])
def test_reshaping_makes_the_pit_of_fresh_objects_uniform(offset, width):
    grid, rng = Grid(), np.random.default_rng(0)
    centres = rng.uniform(0.5, 2, 8000)
    z_spec = rng.normal(centres, 0.05)
    masses = np.float32(np.diff(stats.norm.cdf(grid.edges, centres[:, None] + 0.05 * offset, 0.05 * width)))
    before = pit(grid.density_of(masses.copy()), z_spec, grid)
    after = pit(grid.density_of(reshape(masses, learn_reshaping(before[:4000], np.ones(4000)))), z_spec, grid)
    assert stats.kstest(after[4000:], "uniform").statistic < 0.03
    assert (stats.kstest(before, "uniform").statistic > 0.04) == ((offset, width) != (0, 1))
