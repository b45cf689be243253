"""Running a stage's tasks on Dask, with a progress bar."""

import logging
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from typing import Any, Self, TypeVar
from uuid import uuid4

from allskyz.errors import AllskyzError, one_line
from allskyz.stages.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

_TASKS_PER_THREAD = 2  # in flight: enough to keep workers busy, few enough to stop soon after an error
_CONNECT_SECONDS = 10
_ANY_LOOPBACK_PORT = "127.0.0.1:0"


class Cluster:
    """A running Dask cluster, or else a local one, which starts when it is first needed.

    Local workers are threads of this process. The heavy steps release the interpreter lock, and threads
    start at once, share compiled code, and need no `__main__` guard in a user's script.
    """

    def __init__(self, workers: int | None = None, scheduler: str | None = None, progress: bool = True) -> None:
        if workers is not None and scheduler is not None:
            raise AllskyzError("give either a number of local workers or a scheduler's address, not both")
        if workers is not None and workers < 1:
            raise AllskyzError(f"the number of workers must be at least 1, not {workers}")
        self._workers, self._scheduler, self._progress = workers, scheduler, progress
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._resources.close()

    @cached_property
    def _client(self) -> Any:
        import dask.config
        import dask.system
        from distributed import Client, Scheduler, SpecCluster, Worker

        if self._scheduler is not None:
            try:
                client = Client(self._scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise AllskyzError(f"no Dask scheduler answers at {self._scheduler}: {one_line(error)}") from None
            self._resources.callback(client.close)
            return client
        # Dask's sampling profiler would compete with the tasks for the interpreter lock.
        quiet = {
            "distributed.worker.profile.enabled": False,
            "distributed.admin.system-monitor.gil.enabled": False,
        }
        self._resources.enter_context(dask.config.set(quiet))
        chatter = logging.getLogger("distributed")  # it would reach the handlers of a user's script
        self._resources.callback(chatter.setLevel, chatter.level)
        chatter.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Couldn't detect a suitable IP")  # on a machine that is offline
            # Not a LocalCluster, whose worker either listens beyond loopback or loads a dashboard.
            private = {"protocol": "inproc://", "dashboard": False, "dashboard_address": _ANY_LOOPBACK_PORT}
            size = {"nthreads": self._workers or dask.system.CPU_COUNT, "memory_limit": 0}
            cluster = SpecCluster(
                scheduler={"cls": Scheduler, "options": private},
                workers={0: {"cls": Worker, "options": private | size}},
                silence_logs=logging.ERROR,
            )
            self._resources.callback(cluster.close)
            client = Client(cluster, set_as_default=False)
        self._resources.callback(client.close)
        return client

    def get(self, *graph: Any, **options: Any) -> Any:
        """A Dask scheduler function, for libraries that build their own graphs."""
        return self._client.get(*graph, **options)

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], label: str = "", *, per_task: int = 1
    ) -> Generator[Result, None, None]:
        """The results in the order of the items. With a label, a progress bar shows.

        A task costs Dask some milliseconds, so items that take no longer should share one.
        """
        from distributed import as_completed

        batches = [items[start : start + per_task] for start in range(0, len(items), per_task)]
        client, waiting = self._client, iter(enumerate(batches))
        completions = as_completed(loop=client.loop)
        running: dict[Any, int] = {}
        finished: dict[int, list[Result]] = {}
        delivered, prefix = 0, (label or "plan").split()[0].lower()
        with progress_bar(label if self._progress else "", len(batches)) as advance:
            try:
                while delivered < len(batches):
                    # A batch cluster's workers come and go, so ask again each time.
                    room = _TASKS_PER_THREAD * max(sum(client.nthreads().values()), 1) + 1 - len(running)
                    for position, batch in islice(waiting, max(room, 0)):
                        future = client.submit(
                            _Task(function, batch), key=f"{prefix}-{uuid4()}", priority=-position
                        )
                        running[future] = position
                        completions.add(future)
                    for future in completions.next_batch():
                        position = running.pop(future)
                        finished[position], error = future.result()
                        if error is not None:
                            raise error
                        advance()
                    while delivered in finished:
                        yield from finished.pop(delivered)
                        delivered += 1
            except (Exception, GeneratorExit):
                # A task cannot be stopped, and one that outlived the stage would write into its removed folder.
                for _ in completions:
                    pass
                raise


class _Task:
    """Returns expected errors, which Dask would log at length, and hides its items from Dask's inspection."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self.function, self.items = function, items

    def __call__(self) -> tuple[Any, Exception | None]:
        try:
            return list(map(self.function, self.items)), None
        except (AllskyzError, OSError) as error:
            return None, error
