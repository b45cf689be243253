import dask.dataframe
import lsdb
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import allskyz
from allskyz import AllskyzError
from allskyz.pz.grid import Grid
from allskyz.pz.quantiles import cumulative, knots_of
from allskyz.pz.summaries import summarise
from support import read

GRID = Grid()
PEAKS = st.lists(
    st.tuples(st.floats(0.02, 6.9), st.floats(0.004, 0.5), st.floats(0.001, 1)), min_size=1, max_size=3
)


@given(PEAKS)
def test_the_quantiles_rebuild_the_cumulative_probability_within_a_hundredth(peaks):
    masses = sum(share * np.diff(stats.norm.cdf(GRID.edges, z, width * (1 + z))) for z, width, share in peaks)
    quantiles = summarise((masses / GRID.widths)[None], GRID)["z_quantiles"]
    rebuilt = cumulative(knots_of(quantiles, GRID.z_max), GRID.edges[1:])[0]
    assert np.abs(rebuilt - np.cumsum(masses) / masses.sum()).max() <= 0.01


def test_densities_tails_stacks_and_samples_agree_with_the_full_grid(predicted):
    rows = allskyz.read_result(predicted)
    below = np.cumsum(np.stack(rows.pz) * GRID.widths, axis=1)
    assert (rows.z_second_conf > 0.2).sum() > 10
    assert np.abs(np.cumsum(allskyz.pz_on_grid(rows, GRID.centres) * GRID.widths, axis=1) - below).max() <= 0.0101
    np.testing.assert_allclose(allskyz.p_above(rows, GRID.edges[200]), 1 - below[:, 199], atol=0.01)
    weighted = rows.assign(p_any=np.linspace(0, 1, len(rows)))
    np.testing.assert_allclose(
        np.cumsum(allskyz.stack_nz(weighted, GRID.edges[::40])),
        weighted.p_any.to_numpy() @ below[:, 39::40],
        atol=0.5,
    )
    samples = allskyz.draw_samples(rows, 4000)
    np.testing.assert_allclose((samples < GRID.edges[150]).mean(axis=1), below[:, 149], atol=0.04)
    assert (allskyz.draw_samples(rows[::-7], 4000) == samples[::-7]).all()
    assert abs(np.corrcoef(samples[:50]) - np.eye(50)).max() < 0.15
    assert (allskyz.draw_samples(rows, 5, seed=1) != samples[:, :5]).mean() > 0.99


def test_a_cone_and_a_cut_choose_the_rows_and_keep_long_ids_exact(finished):
    whole = read(finished).to_pandas(types_mapper=pd.ArrowDtype)
    near = (
        SkyCoord(whole.ra.to_numpy(), whole.dec.to_numpy(), unit="deg")
        .separation(SkyCoord(0, 0.1, unit="deg"))
        .deg
        < 0.2
    )
    assert set(allskyz.read_result(finished.parent).counterpart_id.dropna()) == set(whole.counterpart_id.dropna())
    cut = "z_conf > 0.7 and flags & 64 == 0"
    rows = allskyz.read_result(finished, cone=(0, 0.1, 0.2), where=cut, columns=["id", "z_phot"])
    expected = whole[near & (whole.z_conf > 0.7).fillna(False) & (whole["flags"] & 64 == 0)]
    assert list(rows) == ["id", "z_phot"] and sorted(rows.id) == list(expected.id) != []
    nothing = allskyz.read_result(finished, cone=(180, 0, 1))
    assert allskyz.pz_on_grid(nothing, [0, 1]).shape == allskyz.draw_samples(nothing, 2).shape == (0, 2)


def test_sources_without_a_redshift_are_nan_and_add_nothing_to_a_stack(finished):
    rows = allskyz.read_result(finished)
    assert rows.z_phot.isna().any() and (np.isnan(allskyz.p_above(rows, 1)) == rows.z_phot.isna()).all()
    total = rows.p_any[rows.z_phot.notna()].sum()
    for table in (rows, finished, read(finished), lsdb.open_catalog(finished).compute()):
        assert allskyz.stack_nz(table, [0, 1, 8]).sum() == pytest.approx(total, rel=1e-5)
    assert allskyz.stack_nz(finished, [0, 8], weight=None, where="p_any > 0.5")[0] == (rows.p_any > 0.5).sum()
    assert dask.dataframe.read_parquet(finished / "dataset").z_phot.count().compute() == rows.z_phot.count()


def test_one_source_is_plotted_and_slips_are_named(finished):
    rows = allskyz.read_result(finished)
    source, lacking = rows.dropna(subset="z_phot").iloc[0], rows[rows.z_phot.isna()].id.iloc[0]
    for table in (rows, finished):
        assert allskyz.plot_source(table, source.id).lines[0].get_xdata()[0] == pytest.approx(source.z_phot)
    for call, message in (
        (lambda: allskyz.plot_source(rows, lacking), "has no redshift"),
        (lambda: allskyz.plot_source(finished, -5), "no source has the id -5"),
        (lambda: allskyz.p_above(rows[["id"]], 1), "with the column 'z_quantiles'"),
        (lambda: allskyz.pz_on_grid(rows, [1, 0]), "ascending"),
        (lambda: allskyz.read_result(finished, columns=["z"]), "no column 'z'"),
        (lambda: allskyz.read_result(finished, where="zconf > 1"), "no column 'zconf'"),
    ):
        with pytest.raises(AllskyzError, match=message):
            call()
