"""A worktree's submodules. Their repositories go when it does, so what only they hold must be known."""

import os
from collections.abc import Iterator
from pathlib import Path

from abreast.git import trees
from abreast.git.command import ask, git_list


def is_published(worktree: Path, path: str) -> bool:
    """Whether this folder is a submodule that was only moved to a commit of its remote's."""
    declared = ask(worktree, "config", "-z", "--file=.gitmodules", "--get-regexp", r"\.path$") or ""
    return (
        f"\n{path}\0" in declared
        and ask(worktree / path, "status", "--porcelain") == ""
        and bool(ask(worktree / path, "for-each-ref", "--count=1", "--contains=HEAD", "refs/remotes"))
    )


def ignored_in(repo: Path, worktree: Path, commit: str) -> list[str]:
    """What they ignore, from the worktree's root. A folder that is ignored as a whole is one entry."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return [
        os.path.relpath(folder / entry, worktree)
        for folder, _ in _all(repo, worktree, commit)
        if _is_checked_out(folder)
        for entry in git_list(folder, *listing)
    ]


def with_unseen_work(repo: Path, worktree: Path, commit: str) -> list[str]:
    """Those that look unchanged, but have commits of their own, or files without being checked out."""
    return [
        os.path.relpath(folder, worktree)
        for folder, pinned in _all(repo, worktree, commit)
        if (_has_own_commits(folder, pinned) if _is_checked_out(folder) else os.listdir(folder))
    ]


def _all(repo: Path, worktree: Path, commit: str) -> Iterator[tuple[Path, str]]:
    """The folder of each, nested ones too, and the commit that it is pinned to."""
    for path, pinned in trees.entries_of_mode(repo, commit, trees.SUBMODULE).items():
        if os.path.isdir(folder := worktree / path) and not folder.is_symlink():
            yield folder, pinned
            if _is_checked_out(folder) and (head := ask(folder, "rev-parse", "--verify", "HEAD")):
                yield from _all(folder, folder, head)


def _is_checked_out(folder: Path) -> bool:
    return os.path.exists(folder / ".git")


def _has_own_commits(folder: Path, pinned: str) -> bool:
    # A submodule starts on no branch, so a commit made there may be in its reflog alone.
    own = ("--branches", "--reflog", "HEAD", "--not", "--remotes", pinned)
    return ask(folder, "rev-list", "--max-count=1", "--ignore-missing", *own, "--") != ""
