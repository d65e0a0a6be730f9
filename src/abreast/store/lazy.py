"""A store for a server, which must start while its database is down."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property

from abreast.store import open_store
from abreast.store.base import Store, Transaction


class LazyStore(Store):
    """Opened by the first transaction. If that fails, the next one tries again."""

    def __init__(self, locate: Callable[[], str]):
        self._locate = locate
        self._opened: Store | None = None
        self._lock = threading.Lock()

    @cached_property
    def location(self) -> str:  # type: ignore[override]
        return self._locate()

    def write(self) -> AbstractContextManager[Transaction]:
        return self.open().write()

    def write_unsynced(self) -> AbstractContextManager[Transaction]:
        return self.open().write_unsynced()

    def read(self) -> AbstractContextManager[Transaction]:
        return self.open().read()

    def close(self) -> None:
        if self._opened:
            self._opened.close()

    def open(self) -> Store:
        if self._opened:
            return self._opened
        # Outside the lock, or callers would queue behind one another's timeouts.
        fresh = open_store(self.location)
        with self._lock:
            self._opened = self._opened or fresh
        if self._opened is not fresh:
            fresh.close()
        return self._opened
