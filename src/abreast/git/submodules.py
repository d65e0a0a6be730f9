"""A worktree's submodules. Their repositories go when it does, so what only they hold must be known."""

import os
from pathlib import Path

from abreast.git import trees
from abreast.git.command import ask, git_list

_NAME_IF_UNPUBLISHED = r"""
if [ -n "$(git rev-list -1 --all --not --remotes --tags "$sha1")" ]; then printf '%s\0' "$displaypath"; fi
"""


def is_published(worktree: Path, path: str) -> bool:
    """Whether this folder is a submodule that was only moved to a commit of its remote's."""
    declared = ask(worktree, "config", "-z", "--file=.gitmodules", "--get-regexp", r"\.path$") or ""
    return (
        f"\n{path}\0" in declared
        and ask(worktree / path, "status", "--porcelain") == ""
        and bool(ask(worktree / path, "for-each-ref", "--count=1", "--contains=HEAD", "refs/remotes"))
    )


def with_unseen_work(repo: Path, worktree: Path, commit: str) -> list[str]:
    """Those that look unchanged, but have commits of their own, or files without being checked out."""
    paths = trees.paths_of_mode(repo, commit, trees.SUBMODULE)
    folders = {path: worktree / path for path in paths if os.path.isdir(worktree / path)}
    found = [
        path for path, folder in folders.items() if os.listdir(folder) and not (folder / ".git").exists()
    ]
    if (worktree / ".gitmodules").exists():
        found += git_list(worktree, "submodule", "foreach", "--quiet", "--recursive", _NAME_IF_UNPUBLISHED)
    return found
