"""Which worker a job is pinned to. Dask would move or repeat a task that is free to go anywhere."""

import threading
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from abreast.runner.cluster.protocol import RESOURCE, Capabilities


class Needs(NamedTuple):
    agent: str | None = None
    lfs: bool = False
    sandbox: bool = False


class Worker(NamedTuple):
    address: str
    slots: int
    has_resource: bool
    capabilities: Capabilities
    load: int = 0
    """How many tasks it was running at the last poll, including those of other runs."""

    @classmethod
    def of(cls, address: str, info: Mapping[str, Any], capabilities: Capabilities) -> "Worker":
        """`info` is what the scheduler says of it."""
        declared, threads = info["resources"].get(RESOURCE), info["nthreads"]
        slots = threads if declared is None else min(int(declared), threads)
        load = info["metrics"].get("task_counts", {}).get("executing", 0)
        return cls(address, slots, declared is not None, capabilities, load)

    def why_unfit(self, needs: Needs) -> str:
        """Why it can't take such a job, or nothing."""
        capabilities = self.capabilities
        if capabilities.problem:
            return capabilities.problem
        if not self.slots:
            return f"It has no slots: its resource `{RESOURCE}` is 0."
        if needs.lfs and not capabilities.has_lfs:
            return "The repository uses Git LFS. Install git-lfs."
        if needs.sandbox and not capabilities.sandbox:
            return f"`sandbox: strict` needs a sandbox. {capabilities.why_no_sandbox}"
        return (
            capabilities.agents.get(needs.agent, "It has not been asked for that agent.")
            if needs.agent
            else ""
        )


@dataclass(eq=False)
class Request:
    needs: Needs
    preferred: str | None = None
    is_gate: bool = False
    worker: Worker | None = None
    granted: threading.Event = field(default_factory=threading.Event)


class Placement:
    """First come, first served, but gates go first: units wait for them, and hold no slot meanwhile."""

    def __init__(self) -> None:
        self.workers: dict[str, Worker] = {}
        self._expected: Collection[str] = ()
        self._waiting: list[Request] = []
        self._taken: Counter[str] = Counter()
        self._lock = threading.Lock()

    def update(self, workers: dict[str, Worker], expected: Collection[str] = ()) -> None:
        """`expected` workers are about to answer, so a job that prefers one of them waits."""
        with self._lock:
            self.workers, self._expected = workers, expected
            self._grant()

    def request(self, request: Request) -> None:
        with self._lock:
            self._waiting.append(request)
            self._grant()

    def release(self, request: Request) -> None:
        """Whether or not it has been granted."""
        with self._lock:
            if request.worker:
                self._taken[request.worker.address] -= 1
                self._grant()
            else:
                self._waiting.remove(request)

    def _grant(self) -> None:
        for request in sorted(self._waiting, key=lambda request: not request.is_gate):
            if request.preferred in self._expected:
                continue
            free = [worker for worker in self.workers.values() if self._taken[worker.address] < worker.slots]
            if not free:
                return
            if able := [worker for worker in free if not worker.why_unfit(request.needs)]:
                request.worker = min(able, key=lambda worker: self._rank(worker, request))
                self._taken[request.worker.address] += 1
                self._waiting.remove(request)
                request.granted.set()

    def _rank(self, worker: Worker, request: Request) -> tuple[bool, float, float]:
        share = self._taken[worker.address] / worker.slots
        return worker.address != request.preferred, share, worker.load / worker.slots
