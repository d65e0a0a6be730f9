"""One attempt on a worker. Its work is sent to the runner at the start, every few seconds, and at the end."""

import os
import pickle
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast.agents.result import Progress
from abreast.bus.agents import Agent
from abreast.errors import AbreastError
from abreast.files import write_atomically
from abreast.git import refs, trees
from abreast.runner.attempt.workspace import Workspace
from abreast.runner.attempt.worktree import Contents
from abreast.runner.cluster import archives, packs
from abreast.runner.cluster.protocol import JobSpec, Work, side_ref_patterns
from abreast.runner.cluster.worker import clones
from abreast.runner.cluster.worker.channel import Channel
from abreast.runner.cluster.worker.context import JobContext, repeated
from abreast.runner.cluster.worker.folders import JobFolder
from abreast.runner.execution.executor import AttemptSpec, Briefing, SaveResult
from abreast.runner.state import events as ev
from abreast.runner.state.records import Changeset, printable_paths
from abreast.text import some

SNAPSHOT_SECONDS = 4
_IGNORED_IN_SNAPSHOT_BYTES = 32 * 2**20
"""The rest is sent later, so that a large build can't delay the snapshots of the unit's own work."""
_CHECKPOINT = "attempt.pickle"


class _Checkpoint(NamedTuple):
    """What `collect` needs to send the work later, if this job loses its runner."""

    job_spec: JobSpec
    changeset: Changeset
    delivered: str
    """The latest commit that the runner has confirmed."""
    delivered_ignored: dict[str, tuple[int, int]]


def run(channel: Channel, job_spec: JobSpec, job_folder: JobFolder) -> None:
    assert job_spec.repository
    clones.prepare(channel, job_spec.repository, job_folder)
    with JobContext(channel, job_spec, job_folder) as context:
        attempt = _Attempt(context)
        with context.streaming_logs(), attempt:
            result = context.executor.attempt(attempt.spec, attempt)
        attempt.end("ended", context.with_runner_paths(result))


def has_begun(job_folder: JobFolder) -> bool:
    return (job_folder.files / _CHECKPOINT).exists()


def collect(channel: Channel, job_folder: JobFolder) -> None:
    """Sends the work of an attempt that could not finish."""
    checkpoint: _Checkpoint = pickle.loads((job_folder.files / _CHECKPOINT).read_bytes())
    assert checkpoint.job_spec.repository and isinstance(checkpoint.job_spec.spec, AttemptSpec)
    channel.call("begin_late", checkpoint.job_spec.spec.unit.label)
    with JobContext(channel, checkpoint.job_spec, job_folder) as context:
        context.send_logs()
        _Attempt(context, checkpoint).end("ended_late", checkpoint.delivered)


class _Attempt(ExitStack):
    """The attempt's `AgentSink`. It holds events back until the runner has the commits that they name."""

    def __init__(self, context: JobContext, checkpoint: _Checkpoint | None = None) -> None:
        super().__init__()
        assert isinstance(context.job_spec.spec, AttemptSpec) and context.job_spec.repository
        self._context, self._channel, self._repo = context, context.channel, context.job_folder.repo
        self._source = context.job_spec.repository
        self._spec = context.with_worker_paths(context.job_spec.spec)
        self._changeset = checkpoint.changeset if checkpoint else self._spec.record.changeset
        self._delivered_ignored = checkpoint.delivered_ignored if checkpoint else {}
        self._delivered, self._interim = checkpoint.delivered if checkpoint else "", ""
        self._events: list[ev.Event] = []
        self._is_edited = False
        self._sent_commits, self._sent_lfs = list(self._source.objects), set(self._source.lfs_objects)
        context.hold_back = self._hold_back

    @property
    def spec(self) -> AttemptSpec:
        return replace(self._spec, record=replace(self._spec.record, changeset=self._changeset))

    def start(self, folder: str, scratch: str, port: int) -> Briefing:
        work = self._work(self._changeset)
        briefing: Briefing = self._channel.call("start", work, folder, port)
        self._delivered, repo = self._changeset.work or "", str(self._repo)
        self._write_checkpoint()
        overlap = self._context.job_spec.plan.overlap
        self._context.relay.agent = Agent(
            "", "", "", folder, repo, repo, 0, overlap=overlap, base=self._delivered
        )
        self.enter_context(repeated(self._snapshot, SNAPSHOT_SECONDS))
        return briefing

    def progress(self, progress: Progress) -> None:
        self._context.progress = self._context.with_runner_paths(progress)

    def should_stop(self) -> bool:
        return self._channel.should_stop()

    def end(self, method: str, *arguments: object) -> None:
        """Saves and sends the rest. The job's folders stay if the runner may lack any of it."""
        job_folder, worktree = self._context.job_folder, self._changeset.worktree
        saved, problem, left = SaveResult(), "", list[str]()
        if has_begun(job_folder):
            saved, contents, unsaved = Workspace(self._context.host, self.spec).save_before_removal()
            if contents:
                left = self._send_ignored([*contents.ignored, *unsaved])
                names = (
                    *self._delivered_names(contents),
                    *printable_paths(filter(self._is_delivered, unsaved)),
                )
                self._changeset = replace(self._changeset, ignored=names)
            if unsaved:
                problem = f"{some(unsaved)} could not be committed"
            elif not contents and _has_files(worktree):
                problem = "it could not be saved"
        # Saving may have moved things there, such as a repository that the agent made in its worktree.
        kept = self._context.host.folder("kept", self._spec.unit.label)
        left += [str(kept / path) for path in self._send_files(kept, os.listdir(kept))]
        problems = [*filter(None, [problem]), *([f"{some(left)} could not be read"] if left else [])]
        if problems:
            where = f"{worktree} on the worker {self._channel.worker}, a worktree of {self._spec.unit.label}"
            self._events.append(ev.Warned(f"{where}, stays: {', and '.join(problems)}."))
        self._channel.call(method, replace(self._work(self._changeset), saved=saved), *arguments)
        if problems:
            job_folder.keep()
        else:
            job_folder.remove()

    def _hold_back(self, event: ev.Event) -> None:
        if isinstance(event, ev.Saved):
            if event.changeset.worktree not in (None, self._changeset.worktree):
                self._context.job_folder.note_worktree(event.changeset.worktree or "")
            self._changeset, self._is_edited = event.changeset, self._is_edited or event.is_edited
            if self._delivered:
                self._write_checkpoint()
        else:
            self._events.append(self._context.with_runner_paths(event))

    def _write_checkpoint(self) -> None:
        checkpoint = _Checkpoint(
            self._context.job_spec, self._changeset, self._delivered, self._delivered_ignored
        )
        write_atomically(self._context.job_folder.files / _CHECKPOINT, pickle.dumps(checkpoint))

    def _snapshot(self) -> None:
        # The agent is running, so a file may vanish while it is read. The next snapshot tries again.
        with suppress(AbreastError, OSError):
            changeset, contents = Workspace(self._context.host, self.spec).snapshot(self._delivered)
            if not changeset:
                self._send_interim(contents.tree)
            elif changeset.work and changeset.work != self._delivered:
                self._send_objects([changeset.work])
                self._channel.call("snapshot", changeset)
                self._delivered = changeset.work
            before = dict(self._delivered_ignored)
            self._send_ignored(contents.ignored, _IGNORED_IN_SNAPSHOT_BYTES)
            if self._delivered_ignored != before:
                self._channel.call("record_ignored", self._delivered_names(contents))
            self._write_checkpoint()

    def _send_interim(self, tree: str) -> None:
        if tree != trees.tree_of(self._repo, parent := self._interim or self._delivered):
            commit = trees.commit(self._repo, tree, [parent], "Files in the middle of a git step\n")
            self._send_objects([commit])
            self._channel.call("interim_snapshot", commit)
            self._interim = commit

    def _work(self, changeset: Changeset) -> Work:
        found = refs.matching(self._repo, *side_ref_patterns(changeset.branch or ""))
        new = {name: target for name, target in found.items() if name not in self._source.refs}
        self._send_objects([*filter(None, [changeset.work, changeset.base]), *new.values()])
        work = Work(changeset, new, tuple(self._events), self._is_edited)
        self._events, self._is_edited = [], False
        return work

    def _send_objects(self, commits: Iterable[str]) -> None:
        folder = self._repo / ".git"
        self._sent_lfs |= clones.send_lfs(self._channel, self._source, folder, self._sent_lfs)
        if new := [commit for commit in commits if commit not in self._sent_commits]:
            with tempfile.TemporaryFile(dir=folder) as pack:
                packs.write(self._repo, new, self._sent_commits, pack)
                self._channel.upload(pack, "receive_pack")
            self._sent_commits += new

    def _send_ignored(self, paths: list[str], limit: float = float("inf")) -> list[str]:
        """Sends those that have changed since they were last sent. Returns what could not be read."""
        worktree, changed = Path(self._changeset.worktree or ""), {}
        for path in paths:
            with suppress(FileNotFoundError):
                info = (worktree / path).lstat()
                version = (info.st_size, info.st_mtime_ns)
                if self._delivered_ignored.get(path) != version and info.st_size <= limit:
                    changed[path], limit = version, limit - info.st_size
        unreadable = self._send_files(worktree, list(changed))
        self._delivered_ignored |= {path: changed[path] for path in changed.keys() - unreadable}
        return unreadable

    def _send_files(self, root: Path, paths: list[str]) -> list[str]:
        """Returns what could not be read."""
        unreadable: list[str] = []
        if paths:
            with tempfile.TemporaryFile(dir=self._context.job_folder.files) as tar_file:
                archives.write(root, paths, tar_file, on_unreadable=unreadable.append)
                self._channel.upload(tar_file, "receive_ignored")
        return unreadable

    def _is_delivered(self, path: str) -> bool:
        return path in self._delivered_ignored

    def _delivered_names(self, contents: Contents) -> tuple[str, ...]:
        return printable_paths(contents.in_short(list(filter(self._is_delivered, contents.ignored))))


def _has_files(folder: str | None) -> bool:
    return bool(folder and os.path.isdir(folder) and os.listdir(folder))
