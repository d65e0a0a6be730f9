"""Several prepared statements in one round trip to PostgreSQL, through libpq's pipeline mode.

psycopg's own pipeline takes a cursor for each statement, which costs more than a round trip nearby.
"""

import hashlib
import select
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from abreast.errors import InvalidInput
from abreast.store.base import Row, Value

_MOST_PREPARED = 256
_BATCH_BYTES = 6_000
"""libpq starts to send at 8 KiB. The server would never time out a client that froze halfway through."""
_FRAMING_BYTES = 250


class Pipeline:
    def __init__(self, database: psycopg.Connection[Any]):
        self._libpq = database.pgconn
        self._converter = Transformer(database)
        self._prepared: dict[tuple[bytes, object], bytes] = {}
        self._held: list[tuple[bytes, Any, Any, Any]] = []
        self._held_bytes = 0
        self._is_sound = True
        """False once a round trip has failed or been interrupted. The connection must then be closed."""

    def add(self, sql: bytes, values: tuple[Value, ...] = ()) -> None:
        """Hold a statement for the next round trip."""
        dumped = self._converter.dump_sequence(values, [PyFormat.AUTO] * len(values))
        size = _FRAMING_BYTES + len(sql) + sum(map(len, filter(None, dumped)))
        if self._held and self._held_bytes + size > _BATCH_BYTES:
            self.send()
        self._held.append((sql, dumped, self._converter.types, self._converter.formats))
        self._held_bytes += size

    def drop(self) -> None:
        self._held, self._held_bytes = [], 0

    def send(self) -> PGresult:
        """Run what is held, and give the last result. After an error, the server skips the rest."""
        if not self._is_sound:
            raise psycopg.ProgrammingError("a statement failed, so its transaction cannot go on")
        self._is_sound = False
        self._libpq.enter_pipeline_mode()
        for statement in self._held:
            self._send_one(*statement)
        self.drop()
        self._libpq.pipeline_sync()
        last = self._receive()
        self._libpq.exit_pipeline_mode()
        self._is_sound = True
        return last

    def rows(self, result: PGresult) -> list[Row]:
        if not result.ntuples:
            return []
        self._converter.set_pgresult(result)
        return self._converter.load_rows(0, result.ntuples, tuple)

    def _send_one(self, sql: bytes, values: Any, types: Any, formats: Any) -> None:
        name = self._prepared.get((sql, types))
        if name is None:
            if len(self._prepared) >= _MOST_PREPARED:
                self._libpq.send_query_params(sql, values, types, formats)
                return
            # Named for its content, so that no pooler can make the name mean another statement.
            digest = hashlib.sha256(repr((sql, types)).encode()).hexdigest()
            name = self._prepared[sql, types] = f"abreast_{digest[:32]}".encode()
            self._libpq.send_prepare(name, sql, types)
        self._libpq.send_query_prepared(name, values, formats)

    def _receive(self) -> PGresult:
        results: list[PGresult] = []
        try:
            # Past any error, to learn whether the connection is still there.
            while (result := self._next_result()).status != ExecStatus.PIPELINE_SYNC:
                results.append(result)
        except psycopg.OperationalError:
            _raise_failure(results)  # A server that hangs up may have said why.
            raise
        _raise_failure(results)
        return results[-1]

    def _next_result(self) -> PGresult:
        while self._libpq.status == ConnStatus.OK:
            if self._libpq.is_busy():
                self._exchange()
            elif result := self._libpq.get_result():
                return result
        raise psycopg.OperationalError("the connection is lost")

    def _exchange(self) -> None:
        """Send more and receive more. The wait is Python's, so that a signal can end it."""
        socket = select.poll()
        socket.register(self._libpq.socket, select.POLLIN | (select.POLLOUT if self._libpq.flush() else 0))
        socket.poll()
        self._libpq.consume_input()


def _raise_failure(results: list[PGresult]) -> None:
    for result in results:
        if result.status != ExecStatus.FATAL_ERROR:
            continue
        if not result.error_field(DiagnosticField.SQLSTATE):
            # Not the server's, but libpq's own, about the connection.
            raise psycopg.OperationalError(result.error_message.decode(errors="replace"))
        error = psycopg.errors.error_from_result(result)
        if isinstance(error, psycopg.errors.ProgramLimitExceeded):
            raise InvalidInput("A name is too long for PostgreSQL to index. Use one under 2,000 bytes.")
        raise error
