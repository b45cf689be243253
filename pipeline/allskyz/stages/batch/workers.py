"""The driver's worker jobs: submitted, replaced when they end, and cancelled at last."""

import logging
import socket
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from allskyz.errors import AllskyzError, UnfinishedError
from allskyz.stages.batch.settings import ClusterSettings
from allskyz.stages.batch.system import Script, is_alive
from allskyz.stages.clients import own_cluster

log = logging.getLogger(__name__)

_QUERY_SECONDS = (2, 60)  # between queries about one job: at first, and at most
_MOST_STILLBORN = 3  # jobs in a row that end without joining


def tls_options(secret: Path) -> list[str]:
    return [word for option in ("ca-file", "cert", "key") for word in (f"--tls-{option}", str(secret))]


@dataclass
class _Job:
    id: str
    seen: float  # when it was submitted, or last had a worker
    asked: float
    has_joined: bool = False
    was_missing: bool = False


class WorkerJobs:
    def __init__(self, settings: ClusterSettings, logs: Path) -> None:
        self._settings, self._logs = settings, logs
        self._jobs: dict[str, _Job] = {}
        self._submitted = self._stillborn = 0

    def start(self, resources: ExitStack) -> Any:
        from distributed import Security

        # The scheduler listens on the cluster's network, and whoever can talk to it can run code as this user.
        security = Security.temporary()
        self._logs.mkdir(parents=True, exist_ok=True)
        secret = resources.enter_context(tempfile.NamedTemporaryFile("w", dir=self._logs, prefix=".tls-"))  # noqa: SIM115
        secret.write(security.tls_worker_key + security.tls_worker_cert)
        secret.flush()
        interface = self._settings.interface
        place = {"interface": interface} if interface else {"host": socket.gethostname()}
        try:
            self._client = resources.enter_context(
                own_cluster(place | {"protocol": "tls://", "port": 0, "security": security})
            )
        except RuntimeError as error:
            raise AllskyzError(
                f"the driver cannot listen; set [cluster] interface: {error.__cause__ or error}"
            ) from None
        self._tls = tls_options(Path(secret.name))
        resources.callback(lambda: self._script("none").cancel([job.id for job in self._jobs.values()]))
        for _ in range(self._settings.jobs):
            self._submit()
        return self._client

    def tend(self) -> None:
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        present, now = {worker["name"].partition("-")[0] for worker in workers}, time.monotonic()
        for name, job in list(self._jobs.items()):
            if name in present:
                job.seen, job.has_joined, job.was_missing, self._stillborn = now, True, False, 0
            elif now - job.asked > min(max((now - job.seen) / 4, _QUERY_SECONDS[0]), _QUERY_SECONDS[1]):
                is_missing = not is_alive(self._settings.kind, job.id)
                if is_missing and job.was_missing:  # twice, since a busy batch system may not answer
                    self._replace(name)
                job.asked, job.was_missing = now, is_missing

    def _replace(self, name: str) -> None:
        job = self._jobs.pop(name)
        self._script(name).cancel([job.id])
        self._stillborn += not job.has_joined
        if self._stillborn >= _MOST_STILLBORN:
            logs = sorted(self._logs.glob(f"*{job.id}*"), key=lambda path: path.stat().st_size)
            last = logs[-1].read_text(errors="replace").strip().rpartition("\n")[2] if logs else ""
            raise UnfinishedError(
                f"worker jobs keep ending before they join the driver; see {self._logs}. Job {job.id}: {last}"
            )
        log.warning(f"Worker job {job.id} has ended; submitting another")
        self._submit()

    def _script(self, name: str) -> Script:
        return Script.of_worker(self._settings, name, self._client.scheduler.address, self._tls)

    def _submit(self) -> None:
        self._submitted += 1
        name = f"worker{self._submitted}"
        try:
            self._jobs[name] = _Job(self._script(name).submit(self._logs), time.monotonic(), time.monotonic())
        except AllskyzError as error:
            raise UnfinishedError(str(error)) from None
        log.info(f"Submitted worker job {self._jobs[name].id}")
