import tomllib

import numpy as np
import pytest

import allskyz
from allskyz import AllskyzError
from support import command, read, write


def test_inspect_reports_each_bands_median_depth_and_gaps(tmp_path):
    path = write(
        tmp_path / "ps1.csv", "objID,raMean,decMean,gPSFMag,gPSFMagErr\n1,1,1,20,0.010857\n2,2,2,-999,-999\n"
    )
    report = allskyz.inspect(path)
    assert report.fits == ["ps1"]
    assert report.bands["ps1_g_psf"][:3] == pytest.approx((20, 20 - 2.5 * np.log10(0.05), 0.5), abs=1e-3)
    shown = " ".join(command("inspect", path).stdout.split())
    assert "gPSFMagErr (text)" in shown and "ps1_g_psf 20.00 23.25 50%" in shown


def test_inspect_says_when_nothing_fits(tmp_path):
    assert "needs a survey description" in str(allskyz.inspect(write(tmp_path / "in.csv", "a,b\n1,2\n")))


def test_init_writes_a_file_that_runs(sky, tmp_path):
    spectra = read(sky / "spectra").rename_columns({"z_spec": "Redshift"})
    awkward = write(tmp_path / 'my "spectra"\n# 2.parquet', spectra)
    config = allskyz.init([sky / "legacy", awkward, sky / "radio", sky / "sdss"], tmp_path / "runs" / "run.toml")
    settings = tomllib.loads(config.read_text())
    assert settings["spectra"][0]["survey"]["columns"]["z_spec"] == "Redshift"
    assert [table["path"].split("/")[-1] for table in settings["photometry"]] == ["legacy", "sdss"]
    write(config, config.read_text() + "[train]\nmethod = 'forest'\ntrees = 5\n")
    assert read(allskyz.run(config))["id"].equals(read(sky / "radio")["id"])
    with pytest.raises(AllskyzError, match="--overwrite"):
        allskyz.init([sky / "radio"], config)


def test_init_asks_which_table_holds_the_sources(sky, tmp_path):
    with pytest.raises(AllskyzError, match="could both be it"):
        allskyz.init([sky / "radio", sky / "xray"], tmp_path / "run.toml")


def test_init_finds_the_magnitudes_of_a_survey_without_a_preset(tmp_path):
    radio = write(tmp_path / "radio.csv", "Name,RAJ2000,DEJ2000,S,e_S\nA,1,2,3,1\n")
    field = write(tmp_path / "field.csv", "OBJID,RA,DEC,gmag,e_gmag,MAG_R,MAGERR_R\n7,1,2,20,0.1,19,0.1\n")
    text = allskyz.init([radio, field], tmp_path / "run.toml").read_text()
    for band in ("sdss_g", "sdss_r"):
        text = text.replace("# survey.bands.NAME", f"survey.bands.{band}", 1)
    assert "TO DO: no survey here has E(B-V)" in text
    run = tomllib.loads(text)
    assert run["sources"]["survey"]["columns"]["id"] == "Name"
    assert list(allskyz.inspect(field, survey=run["photometry"][0]["survey"]).bands) == ["sdss_g", "sdss_r"]
