import os
import tempfile
import time
from pathlib import Path

import psutil
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import allskyz
from allskyz import AllskyzError
from allskyz.catalog.output import Output
from allskyz.files import save_text
from allskyz.stages.cluster import Cluster
from allskyz.stages.journal import Journal
from allskyz.stages.tasks import Done
from support import read, write


def test_results_come_in_order_from_workers_that_listen_on_loopback_only():
    with Cluster(workers=3) as cluster:
        assert list(cluster.map(lambda n: time.sleep(0.01 * (n % 4)) or n * n, range(30))) == [
            n * n for n in range(30)
        ]
        listening = [c.laddr.ip for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN]
    assert set(listening) <= {"127.0.0.1"}


def test_an_error_stops_the_stage_once_running_tasks_have_ended(tmp_path):
    def task(number):
        if number == 1:
            raise AllskyzError("bad tile")
        time.sleep(0.2)
        (tmp_path / str(number)).touch()

    with Cluster(workers=2) as cluster:
        with pytest.raises(AllskyzError, match="bad tile"):
            list(cluster.map(task, range(100)))
        done = set(tmp_path.iterdir())
        time.sleep(0.3)
        assert tmp_path / "0" in done and len(done) < 20 and set(tmp_path.iterdir()) == done


def test_worker_processes_give_the_local_result_and_map_the_model(
    model, training_table, targets, tmp_path, monkeypatch
):
    write(tmp_path / "train.parquet", training_table)
    write(tmp_path / "in.parquet", targets)
    local = allskyz.predict(tmp_path / "in.parquet", model, tmp_path / "local.parquet")
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client:
        monkeypatch.chdir(tmp_path)  # the workers have another working folder
        remote = {"scheduler": cluster.scheduler_address}
        allskyz.train("train.parquet", "model", method="forest", trees=40, **remote)
        allskyz.predict("in.parquet", "model", "remote", tile_rows=20, **remote)
        areas = [area for pid in client.run(os.getpid).values() for area in psutil.Process(pid).memory_maps()]
    assert read(tmp_path / "remote").equals(read(local))
    nodes = [area for area in areas if area.path.endswith("nodes.npy")]
    assert nodes and all(area.rss > 0 and area.anonymous == 0 for area in nodes)


def test_contradictory_workers_are_refused():
    with pytest.raises(AllskyzError, match="at least 1"):
        Cluster(workers=0)
    with pytest.raises(AllskyzError, match="not both"):
        Cluster(workers=2, scheduler="tcp://127.0.0.1:8786")


def test_a_task_that_fails_twice_is_tried_a_third_time(tmp_path):
    def flaky(number):
        (tmp_path / f"{number}-{time.monotonic_ns()}").touch()
        if number == 2 and len(list(tmp_path.glob("2-*"))) < 3:
            raise ValueError("not yet")
        return number

    with Cluster(workers=2) as cluster:
        assert list(cluster.map(flaky, range(5), per_task=2)) == list(range(5))
    assert len(list(tmp_path.iterdir())) == 7


def test_libraries_start_no_threads_of_their_own_and_get_their_settings_back():
    def limits(_=None):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}, pa.cpu_count()

    with threadpool_limits(2):
        before = limits()
        with Cluster(workers=1) as cluster:
            assert list(cluster.map(limits, [0])) == [({1}, 1)]
        assert limits() == before
    remote = LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with remote, Cluster(scheduler=remote.scheduler_address) as cluster:
        assert list(cluster.map(limits, [0])) == [({1}, 1)]


def test_a_task_with_temporary_files_is_not_done_again(tmp_path):
    def task(number):
        save_text(tmp_path / "passing", "")
        (tmp_path / "passing").unlink()
        return time.monotonic_ns()

    with Cluster(workers=1) as cluster, cluster.draft(Output.of(tmp_path / "out", "test", {}, [], False)):
        assert list(cluster.map(task, range(3), step="one")) == list(cluster.map(task, range(3), step="one"))


@given(st.integers(0, 400))
def test_a_journal_that_is_cut_anywhere_keeps_its_whole_records_and_takes_more(length):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number in range(4):
            Journal(folder, "step").add(number, Done(number * "abc", {}))
        (path,) = folder.iterdir()
        path.write_bytes(path.read_bytes()[:length])
        Journal(folder, "step").add("more", Done(9, {}))
        journal = Journal(folder, "step")
        found = [done.result for number in range(4) if (done := journal.find(number))]
        assert found == [number * "abc" for number in range(len(found))] and len(found) >= length // 130
        assert journal.find("more").result == 9
