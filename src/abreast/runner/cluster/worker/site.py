"""A slot with the local executor in it. What that records and logs goes home, with the paths of there."""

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
from abreast.runner.cluster.wire import CHUNK_BYTES, Lost, Order
from abreast.runner.cluster.worker.folders import Slot, root
from abreast.runner.cluster.worker.line import Line
from abreast.runner.cluster.worker.relay import Relay
from abreast.runner.execution.executor import AttemptSpec, RunInfo
from abreast.runner.execution.host import Editables, Host, ports_folder
from abreast.runner.execution.isolation import Isolation, support
from abreast.runner.state import events as ev

_T = TypeVar("_T")
_LOG_SECONDS = 0.25
_LOGS = ("checks/*.log", "units/*/*/output.log", "units/*/*/prompt.md")


class Site(ExitStack):
    """It is the `Sink` of its executor."""

    def __init__(self, line: Line, order: Order, slot: Slot) -> None:
        super().__init__()
        self.slot, self.order, self.progress = slot, order, Progress()
        self.on_work: Callable[[ev.Event], bool] = lambda _: False
        """Returns whether it has taken the event."""
        self.relay = self.enter_context(Relay(line))
        self._sent: dict[Path, Bookmark] = {}
        self._shown = self.progress
        info = self._info(order)
        isolation = Isolation(info, self, self.relay.environment)
        self.host = _Host(info, self, Editables(info.plan), isolation)
        self.host.relay = self.relay
        self.executor = LocalExecutor(self.host)
        self.callback(self.executor.close)

    @property
    def line(self) -> Line:
        return self.relay.line

    def take(self, line: Line, order: Order) -> None:
        """The next gate of its lane."""
        self.relay.line, self.order = line, order
        self.executor.update(self._info(order))

    def here(self, spec: AttemptSpec) -> AttemptSpec:
        if not (source := self.order.repository):
            return spec
        return replace(spec, unit=replace(spec.unit, repo=str(self.slot.repo)), copies=source.copies)

    def at_home(self, value: _T) -> _T:
        """With the paths that its logs and its repository have on the runner's machine."""
        source = self.order.repository
        paths = {str(self.slot.files): self.order.folder, str(self.slot.repo): source.path if source else ""}
        moved: _T = _with_paths(value, paths)
        return moved

    def record(self, *happened: ev.Event) -> None:
        told = []
        for event in happened:
            if isinstance(event, ev.ScratchWorktree):
                self.slot.note_worktree(event.path)
            elif not self.on_work(event):
                told.append(self.at_home(event))
        if told:
            self.line.call("record", told)

    def should_stop(self, task: str | None = None) -> bool:
        return self.line.should_stop()

    @contextmanager
    def followed(self) -> Iterator[None]:
        """Logs and progress go home during the block, and all of them before it ends."""
        if self.order.sandbox != self.host.info.sandbox:
            self.record(ev.Warned(f"The worker {self.line.worker} has no sandbox. {support().problem}"))
        try:
            with repeated(self.send_logs, _LOG_SECONDS):
                yield
        finally:
            self.send_logs()

    def send_logs(self) -> None:
        while True:
            logs = (log for pattern in _LOGS for log in self.slot.files.glob(pattern))
            pieces, progress = [piece for log in logs if (piece := self._news_of(log))], self.progress
            if pieces or progress != self._shown:
                self.line.call("logs", pieces, progress)
            self._shown = progress
            if not any(len(data) == CHUNK_BYTES for _, _, data in pieces):
                return

    def forget_logs(self) -> None:
        for log in self.slot.files.glob("checks/*"):
            log.unlink()
        self._sent.clear()

    def _news_of(self, log: Path) -> tuple[str, int, bytes] | None:
        # An agent can write beside its log, and so put a link or a pipe in its place.
        with suppress(OSError), open(os.open(log, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                is_new, sent = log not in self._sent, self._sent.setdefault(log, Bookmark())
                if sent.follow_cuts(file):
                    sent.offset = min(sent.offset, KEPT_BYTES)
                offset = file.seek(sent.offset)
                if (data := file.read(CHUNK_BYTES)) or is_new:
                    sent.offset += len(data)
                    return str(log.relative_to(self.slot.files)), offset, data
        return None

    def _info(self, order: Order) -> RunInfo:
        plan, repo, spec = order.plan, str(self.slot.repo), order.spec
        plan = replace(
            plan,
            bases=tuple(replace(base, repo=repo) for base in plan.bases),
            units=tuple(replace(unit, repo=repo) for unit in plan.units),
            by_repo={repo: next(iter(plan.by_repo.values()))},
        )
        agent_id = spec.agent_id if isinstance(spec, AttemptSpec) and order.kind == "attempt" else None
        # A worker on the user's own machine can see their checkout.
        seen = [base.repo for base in order.plan.bases if os.path.isdir(base.repo)]
        return RunInfo(
            order.run,
            str(self.slot.files),
            plan,
            self.relay.environment({}, agent_id)["ABREAST_BUS"],
            order.sandbox if order.sandbox == "strict" or support().program else "off",
            records=(str(root().parent), *seen),
            shared=(str(ports_folder()),),
        )


class _Host(Host):
    relay: Relay

    def environment(self, repo: str | None, folder: Path, port: int, item: str | None) -> dict[str, str]:
        """With or without a sandbox, since the stores are on another machine."""
        return self.relay.environment(super().environment(repo, folder, port, item), None)


@contextmanager
def repeated(step: Callable[[], None], seconds: float) -> Iterator[None]:
    """In a thread of its own, during the block."""
    ended = threading.Event()

    def repeat() -> None:
        with suppress(Lost):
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
        for here, home in paths.items():
            value = value.replace(here, home)
    elif isinstance(value, Struct):
        return replace(value, **{name: _with_paths(field, paths) for name, field in asdict(value).items()})
    elif isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_with_paths(item, paths) for item in value)
    return value
