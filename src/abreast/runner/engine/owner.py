"""A run, as held by the one process that may change it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from abreast import flock
from abreast.errors import AbreastError, InvalidInput
from abreast.git.command import clean_environment
from abreast.plan.model import Base, Plan, Unit
from abreast.runner import editable
from abreast.runner.state import runs
from abreast.runner.state.ledger import Ledger
from abreast.runner.state.records import RepoRecord, RunRecord, RunState
from abreast.store import Store
from abreast.text import one_line

_OF_A_UNIT = ("BUS", "CLONE", "ITEM", "PORT", "RESULT", "ROLE", "RUN", "UNIT", "MODEL", "TIER", "BUDGET_USD")


class Stopped(Exception):
    """The run is being stopped, and this step was left for `resume`."""


class RunIsLive(AbreastError):
    code = "run_is_live"
    exit_code = 2


class OwnedRun:
    def __init__(self, store: Store, state: RunState) -> None:
        self.store = store
        self.id = state.run.id
        self.folder = Path(state.run.folder)
        self.ledger = Ledger(store, state)
        self.stopping = threading.Event()
        self.editables = Editables(state.plan)

    @property
    def plan(self) -> Plan:
        return self.ledger.state.plan

    def unit(self, label: str) -> Unit:
        return self.plan.unit(label)

    def repo(self, path: str) -> RepoRecord:
        return self.ledger.state.repos[path]

    def base(self, path: str) -> Base:
        return self.plan.base(path)

    def unit_folder(self, label: str) -> Path:
        folder = self.folder / "units" / label
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def kept_folder(self, label: str) -> Path:
        folder = self.folder / "kept" / label
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def should_stop(self) -> bool:
        """After a signal, or `abreast stop`."""
        if runs.stop_flag(self.ledger.state.run).exists():
            self.stopping.set()
        return self.stopping.is_set()

    def environment(self, repo: str, worktree: Path, port: int, item: str | None = None) -> dict[str, str]:
        """For any command of the run."""
        env = inherited_environment() | {"ABREAST_RUN": self.id, "ABREAST_PORT": str(port)}
        if repo in self.ledger.state.repos and worktree != Path(repo):
            env |= self.editables[repo].environment(worktree)
        return env if item is None else env | {"ABREAST_ITEM": item}


def inherited_environment() -> dict[str, str]:
    """Without what belongs to a unit of some other run, from inside which this one was started."""
    theirs = {f"ABREAST_{name}" for name in _OF_A_UNIT}
    return {name: value for name, value in clean_environment().items() if name not in theirs}


class Editables(dict[str, editable.Editable]):
    """By repository. Each is looked for when it is first needed, since that can start a Python."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def __missing__(self, repo: str) -> editable.Editable:
        plan = self._plan
        commands = [*plan.setup, *plan.build, *(gate.run for gate in plan.gates)]
        for unit in plan.units:
            if unit.repo == repo:
                commands += [*unit.setup, *unit.build, *unit.proves, *(gate.run for gate in unit.gates)]
        self[repo] = editable.find(Path(repo), inherited_environment(), list(dict.fromkeys(commands)))
        return self[repo]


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
