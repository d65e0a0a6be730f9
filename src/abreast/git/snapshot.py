"""Reads a worktree through an index of our own, which works whatever state its own is in."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from abreast.files import delete_folder
from abreast.git import private_work, submodules, trees, worktrees
from abreast.git.blobs import holds_blob
from abreast.git.command import git, git_list, is_private, read_in, run_git
from abreast.git.local_state import LocalState
from abreast.git.private_folder import PrivateFolder, give_index
from abreast.git.worktrees import WHOLE

_OWNER = "abreast-owner"
"""The mark in the git folder of a linked worktree, as 0.1.0 made them."""
_OPERATION_REFS = ("AUTO_MERGE", "CHERRY_PICK_HEAD", "REBASE_HEAD", "REVERT_HEAD")
_OPERATIONS = {
    *_OPERATION_REFS,
    "index.lock",
    "HEAD.lock",
    "BISECT_LOG",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
}


class Status(NamedTuple):
    """How a worktree differs from its last snapshot."""

    edited: dict[str, bool]
    """Tracked paths, and whether each is gone."""
    untracked: list[str]
    """A folder without tracked files is one entry, which ends with a slash."""
    ignored: list[str]
    """So is a folder that is ignored as a whole."""


class Snapshots:
    """Of one worktree. `folder` keeps our index, and a copy of the `.git` file that links it to git."""

    def __init__(self, repo: Path, worktree: Path, folder: Path) -> None:
        self.repo, self.worktree = repo, worktree
        self._index, self._gitfile = folder / "index", folder / "gitfile"
        self._env = worktrees.with_users_git(repo, worktree, self._index)
        self._owner = str(self._gitfile)

    def create(self, commit: str, branch: str, *, may_push: bool) -> None:
        """Fill the worktree's reserved folder."""
        worktrees.create(self.repo, self.worktree, commit, branch, owner=self._owner, may_push=may_push)
        # With its time: git trusts the entries of an index that are older than the file.
        shutil.copy2(PrivateFolder.of(self.repo, self.worktree).notes / "index", self._index)
        Path(shutil.copyfile(self.worktree / ".git", self._gitfile.with_suffix(".new"))).replace(
            self._gitfile
        )

    @property
    def private(self) -> PrivateFolder | None:
        """None for a linked worktree, and for one whose git folder is gone."""
        found = PrivateFolder.of(self.repo, self.worktree, self._owner)
        return found if found.owner == self._owner and (found.path / "objects").is_dir() else None

    def remove(self) -> None:
        """Its path may have been freed, and since been taken by another run."""
        found = PrivateFolder.of(self.repo, self.worktree, self._owner)
        if not self.is_replaced():
            if PrivateFolder.of(self.repo, self.worktree).owner in (None, self._owner):
                worktrees.remove(self.repo, self.worktree)
            else:
                delete_folder(self.worktree)
        if found.owner == self._owner:
            delete_folder(found.notes)

    def has_begun(self) -> bool:
        """Whether `create` has finished, and its notes are still there."""
        return self._gitfile.exists()

    def has_gitfile(self) -> bool:
        """Whether git, run in the worktree, still finds what it did at first."""
        gitfile = self.worktree / ".git"
        return (
            gitfile.is_file()
            and gitfile.read_bytes() == self._gitfile.read_bytes()
            and self.is_known_to_git()
        )

    def is_known_to_git(self) -> bool:
        return bool(self.private) or self._is_our_link(self._folder)

    def is_replaced(self) -> bool:
        """Whether ours was deleted, and some other worktree has been made at its path."""
        if not (gitfile := self.worktree / ".git").is_file():
            return False
        folder = self._git_folder_in(gitfile)
        if is_private(folder):
            return PrivateFolder(self.repo, folder).owner not in (None, self._owner)
        return (folder / "gitdir").is_file() and not self._is_our_link(folder)

    def head_and_tip(self, branch: str) -> list[str | None]:
        """The worktree's own HEAD and branch. The user's repository gets their objects."""
        if not self.is_known_to_git():
            return [None, None]
        if private := self.private:
            private_work.import_objects(private)
        folder, names = self._folder, ("HEAD", f"refs/heads/{branch}")
        if both := read_in(folder, "rev-parse", *(f"{name}^{{commit}}" for name in names), "--"):
            return [*both.split()[:2]]
        return [read_in(folder, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}") for name in names]

    def bring_forward(self, old: str, new: str) -> None:
        """Make that change in the files, unless it touches one that was edited here."""
        self.start_from(old)
        run_git(
            self.worktree, *WHOLE, "update-index", "-q", "--ignore-submodules", "--refresh", env=self._env
        )
        run_git(self.worktree, *WHOLE, "read-tree", "-m", "-u", old, new, env=self._env)

    def status(self, since: str) -> Status:
        """In one pass over the worktree. `since` is the commit that the last snapshot started from."""
        options = ("--untracked-files=normal", "--ignored=traditional", "--ignore-submodules=none")
        edited, untracked, ignored = {}, [], []
        env = self._env | submodules.without_own_filters(self.repo, self.worktree, since)
        command = ("status", "--porcelain=v2", "-z", "--no-renames", *options)
        for line in git_list(self.worktree, *WHOLE, *command, env=env):
            if line[0] == "?":
                untracked.append(line[2:])
            elif line[0] == "!":
                ignored.append(line[2:])
            elif line[0] == "1" and line[3] != ".":
                *_, old_mode, new_mode, _, old_id, path = line.split(" ", 8)
                if not (old_mode == new_mode and holds_blob(self.worktree / path, old_id)):
                    edited[path] = line[3] == "D"
        # Git says nothing of a folder that stands where a tracked file was.
        if folders := [f"{path}/" for path in edited if _is_plain_folder(self.worktree / path)]:
            untracked += folders
            ignored += self._list(
                "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *folders
            )
        return Status(edited, untracked, ignored)

    def untracked(self, without: Sequence[str]) -> list[str]:
        """A nested repository is one entry, which ends with a slash."""
        rules = [f"--exclude={rule}" for rule in without]
        return self._list("ls-files", "-z", "--others", "--exclude-standard", *rules)

    def take(self, present: Sequence[str], gone: Sequence[str]) -> str:
        """The tree of the last snapshot, with these paths as they are now."""
        self._update_index(["--force-remove", "--stdin"], gone)
        self._update_index(["--add", "--remove", "--replace", "--stdin"], present)
        return self._git("write-tree")

    def start_from(self, commit: str) -> None:
        """Forget any snapshot that was taken but not saved."""
        self._index.with_suffix(".lock").unlink(missing_ok=True)
        self._git("read-tree", "--reset", commit)

    def set_entries(self, entries: Mapping[str, trees.Entry | None]) -> None:
        """Have the next snapshot start from these, whatever the worktree holds. None removes a path."""
        self._update_index(["--force-remove", "--stdin"], list(entries))
        lines = [f"{entry.mode} {entry.id}\t{path}" for path, entry in entries.items() if entry]
        self._update_index(["--index-info"], lines)

    def local_state(self) -> LocalState:
        return LocalState(self.repo, self._folder, self.worktree)

    def detach(self, head: str) -> None:
        if private := self.private:
            private.set_head(head)
        else:
            git(self.repo, f"--git-dir={self._folder}", "update-ref", "--no-deref", "HEAD", head)

    def reset_index(self) -> None:
        """Give the worktree the last snapshot as its index, with no git operation half done."""
        folder = self._folder
        for name in _OPERATIONS.intersection(os.listdir(folder)):
            delete_folder(folder / name)
        if not self.private and (folder / "reftable").is_dir():
            deletions = "".join(f"delete {name}\n" for name in _OPERATION_REFS).encode()
            git(self.repo, f"--git-dir={folder}", "update-ref", "--no-deref", "--stdin", stdin=deletions)
        give_index(folder, self._index)

    def put_on(self, branch: str) -> None:
        if private := self.private:
            private.set_head(f"ref: refs/heads/{branch}")
        else:
            git(self.repo, f"--git-dir={self._folder}", "symbolic-ref", "HEAD", f"refs/heads/{branch}")

    def restore_gitfile(self, aside: Path) -> None:
        """Put the `.git` file back. What has taken its place moves to `aside`."""
        gitfile = self.worktree / ".git"
        if os.path.lexists(gitfile):
            shutil.move(gitfile, aside)
        shutil.copyfile(self._gitfile, gitfile)

    @property
    def _folder(self) -> Path:
        """The git folder that is this worktree's alone."""
        return private.path if (private := self.private) else self._git_folder_in(self._gitfile)

    def _git_folder_in(self, gitfile: Path) -> Path:
        text = os.fsdecode(gitfile.read_bytes())
        # The path may be relative to the worktree, and must still lead somewhere when that is gone.
        return Path(os.path.realpath(self.worktree / text.removeprefix("gitdir: ").rstrip("\n")))

    def _is_our_link(self, folder: Path) -> bool:
        mark = folder / _OWNER
        return not is_private(folder) and mark.is_file() and mark.read_bytes() == os.fsencode(self._gitfile)

    def _update_index(self, options: Sequence[str], lines: Sequence[str]) -> None:
        # Only the run's owner uses this index, so a lock on it was left by a crash.
        self._index.with_suffix(".lock").unlink(missing_ok=True)
        if lines:
            self._git("update-index", "-z", *options, stdin=trees.nul_separated(lines))

    def _git(self, *arguments: str, stdin: bytes = b"") -> str:
        return git(self.worktree, *WHOLE, *arguments, stdin=stdin, env=self._env)

    def _list(self, *arguments: str) -> list[str]:
        return git_list(self.worktree, *WHOLE, *arguments, env=self._env)


def _is_plain_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path) and not os.path.lexists(path / ".git")
