"""Progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


@contextmanager
def progress_bar(label: str, total: int, completed: int) -> Iterator[Callable[[], None]]:
    """Gives the function that counts one task as done. Without a label, nothing shows.

    The bar moves on a terminal or in a notebook. Only a finished bar stays, so an error's line stands alone.
    """
    console = Console(stderr=True)
    columns = TextColumn("{task.description:<28}", markup=False), BarColumn(24), MofNCompleteColumn()
    remaining = TimeRemainingColumn(elapsed_when_finished=True)
    progress = Progress(*columns, remaining, console=console, refresh_per_second=2, transient=True)
    task = progress.add_task(label, total=total, completed=completed)
    with progress if label and (console.is_interactive or console.is_jupyter) else nullcontext():
        yield lambda: progress.advance(task)
    if label:
        console.print(progress)
