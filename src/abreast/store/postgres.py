"""The store in a schema of a PostgreSQL database.

Only prepared statements outlive a transaction (no session settings, locks or LISTEN), as poolers require.
"""

import hashlib
import itertools
import re
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.adapt import Loader
from psycopg.pq.abc import PGresult
from psycopg.types.numeric import Int8BinaryDumper
from psycopg.types.string import StrBinaryDumper

from abreast.errors import InvalidInput
from abreast.store import clock, postgres_url
from abreast.store.base import Row, Value, check_text
from abreast.store.pipeline import Pipeline
from abreast.store.pooled import BUSY_TIMEOUT_SECONDS, Connection, PooledStore

# Below the busy timeout, so that a frozen client loses the write lock before its waiters time out.
_IDLE_TIMEOUT_SECONDS = 20


class _NumericLoader(Loader):
    """A SUM of BIGINTs is NUMERIC here, and an integer in SQLite."""

    def load(self, data: Any) -> int | float:
        return float(bytes(data)) if b"." in bytes(data) else int(bytes(data))


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"'[^']*'|--.*|(\?)", lambda at: f"${next(numbers)}" if at[1] else at[0], sql).encode()


def _begin_statements(schema: str, writing: bool) -> list[str]:
    if not writing:
        return ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", f'SET LOCAL search_path = "{schema}"']
    settings = {
        "search_path": f'"{schema}"',
        "synchronous_commit": "on",
        "lock_timeout": f"{BUSY_TIMEOUT_SECONDS}s",
        "idle_in_transaction_session_timeout": f"{_IDLE_TIMEOUT_SECONDS}s",
    }
    lock_id = int.from_bytes(hashlib.sha256(f"abreast {schema}".encode()).digest()[:7])
    return [
        # Only under READ COMMITTED do the statements after the lock see what its last holder wrote.
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        "SELECT " + ", ".join(f"set_config('{name}', '{value}', true)" for name, value in settings.items()),
        f"SELECT pg_advisory_xact_lock({lock_id})",
    ]


class _Connection(Connection):
    wall_sql = "CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS BIGINT)"

    def __init__(self, settings: dict[str, Any], schema: str):
        self._settings = settings
        self._schema = schema
        self._changed = False
        self._begin_statements = {writing: _begin_statements(schema, writing) for writing in (False, True)}
        self._connect()

    def _connect(self) -> None:
        try:
            self._database = psycopg.connect(autocommit=True, prepare_threshold=None, **self._settings)
        except (psycopg.ProgrammingError, UnicodeError) as error:
            raise InvalidInput(
                f"The store's URL has a bad host or parameter ({error}). Correct it."
            ) from None
        encoding = self._database.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            self.close()
            raise InvalidInput(f"The database is in {encoding}, which cannot keep all text. Use one in UTF8.")
        # Values have the same three types as in SQLite, whatever their size.
        self._database.adapters.register_dumper(int, Int8BinaryDumper)
        self._database.adapters.register_dumper(bool, Int8BinaryDumper)
        self._database.adapters.register_dumper(str, StrBinaryDumper)
        self._database.adapters.register_loader("numeric", _NumericLoader)
        self._pipeline = Pipeline(self._database)

    def execute(self, sql: str, *values: Value) -> int:
        return self._run(sql, values).command_tuples or 0

    def all(self, sql: str, *values: Value) -> list[Row]:
        return self._pipeline.rows(self._run(sql, values))

    def submit(self, sql: str, *values: Value) -> None:
        check_text(values)
        self._pipeline.add(_numbered(sql), values)
        self._changed = True

    def _run(self, sql: str, values: tuple[Value, ...]) -> PGresult:
        check_text(values)
        self._pipeline.add(_numbered(sql), values)
        result = self._pipeline.send()
        if result.command_tuples and not (result.command_status or b"").startswith(b"SELECT"):
            self._changed = True
        return result

    def script(self, sql: str) -> None:
        # IF NOT EXISTS would need the right to create schemas, even where there is one already.
        if not self.one("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
            self.execute(f'CREATE SCHEMA "{self._schema}"')
        # Text sorts by its bytes, as in SQLite, whatever the database's locale.
        self._database.execute(re.sub(r"\bTEXT\b", 'TEXT COLLATE "C"', sql).encode())

    def tables(self) -> set[str]:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = ?"
        return {name for (name,) in self.all(sql, self._schema)}

    def begin(self, writing: bool, first_query: str) -> Row:
        self._changed = False
        statements = [*self._begin_statements[writing], first_query]
        try:
            return self._open(statements)
        except psycopg.Error:
            if not self._database.closed:
                raise
        # The connection died while it was idle. Nothing has been done yet, so start again.
        self._connect()
        return self._open(statements)

    def _open(self, statements: list[str]) -> Row:
        for sql in statements:
            self._pipeline.add(_numbered(sql))
        return self._pipeline.rows(self._pipeline.send())[0]

    def has_changes(self) -> bool:
        return self._changed

    def commit(self, reading: clock.Reading | None) -> None:
        if reading:
            clock.save(self, reading)
        # After an error that the caller caught, COMMIT rolls back and calls that success.
        if self._run("COMMIT", ()).command_status != b"COMMIT":
            raise psycopg.ProgrammingError("a statement failed, so its transaction cannot commit")

    def rollback(self) -> bool:
        self._pipeline.drop()
        try:
            self._run("ROLLBACK", ())
        except psycopg.Error:
            return False
        return True

    def close(self) -> None:
        self._database.close()


class PostgresStore(PooledStore):
    hint = "Check that the server is up, and the URL's host, database and login."

    def __init__(self, url: str):
        super().__init__(url)
        self._settings, self._schema = postgres_url.parse(url)

    def connect(self) -> Connection:
        return _Connection(self._settings, self._schema)

    def is_outage(self, error: Exception) -> bool:
        outages = (
            psycopg.errors.IdleInTransactionSessionTimeout,
            psycopg.errors.InsufficientPrivilege,
            # From a pooler that does not keep track of prepared statements.
            psycopg.errors.DuplicatePreparedStatement,
            psycopg.errors.InvalidSqlStatementName,
            psycopg.errors.ReadOnlySqlTransaction,  # A standby, or a primary that has just become one.
        )
        return isinstance(error, (psycopg.OperationalError, *outages))
