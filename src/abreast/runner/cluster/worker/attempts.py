"""One attempt on a worker. Its work goes home at its start, every few seconds, and at its end."""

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
from abreast.git import trees
from abreast.git.command import GitError, git
from abreast.runner.attempt.workspace import Workspace
from abreast.runner.attempt.worktree import Contents
from abreast.runner.cluster import packs, parcels
from abreast.runner.cluster.wire import Order, Work
from abreast.runner.cluster.worker import clones
from abreast.runner.cluster.worker.folders import Slot
from abreast.runner.cluster.worker.line import Line
from abreast.runner.cluster.worker.site import Site, repeated
from abreast.runner.execution.executor import AttemptSpec, Briefing, SaveResult
from abreast.runner.state import events as ev
from abreast.runner.state.records import Candidate, first_names
from abreast.text import some

SNAPSHOT_SECONDS = 4
_IGNORED_IN_SNAPSHOT_BYTES = 32 * 2**20
"""More waits for the next one, so that a build can't hold the unit's own work back."""
_NOTE = "attempt.pickle"


class _Note(NamedTuple):
    """For whoever collects the slot, if this job can't finish."""

    order: Order
    candidate: Candidate
    at_home: str
    """The latest commit that has arrived."""
    ignored_at_home: dict[str, tuple[int, int]]


def run(line: Line, order: Order, slot: Slot) -> None:
    assert order.repository
    clones.prepare(line, order.repository, slot)
    with Site(line, order, slot) as site:
        attempt = _Attempt(site)
        with site.followed(), attempt:
            result = site.executor.attempt(attempt.spec, attempt)
        attempt.end("ended", site.at_home(result))


def has_begun(slot: Slot) -> bool:
    return (slot.files / _NOTE).exists()


def collect(line: Line, slot: Slot) -> None:
    """What a job left that could not finish."""
    note: _Note = pickle.loads((slot.files / _NOTE).read_bytes())
    assert note.order.repository and isinstance(note.order.spec, AttemptSpec)
    line.call("late", note.order.spec.unit.label)
    with Site(line, note.order, slot) as site:
        site.send_logs()
        _Attempt(site, note).end("ended_late", note.at_home)


class _Attempt(ExitStack):
    """It is the `AgentSink`. Events on the unit's work wait here until their commits have gone home."""

    def __init__(self, site: Site, note: _Note | None = None) -> None:
        super().__init__()
        assert isinstance(site.order.spec, AttemptSpec) and site.order.repository
        self._site, self._line, self._repo = site, site.line, site.slot.repo
        self._source, self._spec = site.order.repository, site.here(site.order.spec)
        self._candidate = note.candidate if note else self._spec.record.candidate
        self._ignored_at_home = note.ignored_at_home if note else {}
        self._at_home, self._unclear = note.at_home if note else "", ""
        self._events: list[ev.Event] = []
        self._is_edited = False
        self._sent_commits, self._sent_large = list(self._source.objects), set(self._source.large)
        site.on_work = self._take

    @property
    def spec(self) -> AttemptSpec:
        return replace(self._spec, record=replace(self._spec.record, candidate=self._candidate))

    def start(self, folder: str, scratch: str, port: int) -> Briefing:
        work = self._work(self._candidate)
        briefing: Briefing = self._line.call("start", work, folder, port)
        self._at_home, repo = self._candidate.work or "", str(self._repo)
        self._write_note()
        overlap = self._site.order.plan.overlap
        self._site.relay.agent = Agent("", "", "", folder, repo, repo, 0, overlap=overlap, base=self._at_home)
        self.enter_context(repeated(self._snapshot, SNAPSHOT_SECONDS))
        return briefing

    def progress(self, progress: Progress) -> None:
        self._site.progress = self._site.at_home(progress)

    def should_stop(self) -> bool:
        return self._line.should_stop()

    def end(self, method: str, *arguments: object) -> None:
        worktree, workspace = self._candidate.worktree, _Workspace(self._site.host, self.spec)
        saved, contents, unsaved = (
            workspace.finish() if has_begun(self._site.slot) else (SaveResult(), None, [])
        )
        if contents:
            self._send_ignored([*contents.ignored, *unsaved])
            self._candidate = replace(
                self._candidate, ignored=(*self._candidate.ignored, *first_names(unsaved))
            )
        is_left = unsaved or (has_begun(self._site.slot) and not contents and _has_files(worktree))
        if is_left:
            what = f"{some(unsaved)} could not be committed" if unsaved else "it could not be saved"
            place = f"{worktree} on the worker {self._line.worker}"
            self._events.append(ev.Warned(f"{place}, a worktree of {self._spec.unit.label}, stays: {what}."))
        self._line.call(method, replace(self._work(self._candidate), saved=saved), *arguments)
        self._site.slot.leave() if is_left else self._site.slot.remove()

    def _take(self, event: ev.Event) -> bool:
        if isinstance(event, ev.Saved):
            if event.candidate.worktree not in (None, self._candidate.worktree):
                self._site.slot.note_worktree(event.candidate.worktree or "")
            self._candidate, self._is_edited = event.candidate, self._is_edited or event.is_edited
            if self._at_home:
                self._write_note()
        else:
            self._events.append(self._site.at_home(event))
        return True

    def _write_note(self) -> None:
        note = _Note(self._site.order, self._candidate, self._at_home, self._ignored_at_home)
        (draft := self._site.slot.files / "draft").write_bytes(pickle.dumps(note))
        draft.replace(draft.with_name(_NOTE))

    def _snapshot(self) -> None:
        # The agent is at work, so a file may go while it is read. The next one tries again.
        with suppress(AbreastError, OSError):
            candidate, contents, is_clear = _Preview(self._site.host, self.spec).look(self._at_home)
            ignored = first_names(contents.in_short(contents.ignored))
            if is_clear and candidate.work and candidate.work != self._at_home:
                self._send_objects([candidate.work])
                self._line.call("snapshot", candidate)
                self._at_home = candidate.work
            elif not is_clear and contents.tree != trees.tree_of(self._repo, self._unclear or self._at_home):
                parent = self._unclear or self._at_home
                commit = trees.commit(
                    self._repo, contents.tree, [parent], "Files in the middle of a git step\n"
                )
                self._send_objects([commit])
                self._line.call("unclear_snapshot", commit)
                self._unclear = commit
            if self._send_ignored(contents.ignored, _IGNORED_IN_SNAPSHOT_BYTES):
                self._line.call("name_ignored", ignored)
            self._write_note()

    def _work(self, candidate: Candidate) -> Work:
        beside = (f"refs/{kind}/{candidate.branch}+*" for kind in ("heads", "tags"))
        listed = git(self._repo, "for-each-ref", "--format=%(refname) %(objectname)", *beside).splitlines()
        refs = dict(pair for line in listed if (pair := line.split(" "))[0] not in self._source.refs)
        self._send_objects([*filter(None, [candidate.work, candidate.base]), *refs.values()])
        work = Work(candidate, refs, tuple(self._events), self._is_edited)
        self._events, self._is_edited = [], False
        return work

    def _send_objects(self, commits: Iterable[str]) -> None:
        folder, store = self._repo / ".git", clones.store_of(self._source)
        large = {path.name for path in folder.glob("lfs/objects/??/??/*")} - self._sent_large
        if large := {n for n in large if not (store / "lfs/objects" / parcels.large_path(n)).exists()}:
            with tempfile.TemporaryFile(dir=folder) as parcel:
                parcels.write_large(folder, large, parcel)
                self._line.upload(parcel, "take_large_files")
            self._sent_large |= large
        if new := [commit for commit in commits if commit not in self._sent_commits]:
            with tempfile.TemporaryFile(dir=folder) as pack:
                packs.write(self._repo, new, self._sent_commits, pack)
                self._line.upload(pack, "take_pack")
            self._sent_commits += new

    def _send_ignored(self, paths: list[str], limit: float = float("inf")) -> bool:
        """Those that have changed since they were sent. Returns whether there were any."""
        worktree, changed = Path(self._candidate.worktree or ""), {}
        for path in paths:
            with suppress(FileNotFoundError):
                info = (worktree / path).lstat()
                if (
                    self._ignored_at_home.get(path) != (info.st_size, info.st_mtime_ns)
                    and info.st_size <= limit
                ):
                    changed[path], limit = (info.st_size, info.st_mtime_ns), limit - info.st_size
        if changed:
            with tempfile.TemporaryFile(dir=self._site.slot.files) as parcel:
                parcels.write(worktree, changed, parcel)
                self._line.upload(parcel, "take_ignored")
            self._ignored_at_home |= changed
        return bool(changed)


class _Workspace(Workspace):
    def finish(self) -> tuple[SaveResult, Contents | None, list[str]]:
        """Saves. Also returns what is in the worktree, and what of that no commit can hold."""
        saved, contents = self._save()
        return (
            saved,
            contents,
            [*contents.unsaved, *self._worktree.hidden_from_git(contents)] if contents else [],
        )


class _Preview(Workspace):
    """Reads a worktree in which an agent is at work. It changes nothing there, and records nothing."""

    def look(self, earlier: str) -> tuple[Candidate, Contents, bool]:
        """The work as a commit after `earlier`, and whether that is clearly the unit's change."""
        worktree = self._worktree
        if not worktree.snapshots.is_known_to_git() or worktree.snapshots.local_state().is_sparse():
            raise GitError("Only a save can read this worktree.")
        head, tip, has_gaps = self._head_and_tip(worktree)
        contents = worktree.contents(self._work, head)
        if has_gaps or worktree.doubt(self._found(contents.tree, head, tip, worktree), contents):
            return self.candidate, contents, False
        if contents.tree == trees.tree_of(self._repo, earlier):
            return replace(self.candidate, work=earlier), contents, True
        self._commit(contents.tree, [earlier, tip, head])
        return self.candidate, contents, True

    def _record_candidate(self, candidate: Candidate, *also: ev.Event, is_edited: bool = False) -> None:
        self.candidate = candidate


def _has_files(folder: str | None) -> bool:
    return bool(folder and os.path.isdir(folder) and os.listdir(folder))
