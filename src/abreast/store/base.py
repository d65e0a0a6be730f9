"""What both databases offer. SQL uses `?` for parameters, and the types TEXT, BIGINT and BYTEA."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Self

from abreast.errors import InvalidInput

Clock = Callable[[], int]
"""Epoch milliseconds. A test's own clock is taken as it is; otherwise time is the database's."""

Value = str | int | bytes | None
Row = tuple[Any, ...]


def check_text(values: tuple[Value, ...]) -> None:
    """Reject text that only one of the two databases could store."""
    for value in values:
        if type(value) is str and ("\0" in value or not value.isascii()) and not is_text(value):
            raise InvalidInput("Text must be valid Unicode, without the NUL character. Remove it.")


def is_text(text: str) -> bool:
    """Whether it is valid Unicode without NUL."""
    try:
        return b"\0" not in text.encode()
    except UnicodeEncodeError:
        return False


class Transaction(ABC):
    now: int
    """The store's time in epoch milliseconds, read once, after the write lock was taken."""

    @abstractmethod
    def execute(self, sql: str, *values: Value) -> int:
        """Run one statement, and return how many rows it changed."""

    @abstractmethod
    def submit(self, sql: str, *values: Value) -> None:
        """Change rows. To save a round trip, it may run, and fail, with the next statement or the commit."""

    @abstractmethod
    def all(self, sql: str, *values: Value) -> list[Row]: ...

    @abstractmethod
    def script(self, sql: str) -> None:
        """Run several statements that take no values."""

    @abstractmethod
    def tables(self) -> set[str]: ...

    def one(self, sql: str, *values: Value) -> Row | None:
        rows = self.all(sql, *values)
        return rows[0] if rows else None

    def next_number(self, counter: str) -> int:
        """A number that rises with each commit that takes one, and is never given twice."""
        sql = (
            "INSERT INTO counters (name, value) VALUES (?, 1)"
            " ON CONFLICT (name) DO UPDATE SET value = counters.value + 1 RETURNING value"
        )
        return int(self.all(sql, counter)[0][0])


class Store(ABC):
    """Safe to share between threads. Outages are raised as StoreUnavailable. Transactions do not nest."""

    location: str
    """May hold a password: show it only through `location.shown`."""

    @abstractmethod
    def write(self) -> AbstractContextManager[Transaction]:
        """The only writer until the block ends. Commits durably, or rolls back if the block raises."""

    def write_unsynced(self) -> AbstractContextManager[Transaction]:
        """A write that need not wait for the disk, for a change that a power cut may take back."""
        return self.write()

    @abstractmethod
    def read(self) -> AbstractContextManager[Transaction]:
        """A consistent snapshot, which neither blocks writers nor waits for them."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
