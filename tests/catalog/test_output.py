import errno
import json

import pytest

import allskyz
from allskyz import AllskyzError
from allskyz.catalog import hats
from allskyz.catalog.output import Output
from allskyz.stages import writing
from support import read, write


@pytest.fixture
def table(tmp_path):
    return write(tmp_path / "in.csv", "id,ra,dec\n1,10,0\n2,200,0\n")


@pytest.mark.parametrize("name", ["out", "out.parquet"])
def test_repeating_does_nothing_and_a_change_needs_asking(table, tmp_path, name):
    out = allskyz.ingest(table, tmp_path / name)
    written = out.stat().st_ctime_ns
    assert allskyz.ingest(table, out, workers=1).stat().st_ctime_ns == written
    write(table, "id,ra,dec\n7,10,0\n")
    with pytest.raises(AllskyzError, match=r"other inputs or settings.*--overwrite"):
        allskyz.ingest(table, out)
    assert len(read(out)) == 2
    assert read(allskyz.ingest(table, out, overwrite=True))["id"].to_pylist() == [7]
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", name}


def test_a_users_folder_or_an_input_is_never_replaced(table, tmp_path):
    (tmp_path / "thesis").mkdir()
    allskyz.ingest(table, tmp_path / "thesis")
    (tmp_path / "notes").mkdir()
    write(tmp_path / "notes" / "draft.txt", "words")
    with pytest.raises(AllskyzError, match="not allskyz's to replace"):
        allskyz.ingest(table, tmp_path / "notes", overwrite=True)
    with pytest.raises(AllskyzError, match="would replace an input"):
        allskyz.ingest(tmp_path / "thesis", tmp_path / "thesis", overwrite=True)
    write(tmp_path / "thesis" / "plot.py", "words")
    with pytest.raises(AllskyzError, match=r"holds plot\.py, which allskyz did not write"):
        allskyz.ingest(table, tmp_path / "thesis", tile_rows=1, overwrite=True)


def test_a_failure_while_writing_leaves_the_old_catalogue(table, tmp_path, monkeypatch):
    out = allskyz.ingest(table, tmp_path / "out")
    write_parquet = writing.write_parquet

    def fill_the_disk(path, rows):
        write_parquet(path, rows)
        if rows["id"][0].as_py() == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writing, "write_parquet", fill_the_disk)
    for target in (out, tmp_path / "new"):
        with pytest.raises(OSError, match="No space"):
            allskyz.ingest(table, target, tile_rows=1, overwrite=True)
    assert len(read(out)) == 2
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"in.csv", "out"}


def test_two_commands_cannot_write_one_output(table, tmp_path):
    with Output.of(tmp_path / "out", "ingest", {}, [], False).draft() as draft:
        with pytest.raises(AllskyzError, match="another allskyz command is writing"):
            allskyz.ingest(table, tmp_path / "out")
        assert draft.scratch.exists()


def test_damage_and_later_formats_are_noticed(table, tmp_path):
    out = allskyz.ingest(table, tmp_path / "out")
    hats.tile_path(out, hats.read_tiles(out)[0]).write_bytes(b"PAR1")
    with pytest.raises(AllskyzError, match="is damaged"):
        allskyz.ingest(table, out)
    with pytest.raises(AllskyzError, match=r"Npix=\d+.parquet: cannot be read"):
        allskyz.match(table, out, tmp_path / "matched")
    write(out / "allskyz.json", json.dumps({"format_version": 2}))
    with pytest.raises(AllskyzError, match="format 2 needs a newer allskyz"):
        allskyz.match(table, out, tmp_path / "matched")
