"""Runs a run's commands on this machine: their environment, logs and scratch worktrees."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from abreast import editable, process, shortage
from abreast.checkout import own_output
from abreast.files import delete_folder
from abreast.git import worktrees
from abreast.git.command import clean_environment
from abreast.plan.model import Plan
from abreast.runner.execution import junit
from abreast.runner.execution.commands import Command, CommandResult
from abreast.runner.execution.executor import Lane, RunInfo, Sink, Stopped
from abreast.runner.execution.isolation import Isolation, UnderTest, view_folder
from abreast.runner.state.events import ScratchWorktree
from abreast.runner.state.hidden_gates import HIDDEN_LOG
from abreast.text import one_line

_UNIT_VARIABLES = (
    "BUS",
    "CLONE",
    "ITEM",
    "PORT",
    "RESULT",
    "ROLE",
    "RUN",
    "UNIT",
    "MODEL",
    "TIER",
    "BUDGET_USD",
)
_FULL_DISK_BYTES = 256 * 1024


class Editables(dict[str, editable.Editable]):
    """By repository. Each is looked for when it is first needed, since that can start a Python."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def __missing__(self, repo: str) -> editable.Editable:
        self[repo] = editable.find(Path(repo), _inherited_environment(), self._plan.commands(repo))
        return self[repo]

    def follow(self, plan: Plan) -> None:
        """The commands of an added unit may use another Python."""
        old, self._plan = self._plan, plan
        for repo in [repo for repo in self if old.commands(repo) != plan.commands(repo)]:
            self.__missing__(repo)


class Host:
    keeps_worktrees = True
    """Whether a unit's worktree outlasts its attempt, so that a person can work in it."""

    def __init__(self, info: RunInfo, sink: Sink, editables: Editables, isolation: Isolation) -> None:
        self.info, self.sink, self.editables, self.isolation = info, sink, editables, isolation

    @property
    def plan(self) -> Plan:
        return self.info.plan

    def folder(self, *names: str) -> Path:
        """Among the run's own files."""
        folder = Path(self.info.folder, *names)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def new_log(self, *, is_hidden: bool = False) -> Path:
        descriptor, path = tempfile.mkstemp(HIDDEN_LOG if is_hidden else ".log", "", self.folder("checks"))
        os.close(descriptor)
        return Path(path)

    def environment(self, repo: str | None, folder: Path, port: int, item: str | None) -> dict[str, str]:
        env = _inherited_environment() | {"ABREAST_RUN": self.info.id, "ABREAST_PORT": str(port)}
        if repo and folder != Path(repo):
            env |= self.editables[repo].environment(folder) | own_output.environment(folder, env)
        return env if item is None else env | {"ABREAST_ITEM": item}

    def run(
        self,
        step: Command,
        repo: str,
        folder: Path,
        port: int,
        timeout: float,
        label: str | None = None,
        under_test: UnderTest | None = None,
        lane: int = 0,
    ) -> CommandResult:
        """Raises Stopped if the run is, and OSError if the step failed for want of space or processes."""
        report = folder / step.junit if step.junit else None
        # A report that was committed, or is left from another run, must not be believed.
        for stale in junit.files(report, folder) if report else ():
            stale.unlink(missing_ok=True)
        log = self.new_log(is_hidden=bool(step.hidden))
        env = self.environment(repo, folder, port, step.item) | ({"ABREAST_UNIT": label} if label else {})
        job = process.Job(process.shell(step.command), folder, env, log, timeout=timeout)
        task = label or Lane(repo, lane)
        with self.isolation.job(job, repo, under_test, is_hidden=bool(step.hidden)) as job:
            if (ended := process.run(job, lambda: self.sink.should_stop(task))).stopped:
                raise Stopped
        if ended.code and job.wrapper:
            self.isolation.report_refusals(f"`{one_line(step.command, 80)}`", log, folder)
        if ended.code:
            require_resources(folder, log)
        tests = unreadable = None
        if report:
            try:
                tests = junit.read(report, root=folder)
            except junit.Unreadable as error:
                unreadable = error.message
        last_line = process.last_line(log)
        return CommandResult(
            step.command, ended.code, last_line, str(log), ended.timed_out, tests, unreadable
        )

    @contextmanager
    def scratch_worktree(
        self, repo: str, name: str, commit: str, *, may_push: bool = False
    ) -> Iterator[Path]:
        """It holds nobody's work. The run's records list it, so that a crash leaves none behind."""
        path = worktrees.reserve(Path(repo), scratch_name(name, self.info.id))
        try:
            self.sink.record(ScratchWorktree(repo, str(path), exists=True))
            worktrees.create(Path(repo), path, commit, may_push=may_push)
            yield path
        finally:
            remove_scratch(self.sink, repo, str(path))


def scratch_name(purpose: str, run_id: str) -> str:
    """With the run's id in it, a path that the records list can never have become another run's."""
    return f"_{purpose}-{run_id}"


def remove_scratch(sink: Sink, repo: str, path: str) -> None:
    delete_folder(view_folder(Path(path)))
    worktrees.remove(Path(repo), Path(path))
    sink.record(ScratchWorktree(repo, path, exists=False))


def require_resources(folder: Path, log: Path) -> None:
    """After a command has failed: raises OSError if the machine is the cause."""
    require_room(folder, log.parent)
    if log.is_file():  # An agent may have put something else there.
        shortage.require_processes(process.tail(log))


def require_room(*folders: Path) -> None:
    """A command that fails for want of space says nothing about anyone's work."""
    for folder in folders:
        if folder.exists() and shutil.disk_usage(folder).free < _FULL_DISK_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def _inherited_environment() -> dict[str, str]:
    """Without what belongs to a unit of some other run, from inside which this one was started."""
    theirs = {f"ABREAST_{name}" for name in _UNIT_VARIABLES}
    return {name: value for name, value in clean_environment().items() if name not in theirs}
