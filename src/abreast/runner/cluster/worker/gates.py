"""Gates on a worker. A lane keeps its tree there, so that setup and build need not run for each gate."""

import hashlib
import os
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from abreast.git import worktrees
from abreast.runner.cluster import packs, parcels
from abreast.runner.cluster.wire import Order
from abreast.runner.cluster.worker import clones, folders
from abreast.runner.cluster.worker.line import Line
from abreast.runner.cluster.worker.site import Site
from abreast.runner.execution.commands import Command, CommandResult
from abreast.runner.execution.executor import GateSpec

_IDLE_SECONDS = 1800
"""A runner that was killed never says that it is done with its rooms."""

_idle: dict[str, "_Room"] = {}
"""By name. A room that is at work is not here, so no two jobs ever share one."""


class _Room(ExitStack):
    def __init__(self, line: Line, order: Order) -> None:
        super().__init__()
        self.timer: threading.Timer | None = None
        slot = self.enter_context(folders.taken(order.run, "_gates", order.room, inherited=False))
        self.callback(slot.remove)
        self.site = self.enter_context(Site(line, order, slot))


def run(line: Line, order: Order) -> str | CommandResult:
    if (room := _idle.pop(order.room, None)) and room.timer:
        room.timer.cancel()
    with ExitStack() as unless_fine:
        room = unless_fine.enter_context(room or _Room(line, order))
        room.site.take(line, order)
        result = _run_in(room.site, order)
        unless_fine.pop_all()
    release(order.room)
    room.timer = threading.Timer(_IDLE_SECONDS, release, [order.room])
    room.timer.daemon, _idle[order.room] = True, room
    room.timer.start()
    return result


def release(start: str) -> None:
    """Remove the rooms whose names start so."""
    for name in list(_idle):
        if name.startswith(start) and (room := _idle.pop(name, None)):
            if room.timer:
                room.timer.cancel()
            room.close()


def _run_in(site: Site, order: Order) -> str | CommandResult:
    spec, source, hidden = order.spec, order.repository, site.slot.files / "hidden"
    assert isinstance(spec, GateSpec) and source
    clones.prepare(site.line, source, site.slot)
    try:
        *earlier, gate = (_with_folder(site.line, step, hidden) for step in (*spec.earlier, spec.gate))
        # A worker on the user's own machine can reach their checkout, even from the sandbox.
        checkouts = (source.path,) if os.path.isdir(source.path) else ()
        here = replace(
            spec,
            repo=str(site.slot.repo),
            gate=gate,
            earlier=tuple(earlier),
            copies=source.copies,
            checkouts=checkouts,
        )
        with site.followed():
            result = site.executor.verify(here) if order.kind == "verify" else site.executor.regenerate(here)
    finally:
        worktrees.delete_folder(hidden)
    site.forget_logs()
    if isinstance(result, str):
        with tempfile.TemporaryFile(dir=site.slot.files) as pack:
            packs.write(site.slot.repo, [result], [f"{spec.commit}^{{tree}}"], pack)
            site.line.upload(pack, "take_pack")
    return site.at_home(result)


def _with_folder(line: Line, step: Command, hidden: Path) -> Command:
    """A hidden gate's folder is here only while that gate runs."""
    if not isinstance(step.hidden, str):
        return step
    folder = hidden / hashlib.sha256(os.fsencode(step.hidden)).hexdigest()[:12]
    if not folder.exists():
        with tempfile.TemporaryFile(dir=hidden.parent) as parcel:
            line.download(parcel, "hidden_folder", step.hidden)
            parcels.read(parcel, folder / os.path.basename(step.hidden))
    return step._replace(hidden=str(folder / os.path.basename(step.hidden)))
