"""Reaching Dask workers: threads of this process, or a cluster that is running already."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Any

from allskyz.errors import AllskyzError, one_line

NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # or Dask would listen everywhere

_CONNECT_SECONDS = 10


@contextmanager
def quiet_dask() -> Iterator[None]:
    import dask.config

    # Dask's sampling profiler would compete with the tasks for the interpreter lock.
    settings = {"distributed.worker.profile.enabled": False, "distributed.admin.system-monitor.gil.enabled": False}
    chatter = logging.getLogger("distributed")  # it would reach the handlers of a user's script
    level = chatter.level
    chatter.setLevel(logging.ERROR)
    try:
        with dask.config.set(settings):
            yield
    finally:
        chatter.setLevel(level)


@contextmanager
def own_cluster(scheduler: dict[str, Any], worker: dict[str, Any] | None = None) -> Iterator[Any]:
    """The client of a scheduler in this process, given their options."""
    from distributed import Client, Scheduler, SpecCluster, Worker

    with quiet_dask(), ExitStack() as stack:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Couldn't detect a suitable IP")  # on a machine that is offline
            # Not a LocalCluster, whose worker either listens beyond loopback or loads a dashboard.
            cluster = SpecCluster(
                scheduler={"cls": Scheduler, "options": NO_DASHBOARD | scheduler},
                workers={0: {"cls": Worker, "options": NO_DASHBOARD | worker}} if worker else {},
                security=scheduler.get("security"),
                silence_logs=logging.ERROR,
            )
            stack.callback(cluster.close)
            client = Client(cluster, set_as_default=False)
        stack.callback(client.close)
        yield client


def local_client(threads: int) -> AbstractContextManager[Any]:
    """The heavy steps release the interpreter lock, and threads start at once, share compiled code, and need no
    `__main__` guard in a user's script.
    """
    in_process = {"protocol": "inproc://"}
    return own_cluster(in_process, in_process | {"nthreads": threads, "memory_limit": 0})


def remote_client(address: str) -> AbstractContextManager[Any]:
    from distributed import Client

    try:
        return closing(Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
    except (OSError, ValueError) as error:
        raise AllskyzError(f"no Dask scheduler answers at {address}: {one_line(error)}") from None
