"""Verifies several units at once, each on top of those before it, as if they had merged.

Only the first in line is ever judged. When one turns red, those behind it start again without it.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from abreast.runner.checks import verification
from abreast.runner.engine import merge_queue, sandbox_choice
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution.executor import Lane, Stopped
from abreast.runner.state import events as ev
from abreast.runner.state.records import Failure, PendingMerge, RunState, Verdict
from abreast.runner.state.transitions import transition

_TICK_SECONDS = 0.1
_Result = TypeVar("_Result")


@dataclass
class _Speculation:
    """One unit on one guess at what merges before it."""

    label: str
    state: RunState
    """The run as it would be then."""
    commit: str
    """The guessed tip with the unit's work on it. Just that tip, if the work adds nothing or conflicts."""
    verdict: Future[Verdict]
    has_been_red: bool = False
    is_built_on: bool = True
    """Whether those behind it have its work."""

    @property
    def parent(self) -> str:
        return self.state.repos[self.state.plan.unit(self.label).repo].tip

    @property
    def commits(self) -> dict[str, str | None]:
        return {self.label: None if self.commit == self.parent else self.commit}

    @property
    def looks_mergeable(self) -> bool:
        """One that must go to a reviewer first does not, however green."""
        if not self.state.may_merge(self.label):
            return False
        if not self.verdict.done():
            return not self.has_been_red
        return not (self.verdict.exception() or self.verdict.result().failure)


class Pipeline:
    """For one repository. The loop feeds it units, and requeues any that it has left when it ends."""

    def __init__(self, run: OwnedRun, repo: str) -> None:
        self._run, self._repo, self._size = run, repo, run.plan.limits.verifiers
        self._waiting: deque[str] = deque()
        self._line: list[_Speculation] = []
        self._side_jobs: list[Future[None]] = []
        """For candidates, which are judged on their own base. Nothing is built on those."""
        self._lanes: dict[int, Future[Any]] = {}
        self._changed = threading.Event()

    def feed(self, labels: Sequence[str]) -> None:
        if labels:
            self._waiting.extend(labels)
            self._changed.set()

    def work(self) -> None:
        try:
            with ThreadPoolExecutor(self._size, thread_name_prefix="lane") as self._pool:
                try:
                    while self._waiting or self._line or self._side_jobs:
                        self._advance()
                        self._changed.wait(_TICK_SECONDS)
                finally:
                    self._run.cancelled.update(map(self._task, self._lanes))
        finally:
            self._run.cancelled.difference_update(map(self._task, self._lanes))

    def _advance(self) -> None:
        self._changed.clear()
        if self._run.should_stop(self._repo) or self._run.state.repos[self._repo].failure:
            raise Stopped
        for job in [job for job in self._side_jobs if job.done()]:
            self._side_jobs.remove(job)
            job.result()
        self._correct_guesses()
        if self._line and self._line[0].verdict.done():
            self._conclude(self._line[0])
            self._changed.set()
        elif self._waiting and (lane := self._free_lane()):
            self._start(self._waiting.popleft(), lane)
            self._changed.set()

    def _correct_guesses(self) -> None:
        """Once a unit turns red, or green after all, those behind it are on the wrong commit."""
        for place, each in enumerate(self._line):
            if (looks_mergeable := each.looks_mergeable) != each.is_built_on:
                each.is_built_on = looks_mergeable
                self._restart_from(place + 1)
                return

    def _restart_from(self, place: int) -> None:
        """Stops verifying the units from this place on, and puts them back at the front of the queue."""
        self._line, restarted = self._line[:place], self._line[place:]
        self._waiting.extendleft(each.label for each in reversed(restarted))
        verdicts = [each.verdict for each in restarted]
        self._run.cancelled.update(self._task(lane) for lane, job in self._lanes.items() if job in verdicts)

    def _conclude(self, first: _Speculation) -> None:
        run, mode = self._run, first.state.run.sandbox
        # Whatever made the guess wrong, its verdict is of a commit that must not merge.
        if first.parent != run.state.repos[self._repo].tip:
            self._restart_from(0)
            return
        verdict = first.verdict.result()
        unit = run.plan.unit(first.label)
        if verdict.failure and sandbox_choice.is_turned_off_for(run, unit, verdict.failure, mode):
            self._restart_from(0)
            return
        merge_queue.conclude(run, self._repo, first.commits, first.commit, verdict)
        self._line.pop(0)
        if first.is_built_on != (run.state.units[first.label].phase == "done"):
            self._restart_from(0)

    def _free_lane(self) -> int | None:
        for lane in range(1, self._size + 1):
            if lane not in self._lanes or self._lanes[lane].done():
                self._run.cancelled.discard(self._task(lane))
                return lane
        return None

    def _start(self, label: str, lane: int) -> None:
        run = self._run
        if run.plan.unit(label).candidate_of or run.state.is_undecided(label):
            job = partial(merge_queue.verify, run, self._repo, [label], lane)
            self._side_jobs.append(self._in_lane(lane, job))
            return
        built = merge_queue.on_top(run, label, self._guess().repos[self._repo].tip, lane)
        state, verdict = self._guess(), Future[Verdict]()
        if isinstance(built, Failure):
            verdict.set_result(Verdict(failure=built))
            self._line.append(
                _Speculation(label, state, state.repos[self._repo].tip, verdict, is_built_on=False)
            )
            return
        new, verifier = (
            _Speculation(label, state, built, verdict, is_built_on=state.may_merge(label)),
            run.verifier(self._repo, state=state, lane=lane),
        )

        def note_red(commit: str | None) -> None:
            new.has_been_red |= commit == built
            self._changed.set()

        verifier.on_red = note_red
        new.verdict = self._in_lane(lane, partial(verification.verify_batch, verifier, new.commits, built))
        self._line.append(new)

    def _guess(self) -> RunState:
        """The run once all in line that look green have merged."""
        state = self._run.state
        for each in self._line:
            if each.is_built_on:
                state, _ = transition(state, ev.Passed(self._repo, PendingMerge(each.commit, each.commits)))
                state, _ = transition(state, ev.Merged(self._repo))
        return state

    def _in_lane(self, lane: int, work: Callable[[], _Result]) -> Future[_Result]:
        # The context carries the locks that the run's child processes inherit.
        self._lanes[lane] = job = self._pool.submit(copy_context().run, work)
        job.add_done_callback(lambda _: self._changed.set())
        return job

    def _task(self, lane: int) -> Lane:
        return Lane(self._repo, lane)
