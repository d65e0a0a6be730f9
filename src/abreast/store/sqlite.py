"""The store in a file, through apsw: the standard library may link a SQLite that corrupts WAL files."""

import os
import threading
import time

import apsw

from abreast.errors import InvalidInput
from abreast.store import clock
from abreast.store.base import Row, Value, check_text, is_text
from abreast.store.pooled import BUSY_TIMEOUT_SECONDS, Connection, Mode, PooledStore
from abreast.store.schema import require_own_schema

_RETRY_SECONDS = 0.003
_create_lock = threading.Lock()


class _BusyHandler:
    """Retries at a fixed interval. SQLite's own handler backs off, so whoever has waited longest starves."""

    deadline = 0.0

    def __call__(self, tries: int) -> bool:
        if tries == 0:
            self.deadline = time.monotonic() + BUSY_TIMEOUT_SECONDS
        time.sleep(_RETRY_SECONDS)
        return time.monotonic() < self.deadline


class _Connection(Connection):
    wall_sql = "CAST(round(unixepoch('subsec') * 1000) AS BIGINT)"

    def __init__(self, path: str):
        self._database = apsw.Connection(path, flags=apsw.SQLITE_OPEN_READWRITE)
        self._cursor = self._database.cursor()
        self._database.set_busy_handler(_BusyHandler())
        # Before the switch, which changes the file.
        if not require_own_schema(self, path):
            # A commit changes a few bytes on each of several pages, and syncs them whole.
            self.script("PRAGMA page_size=1024")
        self._switch_to_wal()
        self.script("PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA foreign_keys=ON")
        self._write_mode: Mode = "write"
        # With our small pages, this is the 4 MB of log that SQLite allows by default.
        self.script("PRAGMA wal_autocheckpoint=4000")

    def execute(self, sql: str, *values: Value) -> int:
        self.all(sql, *values)
        return self._database.changes()

    def submit(self, sql: str, *values: Value) -> None:
        check_text(values)
        self._cursor.execute(sql, values)

    def all(self, sql: str, *values: Value) -> list[Row]:
        check_text(values)
        return self._cursor.execute(sql, values).fetchall()

    def script(self, sql: str) -> None:
        self._database.execute(sql).fetchall()

    def tables(self) -> set[str]:
        return {name for (name,) in self.all("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def begin(self, mode: Mode, first_query: str) -> Row:
        writing = mode != "read"
        if writing and mode != self._write_mode:
            self._database.pragma("synchronous", "FULL" if mode == "write" else "NORMAL")
            self._write_mode = mode
        self._cursor.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        self._writing = writing
        self._changes_before = self._database.total_changes()
        return self._cursor.execute(first_query).fetchall()[0]

    def has_changes(self) -> bool:
        return self._database.total_changes() != self._changes_before

    def commit(self, reading: clock.Reading | None) -> None:
        if not self._writing and self.has_changes():
            raise RuntimeError("a read changed the store, which PostgreSQL would refuse")
        if reading:
            clock.save(self, reading)
        self._cursor.execute("COMMIT")

    def rollback(self) -> bool:
        try:
            if self._database.in_transaction:
                self._cursor.execute("ROLLBACK")
        except apsw.Error:
            return False
        return True

    def close(self) -> None:
        self._database.close(force=True)

    def _switch_to_wal(self) -> None:
        # The switch skips the busy handler, and may decline by returning the old mode.
        busy_handler, tries = _BusyHandler(), 0
        while True:
            try:
                if self.all("PRAGMA journal_mode=WAL") == [("wal",)]:
                    return
            except apsw.BusyError:
                pass
            if not busy_handler(tries):
                raise apsw.BusyError("it cannot be put in WAL mode, which needs a local file system")
            tries += 1


class SqliteStore(PooledStore):
    hint = "Check the path, its permissions and the free space, or name another with --store."

    def __init__(self, path: str):
        super().__init__(os.path.abspath(os.path.expanduser(path)))
        if not is_text(self.location):
            raise InvalidInput(f"The store's path {self.location!a} is not UTF-8. Name another with --store.")
        try:
            self._create_for_owner_only()
        except OSError as error:
            raise self.unavailable(error) from error

    def connect(self) -> Connection:
        return _Connection(self.location)

    def is_outage(self, error: Exception) -> bool:
        bugs = (apsw.BindingsError, apsw.ConstraintError, apsw.SQLError)
        return isinstance(error, apsw.Error) and not isinstance(error, bugs)

    def _create_for_owner_only(self) -> None:
        # Closing the file drops this process's SQLite locks on it. So never open one that
        # exists, and let no other thread connect until the new one is closed.
        os.makedirs(os.path.dirname(self.location), mode=0o700, exist_ok=True)
        with _create_lock:
            try:
                os.close(os.open(os.path.realpath(self.location), os.O_CREAT | os.O_EXCL, 0o600))
            except FileExistsError:
                return
