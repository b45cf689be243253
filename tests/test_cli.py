import inspect
import re
import subprocess
import sys

import lsdb
import pytest
from typer.testing import CliRunner

import allskyz
from allskyz import cli
from allskyz.estimators.settings import TrainSettings
from allskyz.matching.settings import MatchSettings
from allskyz.simulation.sky import Sky
from allskyz.trials.design import ExperimentSettings
from support import command, read, write


@pytest.mark.parametrize("name", [entry.callback.__name__ for entry in cli.app.registered_commands])
def test_each_command_offers_all_that_its_function_does(name):
    parameters = inspect.signature(getattr(allskyz, name)).parameters.values()
    offered = {parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD} - {
        "progress"
    }
    if settings := {
        "match": MatchSettings,
        "train": TrainSettings,
        "simulate": Sky,
        "experiments": ExperimentSettings,
    }.get(name):
        offered |= set(settings.model_fields)
    assert set(inspect.signature(getattr(cli, name)).parameters) == offered


def test_the_single_commands_chain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in (
        "simulate --out sky --area-deg2 0.2 --dec -30",
        "ingest sky/legacy/*.parquet --out legacy --tile-rows 2000",
        "match sky/spectra legacy sky/ps1 --radius-arcsec 1 --out spectra.parquet",
        "match sky/xray legacy sky/ps1 --out xray",
        "train spectra.parquet --method forest --trees 10 --features ps1+legacy+wise --out model --workers 1",
        "predict xray --model model --pz --out z.parquet",
        "evaluate z.parquet --truth sky/truth/xray --z-spec z_true --out scores.json",
        "export z.parquet --out z.fits --columns id,z_phot --where z_conf>0.5",
        "experiments spectra.parquet --out trials --methods knn --depths i=20 --depths w1=19",
        "status model",
        "run sky/run.toml --cone 0 -30 0.1 --dry-run",
    ):
        assert CliRunner().invoke(cli.app, line.split(), catch_exceptions=False).exit_code == 0
    result = read(tmp_path / "z.parquet")
    assert result["id"].equals(read(tmp_path / "sky" / "xray")["id"])
    assert result["pz"].null_count == result["counterpart_id"].null_count < len(result) / 3


def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path):
    write(tmp_path / "bad.csv", "id,ra,dec\n1,2,north\n")
    done = command("ingest", "bad.csv", "--out", "out", cwd=tmp_path)
    assert done.returncode == 1
    assert re.fullmatch(r"allskyz: error: \S*bad.csv: column 'dec': 'north' is not a number\n", done.stderr)
    assert [path.name for path in tmp_path.iterdir()] == ["bad.csv"]


def test_the_demo_leaves_a_catalogue_and_labels_its_scores(tmp_path):
    done = command("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Simulated scores" in done.stdout and "Warning" not in done.stderr
    assert float(re.search(r"NMAD (\S+),", done.stdout)[1]) < 0.03
    assert lsdb.open_catalog(tmp_path / "allskyz_demo" / "result").compute().z_phot.count() > 3000
    again = command("demo", cwd=tmp_path)
    assert (again.returncode, again.stdout, again.stderr.count("already done")) == (0, done.stdout, 2)


@pytest.mark.parametrize(
    ("imports", "unwanted"),
    [
        ("allskyz.cli", "numpy pyarrow dask"),
        (
            "allskyz.estimators.model, allskyz.matching.coverage, allskyz.pz.summaries",
            "dask allskyz.catalog sklearn",
        ),
    ],
)
def test_layers_import_only_what_they_need(imports, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {imports}; print(*sys.modules)"], text=True
    )
    assert not set(unwanted.split()) & set(loaded.split())
