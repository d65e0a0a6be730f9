"""Sets aside work whose change is unclear. The unit's saved work and its worktree stay as they are."""

import hashlib
from pathlib import Path

from abreast.git import editing, refs, trees, unclear
from abreast.git.command import git
from abreast.runner.attempt.worktree import Contents, Worktree
from abreast.runner.state.records import Failure

_SUFFIX = "+unclear-"


def hold_if_unclear(
    label: str,
    work: unclear.Work,
    worktree: Worktree | None,
    contents: Contents | None,
    *,
    keeps_worktree: bool,
) -> Failure | None:
    """If it is unclear, all that the unit wrote goes on branches of its own. Safe to repeat."""
    if not (doubt := worktree.doubt(work, contents) if worktree else unclear.in_history(work)):
        return None
    files = _set_aside(work, work.tree, f"the files of {label}")
    if contents and contents.staged:
        staged = {path: new for path, _, new in contents.staged if new}
        _set_aside(work, editing.edited(work.repo, work.tree, staged), f"what {label} staged")
    others = [work.branch_tip, *unclear.commits_left_behind(work), *unclear.discarded_commits(work)]
    if worktree and worktree.snapshots.is_known_to_git():
        others += worktree.snapshots.local_state().commits_of_operation()
    for commit in filter(None, others):
        is_saved = refs.is_ancestor(work.repo, commit, work.last_saved)
        if not is_saved and not _is_on_unclear_branch(work.repo, work.branch, commit):
            refs.move(work.repo, _branch_for(work, commit), to=commit, expected=None)

    retry = f"`abreast resume --retry {label}` starts it again without these changes."
    if worktree and contents and keeps_worktree:
        by_hand = f" Or, in {worktree.path}, {doubt.remedy}; then run `abreast resume`."
    else:
        by_hand = (
            f" Or commit what should merge on {work.branch}; then run `abreast resume --verify {label}`."
        )
    why = f"{doubt.why}. Its change is unclear, so what it left is set aside on the branch {files}"
    return Failure("unclear", why, advice=retry + by_hand)


def copies_of_discarded(work: unclear.Work) -> list[str]:
    """Keeps commits that only the reflog has. The originals' parents could move the unit's base."""
    return [
        trees.commit(
            work.repo, trees.tree_of(work.repo, commit), [work.last_saved], f"Keep {commit}, discarded\n"
        )
        for commit in unclear.discarded_commits(work)
    ]


def is_set_aside(repo: Path, branch: str, commit: str, last_saved: str) -> bool:
    return not refs.is_ancestor(repo, commit, last_saved) and _is_on_unclear_branch(repo, branch, commit)


def _is_on_unclear_branch(repo: Path, branch: str, commit: str) -> bool:
    return bool(git(repo, "for-each-ref", f"--contains={commit}", f"refs/heads/{branch}{_SUFFIX}*"))


def _set_aside(work: unclear.Work, tree: str, what: str) -> str:
    """With HEAD as the only parent, merging this branch brings in just what git takes for the change."""
    branch = _branch_for(work, f"{tree} {work.head}")
    if not refs.tip(work.repo, branch):
        parents = [work.head] if work.head else []
        commit = trees.commit(work.repo, tree, parents, f"Set aside {what}\n\nNot verified.\n")
        refs.move(work.repo, branch, to=commit, expected=None)
    return branch


def _branch_for(work: unclear.Work, content: str) -> str:
    return f"{work.branch}{_SUFFIX}{hashlib.sha256(content.encode()).hexdigest()[:8]}"
