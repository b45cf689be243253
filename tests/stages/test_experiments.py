import numpy as np
import pytest

import allskyz
from allskyz import AllskyzError
from allskyz.trials.design import ExperimentSettings, as_known_to, experiments_for, is_agn, split
from support import training_set, with_columns, write


@pytest.fixture(scope="module")
def table(training_table):
    rows = training_table[:500]
    z = rows["z_spec"].to_numpy()
    return with_columns(rows, xray_detected=z > 1.5, feature_radio_flux=1 / z, feature_other=z)


def test_the_sixteen_are_the_papers(table):
    sample, settings = training_set(table), ExperimentSettings(depths={"i": 21, "w1": 18})
    experiments = list(experiments_for(sample, settings))
    assert [f"{e.name} {e.code}" for e in experiments[:8]] == [
        "A1 BDNY",
        "B1 BDYY",
        "C1 BDNN",
        "D1 BDYN",
        "E1 BSNY",
        "F1 BSYY",
        "G1 BSNN",
        "H1 BSYN",
    ]
    assert [e.code for e in experiments[8:]] == ["R" + e.code[1:] for e in experiments[:8]]
    for experiment in experiments:
        training, test = (part.photometry for part in split(sample, experiment, settings))
        assert sorted([*training.keys, *test.keys]) == sorted(sample.photometry.keys)
        assert is_agn(training).any() == experiment.with_agn and is_agn(test).any()
        assert test.extra_names == ("feature_radio_flux",) * experiment.radio
        i_band = test.bands.index("sdss_i_model")
        assert (
            np.nanmin(training.flux[i_band]) > np.nanpercentile(sample.photometry.flux[i_band], 35)
        ) == experiment.bright or experiment.shallow
        assert (test.flux[test.bands.index("wise_w1_model")] < 229).any() != experiment.shallow
        assert (np.isnan(test.flux[0]).mean() > 0.2) == experiment.shallow
    assert np.isnan(as_known_to("blend", experiments[0], sample).photometry.facts[0]).all()


def test_the_table_and_plots_cover_what_the_columns_allow(table, tmp_path):
    path = write(tmp_path / "<b>.parquet", table.drop_columns(["feature_radio_flux", "xray_detected"]))
    options = {"methods": ["knn", "forest"], "combinations": ["sdss+wise", "wise"]}
    outcome = allskyz.experiments(path, tmp_path / "out", **options)
    scores = {(entry["experiment"], entry["method"]): entry for entry in outcome.scores}
    assert [name for name, method in scores if method == "knn"] == ["A1", "E1", "A2", "E2", "sdss+wise", "wise"]
    assert scores["A2", "forest"]["nmad"] < min(scores["A1", "forest"]["nmad"], scores["wise", "forest"]["nmad"])
    page = (tmp_path / "out" / "experiments.html").read_text()
    assert page.count("<img") == 6 and "&lt;b&gt;" in page and "knn β %" in str(outcome)
    assert allskyz.experiments(path, tmp_path / "out", **options) == outcome
    for slip, message in (
        ({"methods": ["lephare"]}, "none of knn"),
        ({"depths": {"q": 1}}, "names 'q'"),
        ({"combinations": ["hsc"]}, "names 'hsc'"),
    ):
        with pytest.raises(AllskyzError, match=message):
            allskyz.experiments(path, tmp_path / "other", **slip)
