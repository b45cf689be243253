import json
import shutil

import dask.dataframe
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import allskyz
from allskyz import AllskyzError, Flag
from allskyz.catalog.standard import bands_of, flux_columns
from allskyz.photometry.extinction import extinction_coefficient
from allskyz.pz.metrics import score
from support import read, with_columns, write

COLUMNS = (
    "id ra dec counterpart_id separation p_any p_match z_phot z_conf z_mean z_median z_err68_low z_err68_high "
    "z_err95_low z_err95_high z_second z_second_conf novelty z_quantiles magnitude surveys "
    "z_spec in_training flags"
)


@pytest.fixture
def predict(model, tmp_path):
    def predict(table, out="out.parquet", model=model, **options):
        return allskyz.predict(
            write(tmp_path / "in.parquet", table), model, tmp_path / out, overwrite=True, **options
        )

    return predict


@pytest.fixture(scope="module")
def expected(model, targets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    return read(allskyz.predict(write(folder / "in.parquet", targets), model, folder / "out.parquet", workers=1))


def dereddened(table):
    ebv = table["ebv"].to_numpy().astype(np.float32).astype(float)
    return with_columns(
        table,
        **{
            name: table[name].to_numpy() * 10 ** (0.4 * extinction_coefficient(band) * ebv)
            for band in bands_of(table.schema.names)
            for name in flux_columns([band])
        },
    )


@pytest.mark.parametrize(
    ("out", "tile_rows", "workers"), [("one.parquet", 9, 2), ("hats", 1000, 1), ("hats", 17, 3)]
)
def test_results_repeat_bit_for_bit(predict, targets, expected, out, tile_rows, workers):
    shuffled = targets.take(np.random.default_rng(workers).permutation(len(targets))).select(
        targets.schema.names[::-1]
    )
    assert read(predict(shuffled, out, tile_rows=tile_rows, workers=workers)).equals(expected)


def test_a_catalogue_a_csv_and_a_single_row_give_the_same_results(predict, model, targets, expected, tmp_path):
    assert read(predict(targets.slice(5, 1))).equals(expected.slice(5, 1))
    targets.to_pandas().to_csv(tmp_path / "in.csv")
    catalogue = allskyz.ingest(tmp_path / "in.csv", tmp_path / "catalogue", tile_rows=200)
    for number, source in enumerate((tmp_path / "in.csv", catalogue)):
        assert read(allskyz.predict(source, model, tmp_path / f"{number}.parquet")).equals(expected)


def test_one_file_keeps_the_row_order_and_needs_no_positions(predict, targets, expected):
    backwards = targets.drop_columns(["ra", "dec"]).take(np.arange(len(targets))[::-1])
    result = read(predict(backwards), by=None)
    assert result["z_phot"].to_pylist() == expected["z_phot"].to_pylist()[::-1]
    with pytest.raises(AllskyzError, match="no column 'ra'"):
        predict(backwards, "hats")


def test_the_result_describes_itself_and_common_tools_read_it(predict, model, targets, expected):
    assert expected.schema.names == COLUMNS.split()
    assert score(expected["z_phot"], expected["z_spec"]).nmad < 0.06
    out = predict(targets, "hats", pz=True)
    result = read(out)
    assert all(b"description" in column.metadata for column in result.schema)
    assert result.schema.field("separation").metadata[b"unit"] == b"arcsec"
    metadata = json.loads(result.schema.metadata[b"allskyz"])
    assert (metadata["format_version"], metadata["allskyz_version"]) == (1, allskyz.__version__)
    assert metadata["model_hash"] == json.loads((model / "model.json").read_text())["hash"]
    density, grid = np.array(result["pz"].to_pylist()), metadata["z_grid"]
    np.testing.assert_allclose(density @ np.diff(grid["edges"]), 1, atol=1e-5)
    np.testing.assert_allclose(
        np.array(grid["centres"])[density.argmax(axis=1)] + 1, result["z_phot"].to_numpy() + 1, rtol=0.0021
    )
    assert (
        len(pd.read_parquet(out / "dataset")) == len(dask.dataframe.read_parquet(out / "dataset").compute()) == 700
    )


def test_quantiles_are_stored_compactly(predict, targets):
    group = pq.read_metadata(predict(targets)).row_group(0)
    column = group.column(COLUMNS.split().index("z_quantiles"))
    assert "BYTE_STREAM_SPLIT" in column.encodings
    assert column.total_compressed_size / group.num_rows < 160


def test_every_row_comes_out_with_a_flag_that_says_why(predict, targets):
    rows = targets.slice(0, 5).to_pandas().assign(counterpart_id=["a", None, "c", "d", "e"])
    rows.loc[1:2, flux_columns(bands_of(rows))] = np.nan
    rows.loc[3, "sdss_u_psf_flux"] = rows.loc[4, "ebv"] = np.nan
    result = read(predict(pa.table(rows)))
    assert (result["flags"].to_numpy() & ~Flag.DOUBTFUL).tolist() == [
        0,
        Flag.NO_COUNTERPART,
        Flag.NO_PHOTOMETRY,
        Flag.MISSING_BANDS,
        Flag.NO_EBV,
    ]
    for name in ("z_phot", "z_conf", "z_quantiles"):
        assert result[name].is_null().to_pylist() == [False, True, True, False, False]
    assert read(predict(pa.table(rows[1:3]), pz=True))["pz"].null_count == 2


def test_sources_that_share_a_counterpart_share_its_redshift(predict, targets):
    result = read(predict(with_columns(targets.take([0, 0, 0]), id=[1, 2, 3], counterpart_id=[8, 8, 9])))
    first, second, other = result["z_quantiles"].to_pylist()
    assert first == second != other


def test_training_objects_are_marked_and_namesakes_are_not(predict, training_table, targets):
    seen = read(predict(training_table.drop_columns("z_spec")))
    assert all(seen["in_training"].to_pylist())
    assert seen["z_spec"].to_pylist() == training_table["z_spec"].to_pylist()
    namesakes = read(predict(with_columns(targets.drop_columns("z_spec"), id=training_table["id"][:700])))
    assert not any(namesakes["in_training"].to_pylist()) and namesakes["z_spec"].null_count == 700


def test_extinction_is_removed_exactly_once(predict, targets, expected, tmp_path):
    clean = dereddened(targets)
    said = write(tmp_path / "said.toml", "dereddened = true")
    for result in (read(predict(clean.drop_columns("ebv"))), read(predict(clean, survey=said))):
        assert result["z_quantiles"].equals(expected["z_quantiles"])
    assert not read(predict(clean))["z_quantiles"].equals(expected["z_quantiles"])


def test_fluxes_in_another_state_than_the_models_are_refused(predict, targets, training_table, tmp_path):
    with pytest.raises(AllskyzError, match=r"trained on dereddened fluxes, but .* is as observed"):
        predict(targets.drop_columns("ebv"), survey=write(tmp_path / "observed.toml", "dereddened = false"))
    raw = allskyz.train(
        write(tmp_path / "train.parquet", training_table),
        tmp_path / "raw",
        method="forest",
        trees=5,
        extinction="none",
    )
    assert read(predict(targets, model=raw)).equals(read(predict(targets.drop_columns("ebv"), model=raw)))
    with pytest.raises(AllskyzError, match="trained on observed fluxes"):
        predict(targets, model=raw, extinction="survey")


def test_absent_bands_are_reported_and_no_common_band_is_refused(predict, targets, caplog):
    result = read(predict(targets.drop_columns(flux_columns(["ps1_y_psf"]))))
    assert (
        set(result["flags"].to_numpy() & ~Flag.DOUBTFUL) == {Flag.MISSING_BANDS}
        and result["z_phot"].null_count == 0
    )
    assert "lacks the model's ps1_y_psf" in caplog.text
    with pytest.raises(AllskyzError, match=r"none of the model's bands .* its bands are: vista_j"):
        predict({"id": [1], "vista_j_flux": [1], "vista_j_flux_err": [1]})


@pytest.mark.parametrize("name", ["forest.nodes.npy", "forest.json", "model.json"])
def test_a_damaged_model_is_refused(predict, model, targets, tmp_path, name):
    copy = shutil.copytree(model, tmp_path / "copy")
    (copy / name).write_bytes((copy / name).read_bytes()[:-9])
    with pytest.raises(AllskyzError, match=f"{name}: missing or changed"):
        predict(targets, model=copy)


def test_a_model_of_a_later_format_is_refused(predict, targets, tmp_path):
    write(tmp_path / "model.json", '{"format_version": 2}')
    with pytest.raises(AllskyzError, match="model format 2 needs a newer allskyz"):
        predict(targets, model=tmp_path)
