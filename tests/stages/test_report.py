import re
from functools import reduce

import numpy as np
import pyarrow.parquet as pq
import pytest

import allskyz
from allskyz import Flag
from allskyz.report.census import Census, SkyCounts
from allskyz.report.overview import sky_map
from support import read, run_file, with_columns, write


def test_the_report_is_whole_self_contained_and_keeps_names_as_text(sky, tmp_path):
    radio = read(sky / "radio")
    hostile = with_columns(radio, id=[f"$\\oops<i>{number}$" for number in range(len(radio))])
    config = run_file(tmp_path, sky, sources=write(tmp_path / "<script>.parquet", hostile), report=True)
    result, path = read(allskyz.run(config)), tmp_path / "out" / "report.html"
    page = path.read_text()
    assert "<script" not in page and "&lt;script&gt;.parquet" in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 6
    lonely = np.count_nonzero(result["flags"].to_numpy() & Flag.NO_COUNTERPART)
    assert f"<b>{len(radio):,}</b>sources" in page and re.search(
        rf"NO_COUNTERPART</code></th>\s*<td>{lonely}<", page
    )

    written = path.stat().st_mtime_ns
    allskyz.run(config)
    assert path.stat().st_mtime_ns == written
    path.unlink()
    allskyz.run(config)
    assert path.exists() and list(allskyz.status(config).record.stages) == ["report"]


def test_a_trial_with_no_redshift_at_all_has_a_report(sky, finished, tmp_path):
    sources = write(tmp_path / "far.csv", "id,ra,dec\n1,100,89.9\n")
    tail = "[match]\nmethod = 'nearest'"
    allskyz.run(
        run_file(tmp_path, sky, f"model = '{finished.parent / 'model'}'", tail, sources, spectra=[], report=True)
    )
    assert "<b>0.0%</b>have a redshift" in (tmp_path / "out" / "report.html").read_text()


def test_a_census_in_pieces_is_that_of_the_whole(finished):
    rows, edges = pq.read_table(finished / "dataset", partitioning=None), np.linspace(0, 7, 30)
    whole = Census.of(rows, edges)
    pieces = reduce(Census.plus, (Census.of(rows[start : start + 50], edges) for start in range(0, len(rows), 50)))
    assert +pieces.counts == +whole.counts and pieces.curves["stack"] == pytest.approx(whole.curves["stack"])
    assert {name: e.rank for name, e in pieces.examples.items()} == {
        name: e.rank for name, e in whole.examples.items()
    }


def test_the_sky_counts_stay_small_however_many_are_added():
    rng = np.random.default_rng(0)
    total = reduce(
        SkyCounts.plus, (SkyCounts(13, rng.integers(12 * 4**13, size=40_000), np.ones(40_000)) for _ in range(20))
    )
    assert len(total.cells) <= 100_000 and total.counts.sum() == 800_000
    assert sky_map(total).axes[0].name == "mollweide"
