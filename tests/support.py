"""Small helpers that many tests share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from allskyz.catalog.photometry import PhotometryPlan
from allskyz.catalog.standard import bands_of, is_feature, numbers
from allskyz.photometry.measurements import TrainingSet

ROOT = Path(__file__).parents[1]
# RA 0, the poles, and corners where three and where four base tiles meet.
AWKWARD_PLACES = [(0, 0), (0, 90), (200, -90), (45, 41.8103), (90, 41.8103), (315, 0)]


def write(path, content):
    """Write text, or a table or a dict of columns as Parquet."""
    if isinstance(content, str):
        path.write_text(content)
    else:
        pq.write_table(pa.table(content), path)
    return path


def read(path, by="id"):
    """A file or a catalogue, read with pyarrow alone."""
    table = pq.read_table(path / "dataset" if (path / "dataset").is_dir() else path, partitioning=None)
    table = table.select([name for name in table.schema.names if name != "_healpix_29"])
    return table.sort_by(by) if by else table


def with_columns(table, **columns):
    return pa.table({name: table[name] for name in table.schema.names} | columns)


def photometry_of(table):
    names = table.schema.names
    return PhotometryPlan.make(table.schema, bands_of(names), list(filter(is_feature, names)), "survey").apply(
        table
    )


def training_set(table):
    return TrainingSet(
        photometry_of(table), numbers(table, "z_spec"), np.nan_to_num(numbers(table, "weight"), nan=1)
    )


def scatter(rng, count, ra, dec, radius_deg):
    """Uniform positions in a cone, placed by astropy."""
    from astropy import units
    from astropy.coordinates import SkyCoord

    distance = radius_deg * np.sqrt(rng.random(count)) * units.deg
    points = SkyCoord(ra, dec, unit="deg").directional_offset_by(rng.uniform(0, 360, count) * units.deg, distance)
    return {"id": rng.permutation(count), "ra": points.ra.deg, "dec": points.dec.deg}


def command(*arguments, cwd=None):
    return subprocess.run(
        [sys.executable, "-m", "allskyz", *map(str, arguments)], capture_output=True, text=True, cwd=cwd
    )


def wait_for(condition, seconds=180):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def lacking(reason):
    """Under `.ci/run`, nothing may be skipped."""
    pytest.fail(reason) if os.environ.get("ALLSKYZ_REQUIRE_ALL") else pytest.skip(reason)


FOREST = "[train]\nmethod = 'forest'\ntrees = 30\n"


def run_file(
    folder, sky, top="", tail=FOREST, sources=None, surveys=("legacy", "sdss"), spectra=None, report=False
):
    tables = [("[sources]", sources or sky / "radio"), *(("[[photometry]]", sky / name) for name in surveys)]
    tables += [("[[spectra]]", path) for path in ([sky / "spectra"] if spectra is None else spectra)]
    body = "".join(f"{header}\npath = '{path}'\n" for header, path in tables)
    return write(folder / "run.toml", f"out = 'out'\nreport = {str(report).lower()}\n{top}\n{body}{tail}")
