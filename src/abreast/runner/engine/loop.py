"""The runner's loop. It starts whatever the scheduler allows, until nothing more can be done."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial

from abreast.errors import AbreastError, StoreUnavailable
from abreast.runner.engine import checkout_watch, judge, merge_queue, recovery, units
from abreast.runner.engine.bus_link import BusLink
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution.executor import Stopped
from abreast.runner.state import events as ev
from abreast.runner.state import schedule
from abreast.runner.state.records import WITH_AGENT, Failure

_TICK_SECONDS = 0.1


def drive(run: OwnedRun) -> None:
    """Run a new or a resumed run to its end, or until `run.stopping` is set."""
    try:
        checkout_watch.note(run)
        # Before any agent starts, since one may point an install at its worktree.
        installs = [run.editables[repo] for repo in run.state.repos]
        with run.working():
            _Loop(run).until_idle()
        with suppress(Stopped):
            if not run.stopping.is_set():
                judge.judge(run)
        run.record(*(ev.Warned(sentence) for install in installs for sentence in install.repointed()))
        recovery.end(run)
    except (OSError, StoreUnavailable) as error:
        raise AbreastError(
            f"The run can't go on: {_cause(error)} The units' work is in their worktrees and on the branches"
            f" abreast/{run.id}-*. Fix that, then run `abreast resume`."
        ) from None


class _Loop:
    """A thread for each unit that has an agent, and one for each repository's queue."""

    def __init__(self, run: OwnedRun) -> None:
        self._run, self._bus, self._scheduler = run, BusLink(run), schedule.Scheduler(run.plan)
        self._busy: dict[str, threading.Thread] = {}
        """By label, or by the path of a repository."""
        self._ended: list[str] = []
        self._cleared: set[str] = set()
        self._queued_at: dict[str, float] = {}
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
        self._bus.keep_up(is_last=True)

    def _advance(self) -> bool:
        """Whether anything is still going on."""
        run = self._run
        run.ledger.changed.clear()
        while self._ended:
            self._busy.pop(self._ended.pop()).join()
        self._bus.keep_up()
        if not run.should_stop():
            self._start_units()
            for repo in run.state.repos.keys() - self._busy.keys():
                self._start_queue(repo)
        return bool(self._busy) or run.ledger.changed.is_set()

    def _start_units(self) -> None:
        run, state = self._run, self._run.state
        starts = [start for start in self._scheduler.ready(state) if start.label not in self._busy]
        for holder in {holder for start in starts for holder in state.units[start.label].waits_for}:
            # It waits too, and would hold its locks for ever.
            self._bus.unregister(holder, "waiting")
        run.record(*starts)
        for label, record in run.state.units.items():
            if record.phase in WITH_AGENT and label not in self._busy:
                self._cleared.discard(label)
                self._spawn(label, partial(units.advance, run, self._bus, label), self._block_unit)

    def _start_queue(self, repo: str) -> None:
        run, state = self._run, self._run.state
        done = [r.label for r in state.units_in(repo, "done") if r.candidate.worktree]
        queued, now = state.units_in(repo, "queued"), time.monotonic()
        waited = now - min((self._queued_at.setdefault(r.label, now) for r in queued), default=now)
        if state.repos[repo].failure:
            return
        if not state.repos[repo].checked:
            self._spawn(repo, partial(merge_queue.check_base, run, repo), self._block_repo)
        elif labels := [label for label in done if label not in self._cleared]:
            # Before the next batch, while the tree that verified them shows what their builds make.
            self._cleared.update(labels)
            self._spawn(repo, partial(self._clear, labels), self._block_repo)
        elif batch := schedule.batch(state, repo, waited):
            for label in batch:
                del self._queued_at[label]
            run.record(ev.BatchTaken(batch))
            self._spawn(repo, partial(merge_queue.work_off, run, repo, batch), self._block_repo)

    def _clear(self, labels: list[str]) -> None:
        def clear(label: str) -> None:
            try:
                self._run.executor.clear(self._run.spec(label))
            except (AbreastError, OSError) as error:
                self._run.record(ev.Warned(f"The worktree of {label} could not be removed: {_cause(error)}"))

        with ThreadPoolExecutor(thread_name_prefix="clearing") as pool:
            for clearing in [pool.submit(copy_context().run, clear, label) for label in labels]:
                clearing.result()

    def _spawn(self, key: str, work: Callable[[], None], on_fault: Callable[[str, str], None]) -> None:
        def guarded() -> None:
            try:
                try:
                    work()
                except StoreUnavailable:
                    raise
                except (AbreastError, OSError) as error:
                    on_fault(key, _cause(error))
            except Stopped:
                pass
            except BaseException as error:
                self._failure = self._failure or error
                self._run.stopping.set()
            finally:
                self._ended.append(key)
                self._run.ledger.changed.set()

        # The context carries the locks that the run's child processes inherit.
        self._busy[key] = threading.Thread(target=copy_context().run, args=[guarded], name=key)
        self._busy[key].start()

    def _block_unit(self, label: str, cause: str) -> None:
        record = self._run.state.units[label]
        places = " and ".join(filter(None, [record.candidate.worktree, record.candidate.branch]))
        why = f"{cause} Its work is in {places}." if record.attempts and places else cause
        has_result = record.phase not in ("preparing", "working") and record.result
        self._run.record(
            ev.Blocked(label, Failure("machine", why, resume_at="saving" if has_result else "waiting"))
        )

    def _block_repo(self, repo: str, cause: str) -> None:
        why = f"{cause} The units' work is on the branches abreast/{self._run.id}-*."
        self._run.record(ev.RepoBlocked(repo, Failure("machine", why)))


def _cause(error: Exception) -> str:
    return (error.message if isinstance(error, AbreastError) else str(error)).rstrip(".") + "."
