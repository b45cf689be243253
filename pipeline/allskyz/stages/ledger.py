"""What a running command keeps on disk for `status` to read."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from allskyz.errors import one_line
from allskyz.files import save_text

LEDGER = "status.json"

_SECONDS_BETWEEN_WRITES = 1


class Step(BaseModel, defer_build=True):
    stage: str
    label: str
    total: int
    resumed: int  # finished by an earlier command
    done: int = 0  # by this one
    failures: dict[str, str] = {}  # causes, by tile
    started: float = Field(default_factory=time.time)
    seconds: float = 0

    @property
    def left(self) -> int:
        return self.total - self.resumed - self.done - len(self.failures)


class Stage(BaseModel, defer_build=True):
    state: Literal["waiting", "running", "done"] = "waiting"
    seconds: float | None = None  # none if an earlier command did it


class Record(BaseModel, defer_build=True):
    host: str = Field(default_factory=socket.gethostname)
    state: Literal["running", "finished", "failed"] = "running"
    error: str = ""
    threads: int = 0  # of all the workers
    stages: dict[str, Stage] = {}
    steps: list[Step] = []


class Ledger:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder, self.record, self._written = folder, Record(), 0.0

    @contextmanager
    def kept(self) -> Iterator[None]:
        self.save()
        try:
            yield
            self.record.state = "finished"
        except BaseException as error:
            self.record.state = "failed"
            self.record.error = one_line(error) if isinstance(error, Exception) else "it was told to stop"
            raise
        finally:
            self.save()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start, steps = time.time(), len(self.record.steps)
        stage = self.record.stages[name] = Stage(state="running")
        self.save()
        yield
        stage.state, stage.seconds = "done", time.time() - start if len(self.record.steps) > steps else None
        self.save()

    def begin(self, label: str, total: int, resumed: int) -> Step:
        """A step without a label is not shown."""
        running = [name for name, stage in self.record.stages.items() if stage.state == "running"]
        step = Step(stage="".join(running), label=label, total=total, resumed=resumed)
        if label:
            self.record.steps.append(step)
            self.save()
        return step

    def update(self, step: Step, threads: int) -> None:
        step.seconds, self.record.threads = time.time() - step.started, threads
        if time.time() - self._written > _SECONDS_BETWEEN_WRITES:
            self.save()

    def save(self) -> None:
        self._written = time.time()
        if self.folder:
            with suppress(OSError):  # a full disk is for the work itself to report
                save_text(self.folder / LEDGER, self.record.model_dump_json())
