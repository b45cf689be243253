"""The manual's commands and code, and the notebooks, run as they are written."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import lsdb
import nbformat
import pytest
from nbclient import NotebookClient
from typer.main import get_command

import allskyz
from allskyz import Flag, cli
from allskyz.config import RunConfig
from allskyz.estimators.settings import TrainSettings
from allskyz.stages.batch.settings import ClusterSettings
from support import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands_in(text):
    return [shlex.split(line, comments=True)[1:] for line in text.splitlines() if line.startswith("allskyz ")]


@pytest.fixture
def checkout(tmp_path):
    for name in ("examples", "notebooks"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("data", "photoz", "sky"))
    return tmp_path


def execute(path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def test_the_real_example_and_its_notebook(real_data, checkout):
    example = checkout / "examples" / "stripe82"
    subprocess.run([sys.executable, example / "prepare.py", "--from", real_data / "samples"], check=True)
    (block,) = (block for block in blocks(PAGES[0], "sh") if "stripe82" in block)
    for arguments in commands_in(block):
        done = command(*arguments, cwd=checkout)
        assert done.returncode == 0, done.stderr
    sources, nmad = re.search(r"^all +(\d+) +(\S+)", done.stdout, re.MULTILINE).groups()
    assert float(nmad) <= 0.018 and int(sources) >= 595
    assert sorted(lsdb.open_catalog(example / "photoz" / "result").compute()["id"]) == list(range(3005))
    assert (
        sum(
            "image/png" in output.get("data", ())
            for output in execute(checkout / "notebooks" / "2_real_radio_sources.ipynb")
        )
        == 2
    )


def test_the_simulated_notebooks_and_the_manuals_use_of_a_result(checkout, monkeypatch):
    folder = checkout / "notebooks"
    outputs = execute(folder / "1_first_run.ipynb") + execute(folder / "3_science.ipynb")
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 3

    monkeypatch.chdir(folder / "sky")
    names = {}
    for block in (block for page in PAGES for block in blocks(page, "python")):
        exec(block, names)
    assert len(names["rows"]) > 1000
    for arguments in commands_in("".join(blocks(ROOT / "docs" / "using.md", "sh"))):
        if "other.fits" not in arguments:
            assert command(*arguments).returncode == 0, arguments
    size = sum(path.stat().st_size for path in (folder / "sky" / "photoz" / "result").rglob("*.parquet"))
    assert size / len(allskyz.read_result("photoz")) < 300


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for name, *arguments in commands_in("".join(blocks(page, "sh"))):
        get_command(cli.app).commands[name].make_context(name, arguments)
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not heading or heading in re.sub(r"[^\w\n-]", "", linked.read_text().lower().replace(" ", "-")), (
            heading
        )


def test_the_run_files_are_valid_and_every_setting_and_flag_is_described():
    texts = [block for page in PAGES for block in blocks(page, "toml") if "[sources]" in block]
    for text in texts + [path.read_text() for path in (ROOT / "deploy").glob("*.toml")]:
        RunConfig.parse(tomllib.loads(text))
    manual = "".join(page.read_text() for page in PAGES)
    names = [*TrainSettings.model_fields, *ClusterSettings.model_fields, *Flag.__members__, *allskyz.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", manual)] == ["__version__"]
