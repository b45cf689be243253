import os
import shlex
import shutil

import psutil
import pytest

import allskyz
from allskyz import AllskyzError
from slurm import ask, jobs, running_slurm
from support import FOREST, command, lacking, read, run_file, wait_for

# The tests share the compiled code that lies beside the source.
CLUSTER = "[cluster]\njobs = 2\ncores = 1\nmemory = '2GB'\ndriver_memory = '2GB'\ninterface = 'lo'\n"
WARM = "setup = ['unset NUMBA_CACHE_DIR']\n"


@pytest.fixture(scope="module")
def slurm():
    if os.geteuid() or not shutil.which("slurmctld"):
        lacking("a test cluster needs root, and the packages slurmctld, slurmd, slurm-client and munge")
    with running_slurm():
        yield


def outcome(out):
    wait_for(lambda: not jobs())
    return allskyz.status(out)


def test_a_submitted_run_equals_a_local_one(slurm, sky, finished, tmp_path):
    folder = tmp_path / "it's $(touch odd) 100%"
    folder.mkdir()
    config = run_file(
        folder, sky, "tile_rows = 3000", FOREST + CLUSTER.replace("1\n", "2\n").replace("jobs = 2", "") + WARM
    )
    done = command("submit", config)
    assert done.returncode == 0 and "Submitted the driver as job" in done.stdout, done.stderr
    assert "already in the queue" in str(allskyz.submit(config))
    wait_for(lambda: allskyz.status(config).record.threads == 2 or not jobs())
    ours = [p for p in psutil.process_iter(["environ"]) if "SLURM_JOB_ID" in (p.info["environ"] or {})]
    listening = {c.laddr.ip for p in ours for c in p.net_connections() if c.status == psutil.CONN_LISTEN}
    assert listening == {"127.0.0.1"}
    assert outcome(folder / "out").state == "finished"
    assert read(folder / "out" / "result").equals(read(finished))
    assert allskyz.submit(config).job_id is None and not jobs()
    assert not [*tmp_path.rglob("odd"), *tmp_path.rglob(".tls-*")]


@pytest.mark.parametrize("count", [1, 2])
def test_a_worker_job_is_cancelled_on_the_way(slurm, sky, finished, tmp_path, count):
    """The only one must be replaced; of two, the other may finish alone."""
    config = run_file(
        tmp_path, sky, "tile_rows = 3000", FOREST + CLUSTER.replace("jobs = 2", f"jobs = {count}") + WARM
    )
    allskyz.submit(config)
    wait_for(lambda: (now := allskyz.status(config).record).threads == count and len(now.steps) > 2)
    ask("scancel", jobs("--name=allskyz-worker")[0])
    assert allskyz.status(config).state == "running"
    assert outcome(config).state == "finished"
    assert read(tmp_path / "out" / "result").equals(read(finished))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("jobs = 2", "queue = 'nowhere'"), "invalid partition specified: nowhere"),
        (("cores = 1", "cores = 64"), "would refuse the worker jobs: .*(CPU count|node configuration)"),
        (
            ("driver_memory = '2GB'", "driver_memory = '900GB'"),
            "refused the job .*driver.sh: sbatch: error: Memory",
        ),
    ],
)
def test_a_refusal_comes_at_once_in_slurms_words(slurm, sky, tmp_path, change, words):
    with pytest.raises(AllskyzError, match=words):
        allskyz.submit(run_file(tmp_path, sky, tail=FOREST + CLUSTER.replace(*change)))
    assert not jobs()


def test_workers_that_cannot_start_end_the_run_with_their_last_words(slurm, sky, tmp_path):
    config = run_file(
        tmp_path,
        sky,
        tail=FOREST + CLUSTER.replace("jobs = 2", "jobs = 3") + "setup = ['echo no module >&2; exit 1']",
    )
    with pytest.raises(AllskyzError, match=r"keep ending before they join.*no module"):
        allskyz.run(config, batch=True)
    assert outcome(config).state == "failed"
    allskyz.submit(config)
    assert "ended before it began" in str(outcome(config))


def test_a_cancelled_driver_takes_its_workers_with_it(slurm, sky, tmp_path):
    config = run_file(
        tmp_path, sky, tail=FOREST + CLUSTER + "setup = ['[ $SLURM_JOB_NAME = allskyz-driver ] || sleep 900']"
    )
    driver = allskyz.submit(config).job_id
    wait_for(
        lambda: len(jobs("--name=allskyz-worker")) == 2 and "waiting for workers" in str(allskyz.status(config))
    )
    wait_for(
        lambda: (
            "".join(map(type(tmp_path).read_text, tmp_path.glob("out/logs/*driver*.err"))).count("Submitted") == 2
        )
    )
    ask("scancel", driver)
    assert "failed; it was told to stop" in str(outcome(config))


@pytest.mark.filterwarnings("ignore:OAR Job memory")
@pytest.mark.parametrize(
    ("kind", "mark"),
    [("slurm", "#SBATCH -p long"), ("pbs", "#PBS -q long"), ("sge", "#$ -q long"), ("lsf", "#BSUB -q long"),
     ("moab", "#PBS -q long"), ("oar", "#OAR -q long"), ("htcondor", "RequestCpus")],
)  # fmt: skip
def test_a_dry_run_shows_the_scripts_and_the_cost_and_writes_nothing(sky, tmp_path, kind, mark):
    own = "options = { disk = '1GB' }" if kind == "htcondor" else "queue = 'long'\naccount = 'emu'"
    config = run_file(tmp_path, sky, tail=f"{CLUSTER}kind = '{kind}'\n{own}")
    text = str(allskyz.submit(config, dry_run=True, cone=(0, -1, 2)))
    assert text.count(mark) == 2 and "dask_worker tls://DRIVER:PORT" in text
    assert f"-m allskyz run {shlex.quote(str(config))} --batch --cone 0 -1 2" in text
    assert all(word in text for word in ("tiles", "core-hours", "memory", "disk"))
    assert [path.name for path in tmp_path.iterdir()] == ["run.toml"]


def test_the_forecast_counts_rows_and_a_missing_table_is_named(sky, tmp_path, capsys):
    allskyz.run(run_file(tmp_path, sky), dry_run=True)
    rows = int(capsys.readouterr().out.partition("legacy: about ")[2].split()[0].replace(",", ""))
    assert rows == pytest.approx(len(read(sky / "legacy")), rel=0.3)
    with pytest.raises(AllskyzError, match=r"no \[cluster\] table"):
        allskyz.submit(tmp_path / "run.toml")
    with pytest.raises(AllskyzError, match="neither a run's folder"):
        allskyz.status(tmp_path / "run.toml")
