"""Makes and removes worktrees. Git's own commands for that race, so one process at a time runs them."""

import itertools
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path

from abreast import flock
from abreast.git import refs
from abreast.git.command import GitError, common_dir, git, git_list, run_git

WHOLE = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.ignoreStat=false")
"""Settings for a full checkout with a self-contained index, whatever the user's own checkout has."""


@cache
def git_folder(repo: Path) -> Path:
    if folder := common_dir(repo):
        return folder
    raise GitError(f"Git no longer takes {repo} for a repository. See what `git status` says there.")


def own_folder(repo: Path) -> Path:
    """Where abreast keeps its files for the repository."""
    return git_folder(repo) / "abreast"


def free_path(repo: Path, label: str) -> Path:
    root = Path(os.environ.get("DEV_ROOT") or repo.parent).expanduser().resolve() / ".worktrees"
    paths = (root / f"{label}-{number}" for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def reserve(repo: Path, label: str) -> Path:
    """An empty folder that no other run will take."""
    while True:
        path = free_path(repo, label)
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.mkdir()
            return path


def create(repo: Path, path: Path, commit: str, branch: str | None = None) -> None:
    """Fill a reserved folder. `branch` must be at `commit`."""
    with _worktrees_lock(repo):
        # --force: git may still list a worktree that somebody deleted from this path.
        start = [branch] if branch else ["--detach", commit]
        options = ("--quiet", "--force", "--force", "--no-checkout")
        # WHOLE: or the user's sparse patterns come along, and an agent's `git reset` deletes files by them.
        # Saving reads the reflog, which git keeps up once it exists.
        git(repo, *WHOLE, "-c", "core.logAllRefUpdates=true", "worktree", "add", *options, str(path), *start)
    git(path, *WHOLE, "read-tree", "-u", "--reset", commit)
    update_submodules(path)


def add(repo: Path, label: str, commit: str, branch: str | None = None) -> Path:
    """A new worktree at `commit`, on a new branch if one is named."""
    if branch:
        refs.move(repo, branch, to=commit, expected=None)
    path = reserve(repo, label)
    create(repo, path, commit, branch)
    return path


@contextmanager
def scratch(repo: Path, label: str, commit: str) -> Iterator[Path]:
    """A worktree that is thrown away after the block, with all that is in it."""
    path = add(repo, label, commit)
    try:
        yield path
    finally:
        remove(repo, path)


@contextmanager
def gitfile_kept(path: Path) -> Iterator[None]:
    """Put a scratch worktree's `.git` file back if the block damages it.

    Without it, git would look further up, and might take the user's own checkout for this one.
    """
    gitfile = path / ".git"
    content = gitfile.read_bytes()
    try:
        yield
    finally:
        if not gitfile.is_file() or gitfile.read_bytes() != content:
            if gitfile.is_dir():
                delete_folder(gitfile)
            path.mkdir(exist_ok=True)
            gitfile.unlink(missing_ok=True)
            gitfile.write_bytes(content)


def update_submodules(path: Path) -> None:
    if (path / ".gitmodules").exists():
        # The user's own checkout has these submodules, so one that is a local path is theirs too.
        git(
            path,
            "-c",
            "protocol.file.allow=always",
            "submodule",
            "update",
            "--init",
            "--recursive",
            "--force",
        )


def remove(repo: Path, path: Path) -> None:
    """Delete the folder, whatever state it is in, and have git forget it. Links are not followed."""
    delete_folder(path)
    with _worktrees_lock(repo):
        run_git(repo, "worktree", "remove", "--force", "--force", str(path))


def delete_folder(path: Path) -> None:
    if path.is_symlink():
        path.unlink()
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        # Some tools, Go among them, leave folders that their owner may not write to.
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


def checked_out(repo: Path) -> dict[str, Path]:
    """The branches that are checked out, and where."""
    with _worktrees_lock(repo):
        lines = git_list(repo, "worktree", "list", "--porcelain", "-z")
    found, path = {}, repo
    for line in lines:
        key, _, value = line.partition(" ")
        if key == "worktree":
            path = Path(value)
        elif key == "branch" and path.exists():
            found[value.removeprefix("refs/heads/")] = path
    return found


def is_being_rebased(repo: Path, branch: str) -> bool:
    """In any worktree. Git lists such a worktree as detached."""
    shared = git_folder(repo)
    names = [*shared.glob("rebase-*/head-name"), *shared.glob("worktrees/*/rebase-*/head-name")]
    return any(os.fsdecode(name.read_bytes()).strip() == f"refs/heads/{branch}" for name in names)


def _worktrees_lock(repo: Path) -> AbstractContextManager[None]:
    return flock.held(own_folder(repo) / "worktrees.lock")
