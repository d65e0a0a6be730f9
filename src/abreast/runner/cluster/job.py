"""The runner's side of one job: it answers the job's calls, until the last or until they stop coming."""

import queue
import secrets
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

from abreast.errors import AbreastError
from abreast.runner.cluster.connection import Connection
from abreast.runner.cluster.protocol import CHUNK_BYTES, TIMEOUT_SECONDS, Answer, Call, ConnectionLost
from abreast.runner.execution.executor import Stopped
from abreast.text import one_line

_POLL_SECONDS = 0.1


class NotStarted(ConnectionLost):
    """The job never got its spec, and now never will, so it is safe to submit again."""


class Job(ExitStack):
    """Calls go to the public methods of `handler`, in the thread that calls `serve`."""

    def __init__(self, connection: Connection, handler: Any, folder: Path) -> None:
        super().__init__()
        self.id = f"abreast-{secrets.token_hex(12)}"
        self._connection, self._handler, self._folder = connection, handler, folder
        self._answers = connection.queue(self.id)
        self._calls: queue.SimpleQueue[Call] = queue.SimpleQueue()
        self._instance: str | None = None
        self._last_heard = time.monotonic()
        self._is_stopped = self._is_closed = self._is_finished = False
        self._transfers: dict[int, IO[bytes]] = {}
        self._waits: dict[int, threading.Event] = {}
        self.callback(self._close)

    def receive(self, call: Call) -> None:
        """On the connection's thread, so that a slow call never delays a heartbeat's answer."""
        self._instance = self._instance or call.instance
        if call.instance != self._instance:
            self._is_closed = True  # Dask has started the task again, so it has lost the first.
        if self._is_closed:
            return
        self._last_heard = time.monotonic()
        if call.method == "heartbeat":
            self._answer(call, self._is_stopped)
        else:
            self._calls.put(call)

    def serve(self, should_stop: Callable[[], bool], can_start: Callable[[], bool] = lambda: True) -> Any:
        has_begun, looked = False, 0.0
        while True:
            if time.monotonic() - looked >= _POLL_SECONDS:
                self._is_stopped, looked = self._is_stopped or should_stop(), time.monotonic()
            if self._is_stopped and not has_begun:
                raise Stopped
            try:
                call = self._calls.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if time.monotonic() - self._last_heard > TIMEOUT_SECONDS or not (has_begun or can_start()):
                    raise ConnectionLost if has_begun else NotStarted from None
                continue
            has_begun = True
            if call.method != "finish":
                self._handle(call)
                continue
            self._is_finished = True
            if isinstance(result := call.arguments[0], Exception):
                raise result
            return result

    def _handle(self, call: Call) -> None:
        match call.method, call.arguments:
            case "chunk", (transfer, data):
                self._file(transfer).write(data)
                self._answer(call, None)
            case "last_chunk", (transfer, data, method, arguments):
                with self._file(transfer) as file:
                    file.write(data)
                    self._answer(call, self._method(method)(file, *arguments))
                del self._transfers[transfer]
            case "download", (transfer, method, arguments):
                self._method(method)(self._file(transfer), *arguments)
                self._file(transfer).seek(0)
                self._send_chunk(call, transfer)
            case "next_chunk", (transfer,):
                self._send_chunk(call, transfer)
            case "bus", _:
                # It may wait for a lock.
                self._waits[call.number] = threading.Event()
                threading.Thread(target=self._call_bus, args=[call], daemon=True).start()
            case "cancel", (number,):
                self._waits.get(number, threading.Event()).set()
            case method, arguments:
                self._answer(call, self._method(method)(*arguments))

    def _method(self, name: str) -> Any:
        if name.startswith("_") or not callable(method := getattr(self._handler, name, None)):
            raise AbreastError(f"A worker asked for {one_line(name, 60)!r}, which its job may not call.")
        return method

    def _file(self, transfer: int) -> IO[bytes]:
        if transfer not in self._transfers:
            self._transfers[transfer] = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        return self._transfers[transfer]

    def _send_chunk(self, call: Call, transfer: int) -> None:
        if len(data := self._file(transfer).read(CHUNK_BYTES)) < CHUNK_BYTES:
            self._transfers.pop(transfer).close()
        self._answer(call, data, "chunk" if transfer in self._transfers else "last_chunk")

    def _call_bus(self, call: Call) -> None:
        try:
            self._answer(call, self._handler.bus(*call.arguments, self._waits[call.number]))
        except Exception as error:
            if not isinstance(error, AbreastError):
                error = AbreastError(f"The run's bus could not do that: {one_line(repr(error))}")
            plain = AbreastError(error.message, code=error.code, details=error.details)
            plain.exit_code = error.exit_code
            self._answer(call, plain, "error")
        finally:
            del self._waits[call.number]

    def _answer(self, call: Call, value: Any, kind: Any = "value") -> None:
        if not self._is_closed:
            self._connection.answer(
                self._answers, Answer(call.instance, call.number, kind, value), self._stop_answering
            )

    def _stop_answering(self) -> None:
        """An answer has gone missing. With no more heartbeats answered, the job's lease expires."""
        self._is_closed = True

    def _close(self) -> None:
        self._is_closed = True
        for wait in list(self._waits.values()):
            wait.set()
        for file in self._transfers.values():
            with suppress(OSError):
                file.close()
        self._connection.close_queue(self._answers, is_dropped=not self._is_finished)
