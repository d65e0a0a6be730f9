"""A changeset's worktree: prepares it, saves what was left there to its branch, and removes it."""

import dataclasses
import os
import shutil
from pathlib import Path

from msgspec.structs import replace

from abreast.checkout import cloning
from abreast.git import merging, refs, trees, worktrees
from abreast.git.command import GitError
from abreast.globs import Scope
from abreast.runner import merge
from abreast.runner.attempt import holding
from abreast.runner.attempt.branch import ChangesetBranch
from abreast.runner.attempt.worktree import Contents
from abreast.runner.checks import static
from abreast.runner.execution import copying, file_hashes
from abreast.runner.execution.commands import Command, fault
from abreast.runner.execution.executor import AttemptSpec, SaveResult
from abreast.runner.execution.host import Host
from abreast.runner.state.events import Noticed, Warned
from abreast.runner.state.records import Changeset, Failure, printable_paths
from abreast.text import some


class Workspace:
    """Each step is recorded before anything relies on it, so each method is safe to repeat after a crash."""

    def __init__(self, host: Host, spec: AttemptSpec) -> None:
        assert spec.tip
        self._host, self._plan, self._unit, self._record = host, host.plan, spec.unit, spec.record
        self._label, self._repo, self._tip = spec.unit.label, Path(spec.unit.repo), spec.tip
        self._copies, self._needed_commits, self._runs_branch = spec.copies, spec.needed, spec.branch or ""
        self._branch = ChangesetBranch(host, spec)

    @property
    def changeset(self) -> Changeset:
        return self._branch.changeset

    # Preparing.

    def prepare(self, port: int) -> Failure | None:
        """Setup only ever runs in a new worktree."""
        record = self._record
        if self.changeset.base is None:
            self._branch.record_changeset(
                replace(self.changeset, branch=self._branch.name, base=self._tip, work=self._tip)
            )
            refs.move(self._repo, self._branch.name, to=self._tip, expected=None)
            return self._new_worktree(port)

        held, is_by_hand = self.take_up_edits()
        if held and not record.may_leave_unclear_work:
            return held
        if record.attempts and (self._unit.run or not record.round) and not is_by_hand:
            self._start_from(self._tip, self._tip)  # A revision or a command starts from the run's result.
        elif self._needs_tip():
            self._move_onto_tip()
        elif not held and self._is_ready(port) and (private := self._branch.worktree.snapshots.private):
            private.refresh(may_push=self._unit.may_push)
            private.follow(self._runs_branch, self._tip, self._tip)
            return None
        else:
            self.vacate()
        return self._new_worktree(port)

    def take_up_edits(self) -> tuple[Failure | None, bool]:
        """Saves before an attempt. Returns why it is held, and whether the person last edited its work."""
        before, held = self._branch.work, self.save().held
        is_edited = trees.tree_of(self._repo, before) != trees.tree_of(self._repo, self._branch.work)
        return held, self._record.by_hand or (is_edited and not self._record.has_unsaved_attempt)

    def set_up(self, worktree: Path, port: int, copies: list[str]) -> Failure | None:
        unit = self._unit
        cloning.copy(self._repo, copies, worktree)
        for command in unit.setup:
            ran = self._host.run(
                Command(command, unit.item), unit.repo, worktree, port, unit.timeout, unit.label
            )
            if why := fault(ran):
                return Failure("agent_error", f"setup failed: {why}", ran.log, resume_at="waiting")
        return None

    def squash(self, commits: tuple[str, ...]) -> list[str]:
        if self._record.undone:
            self.vacate()
            start = self.changeset.base or self._tip
            if start == trees.parent_of(self._repo, commits[0]):
                return []  # It is whole already.
            if refs.is_ancestor(self._repo, commits[-1], start):
                commits += (trees.as_child(self._repo, self._branch.work, start),)
        base, whole, conflicts = merge.as_one_change(self._plan, self._repo, commits, settle=False)
        self._start_from(base, whole)
        return conflicts

    def _start_from(self, base: str, commit: str) -> None:
        self.vacate()
        known = filter(None, [self.changeset.base, self._record.merged_work, commit])
        known_trees = [trees.tree_of(self._repo, each) for each in known]
        if trees.tree_of(self._repo, self._branch.work) not in known_trees:
            self._branch.keep_aside("started over")
        self._branch.commit_own(trees.tree_of(self._repo, commit), base)

    def _needs_tip(self) -> bool:
        if (base := self.changeset.base or self._tip) == self._tip:
            return False
        if self._record.failure and self._record.failure.rule.restarts_on_tip:
            return True
        if not refs.is_ancestor(self._repo, base, self._tip):
            return True  # It started on work that has been dropped since.
        if not all(refs.is_ancestor(self._repo, commit, base) for commit in self._needed_commits):
            return True
        # Units that take turns in a scope each build on the one before.
        merged = trees.changed_paths(self._repo, base, self._tip) if self._plan.overlap == "serialize" else ()
        return any(map(Scope(self._unit.writes).covers, merged))

    def _is_ready(self, port: int) -> bool:
        """Whether its worktree has all that a new one would get."""
        changeset = self.changeset
        has_new_ports = self._unit.setup and port != changeset.port  # Setup may have written them into it.
        if not (changeset.worktree and changeset.checked_out and changeset.is_set_up) or has_new_ports:
            return False
        return not self._branch.worktree.lacks_any(copying.for_unit(self._repo, self._plan, self._copies))

    def _move_onto_tip(self) -> None:
        self.vacate()
        tree, conflicts = merge.merged(self._plan, self._repo, self.changeset, self._tip)
        marked = merging.new_markers(self._repo, self._tip, tree)
        # In a binary file, or one that a side deleted, git leaves no markers but simply takes a side.
        paths = (*static.unresolved(self._repo, self.changeset), *conflicts)
        unmarked = {path: tree for path in paths if path not in marked and path.isprintable()}
        self._branch.record_changeset(replace(self.changeset, unmarked_conflicts=unmarked))
        self._branch.commit_own(tree, self._tip)

    def _new_worktree(self, port: int) -> Failure | None:
        unit, path = self._unit, worktrees.reserve(self._repo, self._label)
        self._branch.record_changeset(replace(self.changeset, worktree=str(path), port=port))
        copies, worktree = copying.for_unit(self._repo, self._plan, self._copies), self._branch.worktree
        worktree.snapshots.create(self._branch.work, self._branch.name, may_push=unit.may_push)
        worktree.begin(self._branch.work, copies)
        self._branch.record_changeset(replace(self.changeset, checked_out=True))

        # Merging may have put a lock file out of step with what the unit added.
        rebuilt = self._plan.settings(unit.repo).regenerate
        regenerate = dict.fromkeys(rebuilt.values() if self.changeset.changed_count else ())
        for command in regenerate:
            self._host.run(Command(command), unit.repo, path, port, unit.timeout, unit.label)
        failure = self.set_up(path, port, copies)
        worktree.note_setup_output(are_any=bool(copies or regenerate or unit.setup))
        # Setup can fail on the unit's own half-done work, and then an agent is what it needs.
        if failure and not (unit.prompt and self.changeset.changed_count):
            return failure
        self._branch.record_changeset(replace(self.changeset, is_set_up=True))
        return None

    # Saving.

    def save(self) -> SaveResult:
        return self._save()[0]

    def save_before_removal(self) -> tuple[SaveResult, Contents | None, list[str]]:
        """Also returns the worktree's contents, and the paths that could not be committed."""
        saved, contents = self._save()
        unsaved = [*contents.unsaved, *self._branch.worktree.hidden_from_git(contents)] if contents else []
        return saved, contents, list(dict.fromkeys(unsaved))

    def snapshot(self, earlier: str) -> tuple[Changeset | None, Contents]:
        """The work of a running agent, as a commit after `earlier`. Nothing is changed or recorded.

        There is no changeset if the unit could not resume from these contents.
        """
        branch, worktree = self._branch, self._branch.worktree
        snapshots = worktree.snapshots
        if worktree.is_gone() or not snapshots.is_known_to_git() or snapshots.local_state().is_sparse():
            raise GitError("A sparse checkout or a broken git folder can't be read until a save repairs it.")
        head, tip, has_gaps = branch.head_and_tip(worktree)
        contents = worktree.contents(branch.work, head)
        if has_gaps or worktree.doubt(branch.describe(contents.tree, head, tip, worktree), contents):
            return None, contents
        # Only a save puts the earlier work on a branch of its own.
        if branch.has_reset_away_saved_work(head, contents.tree):
            return None, contents
        if contents.tree == trees.tree_of(self._repo, earlier):
            return replace(self.changeset, work=earlier), contents
        return branch.with_tree(contents.tree, [earlier, tip, head]), contents

    def _save(self) -> tuple[SaveResult, Contents | None]:
        """Also returns what is in the worktree, if that is still the unit's."""
        branch = self._branch
        if not self.changeset.work:
            return SaveResult(), None
        if not (self.changeset.worktree and self.changeset.checked_out):
            return SaveResult(held=branch.follow()), None
        worktree = branch.worktree
        snapshots = worktree.snapshots
        if not snapshots.has_begun():
            held = branch.follow()
            self._abandon("abreast's notes on it were deleted")
            return SaveResult(held=held), None
        head, branch_tip, has_gaps = branch.head_and_tip(worktree)
        if worktree.is_gone():
            held = branch.follow(head, branch_tip, worktree)
            self._discard()
            gone = f"its worktree {worktree.path} is gone, with whatever was not committed"
            return SaveResult(gone, held), None

        is_ahead = branch_tip not in (None, head) and branch_tip == branch.users_tip
        if branch_tip and is_ahead and head == branch.work and refs.is_ancestor(self._repo, head, branch_tip):
            snapshots.bring_forward(branch.work, branch_tip)  # A person committed in their own repository.
        contents, is_known = worktree.contents(branch.work, head), snapshots.is_known_to_git()
        found = branch.describe(contents.tree, head if is_known else branch_tip, branch_tip, worktree)
        if has_gaps:
            found = dataclasses.replace(found, has_gaps=True, moves=(), stashes=())
        if not (held := branch.hold_if_unclear(found, worktree, contents)):
            if branch.has_reset_away_saved_work(head, contents.tree):
                branch.keep_aside("reset its branch past an earlier attempt")
            branch.commit(contents.tree, [branch_tip, head, *holding.copies_of_discarded(found)])
            # Before the branch moves: beside the new commit, the old index would seem to undo it.
            if is_known:
                snapshots.reset_index()
        branch.keep_side_work(worktree)
        if not held:
            branch.move()
        ignored = printable_paths(contents.in_short(contents.ignored))
        branch.record_changeset(
            replace(self.changeset, ignored=ignored, unsaved=printable_paths(contents.unsaved))
        )
        broken = None if snapshots.has_gitfile() else f"git no longer knew its worktree {worktree.path}"
        if not is_known:
            branch.move()
            self._abandon("git no longer knows it")
            return SaveResult(broken, held), None
        if broken:
            aside = self._host.folder("kept", self._label) / f"git-{len(self._record.attempts)}"
            snapshots.restore_gitfile(aside=aside)
        if not held:
            snapshots.put_on(branch.name)
            worktree.note_history()
        return SaveResult(broken, held), contents

    # Clearing away.

    def clear(self, built_in: Path | None = None) -> None:
        """Saves, keeps ignored files, and removes it. `built_in` is where the same work has been built."""
        saved, contents, unsaved = self.save_before_removal()
        if contents:
            worktree = self._branch.worktree
            if saved.held:
                # So that the unit can go on from its last saved work without this worktree.
                self._detach()
                self._branch.move()
            if unsaved:
                self._branch.record_changeset(replace(self.changeset, unsaved=printable_paths(unsaved)))
                return
            if kept := [path for path in contents.ignored if not _was_built(path, worktree.path, built_in)]:
                folder, names = self._host.folder("kept", self._label), contents.in_short(kept)
                listed = printable_paths([*self.changeset.kept, *names])
                self._branch.record_changeset(replace(self.changeset, kept=listed, kept_in=str(folder)))
                for path in kept:
                    _move_beside(worktree.path / path, folder / path)
                self._host.sink.record(
                    Noticed(f"kept its ignored files in {folder}: {some(names)}", self._label)
                )
        self._discard()

    def vacate(self) -> None:
        """Leave the unit without a worktree, so that its next attempt gets a new one."""
        self.clear()
        if self.changeset.worktree:
            self._detach()
            self._abandon(f"{some(list(self.changeset.unsaved))} could not be committed")

    def _detach(self) -> None:
        snapshots = self._branch.worktree.snapshots
        if head := snapshots.head_and_tip(self._branch.name)[0]:
            snapshots.detach(head)

    def _discard(self) -> None:
        """For a worktree that holds nothing new."""
        if self.changeset.worktree:
            # From here a crash must not take a half-deleted worktree for the unit's work.
            self._branch.record_changeset(replace(self.changeset, checked_out=False))
            # 0.1.0 may have been killed before it marked a linked worktree as its own.
            is_linked = not self._branch.worktree.snapshots.private
            if (
                is_linked
                and worktrees.checked_out(self._repo).get(self._branch.name) == self._branch.worktree.path
            ):
                worktrees.remove(self._repo, self._branch.worktree.path)
            self._branch.worktree.snapshots.remove()
            self._branch.record_changeset(replace(self.changeset, worktree=None, is_set_up=False, ignored=()))

    def _abandon(self, why: str) -> None:
        """Leave it on disk for the person, and never use it again."""
        warning = Warned(f"{self.changeset.worktree}, a worktree of {self._label}, is left as it is: {why}.")
        without = replace(self.changeset, worktree=None, checked_out=False, is_set_up=False)
        self._branch.record_changeset(replace(without, unsaved=(), ignored=()), warning)


def _was_built(path: str, worktree: Path, built_in: Path | None) -> bool:
    """Whether the build or a gate made the very same file. One of the same name proves nothing."""
    if not built_in or not os.path.lexists(built_in / path):
        return False
    return file_hashes.hash_of(built_in / path) == file_hashes.hash_of(worktree / path)


def _move_beside(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    while os.path.lexists(target):
        target = target.with_name(f"{target.name}~")
    shutil.move(file, target)
