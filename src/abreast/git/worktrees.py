"""Makes and removes worktrees. Each has a private git folder, but for those that a person works in."""

import itertools
import os
import shlex
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from abreast import flock
from abreast.errors import InvalidInput
from abreast.files import delete_folder
from abreast.git import private_config
from abreast.git.command import GitError, git, git_folder, git_list, own_folder, run_git
from abreast.git.private_folder import PINS, PrivateFolder, give_index

WHOLE = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.ignoreStat=false")
"""Settings for a full checkout with a self-contained index, whatever the user's own checkout has."""
SUBMODULE_SOURCES = "submodules.config"
"""In abreast's own folder on a worker: where submodules come from, nested ones too."""
_FILLED_WITHIN_SECONDS = 2


class BranchCheckedOut(InvalidInput, GitError):
    """It refuses a person's request, and blocks a unit as any failure of git does."""

    code = InvalidInput.code


def root(repo: Path) -> Path:
    """The folder that worktrees are made in."""
    if named := os.environ.get("ABREAST_WORKTREES"):
        return Path(named).expanduser().resolve()
    return Path(os.environ.get("DEV_ROOT") or repo.parent).expanduser().resolve() / ".worktrees"


def why_unwritable(repo: Path) -> str | None:
    folder = root(repo)
    # The sandbox makes it read-only for agents, and hides it from gates.
    if any(
        Path(path).resolve().is_relative_to(folder) for path in (repo, Path.home(), tempfile.gettempdir())
    ):
        return (
            f"Worktrees would go in {folder}, which holds other things."
            " Set ABREAST_WORKTREES to a folder for them alone."
        )
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not nearest.is_dir() or os.access(nearest, os.W_OK | os.X_OK):
        return None
    return (
        f"Worktrees go in {folder}, but {nearest} can't be written."
        " Set ABREAST_WORKTREES to a folder that can."
    )


def dot_folder_advice(repo: Path) -> str:
    """For a command that may pass in the checkout, and fails in a worktree."""
    if not any(name.startswith(".") and name not in repo.parts for name in root(repo).parts):
        return ""
    return (
        f" Worktrees lie in {root(repo)}, and some tools skip all below a dot folder:"
        " ABREAST_WORKTREES names another place."
    )


def free_path(repo: Path, label: str) -> Path:
    folder = root(repo)
    paths = (folder / f"{label}-{number}" for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def reserve(repo: Path, label: str) -> Path:
    """An empty folder that no other run will take."""
    while True:
        path = free_path(repo, label)
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.mkdir()
            return path


def release_unused(repo: Path, label: str) -> None:
    """Remove the folders that a killed process had reserved, and not yet filled. `label` may be a pattern."""
    for path in root(repo).glob(f"{label}-[0-9]*"):
        with suppress(OSError):
            if not os.listdir(path):
                # Another run may have reserved it just now. Once that has filled it, `rmdir` fails.
                age = max(0, time.time() - path.stat().st_mtime)
                time.sleep(max(0, _FILLED_WITHIN_SECONDS - age))
                path.rmdir()


def create(
    repo: Path, path: Path, commit: str, branch: str | None = None, *, owner: str = "", may_push: bool = False
) -> None:
    """Fill a reserved folder. `branch` must be at `commit`. `owner` tells it from a later one at its path."""
    private = PrivateFolder.of(repo, path)
    private.claim(owner)
    (path / ".git").write_bytes(os.fsencode(f"gitdir: {private.path}\n"))
    _check_out(private, path, commit, branch, may_push=may_push)


def start_over(repo: Path, path: Path, commit: str, *, may_push: bool) -> None:
    """Put a scratch worktree at another commit, with a git folder as new. Untracked files stay."""
    private = PrivateFolder.of(repo, path)
    private.path.mkdir(exist_ok=True)
    for entry in private.path.iterdir():
        if entry.name != "modules" or entry.is_symlink():
            delete_folder(entry)
    _check_out(private, path, commit, None, may_push=may_push)


def _check_out(
    private: PrivateFolder, path: Path, commit: str, branch: str | None, *, may_push: bool
) -> None:
    if not branch:
        git(private.repo, "update-ref", PINS + private.notes.name, commit)
    private.fill(commit, branch, may_push=may_push)
    git(path, *WHOLE, "read-tree", "-u", "--reset", commit, env=env_with_checkout_index(private.repo, path))
    give_index(private.path, private.notes / "index")
    _update_submodules(private.repo, path)
    if not may_push and (path / ".gitmodules").exists():
        rule = shlex.join(["git", "config", *private_config.NO_PUSH])
        git(path, "submodule", "foreach", "--quiet", "--recursive", rule)


def with_users_git(repo: Path, path: Path, index: Path) -> dict[str, str]:
    """Variables with which git works on a worktree's files, but runs nothing that was configured there."""
    return {"GIT_DIR": str(git_folder(repo)), "GIT_WORK_TREE": str(path), "GIT_INDEX_FILE": str(index)}


def env_with_checkout_index(repo: Path, path: Path) -> dict[str, str]:
    """The same, with the index that abreast made there."""
    return with_users_git(repo, path, PrivateFolder.of(repo, path).notes / "index")


def env_with_worktree_index(repo: Path, path: Path) -> dict[str, str]:
    """The same, with the worktree's own index and objects, to read them. Empty for a linked worktree."""
    if not (private := PrivateFolder.of(repo, path).path).is_dir():
        return {}
    objects = str(private / "objects").replace("\\", "\\\\").replace('"', '\\"')
    return with_users_git(repo, path, private / "index") | {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{objects}"'
    }


def link(repo: Path, label: str, branch: str) -> Path:
    """An ordinary linked worktree on `branch`, for a person: what they commit is in their repository."""
    path = reserve(repo, label)
    # Two of these commands race. --force: git may still list a worktree that somebody deleted from this path.
    with flock.held(own_folder(repo) / "worktrees.lock"):
        # WHOLE: or the user's sparse patterns come along, and a `git reset` deletes files by them.
        git(repo, *WHOLE, "worktree", "add", "--quiet", "--force", "--force", str(path), branch)
    _update_submodules(repo, path)
    return path


@contextmanager
def scratch(repo: Path, label: str, commit: str) -> Iterator[Path]:
    """A worktree that is thrown away after the block, with all that is in it."""
    path = reserve(repo, label)
    try:
        create(repo, path, commit)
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


def _update_submodules(repo: Path, path: Path) -> None:
    if (path / ".gitmodules").exists():
        # The user's own checkout has these submodules, so one that is a local path is theirs too.
        git(
            path,
            "-c",
            "protocol.file.allow=always",
            "-c",
            f"include.path={own_folder(repo) / SUBMODULE_SOURCES}",
            "submodule",
            "update",
            "--init",
            "--recursive",
            "--force",
        )


def remove(repo: Path, path: Path) -> None:
    """Delete the folder and its git folder, whatever state they are in. Links are not followed."""
    delete_folder(path)
    if (private := PrivateFolder.of(repo, path)).notes.exists():
        if not private.owner:
            run_git(repo, "update-ref", "-d", PINS + private.notes.name)
        delete_folder(private.notes)
    else:  # 0.1.0 made linked worktrees.
        run_git(repo, "worktree", "remove", "--force", "--force", str(path))


def listed(repo: Path) -> list[Path]:
    """The user's own worktrees of the repository, the main one among them."""
    lines = git_list(repo, "worktree", "list", "--porcelain", "-z")
    return [Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")]


def checked_out(repo: Path) -> dict[str, Path]:
    """The branches that are checked out in the user's own worktrees, and where."""
    lines = git_list(repo, "worktree", "list", "--porcelain", "-z")
    found, path = {}, repo
    for line in lines:
        key, _, value = line.partition(" ")
        if key == "worktree":
            path = Path(value)
        elif key == "branch" and path.exists():
            found[value.removeprefix("refs/heads/")] = path
    return found


def require_not_checked_out(repo: Path, branch: str, *, except_in: str | None = None) -> None:
    """Moving a branch under a checkout would show there as a staged reversal."""
    if (checkout := checked_out(repo).get(branch)) and str(checkout) != except_in:
        raise BranchCheckedOut(f"{branch} is checked out in {checkout}. Switch to another branch there.")


def is_being_rebased(repo: Path, branch: str) -> bool:
    """In any worktree. Git lists such a worktree as detached."""
    shared = git_folder(repo)
    names = [*shared.glob("rebase-*/head-name"), *shared.glob("worktrees/*/rebase-*/head-name")]
    return any(os.fsdecode(name.read_bytes()).strip() == f"refs/heads/{branch}" for name in names)
