"""Whether a branch has had a change, though in commits of its own."""

from pathlib import Path

from abreast.git import merging, refs, trees
from abreast.git.command import git

_MOST_COMMITS = 50
_MOST_PATHS = 100


def has_had(repo: Path, tip: str, old: str, new: str, *, since: str) -> bool:
    """Whether all that changed from `old` to `new` is in `tip`, or was in a commit of it after `since`."""
    if refs.is_ancestor(repo, new, tip):
        return True
    if not (changes := trees.changes(repo, old, new)):
        return False
    paths = [change.path for change in changes[:_MOST_PATHS]]
    # Later commits may have changed the same lines again, so those nearest to the landing are tried too.
    later = git(repo, "rev-list", "--reverse", "--first-parent", f"{since}..{tip}", "--", *paths).split()
    return any(_holds(repo, commit, old, new) for commit in dict.fromkeys(later[-1:] + later[:_MOST_COMMITS]))


def _holds(repo: Path, commit: str, old: str, new: str) -> bool:
    # Both ways round, since a merge driver may simply keep one side.
    unchanged = merging.Merge(trees.tree_of(repo, commit), [])
    return all(merging.merge(repo, old, *sides) == unchanged for sides in ((commit, new), (new, commit)))
