"""The runner's loop. It starts whatever the scheduler allows, until nothing more can be done."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial

from abreast import shortage
from abreast.errors import AbreastError, StoreUnavailable
from abreast.runner.engine import checkout_watch, judge, merge_queue, recovery, requests, units
from abreast.runner.engine.bus_link import BusLink
from abreast.runner.engine.faults import cause_of
from abreast.runner.engine.inbox import Inbox
from abreast.runner.engine.notifier import Notifier
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.engine.speculation import Pipeline
from abreast.runner.execution.executor import Stopped
from abreast.runner.state import events as ev
from abreast.runner.state import schedule
from abreast.runner.state.records import WITH_AGENT, Failure

_TICK_SECONDS = 0.1


def drive(run: OwnedRun, *, wait: bool = False) -> None:
    """Run a new or a resumed run to its end, or until it is stopped. With `wait`, a blocker is no end."""
    notifier, failure = Notifier(run), None
    try:
        checkout_watch.snapshot(run)
        # Before any agent starts, since one may point an install at its worktree.
        installs = [run.editables[repo] for repo in run.state.repos]
        with run.working(), Inbox(run) as inbox:
            _Loop(run, inbox, notifier, wait).until_idle()
        with suppress(Stopped):
            if not run.stopping.is_set():
                judge.judge(run)
        run.record(*(ev.Warned(sentence) for install in installs for sentence in install.repointed()))
        recovery.end(run)
    except (OSError, StoreUnavailable, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not shortage.is_lack_of_threads(error):
            raise
        failure = (
            f"The run can't continue: {cause_of(error)} The units' work is in their worktrees and on the"
            f" branches abreast/{run.id}-*. Fix that, then run `abreast resume`."
        )
        raise AbreastError(failure) from None
    finally:
        notifier.end(failure)


class _Loop:
    """A thread for each unit that has an agent, and one for each repository's queue."""

    def __init__(self, run: OwnedRun, inbox: Inbox, notifier: Notifier, waits: bool) -> None:
        self._run, self._bus, self._scheduler = run, BusLink(run), schedule.Scheduler(run.plan)
        self._busy: dict[str, threading.Thread] = {}
        """By label, or by the path of a repository."""
        self._ended: list[str] = []
        self._inbox, self._notifier, self._waits = inbox, notifier, waits
        self._waiting_for: list[str] | None = None
        self._cleared: set[str] = set()
        self._clearing: set[str] = set()
        self._pipelines: dict[str, Pipeline] = {}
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
        self._bus.poll(is_last=True)
        if not run.stopping.is_set():
            self._notifier.poll()

    def _advance(self) -> bool:
        """Whether anything is still going on, or to be waited for."""
        run = self._run
        run.ledger.changed.clear()
        while self._ended:
            self._busy.pop(key := self._ended.pop()).join()
            if self._pipelines.pop(key, None) or key in run.cancelled:
                run.cancelled.discard(key)
                run.record(*(ev.Requeued(record.label) for record in run.state.units_in(key, "verifying")))
        self._bus.poll()
        if run.should_stop():
            return bool(self._busy)
        self._notifier.poll()
        is_request_waiting = self._inbox.serve(self._cancel_conflicting)
        self._start_units()
        # A request waits for queues to end, so giving them more work would starve it.
        if not is_request_waiting:
            for repo in run.state.repos.keys() - self._busy.keys():
                self._start_queue(repo)
            for repo, pipeline in self._pipelines.items():
                pipeline.feed(self._take(schedule.waiting_line(run.state, repo, self._longest_wait(repo))))
        return bool(self._busy or is_request_waiting) or run.ledger.changed.is_set() or self._is_waiting()

    def _cancel_conflicting(self, request: ev.Request) -> bool:
        """Whether the request can apply now. If not, what is in its way is ending."""
        in_the_way = requests.conflicting_threads(self._run.state, request, self._busy.keys())
        self._run.cancelled |= in_the_way & self._run.state.repos.keys()
        is_clearing = any(label in self._clearing for label in requests.labels_of(self._run.state, request))
        return not in_the_way and not is_clearing

    def _is_waiting(self) -> bool:
        """With nothing at work: for a usage limit to end, or with `--wait` for the person."""
        state = self._run.state
        if any(record.wakes_at for record in self._scheduler.due(state)):
            return True
        unfinished = [label for label in state.units if not state.has_ended(label)]
        is_blocked = bool(unfinished) or any(repo.failure for repo in state.repos.values())
        if self._waits and is_blocked and unfinished != self._waiting_for:
            self._run.record(ev.Noticed("waits for you: decide with `abreast resume`, from any terminal"))
        self._waiting_for = unfinished
        return self._waits and is_blocked

    def _start_units(self) -> None:
        run, state = self._run, self._run.state
        if self._scheduler.plan is not state.plan:
            self._scheduler = schedule.Scheduler(state.plan)
        now = run.now() if any(record.wakes_at for record in state.units.values()) else 0
        starts = [start for start in self._scheduler.ready(state, now) if start.label not in self._busy]
        for holder in {holder for start in starts for holder in state.units[start.label].waits_for}:
            # The lock's holder is waiting too, so its locks are released to avoid a deadlock.
            self._bus.unregister(holder, "waiting")
        run.record(*starts)
        for label, record in run.state.units.items():
            if record.phase in WITH_AGENT and label not in self._busy:
                self._cleared.discard(label)
                self._spawn(label, partial(units.advance, run, self._bus, label))

    def _start_queue(self, repo: str) -> None:
        run, state = self._run, self._run.state
        done = [r.label for r in state.units_in(repo, "done") if r.changeset.worktree]
        # Read first, so that time spent on the base or a clean-up counts as waiting for siblings.
        waited = self._longest_wait(repo)
        if state.repos[repo].failure:
            return
        if not state.repos[repo].checked:
            self._spawn(repo, partial(merge_queue.check_base, run, repo))
        elif labels := [label for label in done if label not in self._cleared]:
            # Now, while the verify worktree still shows which files are build output.
            self._cleared.update(labels)
            self._clearing.update(labels)
            self._spawn(repo, partial(self._clear, labels))
        elif state.plan.limits.verifiers == 1:
            if batch := self._take(schedule.batch(run.state, repo, waited)):
                self._spawn(repo, partial(merge_queue.verify, run, repo, batch))
        elif line := self._take(schedule.waiting_line(run.state, repo, waited)):
            pipeline = self._pipelines[repo] = Pipeline(run, repo)
            pipeline.feed(line)
            self._spawn(repo, pipeline.work)

    def _longest_wait(self, repo: str) -> float:
        """In seconds. A unit's wait starts when this first sees it queued."""
        now, queued = time.monotonic(), self._run.state.units_in(repo, "queued")
        return now - min((self._queued_at.setdefault(r.label, now) for r in queued), default=now)

    def _take(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        """These queued units are `verifying` from here on."""
        if labels:
            for label in labels:
                self._queued_at.pop(label, None)
            self._run.record(ev.BatchTaken(labels))
        return labels

    def _clear(self, labels: list[str]) -> None:
        def clear(label: str) -> None:
            try:
                self._run.executor.clear(self._run.spec(label))
            except (AbreastError, OSError) as error:
                self._run.record(
                    ev.Warned(f"The worktree of {label} could not be removed: {cause_of(error)}")
                )
            finally:
                self._clearing.discard(label)

        with ThreadPoolExecutor(thread_name_prefix="clearing") as pool:
            for clearing in [pool.submit(copy_context().run, clear, label) for label in labels]:
                clearing.result()

    def _spawn(self, key: str, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                try:
                    work()
                except StoreUnavailable:
                    raise
                except (AbreastError, OSError) as error:
                    self._block_repo(
                        self._run.plan.unit(key).repo if key in self._run.state.units else key, error
                    )
            except Stopped:
                pass
            except BaseException as error:
                self._failure = self._failure or error
                self._run.stopping.set()
            finally:
                self._ended.append(key)
                self._run.ledger.changed.set()

        # The context carries the locks that the run's child processes inherit.
        thread = threading.Thread(target=copy_context().run, args=[guarded], name=key)
        thread.start()
        self._busy[key] = thread

    def _block_repo(self, repo: str, error: Exception) -> None:
        why = f"{cause_of(error)} The units' work is on the branches abreast/{self._run.id}-*."
        self._run.record(ev.RepoBlocked(repo, Failure("machine", why)))
