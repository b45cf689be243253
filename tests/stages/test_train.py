import json

import numpy as np
import pyarrow as pa
import pytest

import allskyz
from allskyz import AllskyzError
from allskyz.catalog.standard import bands_of, flux_columns
from support import read, with_columns, write


@pytest.fixture
def train(tmp_path):
    def train(table, **settings):
        path = write(tmp_path / "in.parquet", table)
        out = allskyz.train(
            path, tmp_path / "model", overwrite=True, **{"method": "forest", "trees": 3} | settings
        )
        return json.loads((out / "model.json").read_text())

    return train


def test_the_model_is_the_same_for_any_row_order_and_worker_count(train, model, training_table):
    shuffled = training_table.take(np.random.default_rng(0).permutation(len(training_table)))
    assert train(shuffled, trees=40, workers=1)["hash"] == json.loads((model / "model.json").read_text())["hash"]


def test_unusable_rows_are_dropped_and_counted(train, training_table, tmp_path):
    rows = (
        training_table.slice(0, 100).to_pandas().assign(counterpart_id=np.arange(100), separation=0.5, weight=1.0)
    )
    rows["class"] = ["Star"] + ["galaxy"] * 99
    rows.loc[1:5, "z_spec"] = [np.nan, -99, 0, -0.01, 7.5]
    rows.loc[6, flux_columns(bands_of(rows))] = np.nan
    rows.loc[7, "weight"] = 0
    for repeat, (z_spec, separation) in {9: (1.25, 0.2), 10: (np.nan, 0.1)}.items():
        rows.loc[repeat] = rows.loc[8].to_dict() | {"id": repeat, "z_spec": z_spec, "separation": separation}
    report = train(pa.table(rows))["training"]
    assert report["rows"] == 90
    assert report["dropped"] == {
        "no redshift": 3,
        "stars": 1,
        "redshift outside 0 < z <= 7": 3,
        "no photometry": 1,
        "zero weight": 1,
        "repeats of a counterpart": 1,
    }
    unlabelled = write(tmp_path / "again.parquet", pa.table(rows.drop(columns="z_spec").loc[[5, 8]]))
    result = read(allskyz.predict(unlabelled, tmp_path / "model", tmp_path / "out.parquet"))
    assert result.select(["z_spec", "in_training"]).to_pydict() == {
        "z_spec": [7.5, 1.25],
        "in_training": [False, True],
    }


def test_a_model_holds_only_the_bands_that_it_can_use(train, training_table):
    assert train(training_table, features="legacy+wise")["bands"] == [
        f"{name}_model" for name in ("decam_g", "decam_r", "decam_z", "wise_w1", "wise_w2")
    ]
    assert len(train(with_columns(training_table, ps1_y_psf_flux=np.full(2000, np.nan)))["bands"]) == 24


@pytest.mark.parametrize(
    "setting",
    [{"seed": 1}, {"softening": "source"}, {"splits": "best"}, {"min_leaf": 9}, {"perturb": False},
     {"bandwidth": 0.9}, {"z_max": 2}, {"features": "paper"}, {"trees": 4}, {"without": ["wise"]},
     {"variant": "rf-na"}, {"extinction": "none"}],
    ids=str,
)  # fmt: skip
def test_every_setting_changes_the_result(train, training_table, targets, tmp_path, setting):
    source, results = write(tmp_path / "targets.parquet", targets.slice(0, 30)), []
    for settings in ({}, setting):
        train(training_table.slice(0, 200), **settings)
        results.append(read(allskyz.predict(source, tmp_path / "model", tmp_path / "z.parquet", overwrite=True)))
    assert results[0]["z_mean"] != results[1]["z_mean"]


def test_what_cannot_be_trained_on_is_refused(train, training_table, tmp_path):
    unknown_band = with_columns(training_table, odd_x_flux=np.ones(2000), odd_x_flux_err=np.ones(2000))
    for table, settings, message in (
        (training_table.drop_columns("z_spec"), {}, "in.parquet: no column 'z_spec'"),
        (training_table.select(["id", "z_spec"]), {}, "in.parquet: no bands"),
        (training_table.slice(0, 19), {}, "only 19 rows"),
        (unknown_band, {}, r"band 'odd_x' has no known A/E\(B-V\)"),
        (training_table, {"tress": 3}, "unknown setting 'tress'"),
        (training_table, {"neighbours": 3}, "'neighbours' belongs to method 'knn'"),
        (training_table, {"without": ["galex"]}, "'without' names 'galex', but the columns are decam_g"),
        (training_table, {"without": ["sdss", "ps1", "wise", "decam"]}, "leaves no band"),
        (training_table, {"trees": 0}, "setting 'trees'"),
        (training_table, {"method": "magic"}, "setting 'method'"),
        (training_table, {"extinction": "yes"}, "extinction"),
    ):
        with pytest.raises(AllskyzError, match=message):
            train(table, **settings)
    assert [path.name for path in tmp_path.iterdir()] == ["in.parquet"]
