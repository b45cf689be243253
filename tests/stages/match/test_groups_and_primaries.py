import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import allskyz
from allskyz import AllskyzError, Flag
from support import read, with_columns, write


def right_hosts(rows, truth):
    return pc.equal(rows["counterpart_id"], truth["host_id"]).fill_null(False).to_numpy()


@pytest.fixture(scope="module")
def by_island(sky, tmp_path_factory):
    return read(allskyz.match(sky / "radio", sky / "legacy", tmp_path_factory.mktemp("islands") / "out"))


def test_both_lobes_get_the_host_between_them_and_a_flag(sky, by_island):
    truth, flags = read(sky / "truth" / "radio"), by_island["match_flags"].to_numpy()
    lobes, hosted = np.array(truth["kind"]) == "lobe", truth["host_id"].is_valid().to_numpy()
    assert ((flags & Flag.MULTI_COMPONENT != 0) == lobes).all()
    assert right_hosts(by_island, truth)[lobes & hosted].mean() > 0.9
    assert not (flags[lobes] & Flag.SHARED_HOST).any()
    assert np.nanmedian(by_island["p_any"].to_numpy()[lobes & ~hosted]) < 0.5
    assert (by_island.filter(lobes).to_pandas().groupby("island").counterpart_id.nunique() <= 1).all()


def test_an_association_table_does_what_islands_do(sky, by_island, tmp_path):
    radio = read(sky / "radio")
    sources = write(tmp_path / "radio.parquet", with_columns(radio, island=np.full(len(radio), -1)))
    lobes = radio.filter(np.array(read(sky / "truth" / "radio")["kind"]) == "lobe")
    lines = "".join(f"{row['id']},J{row['island']}\n" for row in lobes.to_pylist())
    table = write(tmp_path / "groups.csv", f"Component_Name,Parent_Source\n{lines}")
    rows = read(allskyz.match(sources, sky / "legacy", tmp_path / "out", associations=table))
    assert rows.drop_columns("island").equals(by_island.drop_columns("island"))
    with pytest.raises(AllskyzError, match="lists none of the sources"):
        allskyz.match(
            sources, sky / "legacy", tmp_path / "none", associations=write(table, "id,group\na,1\nb,1\n")
        )


def test_images_that_number_their_islands_alike_are_kept_apart(tmp_path):
    for name, dec in (("a", 0), ("b", 0.01)):
        write(
            tmp_path / f"{name}.csv", f"Source_id,Isl_id,RA,DEC\n0,0,10,{dec}\n1,1,10.01,{dec}\n2,1,10.015,{dec}\n"
        )
    objects = write(tmp_path / "objects.parquet", {"id": [7], "ra": [10.0125], "dec": [0.0]})
    rows = read(allskyz.match(tmp_path / "*.csv", objects, tmp_path / "out", survey="pybdsf"))
    assert rows["counterpart_id"].to_pylist() == [None, 7, 7, None, None, None]
    assert (rows["match_flags"].to_numpy() & Flag.MULTI_COMPONENT != 0).tolist() == [False, True, True] * 2


def test_a_host_seen_only_in_the_infrared_is_found_and_gets_a_redshift(sky, tmp_path):
    legacy, truth = read(sky / "legacy"), read(sky / "truth" / "radio")
    infrared = [name for name in legacy.schema.names if name.startswith("wise")]
    is_dark = legacy["id"].to_numpy() % 4 == 0
    write(tmp_path / "optical.parquet", legacy.drop_columns(infrared).filter(~is_dark))
    wise = legacy.select(["id", "ra", "dec", *infrared])
    write(tmp_path / "wise.parquet", with_columns(wise, id=wise["id"].cast(pa.string())))
    tables = "".join(f"[[photometry]]\npath = '{name}.parquet'\n" for name in ("optical", "wise"))
    settings = "[match]\nprimaries = 2\ncandidates = true\n[train]\nmethod = 'forest'\ntrees = 20\n"
    run = f"out = '.'\n[sources]\npath = '{sky}/radio'\n[[spectra]]\npath = '{sky}/spectra'\n{tables}{settings}"
    result = read(allskyz.run(write(tmp_path / "run.toml", run)))

    listed = pc.is_in(truth["host_id"], legacy["id"]).to_numpy()
    dark = listed & (truth["host_id"].fill_null(1).to_numpy() % 4 == 0)
    right = right_hosts(with_columns(result, counterpart_id=result["counterpart_id"].cast(pa.int64())), truth)
    assert right[dark].mean() > 0.95 and right[listed & ~dark].mean() > 0.95
    assert (result["counterpart_survey"].to_numpy()[right] == 1 + dark[right]).all()
    assert result["z_phot"].filter(right).null_count == 0
    matched = read(tmp_path / "work" / "matched").filter(right & dark).to_pandas()
    assert (
        (matched.decam_r_model_flux == 0) & matched.ebv.notna() & matched.wise_w1_model_flux.notna()
    ).mean() > 0.9
    # An object that both surveys list is one candidate.
    pairs = read(tmp_path / "result.candidates.parquet").to_pandas()
    assert not pairs.duplicated(["id", "counterpart_id"]).any()
    assert (tmp_path / "result.match.json").exists()
