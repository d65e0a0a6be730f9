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
from abreast.runner.cluster import needs
from abreast.runner.cluster.connection import Connection, Unreachable
from abreast.runner.cluster.job import Job, NotStarted
from abreast.runner.cluster.places import Places, Request, Worker
from abreast.runner.cluster.wire import Call, Lost, Report
from abreast.runner.execution.executor import Sink, Stopped
from abreast.runner.state.events import Noticed, Warned

_LOOK_SECONDS = 1
_WAIT_SECONDS = 0.25
_PATIENCE_SECONDS = 60
"""How long a job waits for a scheduler, or for a worker that can do it, before a person is asked."""
_COLLECT_SECONDS = 30


class Cluster:
    def __init__(
        self, run: str, folder: Path, plan: Plan, sink: Sink, late_desk: Callable[[str], Any]
    ) -> None:
        """`late_desk` makes the desk that takes what a lost job left on this worker."""
        assert plan.workers
        self.address, self._run, self._folder, self._sink = plan.workers, run, folder, sink
        self._question, self._late_desk = needs.question_for(plan, run), late_desk
        self._places = Places()
        self._connection: Connection | None = None
        self._jobs: dict[str, Job] = {}
        self._listed: dict[str, Any] = {}
        self._reports: dict[str, Report] = {}
        self._asking: dict[str, threading.Thread] = {}
        self._trouble = ""
        self._watcher: threading.Thread | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()

    def follow(self, plan: Plan) -> None:
        """Added units may need other agents."""
        if (question := needs.question_for(plan, self._run)).agents != self._question.agents:
            self._question, self._reports = question, {}

    def run(self, request: Request, desk: Any, should_stop: Callable[[], bool]) -> Any:
        """Raises Lost if the job had begun. It has then ended, wherever it is."""
        while True:
            own = Request(request.needs, request.preferred, request.is_gate)
            self._places.ask(own)
            try:
                worker = desk.worker = self._await_place(own, should_stop).address
                return self._run_on(own, desk, should_stop)
            except (NotStarted, Unreachable):
                if not own.worker:
                    raise
                self._doubt(own.worker.address)
            except Lost:
                self._doubt(worker)
                raise
            except AbreastError:
                if own.worker:
                    self._doubt(own.worker.address)  # So that what it has left is collected.
                raise
            finally:
                self._places.give_back(own)

    def release(self, rooms: str, workers: set[str]) -> None:
        if (connection := self._connection) and (present := list(workers & self._listed.keys())):
            connection.tidy(present, "release", rooms)

    def close(self) -> None:
        self._closed.set()
        deadline = time.monotonic() + _COLLECT_SECONDS
        for worker, thread in list(self._asking.items()):
            if worker in self._reports:  # It has answered, and is handing over what it had left.
                thread.join(max(0, deadline - time.monotonic()))
        if connection := self._connection:
            if (workers := list(self._listed)) and not connection.is_broken:
                connection.tidy(workers, "leave", self._run)
            connection.close()

    def _await_place(self, request: Request, should_stop: Callable[[], bool]) -> Worker:
        with self._lock:
            self._watcher = self._watcher or self._start(self._watch)
        since = time.monotonic()
        while not request.granted.wait(_WAIT_SECONDS):
            if should_stop():
                raise Stopped
            if not (why := needs.why_none(self._places.workers.values(), request.needs)):
                since = time.monotonic()
            elif time.monotonic() - since > _PATIENCE_SECONDS:
                raise Unreachable(
                    f"{self._trouble or f'The cluster at {self.address} {why}'} Then run `abreast resume`,"
                    " with `--workers ADDRESS` for another cluster or `--workers none` for this machine."
                )
        assert request.worker
        return request.worker

    def _run_on(self, request: Request, desk: Any, should_stop: Callable[[], bool]) -> Any:
        worker, connection = request.worker, self._connection
        if not (worker and connection) or connection.is_broken:
            raise NotStarted

        def can_start() -> bool:
            if task.status == "error":
                raise AbreastError(f"Dask could not run a job on {worker.address}: {task.exception(5)!r}.")
            return worker.address in self._listed and not connection.is_broken

        with self._job(connection, desk) as job:
            task = connection.submit(job.id, worker.address, is_declared=worker.is_declared)
            job.callback(task.release)  # Or Dask would run it again when its worker goes.
            return job.serve(should_stop, can_start)

    def _job(self, connection: Connection, desk: Any) -> Job:
        job = Job(connection, desk, self._folder)
        self._jobs[job.id] = job
        job.callback(self._jobs.pop, job.id)
        return job

    def _take(self, call: Call) -> None:
        # One that has been given up gets no answer, and so ends.
        if job := self._jobs.get(call.job):
            job.take(call)

    def _doubt(self, worker: str) -> None:
        """It gets no more work until it has answered again. The scheduler lists a silent one for minutes."""
        self._reports.pop(worker, None)
        self._publish()

    def _publish(self) -> None:
        with self._lock:
            reports = ((a, info, self._reports.get(a)) for a, info in self._listed.items())
            self._places.update({a: Worker.of(a, info, report) for a, info, report in reports if report})

    def _watch(self) -> None:
        while not self._closed.is_set():
            try:
                self._look()
                self._trouble = ""
            except AbreastError as error:
                if not self._trouble and not self._closed.is_set():
                    self._sink.record(Noticed(f"waits for the cluster. {error.message}"))
                self._trouble, self._listed, self._reports = error.message, {}, {}
            self._publish()
            self._closed.wait(_LOOK_SECONDS)

    def _look(self) -> None:
        if not (connection := self._connection) or connection.is_broken:
            self._listed, self._reports, self._connection = {}, {}, None
            self._publish()
            if connection:
                connection.close()
            connection = Connection(self.address)
            if self._closed.is_set():
                return connection.close()
            self._connection = connection
            connection.listen(self._take)
        self._listed = connection.workers()
        for worker in self._reports.keys() - self._listed.keys():
            self._reports.pop(worker, None)
        self._asking = {worker: thread for worker, thread in self._asking.items() if thread.is_alive()}
        for worker in self._listed.keys() - self._reports.keys() - self._asking.keys():
            self._asking[worker] = self._start(self._ask, connection, worker)
        return None

    def _ask(self, connection: Connection, worker: str) -> None:
        with suppress(Unreachable):
            report = connection.report(worker, question := self._question)
            if question is self._question:
                self._reports[worker] = report
                self._publish()
            for left_by in set(report.leftovers) - self._jobs.keys():
                self._collect(connection, worker, left_by)

    def _collect(self, connection: Connection, worker: str, left_by: str) -> None:
        try:
            with self._job(connection, self._late_desk(worker)) as job:
                connection.collect(job.id, worker, self._run, left_by)
                job.serve(lambda: False)
        except (Lost, Unreachable):
            self._doubt(worker)
        except (AbreastError, OSError) as error:
            self._sink.record(Warned(f"What a lost attempt left on {worker} stays there: {error}"))

    def _start(self, work: Callable[..., None], *arguments: object) -> threading.Thread:
        thread = threading.Thread(
            target=copy_context().run, args=[work, *arguments], name="cluster", daemon=True
        )
        thread.start()
        return thread
