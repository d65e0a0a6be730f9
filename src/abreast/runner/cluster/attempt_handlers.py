"""Receives a unit's work from a worker, and puts it on the unit's branch. There is no worktree here."""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

from msgspec import Struct, json
from msgspec.structs import replace

from abreast.agents.result import Outcome, Progress
from abreast.errors import AbreastError
from abreast.files import write_atomically
from abreast.git import private_work, refs, trees, worktrees
from abreast.git.command import ask, git
from abreast.runner import messages
from abreast.runner.attempt.branch import keep_moved, remove_stale_lock
from abreast.runner.cluster import archives
from abreast.runner.cluster.handler import Bus, Handler
from abreast.runner.cluster.payload import SourceRepo
from abreast.runner.cluster.protocol import TIMEOUT_SECONDS, JobSpec, Work, side_ref_prefixes
from abreast.runner.execution.executor import AgentSink, AttemptResult, AttemptSpec, Briefing, SaveResult
from abreast.runner.execution.file_hashes import hash_of
from abreast.runner.execution.host import Host
from abreast.runner.state import branch_names
from abreast.runner.state import events as ev
from abreast.runner.state.records import Changeset, Failure, UnitRecord, printable_paths
from abreast.text import some

_WORKER = "worker"
"""A file in an attempt's folder with the worker's address. The runner touches it while the agent runs."""
_WORKTREE = "worktree"
"""A file beside it with the path of the worktree on that worker."""


class SavedEnd(Struct, frozen=True):
    """How an attempt ended. It is kept on disk until the unit's next step, in case the runner crashes."""

    outcome: Outcome
    saved: SaveResult

    @staticmethod
    def file(scratch: str) -> Path:
        return Path(scratch, "ended.json")

    @classmethod
    def read(cls, scratch: str) -> "SavedEnd | None":
        return json.decode(file.read_bytes(), type=cls) if (file := cls.file(scratch)).exists() else None


def last_worker(record: UnitRecord) -> str | None:
    file = Path(record.attempt.folder, _WORKER) if record.attempts else None
    return file.read_text() if file and file.exists() else None


def await_lease(scratch: str) -> None:
    """An agent outlives a killed runner until its lease expires, and no second one may start before then."""
    if (file := Path(scratch, _WORKER)).exists():
        time.sleep(min(TIMEOUT_SECONDS, max(0, file.stat().st_mtime + TIMEOUT_SECONDS - time.time())))


def what_is_kept(scratch: str, branch: str | None) -> str:
    """Says where the work of a lost attempt is. Empty if it never was on a worker."""
    if not (file := Path(scratch, _WORKTREE)).exists():
        return ""
    return (
        f"Its last snapshot is on {branch}. Anything newer stays there in {file.read_text()}, unless that"
        " worker returns while the run goes on."
    )


class _UnitHandler(Handler):
    _label = ""

    def __init__(self, host: Host, bus: Bus, source: SourceRepo | None, job_spec: JobSpec | None) -> None:
        super().__init__(host, bus, source, job_spec)
        self._placed: dict[Path, Path] = {}
        self._has_new_files = False

    def receive_ignored(self, tar_file: IO[bytes]) -> None:
        archives.read(tar_file, self._host.folder("kept", self._label), self._place)

    def _place(self, draft: Path, wanted: Path) -> None:
        """A file replaces only an earlier copy from this same attempt."""
        target = self._placed.get(wanted, wanted)
        while wanted not in self._placed and os.path.lexists(target) and hash_of(target) != hash_of(draft):
            target = target.with_name(f"{target.name}~")
        self._placed[wanted] = target
        self._has_new_files |= not os.path.lexists(target)
        draft.replace(target)

    def _require_complete(self, commits: Iterable[str], known: str) -> None:
        for commit in commits:
            if not (commit.isalnum() and private_work.has_all_objects(self._repo, commit, known)):
                raise AbreastError(f"The work of {self._label} came from {self.worker} with objects missing.")

    def _create_refs(self, branch: str, new: dict[str, str], known: str) -> None:
        self._require_complete(new.values(), known)
        for name, target in new.items():
            if name.startswith(side_ref_prefixes(branch)) and not refs.exists(self._repo, name):
                git(self._repo, "update-ref", name, target, "")


class AttemptHandler(_UnitHandler):
    def __init__(self, host: Host, bus: Bus, source: SourceRepo, job_spec: JobSpec, agent: AgentSink) -> None:
        super().__init__(host, bus, source, job_spec)
        spec = job_spec.spec
        assert isinstance(spec, AttemptSpec) and job_spec.repository and spec.tip
        self._agent, self._label, self._tip = agent, spec.unit.label, spec.tip
        self.changeset, self._number = spec.record.changeset, len(spec.record.attempts) + 1
        self._branch = spec.unit_branch
        self._branch_tip = job_spec.repository.refs.get(f"refs/heads/{self._branch}")
        self._interim = f"{self._branch}+snapshot-{self._number}"
        self._has_interim, self._touched = False, 0.0
        self._newer = f"refs/heads/{branch_names.newer(self._branch)}"
        self._is_behind = self._newer in job_spec.repository.refs
        self.scratch = ""
        """The attempt's folder. Set once its start has been recorded."""
        self.result: AttemptResult | None = None

    def start(self, work: Work, folder: str, port: int) -> Briefing:
        self._apply(work)
        scratch = self._host.folder("units", self._label, str(self._number))
        (scratch / _WORKER).write_text(self.worker)
        (scratch / _WORKTREE).write_text(folder)
        briefing = self._agent.start(folder, str(scratch), port)
        self.scratch = str(scratch)
        self._host.sink.record(ev.Noticed(f"works on {self.worker}, in {folder}", self._label))
        return briefing

    def logs(self, pieces: list[tuple[str, int, bytes]], progress: Progress) -> None:
        super().logs(pieces, progress)
        self._agent.progress(progress)

    def snapshot(self, changeset: Changeset) -> None:
        self._apply(Work(changeset))

    def interim_snapshot(self, commit: str) -> None:
        """Taken in the middle of a rebase or a stash. It is kept, but the unit does not resume from it."""
        self._require_complete([commit], self._tip)
        git(self._repo, "update-ref", f"refs/heads/{self._interim}", commit)
        self._has_interim = True

    def record_ignored(self, names: tuple[str, ...]) -> None:
        self._record(self._with_kept(self.changeset, names))

    def ended(self, work: Work, result: AttemptResult) -> None:
        if self.scratch:
            # `save` records the hold later, after the attempt's end.
            work = replace(work, events=tuple(e for e in work.events if not isinstance(e, ev.Held)))
        if work.saved.broken and not work.changeset.worktree:
            self._keep_last_snapshot(work.changeset.work)
        self._apply(work)
        if names := work.changeset.ignored:
            text = f"kept its ignored files in {self.changeset.kept_in}: {some(list(names))}"
            self._host.sink.record(ev.Noticed(text, self._label))
        if self._has_interim:
            git(self._repo, "update-ref", "-d", f"refs/heads/{self._interim}")
        if not isinstance(result.outcome, Failure):
            end = SavedEnd(result.outcome, work.saved)
            write_atomically(SavedEnd.file(self.scratch), json.encode(end))
        self.result = AttemptResult(self._number, result.outcome)

    def should_stop(self) -> bool:
        if self.scratch and time.monotonic() - self._touched > 1:
            self._touched = time.monotonic()
            Path(self.scratch, _WORKER).touch()
        return self._agent.should_stop()

    def as_lost(self) -> tuple[AttemptResult, str]:
        """The result of a lost attempt, and a sentence that says where its work is."""
        outcome = Outcome(failure="stopped", detail="its worker was lost", usage=self._progress.usage)
        aside = f" A later snapshot, from the middle of a git step, is on {self._interim}."
        kept = self.scratch and what_is_kept(self.scratch, self._branch) + aside * self._has_interim
        return AttemptResult(self._number, outcome), kept

    def _keep_last_snapshot(self, saved: str | None) -> None:
        """Its worktree has gone, so that may be all that is left of what it had not committed."""
        if not self._has_interim:
            last = self.changeset.work
            if not (last and saved) or trees.tree_of(self._repo, last) == trees.tree_of(self._repo, saved):
                return
            git(self._repo, "update-ref", f"refs/heads/{self._interim}", last)
        self._has_interim = False
        text = f"{self._label} lost its worktree. Its last snapshot is on {self._interim}."
        self._host.sink.record(ev.Warned(text))

    def _apply(self, work: Work) -> None:
        new, before = work.changeset, self.changeset.work
        if new.work and new.base:
            self._require_complete({new.work, new.base} - {before, self.changeset.base}, before or self._tip)
            commit = new.work
            if before and not refs.is_ancestor(self._repo, before, commit):
                # So every snapshot stays in its history, and the branch only ever moves forward.
                message = messages.of_saved_work(self._label)
                commit = trees.commit(
                    self._repo, trees.tree_of(self._repo, commit), [commit, before], message
                )
            self._create_refs(self._branch, work.refs, commit)
            here = replace(
                new,
                branch=self._branch,
                work=commit,
                worktree=None,
                checked_out=False,
                is_set_up=False,
                ignored=(),
                unsaved=(),
                kept=self.changeset.kept,
                kept_in=self.changeset.kept_in,
            )
            self._record(self._with_kept(here, new.ignored), is_edited=work.is_edited)
            self._move_branch(commit)
        held = [ev.Held(self._label, event.failure) for event in work.events if isinstance(event, ev.Held)]
        self.record(list(work.events))
        self._host.sink.record(*held)

    def _with_kept(self, changeset: Changeset, names: tuple[str, ...]) -> Changeset:
        if not names:
            return changeset
        folder = str(self._host.folder("kept", self._label))
        return replace(changeset, kept=printable_paths([*changeset.kept, *names]), kept_in=folder)

    def _record(self, changeset: Changeset, *, is_edited: bool = False) -> None:
        self._host.sink.record(ev.Saved(self._label, changeset, is_edited))
        self.changeset = changeset

    def _move_branch(self, commit: str) -> None:
        """Called after recording, as in a local save. A checked-out branch is left for the next save."""
        if commit == self._branch_tip:
            return
        if self._branch in worktrees.checked_out(self._repo):
            git(self._repo, "update-ref", self._newer, commit)
            self._is_behind = True
            return
        found = refs.tip(self._repo, self._branch)
        if found and found != self._branch_tip and not refs.is_ancestor(self._repo, found, commit):
            keep_moved(self._host.sink, self._repo, self._branch, self._label, found)
        remove_stale_lock(self._repo, self._branch)
        refs.move(self._repo, self._branch, to=commit, expected=found)
        self._branch_tip = commit
        if self._is_behind:
            git(self._repo, "update-ref", "-d", self._newer)
            self._is_behind = False


class LateWorkHandler(_UnitHandler):
    """For what an attempt wrote after it was abandoned. It never changes the unit's record or branch."""

    def __init__(self, host: Host, bus: Bus, source_of: Callable[[str], SourceRepo], worker: str) -> None:
        super().__init__(host, bus, None, None)
        self.worker, self._source_of = worker, source_of

    def begin_late(self, label: str) -> None:
        self._label, self._source = label, self._source_of(self._host.plan.unit(label).repo)

    def ended_late(self, work: Work, snapshot: str) -> None:
        assert work.changeset.work
        commit = work.changeset.work
        branch = branch_names.of_unit(branch_names.of_run(self._host.info.id), self._label)
        self._require_complete([commit], snapshot)
        kept_in = [str(self._host.folder("kept", self._label))] if self._has_new_files else []
        new = dict(work.refs)
        # The worker may not have heard that its latest snapshot had arrived.
        since = ask(self._repo, "log", "--format=%T", f"{snapshot}..refs/heads/{branch}", "--") or ""
        if trees.tree_of(self._repo, commit) not in (trees.tree_of(self._repo, snapshot), *since.split()):
            new[f"refs/heads/{branch}+late-{commit[:8]}"] = commit
        self._create_refs(branch, new, snapshot)
        if kept_in := [*(name.split("/", 2)[2] for name in new), *kept_in]:
            text = (
                f"A lost attempt of {self._label} wrote more on {self.worker}. That is kept, and not merged"
            )
            self._host.sink.record(ev.Warned(f"{text}: {some(kept_in)}."))
        self.record([event for event in work.events if isinstance(event, ev.Warned)])
