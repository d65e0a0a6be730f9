"""Branches: where they point, where they are checked out, and moving them without a race."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from abreast.git.command import GitTimeout, ask, git, read_in, run_git

_STASH_LOG = ("log", "-g", "-z", "--ignore-missing", "refs/stash")


class Stash(NamedTuple):
    commit: str
    parents: list[str]
    """HEAD, the index, and the untracked files if it has any."""
    branch: str


def tip(repo: Path, branch: str) -> str | None:
    return ask(repo, "rev-parse", "--verify", "--quiet", f"refs/heads/{branch}^{{commit}}")


def exists(repo: Path, ref: str) -> bool:
    """`ref` is a full name."""
    return bool(ask(repo, "show-ref", "--verify", ref))


def commits(repo: Path, *names: str) -> list[str | None]:
    """What each name stands for, if anything, in one call."""
    asked = os.fsencode("".join(f"{name}^{{commit}}\n" for name in names))
    answers = git(repo, "cat-file", "--batch-check=%(objectname)", stdin=asked).split("\n")
    return [None if " " in answer else answer for answer in answers]


def starting_with(repo: Path, start: str) -> dict[str, str]:
    """Branches, and their commits."""
    listed = git(repo, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", f"refs/heads/{start}*")
    return dict(line.split(" ") for line in listed.splitlines())


def matching(repo: Path, *patterns: str) -> dict[str, str]:
    """Full names of refs, and their targets. Options of `git for-each-ref` may come first."""
    listed = git(repo, "for-each-ref", "--format=%(refname) %(objectname)", *patterns)
    return dict(line.split(" ") for line in listed.splitlines())


def current_branch(checkout: Path) -> str | None:
    ref = ask(checkout, "symbolic-ref", "--quiet", "HEAD")
    return ref.removeprefix("refs/heads/") if ref else None


def move(repo: Path, branch: str, *, to: str, expected: str | None, hooks: bool = False) -> None:
    """Raises GitError unless the branch is at `expected`, which is None for one that does not exist."""
    ref = f"refs/heads/{branch}"
    try:
        git(repo, "update-ref", "--no-deref", "-m", "abreast", ref, to, expected or "", hooks=hooks)
    except GitTimeout:
        # The hook runs once more after the branch has moved.
        if not hooks or tip(repo, branch) != to:
            raise


def set_aside(repo: Path, branch: str, why: Literal["kept", "moved"], commit: str) -> str:
    """Gives the commit a branch of its own, named after `branch`, and returns that. It is safe to repeat."""
    aside = f"{branch}+{why}-{commit[:8]}"
    move(repo, aside, to=commit, expected=tip(repo, aside))
    return aside


def delete(repo: Path, branch: str, *, expected: str) -> None:
    git(repo, "update-ref", "--no-deref", "-d", f"refs/heads/{branch}", expected)


def is_ancestor(repo: Path, older: str, newer: str) -> bool:
    return older == newer or run_git(repo, "merge-base", "--is-ancestor", older, newer).returncode == 0


def stash_entries(git_dir: Path) -> list[Stash]:
    log = read_in(git_dir, *_STASH_LOG, "--format=%H%x09%P%x09%s", "--") or ""
    entries = (line.split("\t", 2) for line in log.split("\0")[:-1])
    return [
        Stash(commit, parents.split(), subject.partition(":")[0].removeprefix("WIP on ").removeprefix("On "))
        for commit, parents, subject in entries
    ]
