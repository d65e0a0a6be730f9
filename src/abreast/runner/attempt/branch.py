"""A changeset's branch and record: commits its work, and follows what others committed there."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from abreast.git import merging, private_work, refs, trees, unclear, worktrees
from abreast.git.command import ask, git, git_folder
from abreast.runner import merge, messages
from abreast.runner.attempt import holding
from abreast.runner.attempt.worktree import Contents, Worktree
from abreast.runner.execution.executor import AttemptSpec, Sink
from abreast.runner.execution.host import Host
from abreast.runner.state import branch_names
from abreast.runner.state.events import Event, Held, Saved, Warned
from abreast.runner.state.records import Changeset, Failure


class ChangesetBranch:
    """The record is written first, and the branch moves after it."""

    def __init__(self, host: Host, spec: AttemptSpec) -> None:
        assert spec.tip
        self._host, self._plan, self._unit, self._record = host, host.plan, spec.unit, spec.record
        self._label, self._repo, self._tip = spec.unit.label, Path(spec.unit.repo), spec.tip
        self._former_tips = spec.former_tips
        self.name, self.changeset = spec.unit_branch, spec.record.changeset
        self.users_tip: str | None = None
        """Where the branch was last seen in the user's repository."""

    def record_changeset(self, changeset: Changeset, *also: Event, is_edited: bool = False) -> None:
        self._host.sink.record(Saved(self._label, changeset, is_edited), *also)
        self.changeset = changeset

    @property
    def work(self) -> str:
        assert self.changeset.work
        return self.changeset.work

    @property
    def worktree(self) -> Worktree:
        assert self.changeset.worktree
        return Worktree(
            self._plan, self._unit, self._host.folder("units", self._label), self.changeset.worktree
        )

    def keep_aside(self, why: str) -> None:
        """Keeps unmerged work on another branch, since the unit's own is deleted once it has landed."""
        aside = refs.set_aside(self._repo, self.name, "kept", self.work)
        self._host.sink.record(Warned(f"{self._label} {why}. What had not merged is on {aside}."))

    def has_reset_away_saved_work(self, head: str | None, tree: str) -> bool:
        base = self.changeset.base or self.work
        if not head or self.work in (base, head) or refs.is_ancestor(self._repo, self.work, head):
            return False
        before, now = (trees.changed_paths(self._repo, base, to) for to in (self.work, tree))
        return not before <= now

    def head_and_tip(self, worktree: Worktree) -> tuple[str | None, str | None, bool]:
        """The tip is the worktree's, unless the user's is new. Also says whether HEAD's history has gaps."""
        found = worktree.snapshots.head_and_tip(self.name)
        whole = {c for c in set(found) if c and private_work.has_all_objects(self._repo, c, self.work)}
        head, tip = (commit if commit in whole else None for commit in found)
        users = self._read_users_tip()
        if users and not refs.is_ancestor(self._repo, users, self.work):
            tip = users
        return head, tip, head != found[0]

    def keep_side_work(self, worktree: Worktree) -> None:
        """Its stashes, tags and other branches would go with its git folder."""
        private = worktree.snapshots.private
        for side in private_work.side_work(private, self.name, self.work) if private else ():
            name = side.ref.split("/", 2)[2]
            self._host.sink.record(Warned(f"{self._label} left {side.what}, which is kept as {name}."))
            git(self._repo, "update-ref", side.ref, side.target)

    def follow(
        self, head: str | None = None, tip: str | None = None, worktree: Worktree | None = None
    ) -> Failure | None:
        """With no worktree to look at, the work is what was last committed, by abreast or anyone."""
        branch_tip, held = tip or self._read_users_tip(), None
        if branch_tip and not worktree and self._catch_up(branch_tip):
            return None
        is_moved_by_user = head == self.work and branch_tip == self.users_tip
        latest = branch_tip if is_moved_by_user else head or branch_tip
        if latest is None or refs.is_ancestor(self._repo, latest, self.work):
            latest = self.work
        # The worktree that has gone may have been all that showed why these commits were held.
        if not (self.changeset.worktree and holding.is_set_aside(self._repo, self.name, latest, self.work)):
            tree = trees.tree_of(self._repo, latest)
            if latest != self.work:
                held = self.hold_if_unclear(self.describe(tree, latest, branch_tip, worktree), worktree, None)
            if not held:
                self.commit(tree, [branch_tip, latest])
        if worktree:
            self.keep_side_work(worktree)
        self.move()
        return held

    def _catch_up(self, tip: str) -> bool:
        """Moves the branch up to a worker's newer snapshots, which a commit on its old tip would undo."""
        repo, newer = self._repo, branch_names.newer(self.name)
        if tip == self.work or refs.tip(repo, newer) != self.work:
            return False
        if is_behind := not refs.is_ancestor(repo, self.work, tip):
            if not refs.is_ancestor(repo, tip, self.work):
                keep_moved(self._host.sink, repo, self.name, self._label, tip)
            self.move()
        refs.delete(repo, newer, expected=self.work)
        return is_behind

    def describe(
        self, tree: str, head: str | None, tip: str | None, worktree: Worktree | None
    ) -> unclear.Work:
        assert self.changeset.base
        moves, stashes = worktree.new_history() if worktree else ([], [])
        return unclear.Work(
            repo=self._repo,
            tree=tree,
            head=head,
            branch=self.name,
            branch_tip=tip,
            last_saved=self.work,
            base=self.changeset.base,
            upstream=self._tip,
            moves=moves,
            stashes=stashes,
        )

    def hold_if_unclear(
        self, found: unclear.Work, worktree: Worktree | None, contents: Contents | None
    ) -> Failure | None:
        keeps = self._host.keeps_worktrees
        if held := holding.hold_if_unclear(self._label, found, worktree, contents, keeps_worktree=keeps):
            # Recorded at once, since nothing else shows it after the worktree is removed.
            self._host.sink.record(Held(self._label, held))
        return held

    def commit_own(self, tree: str, base: str) -> None:
        """Commits a tree that abreast built from `base`. The branch keeps its earlier history."""
        branch_tip = self._read_users_tip()
        self.commit(tree, [branch_tip, base], own_base=base)
        self.move()

    def commit(self, tree: str, history: list[str | None], own_base: str | None = None) -> None:
        """Records the tree as the work. `own_base` is given if abreast made the tree, on that commit."""
        if (changeset := self.with_tree(tree, history, own_base)) is not self.changeset:
            is_edited = not own_base and trees.tree_of(self._repo, self.work) != tree
            self.record_changeset(changeset, is_edited=is_edited)

    def with_tree(self, tree: str, history: list[str | None], own_base: str | None = None) -> Changeset:
        """The changeset that `commit` would record."""
        repo = self._repo
        parents = list(dict.fromkeys(filter(None, [self.work, *history])))
        if len(parents) > 1:
            parents = (ask(repo, "merge-base", "--independent", *parents) or " ".join(parents)).split()
        message = messages.of_saved_work(self._label)
        if len(parents) == 1 and trees.tree_of(repo, parents[0]) == tree:
            work = parents[0]
        else:
            work = trees.commit(repo, tree, parents, message)
        if work == self.work and own_base in (None, self.changeset.base):
            return self.changeset
        changeset = replace(self.changeset, work=work)
        if own_base or self._record.phase != "done":
            base = own_base or self._base_of(work)
            if base not in (own_base, self.changeset.base) and not refs.is_ancestor(repo, base, work):
                work = trees.commit(repo, tree, [work, base], message)
            merged = (*self._record.commits, *self._record.undone)
            changeset = merge.counted(repo, replace(changeset, work=work, base=base), merged)
        return changeset

    def _base_of(self, work: str) -> str:
        """If it has now merged the run's branch into its own, only what it did beyond that is its change."""
        repo, base = self._repo, self.changeset.base or self._tip
        for tip in (*self._former_tips, self._tip):
            shared = ask(repo, "merge-base", work, tip) if base != tip else None
            # After a drop, its history has commits that the run's branch has lost, and that must stay out.
            if shared and not refs.is_ancestor(repo, shared, self.work):
                base = self._joined(base, shared)
        return base

    def _joined(self, base: str, shared: str) -> str:
        """A commit that contains both. They have diverged if a drop came between them."""
        if (fork := ask(self._repo, "merge-base", base, shared)) == base:
            return shared
        tree, conflicts = merging.merge(self._repo, fork or base, base, shared)
        return base if conflicts else trees.commit(self._repo, tree, [base, shared], messages.MERGED_IN)

    def move(self) -> None:
        """Call it after recording: commits beyond the recorded work would be taken for the agent's."""
        if self.changeset.worktree and (private := self.worktree.snapshots.private):
            private.set_branch(self.name, self.work)
        if self.work == (found := self.users_tip):
            return
        worktrees.require_not_checked_out(self._repo, self.name, except_in=self.changeset.worktree)
        remove_stale_lock(self._repo, self.name)
        refs.move(self._repo, self.name, to=self.work, expected=found)
        self.users_tip = self.work

    def _read_users_tip(self) -> str | None:
        """The branch only ever moves from where it was last seen, so no commit of a person's is dropped."""
        self.users_tip = refs.tip(self._repo, self.name)
        return self.users_tip


def keep_moved(sink: Sink, repo: Path, branch: str, label: str, commit: str) -> None:
    """For a person's commit on a unit's branch, which the work from a worker does not have."""
    aside = refs.set_aside(repo, branch, "moved", commit)
    sink.record(Warned(f"{branch} was moved while {label} was on a worker. That commit is on {aside}."))


def remove_stale_lock(repo: Path, branch: str) -> None:
    """Nobody works on this branch now, so a lock on it was left by a process that was killed."""
    with suppress(FileNotFoundError, NotADirectoryError):  # With reftable, refs/heads is a file.
        (git_folder(repo) / "refs/heads" / f"{branch}.lock").unlink()
