"""Feeding tasks to Dask a few at a time, and trying failed ones again."""

import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

from allskyz.errors import AllskyzError, UnfinishedError
from allskyz.stages.tasks import Done, Failed, Task

_TASKS_PER_THREAD = 2  # in flight: enough to keep workers busy, few enough to stop soon after an error
_WAITS = (0.5, 2.0)  # seconds before each further attempt, where the system was at fault
_HEARTBEAT_SECONDS = 1
_HOPELESS_FAILURES = 10  # with no success yet
_NAMED_FAILURES = 3


class Dispatch:
    def __init__(
        self,
        client: Any,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        is_remote: bool,
        tend: Callable[[], None] | None,
    ) -> None:
        self._client, self._function, self._items, self._is_remote = client, function, items, is_remote
        self._tend, self._counted, self.threads = tend, 0.0, 0
        self._running: dict[Any, tuple[Sequence[int], int]] = {}  # places, and the attempts made before
        self._ended: SimpleQueue[Any] = SimpleQueue()

    def outcomes(
        self, places: Sequence[int], per_task: int
    ) -> Generator[list[tuple[int, Done | Failed]], None, None]:
        """Items' places with their final outcomes, as they come. While nothing does, empty lists."""
        waiting = deque(places[start : start + per_task] for start in range(0, len(places), per_task))
        try:
            while waiting or self._running:
                self._look_after_workers()
                while waiting and len(self._running) <= _TASKS_PER_THREAD * max(self.threads, 1):
                    self._submit(waiting.popleft(), 0, 0)
                try:
                    ended = self._ended.get(timeout=_HEARTBEAT_SECONDS)
                except Empty:
                    yield []
                else:
                    yield self._collect(*ended)
        except GeneratorExit:
            self._let_tasks_end()
            raise

    def _look_after_workers(self) -> None:
        if time.monotonic() - self._counted > _HEARTBEAT_SECONDS:  # a batch cluster's workers come and go
            self.threads, self._counted = sum(self._client.nthreads().values()), time.monotonic()
            if self._tend:
                self._tend()

    def _submit(self, places: Sequence[int], attempts: int, wait: float) -> None:
        task = Task(self._function, [self._items[place] for place in places], self._is_remote, wait)
        future = self._client.submit(task, key=f"allskyz-{uuid4().hex}", priority=-places[0])
        self._running[future] = places, attempts
        future.add_done_callback(self._fetch)

    def _fetch(self, future: Any) -> None:
        """On Dask's callback thread. A result that is lost with its worker waits for a replacement job."""
        try:
            self._ended.put((future, future.result()))
        except (Exception, CancelledError) as error:
            self._ended.put((future, error))

    def _collect(self, future: Any, outcomes: Any) -> list[tuple[int, Done | Failed]]:
        from distributed import KilledWorker

        (places, attempts), final = self._running.pop(future), []
        try:
            if isinstance(outcomes, BaseException):
                raise outcomes
        except KilledWorker:  # Dask has tried it on several
            outcomes = [Failed(AllskyzError("its workers kept dying, as they do for want of memory"))] * len(
                places
            )
            attempts = max(attempts, len(_WAITS) - 1)
        except CancelledError:
            raise UnfinishedError("the Dask scheduler was lost; the same command goes on from here") from None
        for place, outcome in zip(places, outcomes, strict=True):
            if isinstance(outcome, Failed) and attempts < len(_WAITS) and not outcome.is_disk_full:
                self._submit([place], attempts + 1, _WAITS[attempts] * outcome.is_from_system)
            else:
                final.append((place, outcome))
        return final

    def _let_tasks_end(self) -> None:
        """A task cannot be stopped, and one that outlived its stage would write into a removed folder."""
        while self._running and self._client.status == "running" and self._client.nthreads():
            with suppress(Empty):
                del self._running[self._ended.get(timeout=_HEARTBEAT_SECONDS)[0]]


class Failures:
    """Of the items that were given up."""

    def __init__(self, label: str) -> None:
        self._label, self._failed = label, dict[str, Failed]()

    def __bool__(self) -> bool:
        return bool(self._failed)

    def add(self, name: str, failed: Failed) -> None:
        self._failed[name] = failed

    def are_hopeless(self, successes: int) -> bool:
        return self._full_disk is not None or (not successes and len(self._failed) >= _HOPELESS_FAILURES)

    @property
    def _full_disk(self) -> Exception | None:
        return next((failed.error for failed in self._failed.values() if failed.is_disk_full), None)

    def error(self, kept: int, total: int) -> Exception:
        first = next(iter(self._failed.values()))
        if self._full_disk or not kept:
            return self._full_disk or first.error
        named = [f"{name}: {failed}" for name, failed in self._failed.items()]
        more = f"; and {len(named) - _NAMED_FAILURES:,} more, which `allskyz status` lists" * (
            len(named) > _NAMED_FAILURES
        )
        return UnfinishedError(
            f"{self._label}: {len(named):,} of {total:,} tasks kept failing, and the others' work is kept. "
            f"{'; '.join(named[:_NAMED_FAILURES])}{more}"
        )
