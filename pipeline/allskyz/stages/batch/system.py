"""Job scripts, and the batch system's commands. dask-jobqueue knows each system's dialect."""

import asyncio
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from allskyz.errors import AllskyzError, one_line
from allskyz.files import save_text
from allskyz.stages.batch.settings import ClusterSettings


class _Dialect(NamedTuple):
    job_class: str
    query: str  # takes a job's id
    alive: str  # what its answer has while the job waits or runs
    account: str = "account"


_DIALECTS = {
    "slurm": _Dialect("SLURMJob", "squeue --noheader --format=%T --jobs", r"\S"),
    "pbs": _Dialect("PBSJob", "qstat -f", r"job_state = [^CEF]"),
    "sge": _Dialect("SGEJob", "qstat -j", r"job_number", "project"),
    "lsf": _Dialect("LSFJob", "bjobs -noheader -o stat", r"PEND|PROV|RUN|SUSP|WAIT", "project"),
    "moab": _Dialect("MoabJob", "checkjob", r"State: (?!Completed|Removed)"),
    "oar": _Dialect("OARJob", "oarstat -s -j", r": (?!Terminated|Error)", "project"),
    "htcondor": _Dialect("HTCondorJob", "condor_q -af JobStatus", r"[1257]"),
}
_WORKER_MODULE = "distributed.cli.dask_worker"
_WORKER_OPTIONS = (
    "--no-dashboard --dashboard-address 127.0.0.1:0",  # without the second, it would listen everywhere
    "--memory-limit 0",  # Dask would count the mapped model, which workers share, and pause them for it
)
_SETUP = (
    "export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1",
    # numba's cache is not safe for machines of different kinds that share a folder.
    'export NUMBA_CACHE_DIR="${XDG_CACHE_HOME:-$HOME/.cache}/allskyz/$(uname -n)"',
)
_COMMAND_SECONDS = 60


class Script:
    """One job, before it is submitted. Its logs go to the folder that it is submitted from."""

    def __init__(self, settings: ClusterSettings, role: str, **job: Any) -> None:
        dialect = _DIALECTS[settings.kind]
        arguments = {
            "job_name": f"allskyz-{role}",
            "python": shlex.quote(sys.executable),
            "worker_command": _WORKER_MODULE,
            "job_script_prologue": [*_SETUP, *settings.setup],
            "log_directory": ".",
            "queue": settings.queue,
            dialect.account: settings.account,
            "job_extra_directives": settings.directives or None,
        }
        given = {name: value for name, value in (arguments | job | settings.options).items() if value is not None}
        if settings.kind == "htcondor":  # it has no wall time
            del given["walltime"]
        try:
            self._job = getattr(import_module(f"dask_jobqueue.{settings.kind}"), dialect.job_class)(**given)
        except (TypeError, ValueError) as error:
            raise AllskyzError(f"[cluster] does not describe a {settings.kind} job: {one_line(error)}") from None
        self._settings, self._name = settings, given["name"]

    @classmethod
    def of_driver(cls, settings: ClusterSettings, arguments: Sequence[str]) -> "Script":
        size = {
            "cores": 1,
            "memory": settings.driver_memory,
            "walltime": settings.driver_walltime or settings.walltime,
        }
        script = cls(settings, "driver", name="driver", **size)
        python = script._job._command_template.partition(f" -m {_WORKER_MODULE}")[0]
        script._job._command_template = f"{python} -m allskyz {shlex.join(arguments)}"
        return script

    @classmethod
    def of_worker(cls, settings: ClusterSettings, name: str, scheduler: str, tls: Sequence[str]) -> "Script":
        size = {"cores": settings.cores, "memory": settings.memory, "walltime": settings.walltime}
        return cls(
            settings,
            "worker",
            name=name,
            scheduler=scheduler,
            processes=settings.cores // settings.threads,
            interface=settings.interface,
            worker_extra_args=[*_WORKER_OPTIONS, shlex.join(tls)],
            **size,
        )

    def __str__(self) -> str:
        return self._job.job_script()

    def submit(self, logs: Path) -> str:
        """Gives the job's id."""
        path = logs / f"{self._name}.sh"
        save_text(path, str(self))
        try:
            with chdir(logs), ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop
                answer = thread.submit(asyncio.run, self._job._submit_job(path.name)).result()
            return self._job._job_id_from_submit_output(answer)
        except FileNotFoundError:
            raise AllskyzError(f"no {self._job.submit_command} command here; is [cluster] kind right?") from None
        except (RuntimeError, ValueError) as error:
            words = " ".join(str(error).partition("stdout:")[2].replace("stderr:", "").split()) or one_line(error)
            raise AllskyzError(f"{self._settings.kind} refused the job {path}: {words}") from None

    def cancel(self, job_ids: Sequence[str]) -> None:
        if job_ids:
            _ask([*shlex.split(self._job.cancel_command), *job_ids])


def is_alive(kind: str, job_id: str) -> bool:
    """Whether the job waits or runs."""
    dialect = _DIALECTS[kind]
    return bool(re.search(dialect.alive, _ask([*dialect.query.split(), job_id])))


def _ask(command: Sequence[str]) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=_COMMAND_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
