import numpy as np
import pandas as pd
import pytest
import qp
from astropy.io import fits
from astropy.table import Table

import allskyz
from allskyz import AllskyzError
from support import read, with_columns, write


def test_fits_holds_every_value_and_null(finished, tmp_path):
    path, rows = allskyz.export(finished, tmp_path / "z.fits"), read(finished, by=None)
    with fits.open(path) as file:
        file.verify("exception")
    table = Table.read(path)
    table, rows = table[np.argsort(table["id"])], rows.sort_by("id")
    assert table.colnames == rows.schema.names and table["separation"].unit == "arcsec"
    for name in set(table.colnames) - {"z_quantiles"}:
        assert (
            table[name].tolist() == (rows[name].fill_null("") if name == "surveys" else rows[name]).to_pylist()
        ), name
    assert [None if row[0] is None else row for row in table["z_quantiles"].tolist()] == rows[
        "z_quantiles"
    ].to_pylist()


def test_qp_reads_the_distributions(finished, tmp_path):
    ensemble, rows = (
        qp.read(str(allskyz.export(finished, tmp_path / "z.hdf5"))),
        allskyz.read_result(finished).dropna(subset="z_phot"),
    )
    assert (
        ensemble.ancil["id"].tolist() == rows.id.tolist() and (ensemble.ancil["zmode"][:, 0] == rows.z_phot).all()
    )
    np.testing.assert_allclose(1 - np.ravel(ensemble.cdf(0.6)), allskyz.p_above(rows, 0.6), atol=0.01)
    z = np.linspace(0, 7, 7001)
    np.testing.assert_allclose(np.trapezoid(ensemble[:40].pdf(z), z), 1, atol=0.03)


def test_csv_keeps_text_as_text_and_spreads_the_quantiles(model, targets, tmp_path):
    ids = ["=1+1", "@a", 'b,"c"', "Ångström"]
    result = allskyz.predict(
        write(tmp_path / "in.parquet", with_columns(targets[:4], id=ids)), model, tmp_path / "z.parquet"
    )
    table = pd.read_csv(allskyz.export(result, tmp_path / "z.csv"))
    assert list(table.id) == ["'=1+1", "'@a", *ids[2:]]
    np.testing.assert_allclose(
        table.filter(like="z_quantiles_"), np.stack(allskyz.read_result(result).z_quantiles), rtol=1e-6
    )
    assert list(Table.read(allskyz.export(result, tmp_path / "z.fits"))["id"]) == ids


@pytest.mark.parametrize("name", ["z.fits", "z.csv", "z.hdf5"])
def test_repeating_is_harmless_and_a_change_needs_asking(finished, tmp_path, name):
    content = allskyz.export(finished, tmp_path / name).read_bytes()
    allskyz.export(finished, tmp_path / name)
    with pytest.raises(AllskyzError, match="--overwrite"):
        allskyz.export(finished, tmp_path / name, where="z_phot > 99")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]
    assert len(allskyz.export(finished, tmp_path / name, where="z_phot > 99", overwrite=True).read_bytes()) < len(
        content
    )
    with pytest.raises(AllskyzError, match="must end in"):
        allskyz.export(finished, tmp_path / "z.xls")
