"""Sending a run's driver to the batch system."""

import json
import logging
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from allskyz.catalog.output import is_locked, locked
from allskyz.config import RunConfig
from allskyz.errors import AllskyzError
from allskyz.files import save_text
from allskyz.stages.batch.settings import ClusterSettings
from allskyz.stages.batch.system import Script, is_alive
from allskyz.stages.batch.workers import tls_options

log = logging.getLogger(__name__)

_JOB = "driver.json"


class Submission(NamedTuple):
    """Printing it says what was done, or with a dry run what would be."""

    out: Path
    job_id: str | None  # none for a dry run, or where the run is finished
    text: str

    def __str__(self) -> str:
        return self.text


class DriverJob(NamedTuple):
    kind: str
    id: str
    submitted: float

    @classmethod
    def of(cls, out: Path) -> "DriverJob | None":
        path = out / "logs" / _JOB
        return cls(*json.loads(path.read_text())) if path.exists() else None

    @property
    def is_alive(self) -> bool:
        return is_alive(self.kind, self.id)


def cluster_of(config: RunConfig) -> ClusterSettings:
    if config.cluster is None:
        raise AllskyzError("the run file has no [cluster] table to describe the jobs")
    return config.cluster


def scripts_for(config: RunConfig, arguments: list[str]) -> tuple[Script, Script]:
    """The driver's, and a worker's with placeholders for what the driver fills in."""
    settings = cluster_of(config)
    worker = Script.of_worker(settings, "worker1", "tls://DRIVER:PORT", tls_options(Path("SECRET")))
    return Script.of_driver(settings, arguments), worker


def submit_driver(config: RunConfig, arguments: list[str]) -> Submission:
    out, settings = Path(config.out), cluster_of(config)
    (driver, worker), logs = scripts_for(config, arguments), out / "logs"
    with locked(logs, out):
        if (job := DriverJob.of(out)) and job.is_alive:
            return Submission(out, job.id, f"{out}: job {job.id} is already in the queue")
        if is_locked(out / "work"):
            raise AllskyzError(f"{out}: another allskyz command is writing it")
        _try_out(worker, settings)
        now = time.time()
        job = DriverJob(settings.kind, driver.submit(logs), now)
        save_text(logs / _JOB, json.dumps(job))
    return Submission(out, job.id, f"Submitted the driver as job {job.id}. Follow it with: allskyz status {out}")


def _try_out(worker: Script, settings: ClusterSettings) -> None:
    """Slurm can tell now whether it will take the workers, whom the driver submits only later."""
    if settings.kind == "slurm" and shutil.which("sbatch"):
        answer = subprocess.run(["sbatch", "--test-only"], input=str(worker), capture_output=True, text=True)
        if answer.returncode:
            raise AllskyzError(f"slurm would refuse the worker jobs: {' '.join(answer.stderr.split())}")
