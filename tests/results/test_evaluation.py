import json

import numpy as np
import pytest
import qp
from qp import metrics
from scipy import stats

import allskyz
from allskyz import AllskyzError
from allskyz.pz.grid import Grid
from allskyz.pz.quantiles import knots_of
from allskyz.pz.statistics import Outcomes, statistics_of
from allskyz.pz.summaries import QUANTILE_LEVELS
from support import write


def values_of(statistics):
    return {name: figure.value for name, figure in statistics.figures.items()}


def test_the_statistics_are_qps(predicted):
    rows, grid, ours = allskyz.read_result(predicted), Grid(), values_of(allskyz.evaluate(predicted).overall)
    z_phot, z_spec = rows.z_phot.to_numpy(float), rows.z_spec.to_numpy()
    ensemble = qp.hist.create_ensemble(grid.edges, np.stack(rows.pz))
    pit = metrics.PIT(ensemble, z_spec).pit_samps
    assert ours["nmad_centred"] == pytest.approx(metrics.PointSigmaMAD().evaluate(z_phot, z_spec))
    assert ours["bias"] == pytest.approx(metrics.PointBias().evaluate(z_phot, z_spec))
    assert ours["sigma"] == pytest.approx(metrics.PointStatsEz().evaluate(z_phot, z_spec).std())
    assert ours["pit_ks"] == pytest.approx(stats.kstest(pit, "uniform").statistic, abs=0.003)
    assert ours["coverage68"] == pytest.approx(np.mean(abs(pit - 0.5) < 0.34), abs=0.005)
    assert ours["cde_loss"] == pytest.approx(
        metrics.CDELossMetric(grid.centres).evaluate(ensemble, z_spec), rel=0.01
    )


def test_normal_distributions_score_as_theory_says_and_errors_are_the_real_scatter():
    def scored(seed, count):
        z_spec = np.random.default_rng(seed).normal(1, 0.1, count)
        knots = knots_of(np.tile(stats.norm.ppf(QUANTILE_LEVELS, 1, 0.1), (count, 1)), 7)
        return statistics_of(Outcomes.of(z_spec, np.ones(count), knots, Grid(2))).figures

    figures = scored(0, 10_000)
    expected = {
        "crps": 0.1 / np.sqrt(np.pi),
        "cde_loss": -5 / np.sqrt(np.pi),
        "nmad_dz": 0.1,
        "nmad": 0.05,
        "coverage95": 0.95,
    }
    for name, value in expected.items():
        assert abs(figures[name].value - value) < 3.5 * figures[name].error < 0.05 * abs(value)
    repeats = [scored(seed, 400) for seed in range(40)]
    for name in expected:
        values, errors = np.array([repeat[name] for repeat in repeats]).T
        assert 0.7 < errors.mean() / values.std() < 1.4


def test_another_codes_column_is_scored_with_its_failures(tmp_path):
    table = "zs,zp,type\n1,1.1,A\n1,1.4,A\n3,2.6,B\n1,-99,B\n1,,B\n-1,1,B\n,1,B\n"
    evaluation = allskyz.evaluate(write(tmp_path / "other.csv", table), z_phot="zp", z_spec="zs", classes="type")
    assert evaluation.overall[:2] == (5, 3) and evaluation.left_out == {"no spectrum": 2, "trained on": 0}
    expected = {"nmad": 0.14826, "nmad_dz": 0.59304, "bias": 0.05, "outliers": 1 / 3, "success": 0.4}
    assert {name: values_of(evaluation.overall)[name] for name in expected} == pytest.approx(expected)
    assert [(group.name, group.statistics.sources) for group in evaluation.groups if group.by == "class"] == [
        ("B", 3),
        ("A", 2),
    ]
    assert "pit_ks" not in str(evaluation)


def test_the_published_fit_of_stripe_82x(real_data):
    evaluation = allskyz.evaluate(
        real_data / "samples" / "stripe82x.fits",
        z_phot="PHOTOZ",
        z_spec="REDSHIFT",
        magnitude="I",
        where="REDSHIFT > 0.002",
    )
    figures = values_of(evaluation.overall)
    assert (evaluation.overall.sources, round(figures["nmad"], 3), round(1 - figures["success"], 2)) == (
        886,
        0.063,
        0.14,
    )


def test_trained_sources_are_left_out_and_groups_add_up(model, training_table, targets, tmp_path):
    paths = [write(tmp_path / "a.parquet", training_table[:200]), write(tmp_path / "b.parquet", targets)]
    result = allskyz.predict(paths, model, tmp_path / "z.parquet")
    text = str(allskyz.evaluate(result, tmp_path / "scores.json"))
    saved = json.loads((tmp_path / "scores.json").read_text())
    assert "700 sources are scored" in text and saved["left_out"]["trained on"] == 200
    measured = allskyz.read_result(result, where="not in_training").magnitude.count()
    for by, count in (("", 700), ("z_spec", 700), ("magnitude", measured), ("surveys", 700)):
        assert sum(group["sources"] for group in saved["groups"] if group["by"] == by) == count
    outliers = [group["outliers"]["value"] for group in saved["groups"] if group["by"] == "z_conf"]
    assert len(outliers) == 4 and outliers[0] > 2 * outliers[-1]
    allskyz.evaluate(result, tmp_path / "scores.json")
    with pytest.raises(AllskyzError, match="--overwrite"):
        allskyz.evaluate(result, tmp_path / "scores.json", where="z_conf > 0.5")
    with pytest.raises(AllskyzError, match=r"nothing to score.*200 were trained on"):
        allskyz.evaluate(result, where="in_training")


def test_truth_is_joined_by_id(finished, sky, tmp_path):
    evaluation = allskyz.evaluate(finished, truth=sky / "truth" / "radio", z_spec="z_true", where="p_match > 0.9")
    assert evaluation.overall.sources > 300 and values_of(evaluation.overall)["nmad"] < 0.05
    with pytest.raises(AllskyzError, match="the id '4' repeats"):
        allskyz.evaluate(finished, truth=write(tmp_path / "t.csv", "id,z_spec\n4,1\n4,2\n"))
