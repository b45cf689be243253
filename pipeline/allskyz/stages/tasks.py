"""What a worker runs."""

import errno
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from allskyz.errors import AllskyzError, one_line
from allskyz.files import noting_files

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Done(NamedTuple):
    result: Any
    files: dict[str, int]  # the sizes of those that it wrote and kept


class Failed(NamedTuple):
    error: Exception
    is_from_system: bool = True  # and so may pass

    @property
    def is_disk_full(self) -> bool:
        return isinstance(self.error, OSError) and self.error.errno in _FULL

    def __str__(self) -> str:
        kind = "" if isinstance(self.error, AllskyzError | OSError) else f"{type(self.error).__name__}: "
        return kind + one_line(self.error)


class Task:
    """Returns errors, which Dask would log at length, and hides its items from Dask's inspection."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any], is_remote: bool, wait: float) -> None:
        self.function, self.items, self.is_remote, self.wait = function, items, is_remote, wait

    def __call__(self) -> list[Done | Failed]:
        if self.is_remote:
            _limit_worker()
        time.sleep(self.wait)
        return list(map(self._attempt, self.items))

    def _attempt(self, item: Any) -> Done | Failed:
        try:
            with noting_files() as files:
                result = self.function(item)
            return Done(result, {path: size for path, size in files.items() if Path(path).exists()})
        except Exception as error:
            if self.is_remote and not isinstance(error, AllskyzError | OSError):
                error.add_note(traceback.format_exc())
            return Failed(error, isinstance(error.__cause__ or error, OSError | MemoryError))


def _limit_libraries(threads: int) -> Any:
    """Each of a worker's threads is a task, so a library must start none of its own. numba's loops are serial."""
    import scipy.linalg  # noqa: F401  numba calls SciPy's copy of BLAS, which can be limited only once it is loaded
    from threadpoolctl import threadpool_limits

    pa.set_cpu_count(threads)  # Arrow's pool is shared, and a task waits while it works
    return threadpool_limits(1)


@cache
def _limit_worker() -> None:
    from distributed import get_worker

    _limit_libraries(get_worker().state.nthreads)


@contextmanager
def limited_threads(threads: int) -> Iterator[None]:
    """For this process, which may be a user's own and gets its settings back."""
    before = pa.cpu_count()
    try:
        with _limit_libraries(threads):
            yield
    finally:
        pa.set_cpu_count(before)
