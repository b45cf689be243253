"""Outputs appear whole or not at all, and remember what they were made from."""

import hashlib
import json
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from allskyz._version import __version__
from allskyz.catalog.locations import PathLike
from allskyz.catalog.storage import CATALOGUE_FORMAT
from allskyz.errors import AllskyzError, UnfinishedError
from allskyz.files import UNFINISHED

log = logging.getLogger(__name__)

METADATA_KEY = b"allskyz"
_MANIFEST = "allskyz.json"


class Companion(StrEnum):
    """Files that lie beside an output. Those written beside its draft are published with it."""

    REJECTED = "rejected.parquet"
    MATCH_REPORT = "match.json"
    CANDIDATES = "candidates.parquet"

    def beside(self, output: Path) -> Path:
        return output.with_name(f"{output.name}.{self}")


def fingerprint(*ingredients: Any) -> str:
    return hashlib.sha256(json.dumps([__version__, ingredients], sort_keys=True, default=str).encode()).hexdigest()


def read_manifest(place: Path | pa.Schema) -> dict[str, Any] | None:
    """What allskyz recorded about a folder or a file that it wrote. None for anything else."""
    try:
        if isinstance(place, Path) and place.is_dir():
            return json.loads((place / _MANIFEST).read_bytes())
        if isinstance(place, Path) and place.suffix == ".json":
            content = json.loads(place.read_bytes())
            return content if isinstance(content, dict) and "allskyz_version" in content else None
        schema = pq.read_schema(place) if isinstance(place, Path) else place
        return json.loads((schema.metadata or {})[METADATA_KEY])
    except (OSError, ValueError, KeyError):
        return None


def check_format(manifest: dict[str, Any] | None) -> None:
    if manifest and manifest["format_version"] > CATALOGUE_FORMAT:
        raise AllskyzError(f"format {manifest['format_version']} needs a newer allskyz than {__version__}")


def workspace_of(output: Path) -> Path:
    return output.resolve().with_name(f".{output.resolve().name}.work")


@contextmanager
def locked(folder: Path, what: Path, seconds: float = 0.5) -> Iterator[None]:
    """The system frees the lock when its process ends, however that happens."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / "lock", timeout=seconds)  # `status` may hold it for a moment
    try:
        lock.acquire()
    except filelock.Timeout:
        raise AllskyzError(f"{what}: another allskyz command is writing it") from None
    try:
        yield
    finally:
        lock.release()


def is_locked(folder: Path) -> bool:
    try:
        with locked(folder, folder, 0):
            return False
    except AllskyzError:
        return True


class Origin(NamedTuple):
    """An input, as far as an output's fingerprint cares."""

    identity: Any  # changes whenever the content may have
    paths: Sequence[Path]


class Draft(NamedTuple):
    """Where an output is built."""

    path: Path
    scratch: Path
    journals: Path


@dataclass(frozen=True)
class Output:
    path: Path
    command: str
    settings: dict[str, Any]
    fingerprint: str
    overwrite: bool = False
    inputs: Sequence[Path] = ()

    @classmethod
    def of(
        cls, path: PathLike, command: str, settings: dict[str, Any], inputs: Sequence[Origin], overwrite: bool
    ) -> "Output":
        made_from = fingerprint(command, settings, [source.identity for source in inputs])
        paths = [path for source in inputs for path in source.paths]
        return cls(Path(path).expanduser(), command, settings, made_from, overwrite, paths)

    def require_folder(self) -> None:
        if self.is_one_file:
            raise AllskyzError(
                f"{self.path}: {self.command} writes a folder, so the name must not end in .parquet"
            )

    @property
    def is_one_file(self) -> bool:
        return self.path.suffix.lower() == ".parquet"

    @property
    def manifest(self) -> dict[str, Any]:
        return {
            "format_version": CATALOGUE_FORMAT,
            "allskyz_version": __version__,
            "command": self.command,
            "settings": self.settings,
            "fingerprint": self.fingerprint,
        }

    @property
    def _files(self) -> Path:
        """Named by the fingerprint, so that not even a dead run's surviving worker can mix two settings."""
        return workspace_of(self.path) / self.fingerprint[:16]

    def metadata(self, **facts: Any) -> dict[bytes, str]:
        """For the schema of each Parquet file."""
        return {METADATA_KEY: json.dumps(self.manifest | facts)}

    def already_done(self) -> bool:
        if finished := self.is_finished():
            log.info(f"{self.path}: already done")
            # What is left if the command was killed while clearing up.
            if self._files.exists() and not is_locked(self._files.parent):
                shutil.rmtree(self._files.parent, ignore_errors=True)
        return finished

    def is_finished(self) -> bool:
        """Whether this very output exists. Raises if something else is in its place and must stay."""
        if not self.path.exists() or (
            self.path.is_dir() and not self.is_one_file and not any(self.path.iterdir())
        ):
            return False
        manifest, reason = read_manifest(self.path), "exists and was made from other inputs or settings"
        if manifest is None:
            if self.path.is_dir() or not self.is_one_file:
                raise AllskyzError(f"{self.path}: exists and is not allskyz's to replace; choose another output")
            reason = "exists"
        elif manifest.get("fingerprint") == self.fingerprint:
            sizes = _file_sizes(self.path) if self.path.is_dir() else {}
            changed = [name for name, size in manifest.get("files", {}).items() if sizes.get(name) != size]
            if not changed:
                return True
            reason = f"is damaged ({changed[0]} is missing or changed)"
        if any(path.resolve().is_relative_to(self.path.resolve()) for path in self.inputs):
            raise AllskyzError(f"{self.path}: the output would replace an input; choose another output")
        if manifest and self.path.is_dir():
            for name in _file_sizes(self.path).keys() - {_MANIFEST, *manifest.get("files", {})}:
                raise AllskyzError(
                    f"{self.path}: holds {name}, which allskyz did not write; move it, or choose another output"
                )
        if not self.overwrite:
            raise AllskyzError(f"{self.path}: {reason}; choose another output, or replace it with --overwrite")
        return False

    @contextmanager
    def draft(self) -> Iterator[Draft]:
        """Build the output out of sight. It takes its place only if the block ends well.

        Unless the input is refused, finished work stays for the same command to go on from.
        """
        files, workspace = self._files, self._files.parent
        draft = Draft(files / "output", files / "scratch", files / "journals")
        with locked(workspace, self.path):
            for other in workspace.iterdir():
                if other.is_dir() and other != files:
                    shutil.rmtree(other, ignore_errors=True)
            is_worth_keeping = False
            try:
                for folder in draft[1:] if self.is_one_file else draft:
                    folder.mkdir(parents=True, exist_ok=True)
                yield draft
                self._publish(draft, self.path.resolve())
            except BaseException as error:
                is_refused = isinstance(error, AllskyzError) and not isinstance(error, UnfinishedError)
                is_worth_keeping = not is_refused and any(draft.journals.glob("*"))
                raise
            finally:
                if not is_worth_keeping:
                    shutil.rmtree(workspace, ignore_errors=True)

    def _publish(self, draft: Draft, target: Path) -> None:
        self.is_finished()  # something may have appeared there since the command began
        for companion in Companion:
            new, old = companion.beside(draft.path), companion.beside(self.path)
            if new.exists():
                new.replace(old)
            elif read_manifest(old) is not None:
                old.unlink()
        if not self.is_one_file:
            for leftover in [draft.path / _MANIFEST, *draft.path.rglob(UNFINISHED)]:
                leftover.unlink(missing_ok=True)
            manifest = self.manifest | {"files": _file_sizes(draft.path)}
            (draft.path / _MANIFEST).write_text(json.dumps(manifest, indent=1))
            if target.exists():
                target.rename(draft.scratch / "replaced")
        draft.path.replace(target)


def _file_sizes(folder: Path) -> dict[str, int]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}
