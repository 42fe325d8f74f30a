"""Progress of long steps on standard error: live on a terminal, otherwise a log line as each step starts."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

log = logging.getLogger(__name__)
console = Console(stderr=True)
_display = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TaskProgressColumn(),
    TimeElapsedColumn(),
    console=console,
    transient=True,
    redirect_stdout=False,
)


@contextmanager
def bar(description: str, total: float | None) -> Iterator[Callable[..., None]]:
    """Yields `advance(amount=1)`."""
    log.info("%s", description)
    task = _display.add_task(description, total=total)
    if console.is_terminal:
        _display.start()
    try:
        yield partial(_display.advance, task)
    finally:
        _display.remove_task(task)
        if console.is_terminal and not _display.tasks:
            _display.stop()


@contextmanager
def step(description: str) -> Iterator[None]:
    with bar(description, None):
        yield
