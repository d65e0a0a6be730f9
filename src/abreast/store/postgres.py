"""The store in a schema of a PostgreSQL database.

Nothing outlives a transaction (no prepared statements, session settings or LISTEN), as poolers require.

psycopg quotes the values on the client, so that several statements go as one query, in one round trip.
Pipeline mode will not do: the server never times out a client that freezes in the middle of a pipeline.
"""

import hashlib
import re
from functools import lru_cache
from typing import Any, get_args

import psycopg
from psycopg.adapt import Loader, Transformer

from abreast.errors import InvalidInput
from abreast.store import clock, postgres_url
from abreast.store.base import Row, Value, check_text
from abreast.store.pooled import BUSY_TIMEOUT_SECONDS, Connection, Mode, PooledStore

# Below the busy timeout, so that a frozen client loses the write lock before its waiters time out.
_IDLE_TIMEOUT_SECONDS = 20


class _NumericLoader(Loader):
    """A SUM of BIGINTs is NUMERIC here, and an integer in SQLite."""

    def load(self, data: Any) -> int | float:
        return float(bytes(data)) if b"." in bytes(data) else int(bytes(data))


@lru_cache(maxsize=1024)
def _as_format(sql: str) -> bytes:
    """With `%s` for each `?` that is outside strings and comments."""
    return re.sub(r"'[^']*'|--.*|(\?)", lambda at: "%s" if at[1] else at[0], sql.replace("%", "%%")).encode()


def _begin_statements(schema: str, mode: Mode) -> list[str]:
    if mode == "read":
        return ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", f'SET LOCAL search_path = "{schema}"']
    settings = {
        "search_path": schema,
        "synchronous_commit": "on" if mode == "write" else "off",
        "lock_timeout": f"{BUSY_TIMEOUT_SECONDS}s",
        "idle_in_transaction_session_timeout": f"{_IDLE_TIMEOUT_SECONDS}s",
    }
    lock_id = int.from_bytes(hashlib.sha256(f"abreast {schema}".encode()).digest()[:7])
    return [
        # Only under READ COMMITTED do the statements after the lock see what its last holder wrote.
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        *(f"SET LOCAL {name} = '{value}'" for name, value in settings.items()),
        f"SELECT pg_advisory_xact_lock({lock_id})",
    ]


class _Connection(Connection):
    wall_sql = "CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS BIGINT)"

    def __init__(self, settings: dict[str, Any], schema: str):
        self._settings = settings
        self._schema = schema
        self._changed = False
        self._pending: list[bytes] = []
        self._begin_statements = {mode: _begin_statements(schema, mode) for mode in get_args(Mode)}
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
        self._database.adapters.register_loader("numeric", _NumericLoader)
        self._cursor: psycopg.ClientCursor[Row] = psycopg.ClientCursor(self._database)
        self._transformer = Transformer(self._database)
        self._failed = False

    def execute(self, sql: str, *values: Value) -> int:
        self._run(self._bind(sql, values))
        return max(self._cursor.rowcount, 0)

    def all(self, sql: str, *values: Value) -> list[Row]:
        self._run(self._bind(sql, values))
        return self._cursor.fetchall() if self._cursor.rownumber is not None else []

    def submit(self, sql: str, *values: Value) -> None:
        self._pending.append(self._bind(sql, values))
        self._changed = True

    def _bind(self, sql: str, values: tuple[Value, ...]) -> bytes:
        check_text(values)
        return _as_format(sql) % tuple(map(self._literal, values))

    def _literal(self, value: Value) -> bytes:
        if isinstance(value, int):
            return b"'%d'::int8" % value  # As in SQLite, arithmetic on small integers must not overflow.
        return b"NULL" if value is None else bytes(self._transformer.as_literal(value))

    def _run(self, *statements: bytes) -> None:
        """Run the pending statements and these in one round trip. The cursor ends on the last result."""
        if self._failed:
            # The caller has caught an error. COMMIT would now roll back, and report success.
            raise psycopg.ProgrammingError("a statement failed, so its transaction cannot go on")
        self._failed = True
        query, self._pending = b"\n;".join([*self._pending, *statements]), []
        try:
            self._cursor.execute(query)
        except psycopg.errors.ProgramLimitExceeded:
            raise InvalidInput(
                "A name is too long for PostgreSQL to index. Use one under 2,000 bytes."
            ) from None
        while self._cursor.nextset():
            pass
        if self._cursor.rowcount > 0 and not (self._cursor.statusmessage or "").startswith("SELECT"):
            self._changed = True
        self._failed = False

    def script(self, sql: str) -> None:
        # IF NOT EXISTS would need the right to create schemas, even where there is one already.
        if not self.one("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
            self.execute(f'CREATE SCHEMA "{self._schema}"')
        # Text sorts by its bytes, as in SQLite, whatever the database's locale.
        self._run(re.sub(r"\bTEXT\b", 'TEXT COLLATE "C"', sql).encode())

    def tables(self) -> set[str]:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = ?"
        return {name for (name,) in self.all(sql, self._schema)}

    def begin(self, mode: Mode, first_query: str) -> Row:
        self._changed = False
        statements = [sql.encode() for sql in (*self._begin_statements[mode], first_query)]
        try:
            self._run(*statements)
        except psycopg.Error:
            if not self._database.closed:
                raise
            # The connection died while it was idle. Nothing has been done yet, so start again.
            self._connect()
            self._run(*statements)
        return self._cursor.fetchall()[0]

    def has_changes(self) -> bool:
        return self._changed

    def commit(self, reading: clock.Reading | None) -> None:
        if reading:
            clock.save(self, reading)
        self._run(b"COMMIT")

    def rollback(self) -> bool:
        self._pending, self._failed = [], False
        try:
            self._run(b"ROLLBACK")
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
            psycopg.errors.ReadOnlySqlTransaction,  # A standby, or a primary that has just become one.
        )
        return isinstance(error, (psycopg.OperationalError, *outages))
