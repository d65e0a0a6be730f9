"""Runs the local executor in a job's folder, and forwards its events and logs to the runner."""

import os
import stat
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from abreast.agents.result import Progress
from abreast.process.output import Bookmark
from abreast.process.supervisor import KEPT_BYTES
from abreast.runner.attempt.local import LocalExecutor
from abreast.runner.cluster.protocol import CHUNK_BYTES, ConnectionLost, JobSpec
from abreast.runner.cluster.worker.channel import Channel
from abreast.runner.cluster.worker.folders import JobFolder, root
from abreast.runner.cluster.worker.relay import Relay
from abreast.runner.execution.executor import AttemptSpec, Cancellable, RunInfo
from abreast.runner.execution.host import Editables, Host
from abreast.runner.execution.isolation import Isolation, support
from abreast.runner.execution.ports import ports_folder
from abreast.runner.state import events as ev

_T = TypeVar("_T")
_LOG_SECONDS = 0.25
_LOGS = ("checks/*.log", "units/*/*/output.log", "units/*/*/prompt.md")


class JobContext(ExitStack):
    """The `Sink` of the job's executor."""

    def __init__(self, channel: Channel, job_spec: JobSpec, job_folder: JobFolder) -> None:
        super().__init__()
        self.job_folder, self.job_spec, self.progress = job_folder, job_spec, Progress()
        self.hold_back: Callable[[ev.Event], None] | None = None
        """If set, it takes the events that would otherwise go to the runner at once."""
        self.relay = self.enter_context(Relay(channel))
        self._sent: dict[Path, Bookmark] = {}
        self._shown = self.progress
        info = self._info(job_spec)
        isolation = Isolation(info, self, self.relay.environment)
        self.host = _Host(info, self, Editables(info.plan), isolation)
        self.host.relay = self.relay
        self.executor = LocalExecutor(self.host)
        self.callback(self.executor.close)

    @property
    def channel(self) -> Channel:
        return self.relay.channel

    def reuse(self, channel: Channel, job_spec: JobSpec) -> None:
        """For the next gate of the same lane."""
        self.relay.channel, self.job_spec = channel, job_spec
        self.executor.update(self._info(job_spec))

    def with_worker_paths(self, spec: AttemptSpec) -> AttemptSpec:
        if not (source := self.job_spec.repository):
            return spec
        return replace(spec, unit=replace(spec.unit, repo=str(self.job_folder.repo)), copies=source.copies)

    def with_runner_paths(self, value: _T) -> _T:
        """Replaces this worker's paths of the logs and the repository with the runner's."""
        source = self.job_spec.repository
        paths = {
            str(self.job_folder.files): self.job_spec.folder,
            str(self.job_folder.repo): source.path if source else "",
        }
        moved: _T = _with_paths(value, paths)
        return moved

    def record(self, *happened: ev.Event) -> None:
        told = []
        for event in happened:
            if isinstance(event, ev.ScratchWorktree):
                self.job_folder.note_worktree(event.path)
            elif self.hold_back:
                self.hold_back(event)
            else:
                told.append(self.with_runner_paths(event))
        if told:
            self.channel.call("record", told)

    def should_stop(self, task: Cancellable | None = None) -> bool:
        return self.channel.should_stop()

    @contextmanager
    def streaming_logs(self) -> Iterator[None]:
        """Sends logs and progress during the block, and the remainder at its end."""
        if self.job_spec.sandbox != self.host.info.sandbox:
            self.record(ev.Warned(f"The worker {self.channel.worker} has no sandbox. {support().problem}"))
        try:
            with repeated(self.send_logs, _LOG_SECONDS):
                yield
        finally:
            self.send_logs()

    def send_logs(self) -> None:
        while True:
            logs = (log for pattern in _LOGS for log in self.job_folder.files.glob(pattern))
            pieces, progress = [piece for log in logs if (piece := self._new_output(log))], self.progress
            if pieces or progress != self._shown:
                self.channel.call("logs", pieces, progress)
            self._shown = progress
            if not any(len(data) == CHUNK_BYTES for _, _, data in pieces):
                return

    def forget_logs(self) -> None:
        for log in self.job_folder.files.glob("checks/*"):
            log.unlink()
        self._sent.clear()

    def _new_output(self, log: Path) -> tuple[str, int, bytes] | None:
        # An agent can write beside its log, and so put a link or a pipe in its place.
        with suppress(OSError), open(os.open(log, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                is_new, sent = log not in self._sent, self._sent.setdefault(log, Bookmark())
                if sent.follow_cuts(file):
                    sent.offset = min(sent.offset, KEPT_BYTES)
                offset = file.seek(sent.offset)
                if (data := file.read(CHUNK_BYTES)) or is_new:
                    sent.offset += len(data)
                    return str(log.relative_to(self.job_folder.files)), offset, data
        return None

    def _info(self, job_spec: JobSpec) -> RunInfo:
        plan, repo = job_spec.plan, str(self.job_folder.repo)
        plan = replace(
            plan,
            bases=tuple(replace(base, repo=repo) for base in plan.bases),
            units=tuple(replace(unit, repo=repo) for unit in plan.units),
            by_repo={repo: next(iter(plan.by_repo.values()))},
        )
        # A worker on the user's own machine can see their checkout.
        seen = [base.repo for base in job_spec.plan.bases if os.path.isdir(base.repo)]
        return RunInfo(
            job_spec.run,
            str(self.job_folder.files),
            plan,
            self.relay.environment({}, job_spec.agent_id)["ABREAST_BUS"],
            job_spec.sandbox if job_spec.sandbox == "strict" or support().program else "off",
            records=(str(root().parent), *seen),
            shared=(str(ports_folder()),),
        )


class _Host(Host):
    keeps_worktrees = False
    relay: Relay

    def environment(self, repo: str | None, folder: Path, port: int, item: str | None) -> dict[str, str]:
        """Always through the relay, even without a sandbox, since the stores are on another machine."""
        return self.relay.environment(super().environment(repo, folder, port, item), None)


@contextmanager
def repeated(step: Callable[[], None], seconds: float) -> Iterator[None]:
    """Calls `step` in another thread during the block, `seconds` after each call has ended."""
    ended = threading.Event()

    def repeat() -> None:
        with suppress(ConnectionLost):
            while not ended.wait(seconds):
                step()

    thread = threading.Thread(target=copy_context().run, args=[repeat], daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _with_paths(value: Any, paths: Mapping[str, str]) -> Any:
    if isinstance(value, str):
        for ours, theirs in paths.items():
            value = value.replace(ours, theirs)
    elif isinstance(value, Struct):
        return replace(value, **{name: _with_paths(field, paths) for name, field in asdict(value).items()})
    elif isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_with_paths(item, paths) for item in value)
    return value
