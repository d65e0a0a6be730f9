"""Locks on files. They die with their holders, so a crash leaves none behind."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

INHERITED: ContextVar[tuple[int, ...]] = ContextVar("inherited_locks", default=())
"""Locks that every child process keeps too, so that a successor can wait until the last has ended.

They belong to the thread that took them, and to the threads that it starts in a copy of its context.
"""


class Held(Exception):
    """Someone else has the lock."""


@contextmanager
def held(path: Path, *, patience: float | None = None, inherited: bool = False) -> Iterator[None]:
    """Hold the lock for the block. Raises Held after `patience` seconds; without that, waits."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    token = INHERITED.set((*INHERITED.get(), descriptor)) if inherited else None
    try:
        deadline = time.monotonic() + (patience or 0)
        while not _take(descriptor, fcntl.LOCK_EX if patience is None else fcntl.LOCK_EX | fcntl.LOCK_NB):
            if time.monotonic() >= deadline:
                raise Held(path)
            time.sleep(0.02)
        yield
    finally:
        if token:
            INHERITED.reset(token)
        os.close(descriptor)


def is_held(path: Path) -> bool:
    """Looking takes the lock for an instant, so whoever means to hold it needs a little patience."""
    try:
        with path.open("rb") as file:
            return not _take(file.fileno(), fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False


def _take(descriptor: int, operation: int) -> bool:
    try:
        fcntl.flock(descriptor, operation)
    except BlockingIOError:
        return False
    return True
