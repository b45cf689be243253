import numpy as np
import pandas as pd
import pytest

import allskyz
from allskyz import AllskyzError
from allskyz.catalog.standard import bands_of, numbers
from reference_samples import radio82, zcosmos
from support import read, with_columns, write


def scaled(table, prefix, factor):
    names = [name for name in table.schema.names if name.startswith(prefix) and "_flux" in name]
    return with_columns(table, **{name: numbers(table, name) * factor for name in names})


@pytest.mark.parametrize(
    ("prefix", "factor", "message"),
    [
        ("wise_w1", 10 ** (0.4 * 2.699), r"band 'wise_w1_model' is 2\.[5-9] mag brighter .* Vega read as AB"),
        ("decam_r", 1e-3, r"band 'decam_r_model' is 7\.[4-6] mag fainter .* mJy read as uJy"),
        ("ps1", 1e-6, r"band 'ps1_.*' is 1[45]\.\d mag fainter .*\(also 'ps1.* Jy read as uJy"),
        ("", 1e-3, r"every band, .* is 7\.\d mag fainter"),
    ],
)
def test_a_wrong_unit_stops_the_prediction_and_is_named(targets, model, tmp_path, prefix, factor, message):
    path = write(tmp_path / "in.parquet", scaled(targets, prefix, factor))
    with pytest.raises(AllskyzError, match=message):
        allskyz.predict(path, model, tmp_path / "out", tile_rows=50)
    assert not (tmp_path / "out").exists()
    assert len(read(allskyz.predict(path, model, tmp_path / "out", check_units=False))) == len(targets)


def test_one_row_a_missing_band_and_one_odd_tile_pass(targets, model, tmp_path):
    empty = {
        f"{band}_flux": np.full(len(targets), np.nan) for band in bands_of(targets.schema.names) if "w1" in band
    }
    odd_patch = scaled(targets, "wise_w1", np.where(numbers(targets, "dec") > 50, 1000, 1))
    for number, table in enumerate([targets[:1], with_columns(targets, **empty), odd_patch]):
        out = allskyz.predict(
            write(tmp_path / "in.parquet", table), model, tmp_path / f"out{number}", tile_rows=20
        )
        assert read(out)["z_phot"].null_count == 0


@pytest.mark.parametrize(("sample", "band"), [(radio82, "sdss_i_model"), (zcosmos, "suprime_i")])
def test_real_targets_fainter_than_the_training_sample_pass_unless_a_unit_is_wrong(
    real_data, tmp_path, sample, band
):
    table = pd.concat(next(sample()))
    bright = table[f"{band}_flux"] > table[f"{band}_flux"].median()
    model = allskyz.train(
        write(tmp_path / "bright.parquet", table[bright]), tmp_path / "model", method="forest", trees=5
    )
    faint = write(tmp_path / "faint.parquet", table[~bright])
    assert len(read(allskyz.predict(faint, model, tmp_path / "z.parquet"))) == (~bright).sum()
    slip, factor = ("wise", 10 ** (0.4 * 2.699)) if sample is radio82 else ("wfcam", 1e-3)
    with pytest.raises(AllskyzError, match=f"band '{slip}_"):
        allskyz.predict(
            write(tmp_path / "slip.parquet", scaled(read(faint), slip, factor)), model, tmp_path / "slip.z.parquet"
        )
