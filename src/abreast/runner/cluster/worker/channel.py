"""A job's calls to its runner, over two of Dask's queues, and the lease without which it must end."""

import asyncio
import itertools
import pickle
import queue
import secrets
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import IO, Any, Self

from distributed import Queue

from abreast.runner.cluster.protocol import (
    CHUNK_BYTES,
    HEARTBEAT_SECONDS,
    LEASE_SECONDS,
    Answer,
    Call,
    ConnectionLost,
)

_POLL_SECONDS = 0.1


class Channel:
    """Any thread may call. Once it is lost it stays so, since the runner may have passed the work on."""

    def __init__(self, worker: Any, runner_queue: str, job: str) -> None:
        self.job, self.worker = job, str(worker.address)
        self._instance, self._loop = secrets.token_hex(8), worker.loop.asyncio_loop
        self._to_runner, self._from_runner = Queue(runner_queue, worker.client), Queue(job, worker.client)
        self._numbers = itertools.count(1)
        self._answers: dict[int, queue.SimpleQueue[Answer]] = {}
        self._heartbeats: dict[int, float] = {}
        """When each unanswered heartbeat was sent."""
        self._lease_end, self._is_stopped = time.monotonic() + LEASE_SECONDS, False

    def __enter__(self) -> Self:
        self._listening = self._start(self._listen())
        self._sending_heartbeats = self._start(self._send_heartbeats())
        return self

    def __exit__(self, *_: object) -> None:
        self._lease_end = 0
        self._start(self._close())

    @property
    def is_lost(self) -> bool:
        return time.monotonic() > self._lease_end

    def should_stop(self) -> bool:
        return self._is_stopped or self.is_lost

    def call(self, method: str, *arguments: Any, cancelled: threading.Event | None = None) -> Any:
        return self._ask(method, arguments, cancelled).value

    def finish(self, result: Any) -> None:
        """The last call, which gets no answer."""
        with suppress(TimeoutError):
            self._start(self._put(0, "finish", (result,))).result(LEASE_SECONDS)

    def upload(self, file: IO[bytes], method: str, *arguments: Any) -> None:
        """The runner's method gets the file as its first argument."""
        file.seek(0)
        transfer = next(self._numbers)
        while len(chunk := file.read(CHUNK_BYTES)) == CHUNK_BYTES:
            self.call("chunk", transfer, chunk)
        self.call("last_chunk", transfer, chunk, method, arguments)

    def download(self, into: IO[bytes], method: str, *arguments: Any) -> None:
        """The runner's method gets a file to write as its first argument."""
        transfer = next(self._numbers)
        answer = self._ask("download", (transfer, method, arguments))
        while into.write(answer.value) and answer.kind == "chunk":
            answer = self._ask("next_chunk", (transfer,))

    def _ask(
        self, method: str, arguments: tuple[Any, ...], cancelled: threading.Event | None = None
    ) -> Answer:
        answers = self._answers[number := next(self._numbers)] = queue.SimpleQueue()
        try:
            self._start(self._put(number, method, arguments))
            while not self.is_lost:
                with suppress(queue.Empty):
                    answer = answers.get(timeout=_POLL_SECONDS)
                    break
                if cancelled and cancelled.is_set():
                    self._start(self._put(0, "cancel", (number,)))
                    cancelled = None
            else:
                raise ConnectionLost
        finally:
            del self._answers[number]
        if answer.kind == "error":
            raise answer.value
        return answer

    def _start(self, work: Coroutine[Any, Any, None]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _put(self, number: int, method: str, arguments: tuple[Any, ...] = ()) -> None:
        try:
            if not self.is_lost:
                await self._to_runner.put(
                    pickle.dumps(Call(self.job, self._instance, number, method, arguments))
                )
        except Exception:  # Whatever Dask raises, this call may not have arrived.
            self._lease_end = 0

    async def _send_heartbeats(self) -> None:
        while not self.is_lost:
            self._heartbeats[number := next(self._numbers)] = time.monotonic()
            await self._put(number, "heartbeat")
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _listen(self) -> None:
        try:
            while (data := await self._from_runner.get()) and (
                answer := pickle.loads(data)
            ).kind != "dropped":
                if answer.instance != self._instance or self.is_lost:
                    break
                if sent := self._heartbeats.pop(answer.number, None):
                    self._lease_end = max(self._lease_end, sent + LEASE_SECONDS)
                    self._is_stopped |= answer.value
                elif answers := self._answers.get(answer.number):
                    answers.put(answer)
        except Exception:
            pass  # As in `_put`.
        self._lease_end = 0

    async def _close(self) -> None:
        self._sending_heartbeats.cancel()
        with suppress(Exception):
            # A `get` that is cancelled here would stay in the scheduler, so it gets an empty message.
            await asyncio.wait_for(self._from_runner.put(b""), LEASE_SECONDS)
            await asyncio.wait_for(asyncio.wrap_future(self._listening), LEASE_SECONDS)
        self._listening.cancel()
        with suppress(Exception):
            self._to_runner.close()
            self._from_runner.close()
