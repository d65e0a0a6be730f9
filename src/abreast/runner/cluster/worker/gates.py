"""Gates on a worker. A lane keeps its tree there, so that setup and build need not run for each gate."""

import hashlib
import os
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from abreast.files import delete_folder
from abreast.runner.cluster import archives, packs
from abreast.runner.cluster.protocol import JobSpec
from abreast.runner.cluster.worker import clones, folders
from abreast.runner.cluster.worker.channel import Channel
from abreast.runner.cluster.worker.context import JobContext
from abreast.runner.execution.commands import Command, CommandResult
from abreast.runner.execution.executor import GateSpec

_IDLE_SECONDS = 1800
"""An idle tree is removed after this, since a runner that was killed never releases it."""

_idle: dict[str, "_LaneTree"] = {}
"""By name. A tree is taken out while in use, so no two jobs ever share one."""


class _LaneTree(ExitStack):
    def __init__(self, channel: Channel, job_spec: JobSpec) -> None:
        super().__init__()
        self.timer: threading.Timer | None = None
        job_folder = self.enter_context(
            folders.create(job_spec.run, "_gates", job_spec.lane_tree, inherited=False)
        )
        self.callback(job_folder.remove)
        self.context = self.enter_context(JobContext(channel, job_spec, job_folder))


def run(channel: Channel, job_spec: JobSpec) -> str | CommandResult:
    if (lane_tree := _idle.pop(job_spec.lane_tree, None)) and lane_tree.timer:
        lane_tree.timer.cancel()
    with ExitStack() as on_failure:
        lane_tree = on_failure.enter_context(lane_tree or _LaneTree(channel, job_spec))
        lane_tree.context.reuse(channel, job_spec)
        result = _run_in(lane_tree.context, job_spec)
        on_failure.pop_all()
    release(job_spec.lane_tree)
    lane_tree.timer = threading.Timer(_IDLE_SECONDS, release, [job_spec.lane_tree])
    lane_tree.timer.daemon, _idle[job_spec.lane_tree] = True, lane_tree
    lane_tree.timer.start()
    return result


def release(prefix: str) -> None:
    """Removes the idle trees whose names have this prefix."""
    for name in list(_idle):
        if name.startswith(prefix) and (lane_tree := _idle.pop(name, None)):
            if lane_tree.timer:
                lane_tree.timer.cancel()
            lane_tree.close()


def _run_in(context: JobContext, job_spec: JobSpec) -> str | CommandResult:
    spec, source, hidden = job_spec.spec, job_spec.repository, context.job_folder.files / "hidden"
    assert isinstance(spec, GateSpec) and source
    clones.prepare(context.channel, source, context.job_folder)
    try:
        *earlier, gate = (_with_folder(context.channel, step, hidden) for step in (*spec.earlier, spec.gate))
        # A worker on the user's own machine can reach their checkout, even from the sandbox.
        checkouts = (source.path,) if os.path.isdir(source.path) else ()
        here = replace(
            spec,
            repo=str(context.job_folder.repo),
            gate=gate,
            earlier=tuple(earlier),
            copies=source.copies,
            checkouts=checkouts,
        )
        with context.streaming_logs():
            result = (
                context.executor.verify(here)
                if job_spec.kind == "verify"
                else context.executor.regenerate(here)
            )
    finally:
        delete_folder(hidden)
    context.forget_logs()
    if isinstance(result, str):
        clones.send_lfs(context.channel, source, context.job_folder.repo / ".git")
        with tempfile.TemporaryFile(dir=context.job_folder.files) as pack:
            packs.write(context.job_folder.repo, [result], [f"{spec.commit}^{{tree}}"], pack)
            context.channel.upload(pack, "receive_pack")
    return context.with_runner_paths(result)


def _with_folder(channel: Channel, step: Command, hidden: Path) -> Command:
    """A hidden gate's folder is here only while that gate runs."""
    if not isinstance(step.hidden, str):
        return step
    folder = hidden / hashlib.sha256(os.fsencode(step.hidden)).hexdigest()[:12]
    if not folder.exists():
        with tempfile.TemporaryFile(dir=hidden.parent) as tar_file:
            channel.download(tar_file, "hidden_folder", step.hidden)
            archives.read(tar_file, folder / os.path.basename(step.hidden))
    return step._replace(hidden=str(folder / os.path.basename(step.hidden)))
