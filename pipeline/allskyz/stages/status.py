"""How far a run or a single command is."""

from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from allskyz.catalog.output import is_locked, read_manifest, workspace_of
from allskyz.errors import AllskyzError
from allskyz.stages.batch.submission import DriverJob
from allskyz.stages.ledger import LEDGER, Record, Step


class Status(NamedTuple):
    """Printing it gives a table of the stages and their steps."""

    out: Path
    state: str  # queued, running, finished, failed, or stopped
    detail: str
    record: Record

    def __str__(self) -> str:
        lines = [f"{self.out}: {self.state}" + (f"; {self.detail}" if self.detail else "")]
        for name, stage in self.record.stages.items():
            state = "unfinished" if stage.state == "running" and self.state != "running" else stage.state
            lines.append(f"{name:<24} {state}" + (f" in {_clock(stage.seconds)}" if stage.seconds else ""))
            for step in self.record.steps if stage.state == "running" else ():
                lines += self._lines_of(step) if step.stage == name else []
        return "\n".join(lines)

    def _lines_of(self, step: Step) -> list[str]:
        facts = [f"{step.resumed + step.done:,} of {step.total:,} tasks"]
        if step.done and step.seconds:
            facts.append(f"{60 * step.done / step.seconds:,.1f} a minute")
            if step.left and self.state == "running":
                facts.append(f"{_clock(step.left * step.seconds / step.done)} left")
        failures = [f"    failed: {name}: {cause}" for name, cause in step.failures.items()]
        return [f"  {step.label:<22} {', '.join(facts)}", *failures]


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _read(path: Path) -> Record:
    return Record.model_validate_json(path.read_bytes())


def status_of(out: Path) -> Status:
    """`out` is a run's folder, or a single command's output."""
    job, folder = DriverJob.of(out), out / "work" if (out / "work").is_dir() else workspace_of(out)
    path = folder / LEDGER
    # Only a record that claims to be running needs the lock, which a reader may have no right to touch.
    is_running = path.exists() and _read(path).state == "running" and is_locked(folder)
    if path.exists() and not (job and not is_running and job.submitted > path.stat().st_mtime):
        record = _read(path)  # again, or a run that has just ended would seem killed
        if is_running:
            workers = f"{record.threads} worker threads" if record.threads else "waiting for workers"
            return Status(out, "running", f"on {record.host}, {workers}", record)
        if record.state != "running":
            return Status(out, record.state, record.error, record)
        if job and job.is_alive:  # this file system's locks do not reach from one machine to another
            return Status(out, "running", f"as job {job.id}", record)
        return Status(out, "stopped", "its process was killed; the same command goes on from here", record)
    if job and job.is_alive:
        return Status(out, "queued", f"as job {job.id}", Record())
    if job:
        return Status(out, "failed", f"job {job.id} ended before it began the run; see {out / 'logs'}", Record())
    if read_manifest(out):
        return Status(out, "finished", "", Record())
    raise AllskyzError(f"{out}: neither a run's folder nor a command's output")
