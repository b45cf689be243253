import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pyarrow.compute as pc
import pytest

import allskyz
from allskyz import AllskyzError, Flag
from allskyz.estimators.templates import library_files
from allskyz.pz.metrics import score
from reference_samples import stripe82x, zcosmos
from support import read, with_columns, write
from templates_accuracy import fitted


def spectrum(path, step_at):
    angstrom = np.arange(900, 60_000, 20.0)
    np.savetxt(path, np.stack([angstrom, (1 + 3 * (angstrom > step_at)) / angstrom**2], axis=1))


def test_it_needs_no_spectra_and_says_which_bands_it_left_out(targets, tmp_path, caplog):
    table = with_columns(targets.drop_columns("z_spec"), odd_x_flux=np.ones(700), odd_x_flux_err=np.ones(700))
    path = write(tmp_path / "targets.parquet", table)
    model = allskyz.train(path, tmp_path / "model", method="templates")
    assert "leaves out odd_x" in caplog.text
    result = read(allskyz.predict(path, model, tmp_path / "out"))
    assert set(result["chi2_bands"].to_pylist()) == {15} and not pc.any(result["in_training"]).as_py()
    assert (
        result["template"].null_count == result["z_phot"].null_count == 0
        and not (result["flags"].to_numpy() & ~Flag.DOUBTFUL).any()
    )

    in_millijansky = {name: pc.divide(table[name], 1000) for name in table.schema.names if name.startswith("wise")}
    with pytest.raises(AllskyzError, match=r"band 'wise_w.*mJy read as uJy"):
        allskyz.predict(write(path, with_columns(table, **in_millijansky)), model, tmp_path / "wrong")


def test_a_run_needs_no_spectra_either(sky, tmp_path):
    tables = f"[sources]\npath = '{sky}/xray'\n[[photometry]]\npath = '{sky}/legacy'\n"
    result = read(allskyz.run(write(tmp_path / "run.toml", f"out = 'out'\n{tables}[train]\nmethod = 'templates'")))
    assert result["template"].null_count == result["z_phot"].null_count == result["counterpart_id"].null_count < 30
    assert set(result["template_class"].drop_null().to_pylist()) <= {"obscured", "hybrid", "quasar"}


def test_a_users_own_spectra_and_curves(tmp_path):
    (tmp_path / "seds").mkdir()
    spectrum(tmp_path / "seds" / "my step.sed", 4000)
    spectrum(tmp_path / "seds" / "other.sed", 1400)
    listing = write(tmp_path / "seds" / "list.txt", "# mine\n'my step.sed'\n\nseds/other.sed A Quasar\n")
    bands, row = {}, {"id": [1]}
    for number, start in enumerate(range(4000, 9000, 1000)):
        curve = write(tmp_path / f"{number}.txt", f"{start} 1\n{start + 1000} 1\n")
        bands[f"own_{number}"] = {"flux": f"f{number}", "unit": "uJy", "default_error": 0.01, "curve": curve}
        row[f"f{number}"] = [
            10 * (1 + 3 * np.clip(np.log((start + 1000) / 6400) / np.log(1 + 1000 / start), 0, 1))
        ]
    path, survey = write(tmp_path / "row.parquet", row), {"bands": bands}
    train = partial(allskyz.train, path, tmp_path / "model", survey=survey, method="templates", templates=listing)
    (best,) = read(allskyz.predict(path, train(), tmp_path / "z.parquet", survey=survey)).to_pylist()
    assert (best["template"], best["template_ebv"]) == ("my step", 0)
    assert best["z_phot"] == pytest.approx(0.6, abs=0.01)

    spectrum(tmp_path / "seds" / "other.sed", 1500)
    with pytest.raises(AllskyzError, match="made from other inputs"):
        train()
    write(tmp_path / "seds" / "microns.sed", "0.1 1\n5 1\n")
    for text, message in (
        ("none.sed", "no file"),
        ("other.sed star", "'star' after"),
        ("", "lists 0"),
        ("microns.sed", "angstrom"),
    ):
        write(listing, text)
        with pytest.raises(AllskyzError, match=message):
            train(overwrite=True)


def test_settings_of_the_other_method_are_refused(targets, tmp_path):
    path = write(tmp_path / "targets.parquet", targets)
    for settings, message in (
        ({"method": "forest", "learn": False}, "belongs to method 'templates'"),
        ({"method": "templates", "trees": 5}, "belongs to method 'forest'"),
        ({"method": "templates", "templates": "cosmo"}, "neither 'default', 'cosmos' nor a list"),
        ({"method": "templates", "error_floor": {"sdss_q": 0.1}}, "names 'sdss_q'"),
    ):
        with pytest.raises(AllskyzError, match=message):
            allskyz.train(path, tmp_path / "model", **settings)


def test_the_cosmos_libraries_are_downloaded_once(real_data, tmp_path, monkeypatch):
    monkeypatch.delenv("LEPHAREDIR", raising=False)
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / name)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=real_data / "lephare")
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(library_files, "COSMOS_URL", f"http://127.0.0.1:{server.server_port}/")
        first = library_files.cosmos_library()
        server.shutdown()
    assert len(first) == len(library_files.cosmos_library()) == 335 + 150
    next(tmp_path.rglob("Ell1*")).unlink()
    with pytest.raises(AllskyzError, match="set LEPHAREDIR"):
        library_files.cosmos_library()


@pytest.mark.parametrize(("library", "nmad"), [("default", 0.024), ("cosmos", 0.020)])
def test_real_galaxies_and_x_ray_sources(real_data, monkeypatch, library, nmad):
    monkeypatch.setenv("LEPHAREDIR", str(real_data / "lephare"))
    train, test = next(zcosmos())
    scores = score(fitted(train, test, templates=library).z_phot, test.z_spec)
    assert scores.nmad <= nmad and scores.outlier_share < 0.022
    xray = stripe82x()
    targets = xray.drop(columns=["z_spec", "published"])
    scores = score(fitted(targets, targets, templates=library).z_phot, xray.z_spec)
    assert scores.nmad <= 0.063 and scores.outlier_share <= 0.14
