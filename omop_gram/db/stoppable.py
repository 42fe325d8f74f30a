"""Lets a signal end a driver's call that would not return for it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

INTERRUPT_SECONDS = 0.05


class Stoppable:
    """Runs calls on another thread. If the wait for one is interrupted, `interrupt` is called until it has ended."""

    def __init__(self, interrupt: Callable[[], object]) -> None:
        self._interrupt = interrupt
        self._worker = ThreadPoolExecutor(1)

    def __call__[T](self, work: Callable[[], T]) -> T:
        running = self._worker.submit(work)
        try:
            return running.result()
        finally:
            while not running.done():
                self._interrupt()
                wait([running], INTERRUPT_SECONDS)

    def close(self) -> None:
        self._worker.shutdown()
