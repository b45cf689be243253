"""Files that appear whole or not at all, even if their task is killed, or runs twice at once."""

import filecmp
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import numpy as np

from allskyz.errors import AllskyzError

UNFINISHED = ".*.unfinished"  # the names of what a killed task leaves

_written: ContextVar[dict[str, int]] = ContextVar("written")


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Gives the place to write to."""
    unfinished = path.with_name(UNFINISHED.replace("*", uuid4().hex))
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield unfinished
        _written.get({})[str(path)] = unfinished.stat().st_size
        unfinished.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        unfinished.unlink(missing_ok=True)


@contextmanager
def noting_files() -> Iterator[dict[str, int]]:
    """Collects the sizes of the files that this thread writes."""
    token = _written.set({})
    try:
        yield _written.get()
    finally:
        _written.reset(token)


def save_array(path: Path, array: np.ndarray) -> None:
    with whole(path) as place, place.open("wb") as file:
        # Given a real file, numpy would report a full disk without its error number.
        np.lib.format.write_array(SimpleNamespace(write=file.write), array, allow_pickle=False)


def save_text(path: Path, text: str) -> None:
    with whole(path) as place:
        place.write_text(text, encoding="utf-8")


@contextmanager
def unasked_only_if_same(path: Path, overwrite: bool) -> Iterator[Path]:
    """As `whole`, for a user's file, which another content replaces only with `overwrite`."""
    if path.is_dir():
        raise AllskyzError(f"{path}: is a folder")
    with whole(path) as place:
        yield place
        if path.exists() and not overwrite and not filecmp.cmp(path, place, shallow=False):
            raise AllskyzError(
                f"{path}: exists and differs; choose another output, or replace it with --overwrite"
            )
