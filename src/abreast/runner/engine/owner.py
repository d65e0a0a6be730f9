"""A run, as held by the one process that may change it."""

import dataclasses
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from msgspec.structs import replace

from abreast import flock
from abreast.bus.supervision import agent_id_of
from abreast.bus.worktree import REPORTED, Reported
from abreast.errors import AbreastError, InvalidInput
from abreast.gateway import Gateway
from abreast.plan.model import Plan, Sandbox
from abreast.runner.attempt.local import LocalExecutor
from abreast.runner.checks.verifier import GateCache, Verifier
from abreast.runner.execution.executor import AttemptSpec, Cancellable, Executor, InLane, Lane, RunInfo
from abreast.runner.execution.host import Editables, Host
from abreast.runner.execution.isolation import Isolation, support
from abreast.runner.execution.ports import ports_folder
from abreast.runner.state import runs
from abreast.runner.state.events import SandboxChosen
from abreast.runner.state.ledger import Ledger
from abreast.runner.state.outages import Retrying
from abreast.runner.state.records import RunRecord, RunState
from abreast.store import Store
from abreast.store.location import is_postgres, state_folder
from abreast.text import one_line

if TYPE_CHECKING:
    from abreast.runner.cluster.executor import SharedCluster


class RunIsLive(AbreastError):
    code = "run_is_live"
    exit_code = 2


def in_use(run_id: str) -> RunIsLive:
    return RunIsLive(
        f"Run {run_id} is in use by another abreast. Follow it with `abreast status --watch`,"
        " or end it with `abreast stop`."
    )


class OwnedRun:
    """The run's ledger and executors. It is also the `Sink` that those report to."""

    def __init__(self, store: Store, state: RunState, editables: Editables | None = None) -> None:
        self.store, self.id, self.folder = store, state.run.id, Path(state.run.folder)
        self.retrying = Retrying(store, self.should_stop)
        self.ledger = Ledger(store, state, self.retrying)
        self.record = self.ledger.record
        self.stopping = threading.Event()
        self.cancelled: set[Cancellable] = set()
        """The repositories, and single lanes, whose verification is to end now."""
        self._gateway: Gateway | None = None
        self._workers: SharedCluster | None = None
        self._resources, self._gateway_lock = ExitStack(), threading.Lock()
        self.use_plan(Editables(state.plan) if editables is None else editables)

    @property
    def state(self) -> RunState:
        return self.ledger.state

    @property
    def plan(self) -> Plan:
        return self.state.plan

    @property
    def info(self) -> RunInfo:
        # The store's folder may be the user's home, so only its files are named.
        location = self.store.location
        files = () if is_postgres(location) else (location, f"{location}-wal", f"{location}-shm")
        records, shared = (state_folder(None), str(self.folder.parents[1]), *files), (str(ports_folder()),)
        return RunInfo(
            self.id, str(self.folder), self.plan, location, self.state.run.sandbox, records, shared
        )

    def use_plan(self, editables: Editables) -> None:
        """At the start, and when the plan has been corrected. No work may be under way."""
        self.editables = editables
        self._leave_workers()
        self._memory: dict[tuple[str, Sandbox], GateCache] = defaultdict(lambda: GateCache(self.ledger))
        self._isolations: dict[Sandbox, Isolation] = {}
        self._executors: dict[Sandbox, Executor] = {}
        for mode in get_args(Sandbox):
            info = replace(self.info, sandbox=mode)
            self._isolations[mode] = Isolation(info, self, self._through_gateway)
            self._executors[mode] = self._executor_on(Host(info, self, editables, self._isolations[mode]))

    def _executor_on(self, host: Host) -> Executor:
        if not self.plan.workers:
            return LocalExecutor(host)
        from abreast.runner.cluster.executor import ClusterExecutor, SharedCluster

        self._workers = self._workers or SharedCluster(host, self._for_worker)
        return ClusterExecutor(host, self._workers)

    def _leave_workers(self) -> None:
        workers, self._workers = self._workers, None
        if workers:
            workers.close()

    @property
    def executor(self) -> Executor:
        return self._executors[self.state.run.sandbox]

    def executor_under(self, sandbox: Sandbox) -> Executor:
        return self._executors[sandbox]

    def isolation(self, sandbox: Sandbox) -> Isolation:
        return self._isolations[sandbox]

    def spec(self, label: str) -> AttemptSpec:
        state = self.state
        repo = state.repos.get((unit := state.plan.unit(label)).repo)
        branch, tip = (repo.branch, repo.tip) if repo else (None, None)
        if unit.candidate_of and not state.is_undecided(unit.candidate_of):
            tip = state.units[label].changeset.base or tip  # The run's tip has the winner's work by now.
        copies = repo.copies if repo else ()
        needs = (need for need in unit.needs if state.plan.unit(need).repo == unit.repo)
        needed = tuple(commit for need in needs for commit in state.units[need].commits[:1])
        agent_id, former_tips = agent_id_of(self.id, label), repo.former_tips if repo else ()
        return AttemptSpec(unit, state.units[label], branch, tip, needed, agent_id, copies, former_tips)

    def verifier(
        self, repo: str, sandbox: Sandbox | None = None, *, state: RunState | None = None, lane: int = 0
    ) -> Verifier:
        """Under the sandbox that is in force and for the run as it is, unless others are named."""
        state = state or self.state
        sandbox = sandbox or state.run.sandbox
        state = dataclasses.replace(state, run=replace(state.run, sandbox=sandbox))
        return Verifier(state, repo, InLane(self._executors[sandbox], lane), self._memory[repo, sandbox])

    @contextmanager
    def fresh_verifier(self, repo: str, sandbox: Sandbox) -> Iterator[Verifier]:
        """With a worktree of its own, in which no changeset has left a cache."""
        host = Host(replace(self.info, sandbox=sandbox), self, self.editables, self._isolations[sandbox])
        with closing(self._executor_on(host)) as executor:
            state = self.verifier(repo, sandbox).state
            yield Verifier(state, repo, executor, self._memory[repo, sandbox])

    @contextmanager
    def working(self) -> Iterator[None]:
        """Wraps anything that may verify, and removes the worktrees that this needed."""
        if self.state.run.sandbox != "off" and not support().program:
            self.record(available_sandbox(self.plan))
        try:
            yield
        finally:
            self.close_executors()

    def update_executors(self) -> None:
        """When the plan has changed, but not its commands."""
        for mode, executor in self._executors.items():
            executor.update(replace(self.info, sandbox=mode))

    def close_executors(self) -> None:
        with ExitStack() as stack:
            for executor in self._executors.values():
                stack.callback(executor.close)

    def close(self) -> None:
        with self._resources:
            self._leave_workers()
            self._isolations["strict"].close()

    def _through_gateway(self, env: Mapping[str, str], agent_id: str | None) -> dict[str, str]:
        return self._open_gateway().environment(env, agent_id)

    def _for_worker(
        self,
        agent_id: str | None,
        method: str,
        arguments: list[Any],
        cancelled: threading.Event,
        files: Reported,
    ) -> object:
        """Each such call has a thread of its own."""
        REPORTED.set(files)
        return self._open_gateway().perform(agent_id, method, arguments, cancelled)

    def _open_gateway(self) -> Gateway:
        with self._gateway_lock:
            self._gateway = self._gateway or self._resources.enter_context(Gateway(self.store))
        return self._gateway

    def should_stop(self, task: Cancellable | None = None) -> bool:
        """After a signal or `abreast stop`; or for one task, when a request needs it to end."""
        if runs.stop_flag(self.state.run).exists():
            self.stopping.set()
        if self.stopping.is_set() or task in self.cancelled:
            return True
        if isinstance(task, Lane):
            return task.repo in self.cancelled
        record = self.state.units.get(task or "")
        # For `open`, a worktree may have to be set up first.
        return bool(record and record.halt and (record.halt != "open" or record.phase == "reviewing"))

    def touch_heartbeat(self) -> None:
        with suppress(OSError):
            runs.heartbeat_file(self.state.run).touch()

    def now(self) -> int:
        def read() -> int:
            with self.store.read() as tx:
                return tx.now

        return self.retrying(read)


def available_sandbox(plan: Plan) -> SandboxChosen:
    """The plan's sandbox, or `off` if this machine has none. Under `strict`, that is an error."""
    # Each worker has its own.
    if plan.sandbox == "off" or plan.workers or (found := support()).program:
        return SandboxChosen(plan.sandbox)
    if plan.sandbox == "strict":
        raise InvalidInput(
            f"`sandbox: strict` needs a sandbox. {found.problem} {found.advice} Or use `--sandbox auto`.",
            code="no_sandbox",
        )
    return SandboxChosen("off", f"{found.problem} `abreast doctor` says how to get one.")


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
        with closing(OwnedRun(store, state)) as run:
            if at := runs.killed_at(state):
                run.ledger.note_killed(at)
            runs.heartbeat_file(state.run).unlink(missing_ok=True)
            yield run
