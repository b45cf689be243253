"""The default model, through the public functions."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import allskyz
from allskyz import AllskyzError, Flag
from allskyz.catalog.standard import bands_of, flux_columns
from allskyz.pz.metrics import score
from allskyz.simulation.sky import photometric_sample
from reference_samples import rosat
from support import write

QUICK = {"steps": 300, "width": 48, "weight_decay": 0.2}


@pytest.fixture
def trained(tmp_path):
    """Gives the function that predicts with the new model."""

    def trained(table, name="model", **settings):
        paths = table if isinstance(table, list) else write(tmp_path / f"{name}.parquet", pa.table(table))
        model = allskyz.train(paths, tmp_path / name, **settings)

        def predict(rows):
            path = write(tmp_path / "targets.parquet", pa.table(rows))
            return pd.read_parquet(allskyz.predict(path, model, tmp_path / "z.parquet", overwrite=True))

        predict.description = json.loads((model / "model.json").read_text())
        return predict

    return trained


def flagged(result, flag):
    return (result["flags"] & flag.value) != 0


def test_real_stars_are_recognised_and_never_trained_on(real_data, trained):
    table = rosat()
    predict = trained(table[table.id % 3 != 0].reset_index(drop=True), trees=30, shift=False, **QUICK)
    test = table[table.id % 3 == 0].reset_index(drop=True)
    result, is_star = predict(test.drop(columns="z_spec")), test["class"] == "STAR"
    assert predict.description["training"]["dropped"]["stars"] == (table["class"] == "STAR").sum() - is_star.sum()
    assert flagged(result, Flag.LIKELY_STAR)[is_star].mean() > 0.85
    assert flagged(result, Flag.LIKELY_STAR)[~is_star].mean() < 0.01
    np.testing.assert_allclose(result.p_star + result.p_galaxy + result.p_quasar, 1, atol=1e-5)
    assert (
        result.p_quasar[test["class"] == "QSO"].mean()
        > 0.9
        > 0.4
        > result.p_quasar[test["class"] == "GALAXY"].mean()
    )


def test_flags_name_what_the_model_does_not_know(trained, training_table, targets, caplog):
    caplog.set_level("INFO", "allskyz")
    known = training_table.to_pandas().assign(**{"class": lambda t: np.where(t.z_spec > 1, "QSO ", "Galaxy")})
    predict, rows = trained(known, trees=30, shift=False, learn=False, **QUICK), targets.to_pandas()
    assert "held out from its own sample, NMAD 0.0" in caplog.text and "intervals hold 6" in caplog.text
    bands = bands_of(rows)
    rows.loc[:19, [f"{band}_flux" for band in bands if "_r_" in band]] *= 300
    rows.loc[20:39, flux_columns(band for band in bands if not band.startswith("wise"))] = np.nan
    result = predict(rows)
    assert result.z_phot.notna().all() and result.p_star.isna().all() and result.p_quasar.notna().all()
    outside, few = flagged(result, Flag.OUTSIDE_TRAINING), flagged(result, Flag.FEW_BANDS)
    assert outside[:20].mean() > 0.9 and outside[40:].mean() < 0.02
    assert few[20:40].all() and few[40:].mean() < 0.05
    result = result[40:]
    wrong = abs(result.z_phot - result.z_spec) / (1 + result.z_spec) > 0.15
    for flag in (Flag.METHODS_DISAGREE, Flag.MULTIPLE_PEAKS):
        assert wrong[flagged(result, flag)].mean() > 3 * wrong[~flagged(result, flag)].mean()
    assert result[["z_phot_network", "z_phot_forest", "z_phot_templates"]].notna().all(axis=None)


@pytest.mark.parametrize(("rows", "bands"), [(20, 2), (300, 1), (300, 25)])
def test_tiny_samples_and_bands_without_curves_blend_without_templates(trained, training_table, rows, bands):
    names = flux_columns(bands_of(training_table.schema.names)[:bands])
    table = training_table.select(["id", "z_spec", *names])[:rows]
    table = table.rename_columns(["id", "z_spec", *(f"own{name}" for name in names)])
    result = trained(table, trees=5, steps=20, width=16)(table)
    assert result.z_phot.notna().all() and "z_phot_templates" not in result


def test_tables_with_different_bands_mix_and_a_few_distant_quasars_are_learned(trained, tmp_path):
    pool = photometric_sample(60_000, 3).to_pandas()
    distant = pool[pool.z_spec > 4.3]
    common = pool[pool.z_spec < 3][:1500]
    parts = {
        "galaxies": common[common.z_spec < 1].filter(regex="^(?!ps1)"),
        "quasars": common[common.z_spec >= 1],
        "distant": distant[:15].filter(regex="^(?!sdss)"),
    }
    paths = [
        write(tmp_path / f"{name}.parquet", pa.table(part.reset_index(drop=True))) for name, part in parts.items()
    ]
    result = trained(paths, trees=40, **QUICK)(distant[15:].reset_index(drop=True))
    assert len(result) > 20 and score(result.z_phot, result.z_spec).outlier_share < 0.3


@pytest.mark.parametrize("settings", [{"method": "network", "shift": False} | QUICK, {"method": "knn"}], ids=str)
def test_a_further_feature_is_used_and_may_be_missing(trained, training_table, targets, settings):
    def few(table):
        rows = table.select(["id", "z_spec", "decam_g_model_flux", "decam_g_model_flux_err"]).to_pandas()
        return rows.assign(feature_xray_flux=1e-14 / (0.1 + rows.z_spec))

    predict = trained(few(training_table), **settings)
    given, lacking = predict(few(targets)), predict(few(targets).drop(columns="feature_xray_flux"))
    assert lacking.z_phot.notna().all() and flagged(lacking, Flag.MISSING_BANDS).all()
    assert score(given.z_phot, given.z_spec).nmad < 0.3 * score(lacking.z_phot, lacking.z_spec).nmad


def test_weights_make_the_sample_resemble_the_targets(trained, training_table, targets, tmp_path):
    rows = (
        targets.to_pandas().query("decam_r_model_flux < decam_r_model_flux.quantile(0.25)").reset_index(drop=True)
    )
    like = write(tmp_path / "like.parquet", pa.table(rows.drop(columns="z_spec")))
    # With the optical bands gone, what is left of p(z) is mostly the sample's own redshift distribution.
    blind = rows.filter(regex="^(id|z_spec|ebv|wise_w2)")
    plain, weighted = (
        trained(training_table, name, method="forest", trees=30, **options)(blind).z_mean.mean()
        for name, options in (("plain", {}), ("weighted", {"targets": like}))
    )
    assert weighted > plain + 0.03
    with pytest.raises(AllskyzError, match="only 0 targets have any of the bands"):
        trained(training_table, "none", targets=write(tmp_path / "bare.parquet", {"id": [1, 2]}))


def test_tuning_drops_what_only_misleads_and_keeps_what_was_given(trained, training_table):
    rng, table = np.random.default_rng(0), training_table.to_pandas().filter(regex="^(?!ps1|sdss)")[:900]
    for band in "abcdef":
        table[f"junk_{band}_flux"], table[f"junk_{band}_flux_err"] = rng.lognormal(3, 1, len(table)), 0.1
    predict = trained(table, method="knn", tune=True, neighbours=7, extinction="none")
    assert (
        "junk" in predict.description["settings"]["without"] and predict.description["settings"]["neighbours"] == 7
    )
    assert len(predict.description["bands"]) == 5 and predict(table).z_phot.notna().all()


def test_tuning_a_blend_searches_each_member(trained, training_table, caplog):
    caplog.set_level("INFO", "allskyz")
    table = training_table.to_pandas().filter(regex="^(?!ps1|sdss)")[:150]
    trained(table, tune=True, trees=5, steps=10, width=16, learn=False, shift=False, z_max=2)
    assert all(f"Tuned {member}: " in caplog.text for member in ("network", "forest", "templates"))
