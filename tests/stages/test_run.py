import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from astropy.coordinates import SkyCoord

import allskyz
from allskyz import AllskyzError, Flag
from allskyz.pz.metrics import score
from support import read, run_file, write


def stamps(folder):
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.rglob("allskyz.json")}


def test_every_source_comes_out_once_and_hosts_get_their_redshifts(finished, sky):
    result, truth = read(finished), read(sky / "truth" / "radio")
    assert result["id"].equals(truth["id"])
    right = pc.equal(result["counterpart_id"], truth["host_id"]).fill_null(False).to_numpy()
    assert right.sum() > 0.7 * len(result)
    assert score(result["z_phot"].filter(right), truth["z_true"].filter(right)).nmad < 0.05
    explained = result["flags"].to_numpy() & (Flag.NO_COUNTERPART | Flag.OUTSIDE_FOOTPRINT) != 0
    assert (explained == result["z_phot"].is_null().to_numpy()).all()


def test_tiling_workers_and_the_split_of_the_spectra_change_nothing(finished, sky, tmp_path):
    spectra = read(sky / "spectra")
    overlapping = [write(tmp_path / "a.parquet", spectra[:900]), write(tmp_path / "b.parquet", spectra[700:])]
    result = allskyz.run(run_file(tmp_path, sky, "tile_rows = 700", spectra=overlapping), workers=3)
    assert read(result).equals(read(finished))


def test_a_cone_narrows_the_targets_only_and_the_full_run_reuses_its_work(finished, sky, tmp_path):
    config, whole = run_file(tmp_path, sky), read(finished)
    inside = (
        SkyCoord(whole["ra"], whole["dec"], unit="deg").separation(SkyCoord(359.95, 0.1, unit="deg")).deg <= 0.15
    )
    assert read(allskyz.run(config, cone=(-0.05, 0.1, 0.15))).equals(whole.filter(inside))
    before = stamps(tmp_path)
    assert read(allskyz.run(config)).equals(whole)
    assert {name for name, stamp in stamps(tmp_path).items() if stamp != before[name]} == {"matched", "result"}
    with pytest.raises(AllskyzError, match="--overwrite"):
        allskyz.run(config, cone=(0, 0, 0.1))
    with pytest.raises(AllskyzError, match="no source lies in the cone"):
        allskyz.run(config, cone=(180, 0, 0.1), overwrite=True)
    assert read(tmp_path / "out" / "result").equals(whole)


def test_running_again_resumes_and_changed_settings_need_asking(finished, sky, tmp_path):
    config = run_file(tmp_path, sky)
    result = allskyz.run(config)
    before = stamps(tmp_path)
    with pytest.raises(AllskyzError, match="--overwrite"):
        allskyz.run(run_file(tmp_path, sky, tail="[train]\nmethod = 'forest'\ntrees = 5"))
    allskyz.run(run_file(tmp_path, sky))
    assert stamps(tmp_path) == before
    shutil.rmtree(result)
    assert read(allskyz.run(config)).equals(read(finished))
    assert {name for name, stamp in stamps(tmp_path).items() if stamp != before[name]} == {"result"}


def test_an_earlier_model_knows_its_spectra_and_unplaced_sources_are_kept(finished, sky, tmp_path):
    spectra = read(sky / "spectra").slice(0, 300)
    sources = {"id": range(301), "ra": [*spectra["ra"].to_pylist(), None], "dec": [*spectra["dec"].to_pylist(), 0]}
    path = write(tmp_path / "sources.parquet", pa.table(sources))
    result = read(
        allskyz.run(run_file(tmp_path, sky, f"model = '{finished.parent / 'model'}'", "", path, spectra=[]))
    )
    found = result["z_phot"].is_valid().to_numpy()
    assert found.sum() > 290
    assert result["z_spec"].filter(found).equals(spectra["z_spec"].filter(found))
    assert (result["in_training"].to_numpy() == found & (np.array(spectra["class"]) != "star")).all()
    assert read(tmp_path / "out" / "result.rejected.parquet")["id"].to_pylist() == [300]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"surveys": ["sdss"]}, "sdss: no column 'ebv'"),
        ({"surveys": ["legacy", "legacy"]}, "is also in"),
        ({"surveys": ["nowhere"]}, "nowhere: no such file"),
        ({"surveys": ["xray"]}, "xray: no bands"),
        ({"surveys": []}, "setting 'photometry' is missing"),
        ({"spectra": []}, r"give either \[\[spectra\]\]"),
        ({"top": "extintion = 'none'"}, "run.toml: unknown setting 'extintion'"),
        ({"tail": "[cluster]\ncores = 4\nmemory = '64'"}, "setting 'cluster.memory': is too little"),
        ({"tail": "[cluster]\ncores = 4\nmemory = '4GB'\nqueue = 'a $(b)'"}, "setting 'cluster.queue'"),
        ({"tail": "radius_arcsec = -1"}, "setting 'spectra.1.radius_arcsec'"),
        ({"tail": "[train]\nfeatures = 'paper'"}, "need the band ps1_g_psf"),
    ],
)
def test_a_bad_run_is_refused_before_any_work(sky, tmp_path, changes, message):
    with pytest.raises(AllskyzError, match=message):
        allskyz.run(run_file(tmp_path, sky, **changes))
    assert not (tmp_path / "out").exists()


def test_a_run_can_learn_from_its_sources_features_and_resemble_them(sky, tmp_path):
    result = allskyz.run(run_file(tmp_path, sky, "source_features = true\nresemble_targets = true"))
    model = json.loads((result.parent / "model" / "model.json").read_text())
    assert (
        model["extra_names"]
        == sorted(name for name in read(sky / "radio").schema.names if "feature" in name)
        != []
    )
    (tmp_path / "again").mkdir()
    again = run_file(tmp_path / "again", sky, f"model = '{result.parent / 'model'}'", "", spectra=[])
    assert read(allskyz.run(again)).equals(read(result))


def test_a_run_is_recognised_however_its_file_is_reached(sky, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    shutil.copytree(sky / "radio", tmp_path / "real" / "radio")
    allskyz.run(run_file(tmp_path / "real", sky, sources="radio"))
    before = stamps(tmp_path / "real")
    for path in ("link/run.toml", "real/out/../run.toml"):
        allskyz.run(tmp_path / path)
    assert stamps(tmp_path / "real") == before
