"""Running a stage's tasks on Dask: with a progress bar, retries, and a record to resume from."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from allskyz.catalog.output import Draft, Output, locked, workspace_of
from allskyz.errors import AllskyzError
from allskyz.stages.clients import local_client, remote_client
from allskyz.stages.dispatch import Dispatch, Failures
from allskyz.stages.journal import Journal
from allskyz.stages.ledger import Ledger, Stage
from allskyz.stages.progress import progress_bar
from allskyz.stages.tasks import Done, limited_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


class Jobs(Protocol):
    """Workers that a batch system runs."""

    def start(self, resources: ExitStack) -> Any:
        """Gives the Dask client."""

    def tend(self) -> None:
        """Called every few seconds, to replace those that have ended."""


class Cluster:
    """A running Dask cluster, batch jobs, or else local threads. Workers start when they are first needed."""

    def __init__(
        self,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: bool = True,
        jobs: Jobs | None = None,
    ) -> None:
        if sum(choice is not None for choice in (workers, scheduler, jobs)) > 1:
            raise AllskyzError("give either a number of local workers or a cluster to use, not both")
        if workers is not None and workers < 1:
            raise AllskyzError(f"the number of workers must be at least 1, not {workers}")
        self._workers, self._scheduler, self._progress, self._jobs = workers, scheduler, progress, jobs
        self._is_remote = scheduler is not None or jobs is not None
        self._resources, self.ledger = ExitStack(), Ledger()
        self._journals: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._resources.close()

    @cached_property
    def _client(self) -> Any:
        import dask.system

        threads = 1 if self._is_remote else self._workers or dask.system.CPU_COUNT
        self._resources.enter_context(limited_threads(threads))
        if self._jobs:
            return self._jobs.start(self._resources)
        return self._resources.enter_context(
            remote_client(self._scheduler) if self._scheduler else local_client(threads)
        )

    @contextmanager
    def running(self, folder: Path, out: Path, stages: Sequence[str]) -> Iterator[None]:
        """Several stages under one lock and one ledger, which lie in `folder`."""
        with locked(folder, out), self._ledger_in(folder):
            self.ledger.record.stages = {name: Stage() for name in stages}
            yield

    @contextmanager
    def draft(self, output: Output) -> Iterator[Draft]:
        """An output's draft, in which the steps keep their journals."""
        with output.draft() as draft, ExitStack() as stack:
            if self.ledger.folder is None:
                stack.enter_context(self._ledger_in(workspace_of(output.path)))
                stack.enter_context(self.ledger.stage(output.command))
            self._journals = draft.journals
            stack.callback(setattr, self, "_journals", None)
            yield draft

    @contextmanager
    def _ledger_in(self, folder: Path) -> Iterator[None]:
        self.ledger = Ledger(folder)
        try:
            with self.ledger.kept():
                yield
        finally:
            self.ledger = Ledger()

    def once(self, step: str, compute: Callable[[], Result]) -> Result:
        """Work of the driver's own that a resumed command does not repeat."""
        journal = self._journal(step)
        if journal and (done := journal.find(step)):
            return done.result
        result = compute()
        if journal:
            journal.add(step, Done(result, {}))
        return result

    def _journal(self, step: str) -> Journal | None:
        return Journal(self._journals, step) if step and self._journals else None

    def get(self, *graph: Any, **options: Any) -> Any:
        """A Dask scheduler function, for libraries that build their own graphs."""
        return self._client.get(*graph, **options)

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        label: str = "",
        *,
        per_task: int = 1,
        step: str = "",
    ) -> Generator[Result, None, None]:
        """The results in the order of the items. With a label, a progress bar shows.

        A task costs Dask some milliseconds, so items that take no longer should share one. With the name of a
        `step`, finished items are recorded by their `repr` and never done again, and one item's failure does
        not stop the others.
        """
        journal = self._journal(step)
        results = {
            place: done.result for place, item in enumerate(items) if journal and (done := journal.find(item))
        }
        missing = [place for place in range(len(items)) if place not in results]
        entry, failures, delivered = self.ledger.begin(label, len(items), len(results)), Failures(label), 0
        dispatch = Dispatch(
            self._client, function, items, self._is_remote, self._jobs.tend if self._jobs else None
        )
        with (
            progress_bar(label if self._progress else "", len(items), len(results)) as advance,
            closing(dispatch.outcomes(missing, per_task)) as outcomes,
        ):
            while True:
                while delivered in results:
                    yield results.pop(delivered)
                    delivered += 1
                if (finished := next(outcomes, None)) is None:
                    break
                for place, outcome in finished:
                    if isinstance(outcome, Done):
                        if journal:
                            journal.add(items[place], outcome)
                        results[place], entry.done = outcome.result, entry.done + 1
                        advance()
                    else:
                        failures.add(str(items[place]), outcome)
                        entry.failures[str(items[place])] = str(outcome)
                self.ledger.update(entry, dispatch.threads)
                if failures and (journal is None or failures.are_hopeless(entry.done + entry.resumed)):
                    break
            if failures:
                raise failures.error(entry.done + entry.resumed if journal else 0, len(items))
