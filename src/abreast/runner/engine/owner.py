"""A run, as held by the one process that may change it."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from abreast import flock
from abreast.bus.supervision import agent_id_of
from abreast.errors import AbreastError, InvalidInput
from abreast.plan.model import Plan
from abreast.runner.attempt.local import LocalExecutor
from abreast.runner.checks.verifier import Memory, Verifier
from abreast.runner.execution.executor import AttemptSpec, Executor, RunInfo
from abreast.runner.execution.host import Editables, Host
from abreast.runner.state import runs
from abreast.runner.state.ledger import Ledger
from abreast.runner.state.records import RunRecord, RunState
from abreast.store import Store
from abreast.text import one_line


class RunIsLive(AbreastError):
    code = "run_is_live"
    exit_code = 2


def in_use(run_id: str) -> RunIsLive:
    return RunIsLive(
        f"Run {run_id} is in use by another abreast. Follow it with `abreast status --watch`,"
        " or end it with `abreast stop`."
    )


class OwnedRun:
    """It is also the `Sink` of its executor."""

    def __init__(self, store: Store, state: RunState, editables: Editables | None = None) -> None:
        self.store, self.id, self.folder = store, state.run.id, Path(state.run.folder)
        self.ledger = Ledger(store, state)
        self.record = self.ledger.record
        self.stopping = threading.Event()
        self.cancelled: set[str] = set()
        """The repositories whose verification is to end now."""
        self.use_plan(Editables(state.plan) if editables is None else editables)

    @property
    def state(self) -> RunState:
        return self.ledger.state

    @property
    def plan(self) -> Plan:
        return self.state.plan

    @property
    def info(self) -> RunInfo:
        return RunInfo(self.id, str(self.folder), self.plan, self.store.location)

    def use_plan(self, editables: Editables) -> None:
        """At the start, and when the plan has been corrected. No work may be under way."""
        self.editables = editables
        self.executor: Executor = LocalExecutor(Host(self.info, self, editables))
        self._memory: dict[str, Memory] = defaultdict(lambda: Memory(self.ledger))

    def spec(self, label: str) -> AttemptSpec:
        state = self.state
        repo = state.repos.get((unit := state.plan.unit(label)).repo)
        branch, tip = (repo.branch, repo.tip) if repo else (None, None)
        copies = repo.copies if repo else ()
        needs = (need for need in unit.needs if state.plan.unit(need).repo == unit.repo)
        needed = tuple(commit for need in needs for commit in state.units[need].commits[:1])
        return AttemptSpec(unit, state.units[label], branch, tip, needed, agent_id_of(self.id, label), copies)

    def verifier(self, repo: str) -> Verifier:
        return Verifier(self.state, repo, self.executor, self._memory[repo])

    def working(self) -> closing[Executor]:
        """Around all that may verify, so that no worktree of that is left."""
        return closing(self.executor)

    def should_stop(self, task: str | None = None) -> bool:
        """After a signal or `abreast stop`; or for one task, when a request needs it to end."""
        if runs.stop_flag(self.state.run).exists():
            self.stopping.set()
        record = self.state.units.get(task or "")
        is_halted = record and record.halt not in (None, "open")
        return self.stopping.is_set() or task in self.cancelled or bool(is_halted)

    def now(self) -> int:
        with self.store.read() as tx:
            return tx.now


@contextmanager
def locked(run: RunRecord) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(flock.held(runs.owner_lock(run), patience=0.5))
        except flock.Held:
            raise in_use(run.id) from None
        # Children share this second lock, so it is free only when all that a killed runner started has ended.
        try:
            stack.enter_context(flock.held(Path(run.folder, "jobs.lock"), patience=30, inherited=True))
        except flock.Held:
            raise RunIsLive(
                f"Something that run {run.id} started earlier has not ended: it holds {run.folder}/jobs.lock"
                " open. Try again when it has."
            ) from None
        yield


def local_record(store: Store, run_id: str) -> RunRecord:
    if runs.is_elsewhere(record := runs.record(store, run_id)):
        raise InvalidInput(f"Run {run_id} and its work are on {one_line(record.machine)}. Do this there.")
    return record


@contextmanager
def owning(store: Store, run_id: str) -> Iterator[OwnedRun]:
    """Raises RunIsLive if another process has the run."""
    with locked(local_record(store, run_id)):
        state = runs.load(store, run_id)
        state.live = False
        if gone := [base.repo for base in state.plan.bases if not Path(base.repo).is_dir()]:
            raise InvalidInput(
                f"Run {run_id} works in {gone[0]}, which is gone. Put it back, or start a new run."
            )
        runs.stop_flag(state.run).unlink(missing_ok=True)
        yield OwnedRun(store, state)
