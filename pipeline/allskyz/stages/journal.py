"""The record of a step's finished tasks, by which a command goes on where it stopped."""

import hashlib
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

from allskyz.stages.tasks import Done


class Journal:
    """One file that only the driver appends to. It lies in a work folder, and serves one version of allskyz."""

    def __init__(self, folder: Path, step: str) -> None:
        self._path, self._done, whole_bytes = folder / _digest(step), {}, 0
        if self._path.exists():
            with self._path.open("r+b") as file:
                with suppress(EOFError, pickle.UnpicklingError, ValueError):  # the last record may be torn
                    while True:
                        key, done = pickle.load(file)
                        self._done[key], whole_bytes = done, file.tell()
                file.truncate(whole_bytes)

    def find(self, item: Any) -> Done | None:
        """A task counts as finished only while its files are as it left them."""
        done = self._done.get(_digest(item)) if self._done else None
        return done if done and all(_size(Path(path)) == size for path, size in done.files.items()) else None

    def add(self, item: Any, done: Done) -> None:
        with self._path.open("ab") as file:
            file.write(pickle.dumps((_digest(item), done)))


def _digest(item: Any) -> str:
    return hashlib.blake2b(repr(item).encode(), digest_size=12).hexdigest()


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.exists() else None
