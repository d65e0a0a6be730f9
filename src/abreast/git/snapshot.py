"""Reads a worktree through an index of our own, which works whatever state its own is in."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from abreast.git import refs, trees, worktrees
from abreast.git.blobs import holds_blob
from abreast.git.command import GitError, git, git_list
from abreast.git.local_state import LocalState
from abreast.git.worktrees import WHOLE

_OWNER = "abreast-owner"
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
        self._env = {
            "GIT_DIR": str(worktrees.git_folder(repo)),
            "GIT_WORK_TREE": str(worktree),
            "GIT_INDEX_FILE": str(self._index),
        }

    def begin(self) -> None:
        """Call this on a new worktree, once it is whole."""
        draft = Path(shutil.copyfile(self.worktree / ".git", self._gitfile.with_suffix(".new")))
        private = self._git_folder_in(draft)
        # With its time: git trusts the entries of an index that are older than the file.
        shutil.copy2(private / "index", self._index)
        (private / _OWNER).write_bytes(os.fsencode(self._gitfile))
        draft.replace(self._gitfile)

    def has_begun(self) -> bool:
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
        return self._is_ours(self._private)

    def is_another(self) -> bool:
        """Whether ours was deleted, and some other worktree has been made at its path."""
        if not (gitfile := self.worktree / ".git").is_file():
            return False
        private = self._git_folder_in(gitfile)
        return (private / "gitdir").is_file() and not self._is_ours(private)

    def head_and_tip(self, branch: str) -> list[str | None]:
        """The commits of the worktree, if git still knows it, and of its branch."""
        if self.is_known_to_git():
            with suppress(GitError):  # Git refuses a worktree whose HEAD is garbage.
                names = ("HEAD", f"refs/heads/{branch}")
                return refs.commits(self.repo, *names, git_dir=self._private)
        return [None, refs.tip(self.repo, branch)]

    def status(self) -> Status:
        """In one pass over the worktree."""
        options = ("--untracked-files=normal", "--ignored=traditional", "--ignore-submodules=none")
        edited, untracked, ignored = {}, [], []
        for line in self._list("status", "--porcelain=v2", "-z", "--no-renames", *options):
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
        return LocalState(self._private, self.worktree)

    def detach(self, head: str) -> None:
        git(self.repo, f"--git-dir={self._private}", "update-ref", "--no-deref", "HEAD", head)

    def reset_index(self) -> None:
        """Give the worktree the last snapshot as its index, with no git operation half done."""
        private = self._private
        for leftover in (private / name for name in _OPERATIONS.intersection(os.listdir(private))):
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink()
        if (private / "reftable").is_dir():
            deletions = "".join(f"delete {name}\n" for name in _OPERATION_REFS).encode()
            git(self.repo, f"--git-dir={private}", "update-ref", "--no-deref", "--stdin", stdin=deletions)
        Path(shutil.copy2(self._index, private / "index.abreast")).replace(private / "index")

    def put_on(self, branch: str) -> None:
        private = self._private
        if (private / "HEAD").read_bytes() != os.fsencode(f"ref: refs/heads/{branch}\n"):
            git(self.repo, f"--git-dir={private}", "symbolic-ref", "HEAD", f"refs/heads/{branch}")

    def restore_gitfile(self, aside: Path) -> None:
        """Put the `.git` file back. What has taken its place moves to `aside`."""
        gitfile = self.worktree / ".git"
        if os.path.lexists(gitfile):
            shutil.move(gitfile, aside)
        shutil.copyfile(self._gitfile, gitfile)

    @cached_property
    def _private(self) -> Path:
        """The git folder that is this worktree's alone."""
        return self._git_folder_in(self._gitfile)

    def _git_folder_in(self, gitfile: Path) -> Path:
        text = os.fsdecode(gitfile.read_bytes())
        # The path may be relative to the worktree, and must still lead somewhere when that is gone.
        return Path(os.path.realpath(self.worktree / text.removeprefix("gitdir: ").rstrip("\n")))

    def _is_ours(self, private: Path) -> bool:
        mark = private / _OWNER
        return mark.is_file() and mark.read_bytes() == os.fsencode(self._gitfile)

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
