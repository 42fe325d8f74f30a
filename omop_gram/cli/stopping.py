"""A scheduler's SIGTERM unwinds as Ctrl-C does: the drivers cancel their statement, and the run is marked."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

REPEAT_SECONDS = 0.2


@contextmanager
def stopped_by_sigterm() -> Iterator[None]:
    """After either signal, the block ends with KeyboardInterrupt, whatever a library has made of it.

    An exception that is raised in a destructor or a callback is lost, so it is repeated until it is on its way.
    """
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(REPEAT_SECONDS):
            _thread.interrupt_main(signal.SIGTERM)

    repeating = threading.Thread(target=repeat, daemon=True)

    def stop(number: int, _: object) -> None:
        if repeating.ident is None:
            repeating.start()
        # Cleaning up is left to finish, unless someone presses Ctrl-C again.
        if (sys.exception() is None or number == signal.SIGINT) and not ended.is_set():
            raise KeyboardInterrupt

    before = {signal.SIGTERM: signal.signal(signal.SIGTERM, stop)}
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # A shell's background jobs are deaf to Ctrl-C.
        before[signal.SIGINT] = signal.signal(signal.SIGINT, stop)
    try:
        yield
    except Exception:
        if repeating.ident is None:
            raise
        raise KeyboardInterrupt from None
    finally:
        ended.set()
        if repeating.is_alive():
            repeating.join()
        for number, handler in before.items():
            signal.signal(number, handler)
