"""Finds where a worktree's files and its git state disagree about what was changed.

Saving takes the files. Each check here asks whether that would undo, add or leave out something that
git does not count as the change made in that worktree.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from abreast.git import merging, refs, trees
from abreast.git.command import ask, git, git_list
from abreast.git.local_state import LocalState, Move
from abreast.git.trees import changed_paths
from abreast.text import some

_SWITCH = re.compile(r"checkout: moving from (\S+) to (\S+)")
_MAKES_OR_MERGES = re.compile(
    r"(commit|merge|cherry-pick|revert|am)\b|(pull|rebase)\b(?![^:]*\((start|finish|abort)\)|: checkout)"
)
_UPDATES_FILES = re.compile(r"(checkout|merge|pull|rebase)\b|commit \(merge\)")


class Doubt(NamedTuple):
    """Why a change is unclear."""

    why: str
    remedy: str
    """What to do in the worktree."""


@dataclass(frozen=True, kw_only=True)
class Work:
    """A worktree's files as a tree, and the history around them."""

    repo: Path
    tree: str
    head: str | None
    branch: str
    branch_tip: str | None
    last_saved: str
    base: str
    """The commit of `upstream` that the change is measured from."""
    upstream: str
    """Its commits may be merged in, and are then no part of the change."""
    moves: Sequence[Move] = ()
    """Of HEAD, since `last_saved`."""
    stashes: Sequence[refs.Stash] = ()
    """Made since then."""
    has_gaps: bool = False
    """Whether HEAD's history lacks objects. It is then left out of the rest."""


def in_history(work: Work) -> Doubt | None:
    if work.has_gaps:
        return Doubt(
            "its history builds on commits that your repository does not have in full",
            f"run `git reset --soft {work.last_saved[:12]}`, and undo what should not merge",
        )
    for check in (_older_start, _foreign_start, _carried_over, _newer_head, _left_behind, _stashed):
        if doubt := check(work):
            return doubt
    return None


def in_operation(state: LocalState) -> Doubt | None:
    if command := state.unfinished_operation():
        return Doubt(f"it left a `git {command}` half done", f"run `git {command} --continue` or `--abort`")
    return None


def without_index(work: Work) -> Doubt | None:
    """Only the index tells a file that was deleted from one that was never checked out."""
    if gone := [
        change.path for change in trees.changes(work.repo, work.last_saved, work.tree) if not change.new
    ]:
        return Doubt(
            f"git's index of its worktree is lost, so {some(gone)} may be missing by accident",
            "delete the file `git rev-parse --git-path index`, run `git reset`, and check `git status`",
        )
    return None


def in_index(work: Work, state: LocalState, staged: Sequence[trees.Change], fork: str) -> Doubt | None:
    """`staged` is how the index differs from the commit `fork`."""
    index = state.index()
    saved = {change.path: change.new for change in trees.changes(work.repo, fork, work.tree)}
    flagged = [item for item in index if item.skip_worktree or item.assume_unchanged]
    hidden = [item for item in flagged if saved.get(item.path, item.entry) != item.entry]
    if hidden and state.assumes_all_unchanged():
        hidden = [item for item in hidden if item.skip_worktree]
    if hidden:
        flag = "skip-worktree" if hidden[0].skip_worktree else "assume-unchanged"
        return Doubt(
            f"it changed {some([item.path for item in hidden])}, but hid that from git with --{flag}",
            f"run `git update-index --no-{flag}` on each, and undo what should not merge",
        )
    # Git leaves no markers in a binary file, or in one that a side deleted.
    sided = [
        item.path for item in index if item.is_unmerged and saved.get(item.path, item.entry) == item.entry
    ]
    if sided:
        return Doubt(
            f"it left a conflict in {some(list(dict.fromkeys(sided)))} unresolved",
            "resolve it with `git add` or `git rm`",
        )
    stale = [
        path
        for path, old, new in staged
        if old and new and old.mode == new.mode == trees.SUBMODULE and path not in saved
    ]
    if stale:
        return Doubt(
            f"it moved the submodule {some(stale)} in git's index, but not on disk",
            "run `git submodule update`, or `git add` on each to keep it where it is",
        )
    never_on_disk = {item.path for item in index if not item.was_on_disk}

    def is_lost(path: str, old: trees.Entry | None, new: trees.Entry | None) -> bool:
        on_disk = saved.get(path, old)
        if old and new and on_disk and old.is_file and new.is_file and on_disk.mode == old.mode != new.mode:
            return True
        # Any other staged change that the files lack was made in them, and then undone there.
        return on_disk == old and (not new or path in never_on_disk)

    lost = [change.path for change in staged if is_lost(*change)]
    if lost:
        return Doubt(
            f"it changed {some(lost)} in git's index, but not on disk",
            "make the files and the index agree (see `git status`); a file that git should forget must be"
            " deleted or ignored",
        )
    return None


def commits_left_behind(work: Work) -> list[str]:
    """Its own commits that HEAD switched away from for good, unless their branch was then deleted."""
    moves = [Move(work.last_saved, ""), *work.moves]
    own = {work.last_saved, *_made(work)}
    last_visit = {move.commit: place for place, move in enumerate(moves)}
    # A branch can also move under a worktree, whose files then stay behind.
    left = [work.branch_tip] if work.branch_tip and work.branch_tip not in last_visit else []
    for place, (before, move) in enumerate(pairwise(moves)):
        switch = _SWITCH.match(move.action)
        is_left = before.commit in own and last_visit[before.commit] == place
        if switch and is_left and (switch[1] == before.commit or refs.tip(work.repo, switch[1])):
            left.append(before.commit)
    return left


def discarded_commits(work: Work) -> list[str]:
    """Its own commits that HEAD was moved off, and that hold something that the files lack."""
    made = _made(work)
    left = [
        at
        for at, move in _steps(work)
        if at in made
        and (move.action.startswith("commit (amend)") or not _MAKES_OR_MERGES.match(move.action))
    ]
    forks = {commit: ask(work.repo, "merge-base", commit, work.head or work.base) for commit in left}
    return [commit for commit, fork in forks.items() if _not_fully_in(work, fork or work.base, commit)]


def _older_start(work: Work) -> Doubt | None:
    repo, head = work.repo, work.head
    if _is_unchanged(work) or (head and refs.is_ancestor(repo, work.base, head)):
        return None
    steps = _steps(work)
    if steps and all(re.match(r"commit(:| \(amend\))", move.action) for _, move in steps):
        return None  # Amending the base rewrites history, but no file.
    if fork := head and ask(repo, "merge-base", work.base, head):
        undone = _not_fully_in(work, fork, work.base)
    else:
        undone = [c.path for c in trees.changes(repo, work.base, work.tree) if c.old and (head or not c.new)]
    if not undone:
        return None
    return Doubt(
        f"its HEAD left the commit that it started from, which would undo earlier work in {some(undone)}",
        f"commit, and run `git merge {work.base[:12]}`",
    )


def _foreign_start(work: Work) -> Doubt | None:
    if not (found := work.head and _foreign_commits(work, work.head)):
        return None
    fork, start = found
    if not (
        brought := changed_paths(work.repo, fork, start)
        & changed_paths(work.repo, work.last_saved, work.tree)
    ):
        return None
    return Doubt(
        f"its HEAD moved to {start[:12]}, which is not its own work and changes {some(sorted(brought))}",
        f"commit, and run `git rebase --onto {work.last_saved[:12]} {start[:12]}`",
    )


def _carried_over(work: Work) -> Doubt | None:
    """`git reset --soft` takes the files of an older or a foreign commit along, and HEAD then looks right."""
    for before, move in _steps(work):
        if _MAKES_OR_MERGES.match(move.action) or _UPDATES_FILES.match(move.action):
            continue
        stale = []
        if (fork := ask(work.repo, "merge-base", work.base, before)) and fork != work.base:
            # A conflict says nothing here: after `git reset --hard`, any later edit would be one.
            stale += _lacking(work, fork, work.base)
        if found := _foreign_commits(work, before):
            stale += changed_paths(work.repo, *found) - changed_paths(work.repo, found[1], work.tree)
        if stale := sorted(changed_paths(work.repo, work.last_saved, work.tree).intersection(stale)):
            return Doubt(
                f"its HEAD was reset from {before[:12]}, but that commit's version of {some(stale)} stayed",
                f"run `git restore --source={work.last_saved[:12]} --staged --worktree` on each",
            )
    return None


def _newer_head(work: Work) -> Doubt | None:
    """As after `git reset --soft` to a newer commit: history has it, and the files may not."""
    tips = [commit for commit in (work.head, work.branch_tip) if commit and commit != work.last_saved]
    if work.upstream == work.base or not tips:
        return None
    newer = ask(work.repo, "merge-base", work.upstream, work.last_saved, *tips)
    if not newer or refs.is_ancestor(work.repo, newer, work.base):
        return None
    if work.head and refs.is_ancestor(work.repo, newer, work.head):
        first = next((m for m in work.moves if refs.is_ancestor(work.repo, newer, m.commit)), None)
        if first and _UPDATES_FILES.match(first.action):
            return _merged_in_part(work, work.head, newer)
    if not (undone := _not_fully_in(work, work.base, newer)):
        return None
    return Doubt(
        f"its branch moved to {newer[:12]} without its files, which would undo merged work in {some(undone)}",
        f"run `git reset --soft {work.last_saved[:12]}`",
    )


def _merged_in_part(work: Work, head: str, newer: str) -> Doubt | None:
    """A merge moves no submodule, and saving leaves out what looks like a cache."""
    absent = set(_absent(work, work.base, newer))
    submodules = trees.entries_of_mode(work.repo, newer, trees.SUBMODULE)
    # To commit an old file again is a decision, but `git add -A` takes a stale submodule unasked.
    if not (undone := sorted(absent & {*changed_paths(work.repo, head, work.tree), *submodules})):
        return None
    return Doubt(
        f"it merged {newer[:12]}, but would undo that commit's work in {some(undone)}",
        f"run `git checkout {newer[:12]} --` on each, and then `git submodule update`",
    )


def _left_behind(work: Work) -> Doubt | None:
    for commit in commits_left_behind(work):
        was_visited = commit == work.last_saved or any(move.commit == commit for move in work.moves)
        fork = ask(work.repo, "merge-base", commit, (was_visited and work.head) or work.last_saved)
        if absent := _lacking(work, fork or work.base, commit):
            return Doubt(
                f"its files lack what was committed as {commit[:12]}, in {some(absent)}",
                f"run `git merge {commit[:12]}` to take that, or add `-s ours` to leave it out"
                if was_visited
                else "bring the files up to date with `git restore`",
            )
    return None


def _stashed(work: Work) -> Doubt | None:
    switches = [switch for move in work.moves if (switch := _SWITCH.match(move.action))]
    branches = {work.branch, *(switch[2] for switch in switches), *(["(no branch)"] if switches else [])}
    visited = {work.last_saved, *(move.commit for move in work.moves)}
    for stash in work.stashes:
        start, _, *untracked = stash.parents
        if stash.branch in branches and start in visited:
            absent = _lacking(work, start, stash.commit)
            for commit in untracked:
                names = git_list(work.repo, "ls-tree", "-rz", "--name-only", commit)
                absent += sorted(set(names) - changed_paths(work.repo, start, work.tree))
            if absent:
                return Doubt(
                    f"it left its changes to {some(absent)} in the stash, as {stash.commit[:12]}",
                    "pop or drop that entry of `git stash list`",
                )
    return None


def _steps(work: Work) -> list[tuple[str, Move]]:
    """The moves that led to another commit, each after the commit that it left."""
    pairs = pairwise([Move(work.last_saved, ""), *work.moves])
    return [(before.commit, move) for before, move in pairs if before.commit != move.commit]


def _foreign_commits(work: Work, tip: str) -> tuple[str, str] | None:
    """The range of commits below `tip` that HEAD was put on top of, though they are someone else's."""
    if not (arrivals := {move.commit for _, move in _steps(work)} - _made(work)):
        return None
    known = (work.last_saved, work.upstream)
    line = git(work.repo, "rev-list", "--first-parent", tip, "--not", *known, "--").split()
    start = next((commit for commit in line if commit in arrivals), None)
    return (ask(work.repo, "merge-base", start, *known) or work.base, start) if start else None


def _made(work: Work) -> set[str]:
    """The commits that were made in this worktree, or merged into it on purpose."""
    return {move.commit for move in work.moves if _MAKES_OR_MERGES.match(move.action)}


def _is_unchanged(work: Work) -> bool:
    return work.tree == trees.tree_of(work.repo, work.last_saved)


def _absent(work: Work, old: str, new: str) -> list[str]:
    """The paths that changed from `old` to `new`, and that the files still have as in `old`."""
    return sorted(changed_paths(work.repo, old, new) - changed_paths(work.repo, old, work.tree))


def _lacking(work: Work, old: str, new: str) -> list[str]:
    """The paths in which the files still have lines as in `old`. Lines that were written anew don't count."""
    return sorted({*_absent(work, old, new), *_not_fully_in(work, old, new, conflicts=False)})


def _not_fully_in(work: Work, old: str, new: str, *, conflicts: bool = True) -> list[str]:
    """The paths in which the files lack any line of the change from `old` to `new`."""
    files = trees.commit(work.repo, work.tree, [old], "To compare")
    merged = merging.merge(work.repo, old, new, files)
    differing = changed_paths(work.repo, work.tree, merged.tree)
    return sorted(differing.union(merged.conflicts) if conflicts else differing.difference(merged.conflicts))
