"""The executor that does all work on this machine."""

import dataclasses
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from abreast import agents, process
from abreast.agents.protocol import Task
from abreast.agents.result import Outcome
from abreast.git.command import GitError, git
from abreast.git.private_folder import private_git_folder
from abreast.runner.attempt.workspace import Workspace
from abreast.runner.checks.in_place import InPlace
from abreast.runner.execution import copying
from abreast.runner.execution.clean_room import CleanRoom
from abreast.runner.execution.commands import CommandResult
from abreast.runner.execution.executor import (
    AgentSink,
    AttemptResult,
    AttemptSpec,
    GateSpec,
    RunInfo,
    SaveResult,
    Stopped,
)
from abreast.runner.execution.host import Host, require_resources
from abreast.runner.execution.ports import port_block
from abreast.runner.state.events import Saved
from abreast.runner.state.records import Failure, printable_paths

_T = TypeVar("_T")
_FIXING = ("fix", "conflict", "revise", "refuted")


class LocalExecutor:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._rooms: dict[tuple[str, int], CleanRoom] = {}

    def attempt(self, spec: AttemptSpec, agent: AgentSink) -> AttemptResult:
        host, unit, number = self._host, spec.unit, len(spec.record.attempts) + 1
        with port_block(spec.record.changeset.port) as port:
            if unit.in_place:
                folder = unit.repo
                self._in_place(spec).note_start(self.verify)
            else:
                workspace = Workspace(host, spec)
                if failure := workspace.prepare(port):
                    return AttemptResult(number, failure)
                folder = workspace.changeset.worktree or ""
            if agent.should_stop():
                raise Stopped
            scratch = host.folder("units", unit.label) / str(number)
            briefing, role = (
                agent.start(folder, str(scratch), port),
                "fix" if spec.record.kind in _FIXING else "work",
            )
            task = self._task(
                spec, role, briefing.prompt, Path(folder), scratch, port, spec.record.share_left
            )
            task = dataclasses.replace(task, session=briefing.session, session_usage=briefing.session_usage)
            task = host.isolation.task(task, unit, spec.agent_id)
            if unit.run:
                outcome = agents.run_command(unit.run, task, agent.should_stop)
            else:
                outcome = agents.run(host.plan.agents[unit.agent], task, agent.should_stop, agent.progress)
        if task.wrapper:
            host.isolation.report_refusals(unit.label, task.log, task.folder if outcome.failure else None)
        if outcome.failure == "agent_error":
            require_resources(task.folder, task.log)
        return AttemptResult(number, outcome)

    def try_setup(self, spec: AttemptSpec) -> Failure | None:
        assert spec.tip
        with port_block() as port, self._host.scratch_worktree(spec.unit.repo, "setup", spec.tip) as folder:
            return self._set_up(spec, folder, port)

    def recover(self, spec: AttemptSpec) -> AttemptResult:
        unit, record = spec.unit, spec.record
        folder, scratch = Path(record.changeset.worktree or unit.repo), Path(record.attempt.folder)
        task = self._task(spec, "work", unit.run or "", folder, scratch, record.changeset.port or 0, None)
        if session := record.attempt.session:
            task = dataclasses.replace(task, session=session.continues, session_usage=session.used_before)
        if unit.run:
            outcome = agents.recover_command(task)
        else:
            outcome = agents.recover(self._host.plan.agents[unit.agent], task)
        if outcome is None:
            process.end_strays(task.log)
        return AttemptResult(
            len(record.attempts), outcome or Outcome(failure="stopped", usage=record.attempt.usage)
        )

    def save(self, spec: AttemptSpec) -> SaveResult:
        if spec.unit.branch:
            return SaveResult()  # Its work is a commit already, and only a retry takes another.
        if not spec.unit.in_place:
            return Workspace(self._host, spec).save()
        changed = self._in_place(spec).changed() if spec.record.attempts else []
        changeset = replace(
            spec.record.changeset, changed=printable_paths(changed), changed_count=len(changed)
        )
        self._host.sink.record(Saved(spec.unit.label, changeset))
        return SaveResult()

    def clear(self, spec: AttemptSpec) -> None:
        Workspace(self._host, spec).clear(self._room(spec.unit.repo, 0).path)

    def squash(self, spec: AttemptSpec, commits: tuple[str, ...]) -> list[str]:
        return Workspace(self._host, spec).squash(commits)

    def run_throwaway_agent(
        self, spec: AttemptSpec, role: str, prompt: str, budget: float | None
    ) -> tuple[Outcome, str]:
        scratch = Path(tempfile.mkdtemp(prefix=f"{role}-", dir=self._host.folder("units", spec.unit.label)))
        with port_block() as port, self._copy_of_tip(spec, role, port) as folder:
            task = self._task(spec, role, prompt, folder, scratch, port, budget)
            task = self._host.isolation.task(task, spec.unit, None)
            outcome = agents.run(
                self._host.plan.agents[spec.unit.agent],
                task,
                lambda: self._host.sink.should_stop(spec.unit.label),
            )
        return outcome, str(task.log)

    def verify(self, spec: GateSpec) -> CommandResult:
        if spec.commit:
            return self._in_room(spec, CleanRoom.run_gate)
        with port_block() as port:
            return self._host.run(spec.gate, spec.repo, Path(spec.repo), port, spec.timeout)

    def regenerate(self, spec: GateSpec) -> str | CommandResult:
        return self._in_room(spec, CleanRoom.regenerate)

    def update(self, info: RunInfo) -> None:
        self._host.info = info
        self._host.isolation.follow(info.plan)

    def close(self) -> None:
        rooms, self._rooms = self._rooms, {}
        with ExitStack() as stack:
            for room in rooms.values():
                stack.push(room)

    def _room(self, repo: str, lane: int) -> CleanRoom:
        return self._rooms.setdefault((repo, lane), CleanRoom(self._host, repo, lane))

    def _in_room(self, spec: GateSpec, work: Callable[[CleanRoom, GateSpec], _T]) -> _T:
        """Runs again if the worktree was deleted. A second deletion is taken to be the command's doing."""
        if not (room := self._room(spec.repo, spec.lane)).is_deleted:
            try:
                result = work(room, spec)
                if not room.is_deleted:
                    return result
            except (GitError, OSError):
                if not room.is_deleted:
                    raise
        self._rooms.pop((spec.repo, spec.lane)).close()
        return work(self._room(spec.repo, spec.lane), spec)

    def _in_place(self, spec: AttemptSpec) -> InPlace:
        return InPlace(self._host.plan, spec.unit, self._host.folder("units", spec.unit.label))

    def _set_up(self, spec: AttemptSpec, folder: Path, port: int) -> Failure | None:
        copies = copying.for_unit(Path(spec.unit.repo), self._host.plan, spec.copies)
        return Workspace(self._host, spec).set_up(folder, port, copies)

    @contextmanager
    def _copy_of_tip(self, spec: AttemptSpec, role: str, port: int) -> Iterator[Path]:
        if spec.tip:
            with self._host.scratch_worktree(spec.unit.repo, role, spec.tip) as folder:
                self._set_up(spec, folder, port)
                yield folder
        else:
            with tempfile.TemporaryDirectory(prefix=f"abreast-{role}-") as empty:
                git(Path(empty), "init", "--quiet")  # Some agents start only in a repository.
                yield Path(empty)

    def _task(
        self,
        spec: AttemptSpec,
        role: str,
        prompt: str,
        folder: Path,
        scratch: Path,
        port: int,
        budget: float | None,
    ) -> Task:
        unit, info, on_bus = spec.unit, self._host.info, role in ("work", "fix")
        env = self._host.environment(unit.repo if spec.tip else None, folder, port, unit.item)
        env |= {"ABREAST_UNIT": unit.label, "ABREAST_ROLE": role, "ABREAST_BUS": info.bus}
        return Task(
            prompt=prompt,
            folder=folder,
            scratch=scratch,
            env=env | ({"ABREAST_CLONE": spec.agent_id} if on_bus else {}),
            git_folder=private_git_folder(Path(unit.repo), folder)
            if spec.tip and not unit.in_place
            else None,
            timeout=unit.timeout,
            read_only=not unit.writes and role != "probe",
            on_bus=on_bus,
            tier=unit.tier,
            model=unit.model,
            budget_usd=budget,
        )
