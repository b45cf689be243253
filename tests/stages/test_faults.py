"""Whatever happens, a run finishes or says why not, and a rerun gives an undisturbed run's result."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

import allskyz
from allskyz import AllskyzError
from allskyz.catalog import hats
from allskyz.stages.ledger import Ledger
from support import FOREST, command, lacking, read, run_file, wait_for, write

TILED = "tile_rows = 400"
# Kills its own process once a step has some tasks done and some to do.
DYING = """
import os, sys, allskyz
from allskyz.stages.ledger import Ledger

def update(self, step, threads, update=Ledger.update):
    update(self, step, threads)
    if f"{step.stage}: {step.label}".startswith(sys.argv[2]) and step.done and step.left:
        self.save()
        os.kill(os.getpid(), 9)

Ledger.update = update
allskyz.run(sys.argv[1])
"""


def steps_of(out):
    return {f"{step.stage}: {step.label}": step for step in allskyz.status(out).record.steps}


def hidden_files(folder):
    return list(folder.rglob(".*"))


def test_a_driver_killed_in_each_stage_goes_on_where_it_stopped(sky, finished, tmp_path):
    config, before = run_file(tmp_path, sky, TILED), None
    for place in (
        "ingest: Read radio", "ingest: Write tiles", "match sources: Match", "match sources: Write tiles",
        "match spectra: Match", "train: Train trees", "predict: Predict",
    ):  # fmt: skip
        assert subprocess.run([sys.executable, "-c", DYING, config, place], capture_output=True).returncode == -9
        assert allskyz.status(config).state == "stopped" and not (tmp_path / "out" / "result").exists()
        assert before is None or any(step.resumed for step in allskyz.status(config).record.steps), before
        before = place
    assert read(allskyz.run(config)).equals(read(finished))
    (last,) = steps_of(config).values()
    assert last.resumed > 0 and last.done == last.total - last.resumed
    assert allskyz.status(config).state == "finished" and not hidden_files(tmp_path)


def test_the_work_of_other_settings_is_never_taken_up(sky, finished, tmp_path):
    config = run_file(tmp_path, sky, TILED, FOREST + "seed = 5")
    assert subprocess.run([sys.executable, "-c", DYING, config, "predict"], capture_output=True).returncode == -9
    assert read(allskyz.run(run_file(tmp_path, sky, TILED))).equals(read(finished))
    assert {name: step.resumed for name, step in steps_of(config).items() if "class" not in name} == {
        "train: Train trees": 0,
        "predict: Predict": 0,
    }


def test_a_killed_worker_costs_nothing(sky, finished, tmp_path):
    config = run_file(tmp_path, sky, TILED)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client, ThreadPoolExecutor(1) as thread:
        victim, _ = client.run(os.getpid).values()
        run = thread.submit(allskyz.run, config, scheduler=cluster.scheduler_address)
        wait_for(
            lambda: (tmp_path / "out" / "work" / "photometry2").exists() and all(client.processing().values())
        )
        os.kill(victim, signal.SIGKILL)
        assert read(run.result()).equals(read(finished))


def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(sky, finished, tmp_path):
    disk = tmp_path / "out"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "small", disk], capture_output=True).returncode:
        lacking("mounting a small disk needs root")
    try:
        config, stages = run_file(tmp_path, sky, TILED), set()
        for kilobytes in (int(100 * 1.4**power) for power in range(25)):
            subprocess.run(["mount", "-o", f"remount,size={kilobytes}k", disk], capture_output=True)
            try:
                result = allskyz.run(config)
                break
            except OSError as error:
                assert "No space left on device" in str(error)
                stages.add(len(list(disk.rglob("allskyz.json"))))
        assert len(stages) >= 3 and read(result).equals(read(finished))
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("name", ["z", "z.parquet"])
@pytest.mark.parametrize("tile_rows", [30, 100])
def test_a_corrupt_tile_is_named_and_only_it_is_done_again(model, targets, tmp_path, name, tile_rows):
    catalogue = allskyz.ingest(write(tmp_path / "in.parquet", targets), tmp_path / "tiles", tile_rows=100)
    tile, out = hats.read_tiles(catalogue)[3], tmp_path / name
    path = hats.tile_path(catalogue, tile)
    content = path.read_bytes()
    path.write_bytes(content[:100] + bytes(len(content) // 2) + content[100 + len(content) // 2 :])
    with pytest.raises(AllskyzError, match=rf"1 of \d+ tasks kept failing.*Npix={tile.pixel}: .*cannot be read"):
        allskyz.predict(catalogue, model, out, tile_rows=tile_rows)
    status = allskyz.status(out)
    assert status.state == "failed" and f"failed: tile Norder=0, Npix={tile.pixel}" in str(status)
    assert status.record.steps[-1].left == 0 and not out.exists()

    path.write_bytes(content)
    next(tmp_path.glob(f".{name}.work/*/*/**/*.{'arrow' if '.' in name else 'parquet'}")).write_bytes(b"torn")
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Ledger, "update", lambda _, step, __: seen.append(step))
        allskyz.predict(catalogue, model, out, tile_rows=tile_rows)
    assert 2 <= seen[-1].done <= 5 < seen[-1].resumed
    assert read(out).equals(read(allskyz.predict(catalogue, model, tmp_path / "clean.parquet")))
    assert allskyz.status(out).state == "finished" and not hidden_files(tmp_path)


def test_a_corrupt_survey_file_stops_the_run_with_a_non_zero_exit(sky, finished, tmp_path):
    copy = shutil.copytree(sky, tmp_path / "sky")
    path = sorted((copy / "sdss").iterdir())[-1]
    content, config = path.read_bytes(), run_file(tmp_path, copy)
    path.write_bytes(content[:100] + bytes(len(content) // 2) + content[100 + len(content) // 2 :])
    done = command("run", config)
    assert done.returncode == 1 and f"{path}: cannot be read" in done.stderr.splitlines()[-1]
    path.write_bytes(content)
    assert read(allskyz.run(config)).equals(read(finished))
    assert "ingest: Read legacy" not in steps_of(config)


def test_a_truncated_model_is_refused_if_given_and_trained_again_if_the_runs_own(sky, finished, tmp_path):
    config = run_file(tmp_path, sky)
    shutil.rmtree(allskyz.run(config))
    model = tmp_path / "out" / "model"
    os.truncate(model / "forest.nodes.npy", 1000)
    (tmp_path / "other").mkdir()
    with pytest.raises(AllskyzError, match=r"forest.nodes.npy: missing or changed"):
        allskyz.run(run_file(tmp_path / "other", sky, f"model = '{model}'", "", spectra=[]))
    assert read(allskyz.run(config)).equals(read(finished))


def test_a_second_run_on_one_folder_is_turned_away(sky, finished, tmp_path):
    config = run_file(tmp_path, sky, TILED)
    with subprocess.Popen([sys.executable, "-m", "allskyz", "run", config], stderr=subprocess.DEVNULL) as first:
        wait_for((tmp_path / "out" / "work" / "sources").exists)
        first.send_signal(signal.SIGSTOP)
        try:
            assert "running; on " in str(allskyz.status(config))
            with pytest.raises(AllskyzError, match="another allskyz command is writing"):
                allskyz.run(config, cone=(0, 0, 0.1), overwrite=True)
        finally:
            first.send_signal(signal.SIGCONT)
    assert first.returncode == 0 and read(tmp_path / "out" / "result").equals(read(finished))


def test_a_read_only_install_and_home(model, targets, tmp_path):
    frozen = tmp_path / "frozen"
    shutil.copytree(
        Path(allskyz.__file__).parent, frozen / "allskyz", ignore=shutil.ignore_patterns("__pycache__")
    )
    subprocess.run(["chmod", "-R", "a-w", frozen], check=True)
    not_root = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    environment = {"PYTHONPATH": str(frozen), "HOME": str(frozen), "PATH": os.environ["PATH"]}
    arguments = "predict", write(tmp_path / "in.parquet", targets), "--model", model, "--workers", "1"
    subprocess.run(
        [*not_root, sys.executable, "-m", "allskyz", *arguments, "--out", tmp_path / "z"],
        env=environment,
        check=True,
    )
    assert not list(frozen.rglob("*.nbi"))
    assert read(tmp_path / "z").equals(read(allskyz.predict(tmp_path / "in.parquet", model, tmp_path / "y")))
