"""A scheduler's SIGTERM unwinds as Ctrl-C does: the drivers cancel their statement, and the run is marked."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stopped_by_sigterm() -> Iterator[None]:
    """An exception that is raised in a destructor or a callback is lost, so it is repeated until it is on its way."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(0.2):
            _thread.interrupt_main(signal.SIGTERM)

    repeating = threading.Thread(target=repeat, daemon=True)

    def stop(*_: object) -> None:
        if repeating.ident is None:
            repeating.start()
        if sys.exception() is None and not ended.is_set():
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        ended.set()
        signal.signal(signal.SIGTERM, before)
