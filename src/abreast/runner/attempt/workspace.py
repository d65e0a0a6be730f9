"""A candidate's branch and worktree: prepares them, saves what was left there, and clears them away."""

import dataclasses
import os
import shutil
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from abreast.checkout import cloning
from abreast.git import merging, private_work, refs, trees, unclear, worktrees
from abreast.git.command import GitError, ask, git, git_folder
from abreast.globs import Scope
from abreast.runner import merge, messages
from abreast.runner.attempt import holding
from abreast.runner.attempt.worktree import Contents, Worktree
from abreast.runner.checks import static
from abreast.runner.execution import copying, file_hashes
from abreast.runner.execution.commands import Command, fault
from abreast.runner.execution.executor import AttemptSpec, SaveResult, Sink
from abreast.runner.execution.host import Host
from abreast.runner.state import branch_names
from abreast.runner.state.events import Event, Held, Noticed, Saved, Warned
from abreast.runner.state.records import Candidate, Failure, first_names
from abreast.text import some


class Workspace:
    """Each step is recorded before anything relies on it, so each method is safe to repeat after a crash."""

    def __init__(self, host: Host, spec: AttemptSpec) -> None:
        assert spec.tip
        self._host, self._plan, self._unit, self._record = host, host.plan, spec.unit, spec.record
        self._label, self._repo, self._tip = spec.unit.label, Path(spec.unit.repo), spec.tip
        self.candidate, self._needed = spec.record.candidate, spec.copies
        self._needed_commits, self._former_tips = spec.needed, spec.former_tips
        self._users_tip: str | None = None
        self._runs_branch = spec.branch or ""
        self._branch = spec.unit_branch

    # Preparing.

    def prepare(self, port: int) -> Failure | None:
        """Setup only ever runs in a new worktree."""
        record = self._record
        if self.candidate.base is None:
            self._record_candidate(
                replace(self.candidate, branch=self._branch, base=self._tip, work=self._tip)
            )
            refs.move(self._repo, self._branch, to=self._tip, expected=None)
            return self._new_worktree(port)

        held, is_by_hand = self.take_up_edits()
        if held and not record.may_leave_unclear_work:
            return held
        if record.attempts and (self._unit.run or not record.round) and not is_by_hand:
            self._start_afresh()
        elif self._needs_tip():
            self._move_onto_tip()
        elif not held and self._is_ready(port) and (private := self._worktree.snapshots.private):
            private.refresh(may_push=self._unit.may_push)
            private.follow(self._runs_branch, self._tip, self._tip)
            return None
        else:
            self.vacate()
        return self._new_worktree(port)

    def take_up_edits(self) -> tuple[Failure | None, bool]:
        """Saves before an attempt. Returns why it is held, and whether the person last edited its work."""
        before, held = self._work, self.save().held
        is_edited = trees.tree_of(self._repo, before) != trees.tree_of(self._repo, self._work)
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

    def _start_afresh(self) -> None:
        """From the run's result, as a revision or a command does."""
        self._start_from(self._tip, self._tip)

    def squash(self, commits: tuple[str, ...]) -> list[str]:
        if self._record.undone:
            self.vacate()
            start = self.candidate.base or self._tip
            if start == trees.parent_of(self._repo, commits[0]):
                return []  # It is whole already.
            if refs.is_ancestor(self._repo, commits[-1], start):
                commits += (trees.as_child(self._repo, self._work, start),)
        base, whole, conflicts = merge.as_one_change(self._plan, self._repo, commits, settle=False)
        self._start_from(base, whole)
        return conflicts

    def _start_from(self, base: str, commit: str) -> None:
        self.vacate()
        known = filter(None, [self.candidate.base, self._record.merged_work, commit])
        known_trees = [trees.tree_of(self._repo, each) for each in known]
        if trees.tree_of(self._repo, self._work) not in known_trees:
            self._keep_aside("started over")
        self._commit_own(trees.tree_of(self._repo, commit), base)

    def _keep_aside(self, why: str) -> None:
        """The unit's own branch goes once its next work has landed, so what never merged needs another."""
        aside = refs.set_aside(self._repo, self._branch, "kept", self._work)
        self._host.sink.record(Warned(f"{self._label} {why}. What had not merged is on {aside}."))

    def _needs_tip(self) -> bool:
        if (base := self.candidate.base or self._tip) == self._tip:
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
        candidate = self.candidate
        has_new_ports = self._unit.setup and port != candidate.port  # Setup may have written them into it.
        if not (candidate.worktree and candidate.checked_out and candidate.is_set_up) or has_new_ports:
            return False
        return not self._worktree.lacks_any(copying.for_unit(self._repo, self._plan, self._needed))

    def _move_onto_tip(self) -> None:
        self.vacate()
        tree, conflicts = merge.merged(self._plan, self._repo, self.candidate, self._tip)
        marked = merging.new_markers(self._repo, self._tip, tree)
        # In a binary file, or one that a side deleted, git leaves no markers but simply takes a side.
        paths = (*static.unresolved(self._repo, self.candidate), *conflicts)
        unmarked = {path: tree for path in paths if path not in marked and path.isprintable()}
        self._record_candidate(replace(self.candidate, unmarked_conflicts=unmarked))
        self._commit_own(tree, self._tip)

    def _new_worktree(self, port: int) -> Failure | None:
        unit, path = self._unit, worktrees.reserve(self._repo, self._label)
        self._record_candidate(replace(self.candidate, worktree=str(path), port=port))
        copies, worktree = copying.for_unit(self._repo, self._plan, self._needed), self._worktree
        worktree.snapshots.create(self._work, self._branch, may_push=unit.may_push)
        worktree.begin(self._work, copies)
        self._record_candidate(replace(self.candidate, checked_out=True))

        # Merging may have put a lock file out of step with what the unit added.
        rebuilt = self._plan.settings(unit.repo).regenerate
        regenerate = dict.fromkeys(rebuilt.values() if self.candidate.changed_count else ())
        for command in regenerate:
            self._host.run(Command(command), unit.repo, path, port, unit.timeout, unit.label)
        failure = self.set_up(path, port, copies)
        worktree.note_setup_output(are_any=bool(copies or regenerate or unit.setup))
        # Setup can fail on the unit's own half-done work, and then an agent is what it needs.
        if failure and not (unit.prompt and self.candidate.changed_count):
            return failure
        self._record_candidate(replace(self.candidate, is_set_up=True))
        return None

    # Saving.

    def save(self) -> SaveResult:
        return self._save()[0]

    def _save(self) -> tuple[SaveResult, Contents | None]:
        """Also returns what is in the worktree, if that is still the unit's."""
        if not self.candidate.work:
            return SaveResult(), None
        if not (self.candidate.worktree and self.candidate.checked_out):
            return SaveResult(held=self._follow_branch()), None
        worktree = self._worktree
        snapshots = worktree.snapshots
        if not snapshots.has_begun():
            held = self._follow_branch()
            self._abandon("abreast's notes on it were deleted")
            return SaveResult(held=held), None
        head, branch_tip, has_gaps = self._head_and_tip(worktree)
        if self._is_gone(worktree):
            held = self._follow_branch(head, branch_tip, worktree)
            self._discard()
            gone = f"its worktree {worktree.path} is gone, with whatever was not committed"
            return SaveResult(gone, held), None

        is_ahead = branch_tip not in (None, head) and branch_tip == self._users_tip
        if branch_tip and is_ahead and head == self._work and refs.is_ancestor(self._repo, head, branch_tip):
            snapshots.bring_forward(self._work, branch_tip)  # A person committed in their own repository.
        contents, is_known = worktree.contents(self._work, head), snapshots.is_known_to_git()
        found = self._found(contents.tree, head if is_known else branch_tip, branch_tip, worktree)
        if has_gaps:
            found = dataclasses.replace(found, has_gaps=True, moves=(), stashes=())
        if not (held := self._hold_if_unclear(found, worktree, contents)):
            if self._has_reset_away_saved_work(head, contents.tree):
                self._keep_aside("reset its branch past an earlier attempt")
            self._commit(contents.tree, [branch_tip, head, *holding.copies_of_discarded(found)])
            # Before the branch moves: beside the new commit, the old index would seem to undo it.
            if is_known:
                snapshots.reset_index()
        self._keep_side_work(worktree)
        if not held:
            self._move_branch()
        ignored = first_names(contents.in_short(contents.ignored))
        self._record_candidate(
            replace(self.candidate, ignored=ignored, unsaved=first_names(contents.unsaved))
        )
        broken = None if snapshots.has_gitfile() else f"git no longer knew its worktree {worktree.path}"
        if not is_known:
            self._move_branch()
            self._abandon("git no longer knows it")
            return SaveResult(broken, held), None
        if broken:
            aside = self._host.folder("kept", self._label) / f"git-{len(self._record.attempts)}"
            snapshots.restore_gitfile(aside=aside)
        if not held:
            snapshots.put_on(self._branch)
            worktree.note_history()
        return SaveResult(broken, held), contents

    def _is_gone(self, worktree: Worktree) -> bool:
        # In the sandbox it is a mount point, so deleting it leaves an empty folder.
        return not (worktree.path.is_dir() and os.listdir(worktree.path)) or worktree.snapshots.is_another()

    def _has_reset_away_saved_work(self, head: str | None, tree: str) -> bool:
        base = self.candidate.base or self._work
        if not head or self._work in (base, head) or refs.is_ancestor(self._repo, self._work, head):
            return False
        before, now = (trees.changed_paths(self._repo, base, to) for to in (self._work, tree))
        return not before <= now

    def _head_and_tip(self, worktree: Worktree) -> tuple[str | None, str | None, bool]:
        """The tip is the worktree's, unless the user's is new. Also says whether HEAD's history has gaps."""
        found = worktree.snapshots.head_and_tip(self._branch)
        whole = {c for c in set(found) if c and private_work.has_all_objects(self._repo, c, self._work)}
        head, tip = (commit if commit in whole else None for commit in found)
        users = self._look_at_users_tip()
        if users and not refs.is_ancestor(self._repo, users, self._work):
            tip = users
        return head, tip, head != found[0]

    def _keep_side_work(self, worktree: Worktree) -> None:
        """Its stashes, tags and other branches would go with its git folder."""
        private = worktree.snapshots.private
        for side in private_work.side_work(private, self._branch, self._work) if private else ():
            name = side.ref.split("/", 2)[2]
            self._host.sink.record(Warned(f"{self._label} left {side.what}, which is kept as {name}."))
            git(self._repo, "update-ref", side.ref, side.target)

    def _follow_branch(
        self, head: str | None = None, tip: str | None = None, worktree: Worktree | None = None
    ) -> Failure | None:
        """With no worktree to look at, the work is what was last committed, by abreast or anyone."""
        branch_tip, held = tip or self._look_at_users_tip(), None
        if branch_tip and not worktree and self._catch_up(branch_tip):
            return None
        is_moved_by_user = head == self._work and branch_tip == self._users_tip
        latest = branch_tip if is_moved_by_user else head or branch_tip
        if latest is None or refs.is_ancestor(self._repo, latest, self._work):
            latest = self._work
        # The worktree that has gone may have been all that showed why these commits were held.
        if not (
            self.candidate.worktree and holding.is_set_aside(self._repo, self._branch, latest, self._work)
        ):
            tree = trees.tree_of(self._repo, latest)
            if latest != self._work:
                held = self._hold_if_unclear(self._found(tree, latest, branch_tip, worktree), worktree, None)
            if not held:
                self._commit(tree, [branch_tip, latest])
        if worktree:
            self._keep_side_work(worktree)
        self._move_branch()
        return held

    def _catch_up(self, tip: str) -> bool:
        """Moves a branch that a worker's snapshots have passed by. A commit made there would undo them."""
        repo, newer = self._repo, branch_names.newer(self._branch)
        if tip == self._work or refs.tip(repo, newer) != self._work:
            return False
        if is_behind := not refs.is_ancestor(repo, self._work, tip):
            if not refs.is_ancestor(repo, tip, self._work):
                keep_moved(self._host.sink, repo, self._branch, self._label, tip)
            self._move_branch()
        refs.delete(repo, newer, expected=self._work)
        return is_behind

    def _found(self, tree: str, head: str | None, tip: str | None, worktree: Worktree | None) -> unclear.Work:
        assert self.candidate.base
        moves, stashes = worktree.new_history() if worktree else ([], [])
        return unclear.Work(
            repo=self._repo,
            tree=tree,
            head=head,
            branch=self._branch,
            branch_tip=tip,
            last_saved=self._work,
            base=self.candidate.base,
            upstream=self._tip,
            moves=moves,
            stashes=stashes,
        )

    def _hold_if_unclear(
        self, found: unclear.Work, worktree: Worktree | None, contents: Contents | None
    ) -> Failure | None:
        if held := holding.hold_if_unclear(self._label, found, worktree, contents):
            # At once: when the worktree has been cleared away, nothing else shows the doubt.
            self._host.sink.record(Held(self._label, held))
        return held

    def _commit_own(self, tree: str, base: str) -> None:
        """Put a tree of abreast's own making on the branch, on top of all that has been there."""
        branch_tip = self._look_at_users_tip()
        self._commit(tree, [branch_tip, base], own_base=base)
        self._move_branch()

    def _commit(self, tree: str, history: list[str | None], own_base: str | None = None) -> None:
        """Record the tree as the work. `own_base` is given if abreast made the tree, on that commit."""
        repo = self._repo
        parents = list(dict.fromkeys(filter(None, [self._work, *history])))
        if len(parents) > 1:
            parents = (ask(repo, "merge-base", "--independent", *parents) or " ".join(parents)).split()
        message = messages.of_saved_work(self._label)
        if len(parents) == 1 and trees.tree_of(repo, parents[0]) == tree:
            work = parents[0]
        else:
            work = trees.commit(repo, tree, parents, message)
        if work == self._work and own_base in (None, self.candidate.base):
            return
        candidate = replace(self.candidate, work=work)
        if own_base or self._record.phase != "done":
            base = own_base or self._base_of(work)
            if base not in (own_base, self.candidate.base) and not refs.is_ancestor(repo, base, work):
                work = trees.commit(repo, tree, [work, base], message)
            merged = (*self._record.commits, *self._record.undone)
            candidate = merge.counted(repo, replace(candidate, work=work, base=base), merged)
        self._record_candidate(candidate, is_edited=not own_base and trees.tree_of(repo, self._work) != tree)

    def _base_of(self, work: str) -> str:
        """If it has now merged the run's branch into its own, only what it did beyond that is its change."""
        repo, base = self._repo, self.candidate.base or self._tip
        for tip in (*self._former_tips, self._tip):
            shared = ask(repo, "merge-base", work, tip) if base != tip else None
            # After a drop, its history has commits that the run's branch has lost, and that must stay out.
            if shared and not refs.is_ancestor(repo, shared, self._work):
                base = self._joined(base, shared)
        return base

    def _joined(self, base: str, shared: str) -> str:
        """One commit with both, which lie on two lines if a drop came between them."""
        if (fork := ask(self._repo, "merge-base", base, shared)) == base:
            return shared
        tree, conflicts = merging.merge(self._repo, fork or base, base, shared)
        return base if conflicts else trees.commit(self._repo, tree, [base, shared], messages.MERGED_IN)

    def _move_branch(self) -> None:
        """After the record: a branch that is ahead of it would pass for commits of the agent's."""
        if self.candidate.worktree and (private := self._worktree.snapshots.private):
            private.set_branch(self._branch, self._work)
        if self._work == (found := self._users_tip):
            return
        checkout = worktrees.checked_out(self._repo).get(self._branch)
        if checkout and str(checkout) != self.candidate.worktree:
            # Moving a branch under a checkout would show there as a staged reversal.
            raise GitError(f"{self._branch} is checked out in {checkout}. Switch to another branch there.")
        remove_stale_lock(self._repo, self._branch)
        refs.move(self._repo, self._branch, to=self._work, expected=found)
        self._users_tip = self._work

    def _look_at_users_tip(self) -> str | None:
        """The branch only ever moves from where it was last seen, so no commit of a person's is dropped."""
        self._users_tip = refs.tip(self._repo, self._branch)
        return self._users_tip

    # Clearing away.

    def clear(self, built_in: Path | None = None) -> None:
        """`built_in` is where the same work has been built."""
        saved, contents = self._save()
        if contents:
            worktree = self._worktree
            if saved.held:
                # So that the unit can go on from its last saved work without this worktree.
                self._detach()
                self._move_branch()
            if unsaved := [*contents.unsaved, *worktree.hidden_from_git(contents)]:
                self._record_candidate(replace(self.candidate, unsaved=first_names(unsaved)))
                return
            if kept := [path for path in contents.ignored if not _was_built(path, worktree.path, built_in)]:
                folder, names = self._host.folder("kept", self._label), contents.in_short(kept)
                listed = first_names([*self.candidate.kept, *names])
                self._record_candidate(replace(self.candidate, kept=listed, kept_in=str(folder)))
                for path in kept:
                    _move_beside(worktree.path / path, folder / path)
                self._host.sink.record(
                    Noticed(f"kept its ignored files in {folder}: {some(names)}", self._label)
                )
        self._discard()

    def vacate(self) -> None:
        """Leave the unit without a worktree, so that its next attempt gets a new one."""
        self.clear()
        if self.candidate.worktree:
            self._detach()
            self._abandon(f"{some(list(self.candidate.unsaved))} could not be committed")

    def _detach(self) -> None:
        snapshots = self._worktree.snapshots
        if head := snapshots.head_and_tip(self._branch)[0]:
            snapshots.detach(head)

    def _discard(self) -> None:
        """For a worktree that holds nothing new."""
        if self.candidate.worktree:
            # From here a crash must not take a half-deleted worktree for the unit's work.
            self._record_candidate(replace(self.candidate, checked_out=False))
            # 0.1.0 may have been killed before it marked a linked worktree as its own.
            is_linked = not self._worktree.snapshots.private
            if is_linked and worktrees.checked_out(self._repo).get(self._branch) == self._worktree.path:
                worktrees.remove(self._repo, self._worktree.path)
            self._worktree.snapshots.remove()
            self._record_candidate(replace(self.candidate, worktree=None, is_set_up=False, ignored=()))

    def _abandon(self, why: str) -> None:
        """Leave it on disk for the person, and never use it again."""
        warning = Warned(f"{self.candidate.worktree}, a worktree of {self._label}, is left as it is: {why}.")
        without = replace(self.candidate, worktree=None, checked_out=False, is_set_up=False)
        self._record_candidate(replace(without, unsaved=(), ignored=()), warning)

    def _record_candidate(self, candidate: Candidate, *also: Event, is_edited: bool = False) -> None:
        self._host.sink.record(Saved(self._label, candidate, is_edited), *also)
        self.candidate = candidate

    @property
    def _work(self) -> str:
        assert self.candidate.work
        return self.candidate.work

    @property
    def _worktree(self) -> Worktree:
        assert self.candidate.worktree
        return Worktree(
            self._plan, self._unit, self._host.folder("units", self._label), self.candidate.worktree
        )


def keep_moved(sink: Sink, repo: Path, branch: str, label: str, commit: str) -> None:
    """For a person's commit on a unit's branch, which the work from a worker does not have."""
    aside = refs.set_aside(repo, branch, "moved", commit)
    sink.record(Warned(f"{branch} was moved while {label} was on a worker. That commit is on {aside}."))


def remove_stale_lock(repo: Path, branch: str) -> None:
    """Nobody works on this branch now, so a lock on it was left by a process that was killed."""
    with suppress(FileNotFoundError, NotADirectoryError):  # With reftable, refs/heads is a file.
        (git_folder(repo) / "refs/heads" / f"{branch}.lock").unlink()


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
