"""What both databases share: thread locks, connection reuse, the clock, and fork safety."""

import os
import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Literal
from weakref import WeakSet

from abreast.errors import StoreUnavailable
from abreast.store import clock
from abreast.store.base import Clock, Row, Store, Transaction
from abreast.store.location import shown

BUSY_TIMEOUT_SECONDS = 30
Mode = Literal["read", "write", "unsynced"]


class Connection(Transaction):
    """One connection of a driver, which serves one transaction at a time."""

    wall_sql: str
    """An expression for the real time, in epoch milliseconds."""

    @abstractmethod
    def begin(self, mode: Mode, first_query: str) -> Row:
        """Begin, and return the one row of a query without values. It runs once the write lock is held."""

    @abstractmethod
    def has_changes(self) -> bool: ...

    @abstractmethod
    def commit(self, reading: clock.Reading | None) -> None:
        """Save the reading, if there is one, and commit."""

    @abstractmethod
    def rollback(self) -> bool:
        """Roll back after a failure, and say whether the connection can be used again."""

    @abstractmethod
    def close(self) -> None: ...


class PooledStore(Store):
    """Holds at most two connections: one thread writes and one reads at a time."""

    clock: Clock | None = None
    hint: str
    """What to do when the store cannot be used."""

    def __init__(self, location: str):
        self.location = location
        self._writer = threading.Lock()
        self._reader = threading.Lock()
        self._idle: list[Connection] = []
        self._closed = False
        with _fork_lock:
            _stores.add(self)

    @abstractmethod
    def connect(self) -> Connection: ...

    @abstractmethod
    def is_outage(self, error: Exception) -> bool:
        """False for a bug, ours or the caller's, which must not be reported as an outage."""

    def write(self) -> AbstractContextManager[Transaction]:
        return self._transaction("write")

    def write_unsynced(self) -> AbstractContextManager[Transaction]:
        return self._transaction("unsynced")

    def read(self) -> AbstractContextManager[Transaction]:
        return self._transaction("read")

    def reset_clock(self) -> None:
        with self._transaction("write", saves_time=False) as tx:
            clock.reset(tx, tx.wall_sql)

    def close(self) -> None:
        self._closed = True
        self.disconnect().close()

    def disconnect(self) -> ExitStack:
        """Wait for transactions to end and close the connections. None starts until the result is closed."""
        locks = ExitStack()
        for lock in (self._writer, self._reader):
            if lock.acquire(timeout=BUSY_TIMEOUT_SECONDS):
                locks.callback(lock.release)
        while self._idle:
            self._idle.pop().close()
        return locks

    def unavailable(self, cause: object) -> StoreUnavailable:
        reason = str(cause).partition("\n")[0].rstrip(".")
        return StoreUnavailable(f"Cannot use the store {shown(self.location)}: {reason}. {self.hint}")

    @contextmanager
    def _transaction(self, mode: Mode, saves_time: bool = True) -> Iterator[Connection]:
        writing = mode != "read"
        lock = self._writer if writing else self._reader
        if not lock.acquire(timeout=BUSY_TIMEOUT_SECONDS):
            raise self.unavailable(f"it has been busy for {BUSY_TIMEOUT_SECONDS} seconds")
        connection = None
        try:
            connection = self._take_connection()
            reading = None
            if self.clock:
                connection.begin(mode, "SELECT 1")
                connection.now = self.clock()
            else:
                reading = clock.Reading._make(connection.begin(mode, clock.reading_sql(connection.wall_sql)))
                connection.now = reading.now
            yield connection
            # A transaction that changed nothing should cost no write to the disk.
            must_save_time = reading and writing and (reading.stepped_back or connection.has_changes())
            connection.commit(reading if must_save_time and saves_time else None)
        except BaseException as error:
            if connection and not connection.rollback():
                connection.close()
                connection = None
            if isinstance(error, Exception) and self.is_outage(error):
                raise self.unavailable(error) from error
            raise
        finally:
            if connection:
                self._idle.append(connection)
            lock.release()

    def _take_connection(self) -> Connection:
        if self._closed:
            raise StoreUnavailable(f"The store {shown(self.location)} has been closed.")
        try:
            return self._idle.pop()
        except IndexError:
            return self.connect()


# A child must neither use nor close a connection of its parent's, so none is open across a fork.
_stores: WeakSet[PooledStore] = WeakSet()
_fork_lock = threading.Lock()
_paused: list[ExitStack] = []


def _before_fork() -> None:
    _fork_lock.acquire()
    _paused.extend(store.disconnect() for store in _stores)


def _after_fork() -> None:
    while _paused:
        _paused.pop().close()
    _fork_lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
