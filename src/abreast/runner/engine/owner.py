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


class OwnedRun:
    """It is also the `Sink` of its executor."""

    def __init__(self, store: Store, state: RunState, editables: Editables | None = None) -> None:
        self.store, self.id, self.folder = store, state.run.id, Path(state.run.folder)
        self.ledger = Ledger(store, state)
        self.record = self.ledger.record
        self.stopping = threading.Event()
        self.use_plan(Editables(state.plan) if editables is None else editables)

    @property
    def state(self) -> RunState:
        return self.ledger.state

    @property
    def plan(self) -> Plan:
        return self.state.plan

    def use_plan(self, editables: Editables) -> None:
        """At the start, and when the plan has been corrected. No work may be under way."""
        self.editables = editables
        info = RunInfo(self.id, str(self.folder), self.plan, self.store.location)
        self.executor: Executor = LocalExecutor(Host(info, self, editables))
        self._memory: dict[str, Memory] = defaultdict(lambda: Memory(self.ledger))

    def spec(self, label: str) -> AttemptSpec:
        state = self.state
        repo = state.repos.get((unit := state.plan.unit(label)).repo)
        branch, tip = (repo.branch, repo.tip) if repo else (None, None)
        copies = repo.copies if repo else ()
        return AttemptSpec(unit, state.units[label], branch, tip, agent_id_of(self.id, label), copies)

    def verifier(self, repo: str) -> Verifier:
        return Verifier(self.state, repo, self.executor, self._memory[repo])

    def working(self) -> closing[Executor]:
        """Around all that may verify, so that no worktree of that is left."""
        return closing(self.executor)

    def should_stop(self) -> bool:
        """After a signal, or `abreast stop`."""
        if runs.stop_flag(self.state.run).exists():
            self.stopping.set()
        return self.stopping.is_set()

    def now(self) -> int:
        with self.store.read() as tx:
            return tx.now


@contextmanager
def locked(run: RunRecord) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(flock.held(runs.owner_lock(run), patience=0.5))
        except flock.Held:
            raise RunIsLive(
                f"Run {run.id} is in use by another abreast. Follow it with `abreast status --watch`,"
                " or end it with `abreast stop`."
            ) from None
        # Children share this second lock, so it is free only when all that a killed runner started has ended.
        try:
            stack.enter_context(flock.held(Path(run.folder, "jobs.lock"), patience=30, inherited=True))
        except flock.Held:
            raise RunIsLive(
                f"Something that run {run.id} started earlier has not ended: it holds {run.folder}/jobs.lock"
                " open. Try again when it has."
            ) from None
        yield


@contextmanager
def owning(store: Store, run_id: str) -> Iterator[OwnedRun]:
    """Raises RunIsLive if another process has the run."""
    record = runs.record(store, run_id)
    if runs.is_elsewhere(record):
        raise InvalidInput(f"Run {run_id} and its work are on {one_line(record.machine)}. Do this there.")
    with locked(record):
        state = runs.load(store, run_id)
        state.live = False
        if gone := [base.repo for base in state.plan.bases if not Path(base.repo).is_dir()]:
            raise InvalidInput(
                f"Run {run_id} works in {gone[0]}, which is gone. Put it back, or start a new run."
            )
        runs.stop_flag(state.run).unlink(missing_ok=True)
        yield OwnedRun(store, state)
