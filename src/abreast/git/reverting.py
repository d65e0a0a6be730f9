"""Takes commits out of a tree, to show what they did apart from the commits between them."""

from functools import lru_cache
from pathlib import Path

from abreast.git import editing, merging, refs, trees


@lru_cache(maxsize=64)
def without(repo: Path, tip: str, commits: tuple[str, ...]) -> str:
    """A commit or a tree: `tip`, less those of `commits` that it has. They are ids, oldest first.

    A file whose lines can't be told apart goes back as a whole, so the result is fit only for reading.
    """
    left = tip
    for commit in reversed([commit for commit in commits if refs.is_ancestor(repo, commit, tip)]):
        parent = trees.parent_of(repo, commit)
        left = parent if left == commit else _reverted(repo, left, commit, parent)
    return left


def _reverted(repo: Path, tree: str, commit: str, parent: str) -> str:
    edits = {change.path: change.old for change in trees.changes(repo, parent, commit)}
    if shared := edits.keys() & trees.changed_paths(repo, commit, tree):
        merged, conflicts = merging.merge(repo, commit, tree, parent)
        edits |= {path: trees.entry_at(repo, merged, path) for path in shared.difference(conflicts)}
    return editing.edited(repo, tree, edits)
