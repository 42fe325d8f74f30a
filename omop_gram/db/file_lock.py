"""A lock for engines that have none. It holds among the runs on one machine, and ends with the process."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from omop_gram.errors import UnreachableError

WAIT_SECONDS = 5


@contextmanager
def file_lock(location: str, name: str, *, patient: bool = False) -> Iterator[None]:
    key = hashlib.sha256(f"{location}\n{name}".encode()).hexdigest()[:16]
    lock = filelock.FileLock(Path(tempfile.gettempdir(), f"omop-gram-{key}.lock"), mode=0o666)
    try:
        lock.acquire(timeout=-1 if patient else WAIT_SECONDS)
    except filelock.Timeout:
        raise UnreachableError(f"{location} is locked: another omop-gram run is using {name}.") from None
    try:
        yield
    finally:
        lock.release()
