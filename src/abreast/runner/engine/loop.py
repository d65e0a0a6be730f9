"""The runner's loop. It starts whatever the state allows, until nothing more can be done."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

from abreast.errors import AbreastError, StoreUnavailable
from abreast.plan.waves import waves
from abreast.runner.attempt import agent, clearing
from abreast.runner.checks.verifier import Verifier
from abreast.runner.engine import checkout_watch, judge, merge_queue, recovery
from abreast.runner.engine.monitor import Monitor
from abreast.runner.engine.owner import OwnedRun, Stopped
from abreast.runner.execution.clean_room import CleanRoom
from abreast.runner.state import schedule, transitions
from abreast.runner.state.records import IN_QUEUE, WITH_AGENT, Failure, RunState

_TICK_SECONDS = 0.1
_GATHER_SECONDS = 1.0
"""How long a queue waits for siblings that may be about to end too. Their wave goes on meanwhile."""
_HEAD_START_SECONDS = 0.3
"""How long the check of the base lets units prepare first. It has all the time that they then work."""


def drive(run: OwnedRun) -> None:
    """Run a new or a resumed run to its end, or until `run.stopping` is set."""
    repos = list(run.ledger.state.repos)
    try:
        checkout_watch.note(run)
        # Before any agent starts, since one may point an install at its worktree.
        installs = [run.editables[repo] for repo in repos]
        with ExitStack() as rooms:
            verifiers = [Verifier(run, repo, rooms.enter_context(CleanRoom(run, repo))) for repo in repos]
            _Loop(run, verifiers).until_idle()
        with suppress(Stopped):
            if not run.stopping.is_set():
                judge.judge(run)
        for install in installs:
            for sentence in install.repointed():
                run.ledger.warn(sentence)
        recovery.end(run)
    except (OSError, StoreUnavailable) as error:
        raise AbreastError(
            f"The run can't go on: {_cause(error)} The units' work is in their worktrees and on the branches"
            f" abreast/{run.id}-*. Put that right, then run `abreast resume`."
        ) from None


class _Loop:
    """A thread for each unit that has an agent, and one for each repository's queue."""

    def __init__(self, run: OwnedRun, verifiers: list[Verifier]) -> None:
        self._run, self._verifiers = run, verifiers
        self._liaison = Monitor(run)
        self._waves = waves(run.plan)
        self._busy: dict[str, threading.Thread] = {}
        """By label, or by the path of a repository."""
        self._ended: list[str] = []
        self._to_clear: set[str] = {label for label, unit in run.ledger.state.units.items() if unit.worktree}
        self._queued_at: dict[str, float] = {}
        self._head_start_ends = time.monotonic() + _HEAD_START_SECONDS
        self._failure: BaseException | None = None

    def until_idle(self) -> None:
        run = self._run
        try:
            while self._advance():
                run.ledger.changed.wait(_TICK_SECONDS)
        except BaseException:
            run.stopping.set()
            raise
        finally:
            for thread in self._busy.values():
                thread.join()
        if self._failure:
            raise self._failure
        self._liaison.retire_all()

    def _advance(self) -> bool:
        """Whether anything is still going on."""
        run = self._run
        run.ledger.changed.clear()
        while self._ended:
            self._busy.pop(self._ended.pop()).join()
        state = run.ledger.state
        self._liaison.attend(state)
        if not run.should_stop():
            self._start_units(state)
            for verifier in self._verifiers:
                if verifier.repo not in self._busy:
                    self._start_queue(verifier, run.ledger.state)
        return bool(self._busy) or run.ledger.changed.is_set()

    def _start_units(self, state: RunState) -> None:
        run = self._run
        starting = [label for label in schedule.to_start(state, self._waves) if label not in self._busy]
        for label in starting:
            for holder in state.units[label].waits_for:
                # It waits too, and would hold its locks for ever.
                self._liaison.retire(holder, "waiting")
        with run.ledger.together():
            for label in starting:
                run.ledger.update_unit(label, phase="preparing")
        for label, record in run.ledger.state.units.items():
            if record.phase in WITH_AGENT and label not in self._busy:
                self._to_clear.add(label)
                work = partial(agent.carry_out, run, self._liaison, label)
                self._spawn(label, work, partial(self._block_unit, label))

    def _start_queue(self, verifier: Verifier, state: RunState) -> None:
        run, repo = self._run, state.repos[verifier.repo]
        here = [record for label, record in state.units.items() if run.unit(label).repo == repo.repo]
        queued = [record for record in here if record.phase in IN_QUEUE]
        done = [r.label for r in here if r.phase == "done" and r.label in self._to_clear]
        block = partial(self._block_repository, verifier)
        if repo.failure:
            for record in queued:
                failure = repo.failure
                transitions.block(
                    run, record.label, Failure(failure.reason, failure.why, failure.log, None, "queued")
                )
        elif not repo.checked:
            if time.monotonic() > self._head_start_ends or all(r.phase != "preparing" for r in here):
                self._spawn(repo.repo, partial(merge_queue.check_base, verifier), block)
        elif done:
            self._to_clear.difference_update(done)
            self._spawn(repo.repo, partial(self._clear, verifier, done), block)
        elif queued and self._has_gathered([r.label for r in queued], {record.phase for record in here}):
            queued.sort(key=lambda record: record.attempts[-1].ended_at or 0)
            with run.ledger.together():
                for record in queued:
                    self._queued_at.pop(record.label, None)
                    run.ledger.update_unit(record.label, "is being verified", phase="verifying")
            units = [run.unit(record.label) for record in queued]
            self._spawn(repo.repo, partial(merge_queue.work_off, verifier, units), block)

    def _has_gathered(self, queued: list[str], phases: set[str]) -> bool:
        now = time.monotonic()
        latest = max(self._queued_at.setdefault(label, now) for label in queued)
        return "saving" not in phases and (
            now - latest > _GATHER_SECONDS or not phases & {"preparing", "working"}
        )

    def _clear(self, verifier: Verifier, labels: list[str]) -> None:
        def clear(label: str) -> None:
            try:
                clearing.clear_away(self._run, label, verifier.room.path)
            except (AbreastError, OSError) as error:
                self._run.ledger.warn(f"The worktree of {label} could not be removed: {_cause(error)}")

        with ThreadPoolExecutor(thread_name_prefix="clearing") as pool:
            list(pool.map(clear, labels))

    def _spawn(self, key: str, work: Callable[[], None], on_fault: Callable[[str], None]) -> None:
        def guarded() -> None:
            try:
                try:
                    work()
                except StoreUnavailable:
                    raise
                except (AbreastError, OSError) as error:
                    on_fault(_cause(error))
            except Stopped:
                pass
            except BaseException as error:
                self._failure = self._failure or error
                self._run.stopping.set()
            finally:
                self._ended.append(key)
                self._run.ledger.changed.set()

        self._busy[key] = threading.Thread(target=guarded, name=key)
        self._busy[key].start()

    def _block_unit(self, label: str, cause: str) -> None:
        record = self._run.ledger.unit(label)
        places = " and ".join(filter(None, [record.worktree, record.branch]))
        why = f"{cause} Its work is in {places}." if record.attempts and places else cause
        has_result = record.phase in ("saving", "probing") and record.result
        transitions.block(
            self._run, label, Failure("machine", why, resume_at="saving" if has_result else "waiting")
        )

    def _block_repository(self, verifier: Verifier, cause: str) -> None:
        why = f"{cause} The units' work is on the branches abreast/{self._run.id}-*."
        merge_queue.block_repository(verifier, Failure("machine", why))


def _cause(error: Exception) -> str:
    return (error.message if isinstance(error, AbreastError) else str(error)).rstrip(".") + "."
