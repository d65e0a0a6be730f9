"""A run's view of its cluster: it connects when first needed, follows the workers, and runs jobs there."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from pathlib import Path
from typing import Any

from abreast.errors import AbreastError
from abreast.plan.model import Plan
from abreast.runner.cluster import preflight
from abreast.runner.cluster.connection import Connection, Unreachable
from abreast.runner.cluster.job import Job, NotStarted
from abreast.runner.cluster.placement import Placement, Request, Worker
from abreast.runner.cluster.protocol import Call, Capabilities, ConnectionLost
from abreast.runner.execution.executor import Sink, Stopped
from abreast.runner.state.events import Noticed, Warned

_POLL_SECONDS = 1
_WAIT_SECONDS = 0.25
_NO_WORKER_SECONDS = 60
"""How long a job waits for a scheduler, or for a worker that can do it, before its unit is blocked."""
_COLLECT_SECONDS = 30
_FIRST_ANSWER_SECONDS = 10
"""How long a job waits for the worker that it prefers to answer its first probe."""


class Cluster:
    def __init__(
        self, run: str, folder: Path, plan: Plan, sink: Sink, late_handler: Callable[[str], Any]
    ) -> None:
        """`late_handler` takes a worker's address, and makes the handler for what lost jobs left there."""
        assert plan.workers
        self.address, self._run, self._folder, self._sink = plan.workers, run, folder, sink
        self._probe, self._late_handler = preflight.probe_for(plan, run), late_handler
        self._placement = Placement()
        self._connection: Connection | None = None
        self._jobs: dict[str, Job] = {}
        self._listed: dict[str, Any] = {}
        self._expected_until: dict[str, float] = {}
        self._capabilities: dict[str, Capabilities] = {}
        self._probing: dict[str, threading.Thread] = {}
        self._problem = ""
        self._watcher: threading.Thread | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()

    def follow(self, plan: Plan) -> None:
        """Added units may need other agents."""
        if (probe := preflight.probe_for(plan, self._run)).agents != self._probe.agents:
            with self._lock:
                self._probe, self._capabilities, self._expected_until = probe, {}, {}

    def run(self, request: Request, handler: Any, should_stop: Callable[[], bool]) -> Any:
        """Runs one job. If it is lost after it began, raises ConnectionLost once it must have ended."""
        while True:
            own = Request(request.needs, request.preferred, request.is_gate)
            self._placement.request(own)
            try:
                worker = handler.worker = self._await_slot(own, should_stop).address
                return self._run_on(own, handler, should_stop)
            except (NotStarted, Unreachable):
                if not own.worker:
                    raise
                self._suspend(own.worker.address)
            except ConnectionLost:
                self._suspend(worker)
                raise
            except (AbreastError, OSError):
                if own.worker:
                    self._suspend(own.worker.address)  # The next probe collects what the job left.
                raise
            finally:
                self._placement.release(own)

    def release(self, prefix: str, workers: set[str]) -> None:
        if (connection := self._connection) and (present := list(workers & self._listed.keys())):
            connection.clean_up(present, "release", prefix)

    def close(self) -> None:
        self._closed.set()
        deadline = time.monotonic() + _COLLECT_SECONDS
        for worker, thread in list(self._probing.items()):
            if worker in self._capabilities:  # It has been probed, so the thread is collecting late work.
                thread.join(max(0, deadline - time.monotonic()))
        if connection := self._connection:
            if (workers := list(self._listed)) and not connection.is_broken:
                connection.clean_up(workers, "leave", self._run)
            connection.close()

    def _await_slot(self, request: Request, should_stop: Callable[[], bool]) -> Worker:
        with self._lock:
            self._watcher = self._watcher or self._start(self._watch)
        since = time.monotonic()
        while not request.granted.wait(_WAIT_SECONDS):
            if should_stop():
                raise Stopped
            if not (why := preflight.why_no_worker(self._placement.workers.values(), request.needs)):
                since = time.monotonic()
            elif time.monotonic() - since > _NO_WORKER_SECONDS:
                raise Unreachable(
                    f"{self._problem or f'The cluster at {self.address} {why}'} Then run `abreast resume`,"
                    " with `--workers ADDRESS` for another cluster or `--workers none` for this machine."
                )
        assert request.worker
        return request.worker

    def _run_on(self, request: Request, handler: Any, should_stop: Callable[[], bool]) -> Any:
        worker, connection = request.worker, self._connection
        if not (worker and connection) or connection.is_broken:
            raise NotStarted

        def can_start() -> bool:
            if task.status == "error":
                raise AbreastError(f"Dask could not run a job on {worker.address}: {task.exception(5)!r}.")
            return worker.address in self._listed and not connection.is_broken

        with self._job(connection, handler) as job:
            task = connection.submit(job.id, worker.address, has_resource=worker.has_resource)
            job.callback(task.release)  # Or Dask would run it again when its worker goes.
            return job.serve(should_stop, can_start)

    def _job(self, connection: Connection, handler: Any) -> Job:
        job = Job(connection, handler, self._folder)
        self._jobs[job.id] = job
        job.callback(self._jobs.pop, job.id)
        return job

    def _dispatch(self, call: Call) -> None:
        # An abandoned job gets no answer, so its lease expires.
        if job := self._jobs.get(call.job):
            job.receive(call)

    def _suspend(self, worker: str) -> None:
        """No more jobs until it answers a probe, since the scheduler lists a silent worker for minutes."""
        self._capabilities.pop(worker, None)
        self._publish()

    def _publish(self) -> None:
        with self._lock:
            workers, expected, now = {}, set(), time.monotonic()
            # A worker that left the list is expected anew when it is back.
            earlier, self._expected_until = self._expected_until, {}
            for address, info in self._listed.items():
                self._expected_until[address] = earlier.get(address, now + _FIRST_ANSWER_SECONDS)
                if capabilities := self._capabilities.get(address):
                    workers[address] = Worker.of(address, info, capabilities)
                elif now < self._expected_until[address]:
                    expected.add(address)
            self._placement.update(workers, expected)

    def _watch(self) -> None:
        while not self._closed.is_set():
            try:
                self._poll()
                self._problem = ""
            except AbreastError as error:
                if not self._problem and not self._closed.is_set():
                    self._sink.record(Noticed(f"waits for the cluster. {error.message}"))
                self._problem, self._listed, self._capabilities = error.message, {}, {}
            self._publish()
            self._closed.wait(_POLL_SECONDS)

    def _poll(self) -> None:
        if not (connection := self._connection) or connection.is_broken:
            self._listed, self._capabilities, self._connection = {}, {}, None
            self._publish()
            if connection:
                connection.close()
            connection = Connection(self.address)
            if self._closed.is_set():
                return connection.close()
            self._connection = connection
            connection.listen(self._dispatch)
        self._listed = connection.workers()
        for worker in self._capabilities.keys() - self._listed.keys():
            self._capabilities.pop(worker, None)
        self._probing = {worker: thread for worker, thread in self._probing.items() if thread.is_alive()}
        for worker in self._listed.keys() - self._capabilities.keys() - self._probing.keys():
            self._probing[worker] = self._start(self._probe_worker, connection, worker)
        return None

    def _probe_worker(self, connection: Connection, worker: str) -> None:
        with suppress(Unreachable):
            capabilities = connection.capabilities(worker, probe := self._probe)
            if probe is self._probe:
                self._capabilities[worker] = capabilities
                self._publish()
            for left_by in set(capabilities.leftovers) - self._jobs.keys():
                self._collect(connection, worker, left_by)

    def _collect(self, connection: Connection, worker: str, left_by: str) -> None:
        try:
            with self._job(connection, self._late_handler(worker)) as job:
                connection.collect(job.id, worker, self._run, left_by)
                job.serve(lambda: False)
        except (ConnectionLost, Unreachable):
            self._suspend(worker)
        except (AbreastError, OSError) as error:
            self._sink.record(Warned(f"What a lost attempt left on {worker} stays there: {error}"))

    def _start(self, work: Callable[..., None], *arguments: object) -> threading.Thread:
        thread = threading.Thread(
            target=copy_context().run, args=[work, *arguments], name="cluster", daemon=True
        )
        thread.start()
        return thread
