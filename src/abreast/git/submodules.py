"""A worktree's submodules. Their repositories go when it does, so what only they hold must be known."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from abreast.git import trees
from abreast.git.command import OFFLINE, ask, git_list


def is_published(worktree: Path, path: str) -> bool:
    """Whether this folder is a submodule that was only moved to a commit of its remote's."""
    declared = (
        ask(Path("/"), "config", "-z", f"--file={worktree}/.gitmodules", "--get-regexp", r"\.path$") or ""
    )
    if f"\n{path}\0" not in declared:
        return False
    folder = worktree / path
    env = OFFLINE | _without_filters(Path("/"), [folder, *_nested(folder)])
    return ask(folder, "status", "--porcelain", env=env) == "" and bool(
        ask(folder, "for-each-ref", "--count=1", "--contains=HEAD", "refs/remotes", env=env)
    )


def own_settings(repo: Path, worktree: Path, commit: str) -> list[str]:
    """What their own config files say, which whoever worked there may have written."""
    return [entry for folder in _checked_out(repo, worktree, commit) for entry in _settings(folder)]


def without_own_filters(repo: Path, worktree: Path, commit: str) -> dict[str, str]:
    """Variables for a `status` or `diff`, which goes into each and would run the filters set there."""
    return _without_filters(repo, _checked_out(repo, worktree, commit))


def _without_filters(repo: Path, folders: Iterable[Path]) -> dict[str, str]:
    """Each such setting gets the value that it has in `repo`, or none."""
    keys = {entry.partition("\n")[0] for folder in folders for entry in _settings(folder)}
    env, first = {}, int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    for number, key in enumerate((key for key in keys if key.startswith("filter.")), first):
        env[f"GIT_CONFIG_KEY_{number}"] = key
        env[f"GIT_CONFIG_VALUE_{number}"] = ask(repo, "config", "--get", key) or ""
        env["GIT_CONFIG_COUNT"] = str(number + 1)
    return env


def _settings(folder: Path) -> list[str]:
    fields = (ask(folder, "config", "--list", "-z", "--show-scope") or "").split("\0")
    return [
        entry
        for scope, entry in zip(fields[::2], fields[1::2], strict=False)
        if scope in ("local", "worktree")
    ]


def _checked_out(repo: Path, worktree: Path, commit: str) -> Iterator[Path]:
    for path in trees.entries_of_mode(repo, commit, trees.SUBMODULE):
        if _is_checked_out(folder := worktree / path) and not folder.is_symlink():
            yield from (folder, *_nested(folder))


def _nested(folder: Path) -> Iterator[Path]:
    """By the index, as `status` finds them."""
    for line in (ask(folder, "ls-files", "-z", "--stage", env=OFFLINE) or "").split("\0"):
        inner = folder / line.partition("\t")[2]
        if line.startswith(trees.SUBMODULE) and _is_checked_out(inner) and not inner.is_symlink():
            yield from (inner, *_nested(inner))


def ignored_in(repo: Path, worktree: Path, commit: str) -> list[str]:
    """What they ignore, from the worktree's root. A folder that is ignored as a whole is one entry."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return [
        os.path.relpath(folder / entry, worktree)
        for folder, _ in _all(repo, worktree, commit)
        if _is_checked_out(folder)
        for entry in git_list(folder, *listing, env=OFFLINE)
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
    return ask(folder, "rev-list", "--max-count=1", "--ignore-missing", *own, "--", env=OFFLINE) != ""
