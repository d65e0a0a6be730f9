"""Runs agents and gates on workers. Steps that only need git stay on this machine."""

import secrets
from collections import Counter
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from abreast.agents.result import Outcome
from abreast.errors import AbreastError
from abreast.git import refs
from abreast.runner.attempt.local import LocalExecutor
from abreast.runner.attempt.workspace import Workspace
from abreast.runner.cluster import attempt_handlers, payload, preflight
from abreast.runner.cluster.attempt_handlers import AttemptHandler, LateWorkHandler, SavedEnd
from abreast.runner.cluster.cluster import Cluster
from abreast.runner.cluster.handler import Bus, Handler
from abreast.runner.cluster.payload import SourceRepo
from abreast.runner.cluster.placement import Needs, Request
from abreast.runner.cluster.protocol import ConnectionLost, JobSpec, Kind, Repository, side_ref_patterns
from abreast.runner.execution.commands import CommandResult
from abreast.runner.execution.executor import (
    AgentSink,
    AttemptResult,
    AttemptSpec,
    Cancellable,
    GateSpec,
    Lane,
    RunInfo,
    SaveResult,
    Stopped,
)
from abreast.runner.execution.host import Host
from abreast.runner.state import events as ev
from abreast.runner.state.hidden_gates import disclosed_record
from abreast.runner.state.records import Failure
from abreast.text import one_line

_MAX_LOSSES = 3
"""In a row. The work itself may be what kills its workers, as by using up their memory."""


class SharedCluster:
    """What the executors of one run share."""

    def __init__(self, host: Host, bus: Bus) -> None:
        self.bus, self._host, self._sources = bus, host, dict[str, SourceRepo]()
        info = host.info
        self.cluster = Cluster(
            info.id,
            Path(info.folder),
            info.plan,
            host.sink,
            lambda at: LateWorkHandler(host, bus, self.source, at),
        )

    def source(self, repo: str) -> SourceRepo:
        return self._sources.setdefault(repo, SourceRepo(self._host.plan, repo))

    def close(self) -> None:
        self.cluster.close()


class ClusterExecutor:
    def __init__(self, host: Host, workers: SharedCluster) -> None:
        self._host, self._workers, self._local = host, workers, LocalExecutor(host)
        self._lane_prefix = f"{host.info.id} {secrets.token_hex(4)}"
        self._lanes: dict[tuple[str, int], str] = {}
        """By repository and lane, the worker that has its worktree set up."""
        self._with_lane_trees: set[str] = set()
        self._losses: Counter[str] = Counter()

    def attempt(self, spec: AttemptSpec, agent: AgentSink) -> AttemptResult:
        unit = spec.unit
        if spec.record.changeset.worktree:  # The run began on this machine.
            record, workspace = spec.record, Workspace(self._host, spec)
            held, is_by_hand = workspace.take_up_edits()
            if held and not record.may_leave_unclear_work:
                return AttemptResult(len(record.attempts) + 1, held)
            workspace.vacate()
            spec = replace(spec, record=replace(record, changeset=workspace.changeset, by_hand=is_by_hand))
        while True:
            handler = AttemptHandler(
                self._host,
                self._workers.bus,
                self._workers.source(unit.repo),
                self._job_spec("attempt", spec),
                agent,
            )
            # Prefer the last worker, since the agent's conversation is stored there.
            request = Request(
                self._needs(spec, has_agent=not unit.run), attempt_handlers.last_worker(spec.record)
            )
            try:
                self._workers.cluster.run(request, handler, handler.should_stop)
            except ConnectionLost:
                if not handler.result:
                    result, kept = handler.as_lost()
                    self._note_loss(unit.label, handler, kept)
                    if handler.scratch:
                        return result
                    spec = replace(spec, record=replace(spec.record, changeset=handler.changeset))
                    continue
            assert handler.result
            del self._losses[unit.label]
            return handler.result

    def try_setup(self, spec: AttemptSpec) -> Failure | None:
        job_spec, request = self._job_spec("setup", spec), Request(self._needs(spec, has_agent=False))
        failure: Failure | None = self._until_done(job_spec, request, spec.unit.label, spec.unit.label)[0]
        return failure

    def recover(self, spec: AttemptSpec) -> AttemptResult:
        record = spec.record
        if record.changeset.worktree:
            return self._local.recover(spec)
        if not (end := SavedEnd.read(record.attempt.folder)):
            attempt_handlers.await_lease(record.attempt.folder)
            if kept := attempt_handlers.what_is_kept(record.attempt.folder, record.changeset.branch):
                worker = attempt_handlers.last_worker(record)
                self._host.sink.record(ev.Warned(f"{record.label} lost its runner while on {worker}. {kept}"))
        outcome = end.outcome if end else Outcome(failure="stopped", usage=record.attempt.usage)
        return AttemptResult(len(record.attempts), outcome)

    def save(self, spec: AttemptSpec) -> SaveResult:
        """The worker has saved the work. This picks up what a person has since committed on the branch."""
        saved = self._local.save(spec)
        if not (spec.record.attempts and (end := SavedEnd.read(spec.record.attempt.folder))):
            return saved
        if end.saved.held:
            self._host.sink.record(ev.Held(spec.unit.label, end.saved.held))
        SavedEnd.file(spec.record.attempt.folder).unlink()
        return SaveResult(end.saved.broken or saved.broken, end.saved.held or saved.held)

    def clear(self, spec: AttemptSpec) -> None:
        self._local.clear(spec)

    def squash(self, spec: AttemptSpec, commits: tuple[str, ...]) -> list[str]:
        return self._local.squash(spec, commits)

    def run_throwaway_agent(
        self, spec: AttemptSpec, role: str, prompt: str, budget: float | None
    ) -> tuple[Outcome, str]:
        job_spec = replace(self._job_spec("throwaway", spec), throwaway=(role, prompt, budget))
        request, label = Request(self._needs(spec, has_agent=True)), spec.unit.label
        try:
            (outcome, log), _ = self._until_done(job_spec, request, f"The {role} of {label}", label)
        except Stopped:
            return Outcome(failure="stopped", detail="stopped before it had begun"), ""
        return outcome, log

    def verify(self, spec: GateSpec) -> CommandResult:
        ran: CommandResult = self._on_lane("verify", spec)
        return ran

    def regenerate(self, spec: GateSpec) -> str | CommandResult:
        result: str | CommandResult = self._on_lane("regenerate", spec)
        return result

    def update(self, info: RunInfo) -> None:
        self._local.update(info)
        self._workers.cluster.follow(info.plan)

    def close(self) -> None:
        workers, self._with_lane_trees, self._lanes = self._with_lane_trees, set(), {}
        self._workers.cluster.release(self._lane_prefix, workers)
        self._local.close()

    def _on_lane(self, kind: Kind, spec: GateSpec) -> Any:
        assert spec.commit
        source, lane = self._workers.source(spec.repo), (spec.repo, spec.lane)
        repository = source.describe([spec.commit], (), {}, spec.copies)
        job_spec = replace(
            self._base_job_spec(kind, spec, spec.repo, repository), lane_tree=f"{self._lane_prefix} {lane}"
        )
        request = Request(
            preflight.needs_of(self._host.plan, spec.repo, None), self._lanes.get(lane), is_gate=True
        )
        what = "A hidden gate" if spec.gate.hidden else f"`{one_line(spec.gate.command, 80)}`"
        result, self._lanes[lane] = self._until_done(job_spec, request, what, Lane(*lane))
        self._with_lane_trees.add(self._lanes[lane])
        return result

    def _until_done(
        self, job_spec: JobSpec, request: Request, what: str, task: Cancellable
    ) -> tuple[Any, str]:
        """Retries a job that is safe to repeat. Returns its result, and the worker that ran it."""
        source = self._workers.source(job_spec.repository.path) if job_spec.repository else None
        while True:
            handler = Handler(self._host, self._workers.bus, source, job_spec)
            try:
                result = self._workers.cluster.run(
                    request, handler, lambda: self._host.sink.should_stop(task)
                )
            except ConnectionLost:
                self._note_loss(what, handler, "")
            else:
                del self._losses[what]
                return result, handler.worker

    def _note_loss(self, what: str, handler: Handler, kept: str) -> None:
        self._losses[what] += 1
        self._host.sink.record(ev.Warned(f"{what} lost its worker {handler.worker}. {kept}".rstrip()))
        if self._losses[what] >= _MAX_LOSSES:
            del self._losses[what]
            raise AbreastError(
                f"{what} lost its worker {_MAX_LOSSES} times in a row. Check the workers' logs, and"
                " whether it needs more memory than they have."
            )

    def _needs(self, spec: AttemptSpec, *, has_agent: bool) -> Needs:
        repo = spec.unit.repo if spec.tip else ""
        return preflight.needs_of(self._host.plan, repo, spec.unit.agent if has_agent else None)

    def _job_spec(self, kind: Kind, spec: AttemptSpec) -> JobSpec:
        repository = self._repository(spec, with_work=kind == "attempt") if spec.tip else None
        told = replace(spec, unit=payload.unit_for(spec.unit), record=disclosed_record(spec.record))
        return self._base_job_spec(kind, told, spec.unit.repo if spec.tip else "", repository)

    def _base_job_spec(
        self, kind: Kind, spec: AttemptSpec | GateSpec, repo: str, repository: Repository | None
    ) -> JobSpec:
        info, unit = self._host.info, spec.unit if isinstance(spec, AttemptSpec) else None
        own = (str(Path(info.folder).parent), *(f"{info.bus}{end}" for end in ("", "-wal", "-shm")))
        return JobSpec(
            kind=kind,
            run=info.id,
            folder=info.folder,
            # Only paths: the URL of a PostgreSQL store may hold a password.
            plan=payload.plan_for(info.plan, repo, unit, [path for path in own if path.startswith("/")]),
            sandbox=info.sandbox,
            repository=repository,
            spec=spec,
        )

    def _repository(self, spec: AttemptSpec, *, with_work: bool) -> Repository:
        assert spec.tip
        source, changeset = self._workers.source(spec.unit.repo), spec.record.changeset
        own, checked_out, others = {}, [spec.tip], list[str]()
        if with_work and changeset.branch and changeset.work and changeset.base:
            branch = f"refs/heads/{changeset.branch}"
            own = refs.matching(source.path, branch, *side_ref_patterns(changeset.branch))
            checked_out += [changeset.work, own.get(branch, changeset.work)]
            others = [changeset.base, *spec.needed]
            record = spec.record
            old = [*spec.former_tips, *record.commits, *record.undone, *filter(None, [record.merged_work])]
            if old:  # Git may have pruned these.
                others += filter(None, refs.commits(source.path, *old))
        if with_work and spec.branch:
            own[f"refs/heads/{spec.branch}"] = spec.tip
        return source.describe(checked_out, others, own, spec.copies or ())
