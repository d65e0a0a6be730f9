"""What git keeps for one worktree alone: its HEAD's reflog, stash, index and its unfinished operations."""

import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from abreast.git import refs, trees, worktrees
from abreast.git.command import ask, git, git_list, read_in, run_git
from abreast.git.worktrees import WHOLE

_SPARSE_PATTERNS = "info/sparse-checkout"
_INDEX_ENTRY = re.compile(r"(.) (\d+) (\w+) (\d)\t([^\0]*)\0  ctime: (\d+).*\n(?:  .*\n){4}")


class Move(NamedTuple):
    """An entry of HEAD's reflog."""

    commit: str
    action: str


class IndexEntry(NamedTuple):
    path: str
    entry: trees.Entry
    is_unmerged: bool
    skip_worktree: bool
    assume_unchanged: bool
    was_on_disk: bool
    """False for one that went straight into the index, as with `git apply --cached`."""


class LocalState:
    """`folder` is the worktree's own git folder. Its objects must be in `repo` by now."""

    def __init__(self, repo: Path, folder: Path, worktree: Path) -> None:
        self._folder, self._worktree = folder, worktree
        self._env = worktrees.with_users_git(repo, worktree, folder / "index")

    def stashes(self) -> list[refs.Stash]:
        # A private folder keeps its refs in files. A linked worktree, as 0.1.0 made them, shares the user's.
        may_have_any = any((self._folder / name).exists() for name in ("logs/refs/stash", "commondir"))
        return refs.stash_entries(self._folder) if may_have_any else []

    def moves(self) -> list[Move]:
        """Oldest first."""
        log = self._folder / "logs/HEAD"
        return list(
            _remembered_moves(self._folder, log.read_bytes()) if log.is_file() else _moves(self._folder)
        )

    def staged(self, since: str) -> list[trees.Change]:
        options = ("--cached", "-z", "--no-renames", "--diff-filter=u", "--ita-invisible-in-index")
        fields = git_list(self._worktree, *WHOLE, "diff-index", *options, since, "--", env=self._env)
        changes = trees.read_changes(fields)
        blobs = "".join(f"{new.id}\n" for _, _, new in changes if new and new.mode != trees.SUBMODULE)
        if not blobs:
            return changes
        # The user's `git gc` knows nothing of this index. What it has pruned is read from the files again.
        found = git(self._worktree, "cat-file", "--batch-check", stdin=blobs.encode(), env=self._env)
        pruned = {line.split()[0] for line in found.splitlines() if line.endswith(" missing")}
        return [change for change in changes if not (change.new and change.new.id in pruned)]

    def has_index(self) -> bool:
        """One that git can read."""
        is_there = (self._folder / "index").is_file() and not (self._folder / "index").is_symlink()
        return is_there and self._ask("ls-files", "--", ".git") is not None

    def index(self) -> list[IndexEntry]:
        listing = self._ask("ls-files", "-z", "-v", "--stage", "--debug") or ""
        return [
            IndexEntry(path, trees.Entry(mode, blob), stage != "0", tag in "Ss", tag.islower(), ctime != "0")
            for tag, mode, blob, stage, path, ctime in _INDEX_ENTRY.findall(f"{listing}\n")
        ]

    def assumes_all_unchanged(self) -> bool:
        return read_in(self._folder, "config", "--type=bool", "core.ignoreStat") == "true"

    def unfinished_operation(self) -> str | None:
        """The git command that has steps left to do."""
        if self._steps("rebase-merge/git-rebase-todo") or any(self._folder.glob("rebase-*/autostash")):
            return "rebase"
        if (self._folder / "rebase-apply").is_dir():
            return "am" if (self._folder / "rebase-apply/applying").exists() else "rebase"
        if len(steps := self._steps("sequencer/todo")) > 1:  # The first is the one that stopped.
            return "revert" if steps[0].startswith(b"revert") else "cherry-pick"
        return "merge" if (self._folder / "MERGE_AUTOSTASH").exists() else None

    def commits_of_operation(self) -> list[str]:
        """Those that may be known to an unfinished operation alone."""
        patterns = ("rebase-*/orig-head", "rebase-*/autostash", "MERGE_AUTOSTASH")
        return [file.read_text().strip() for pattern in patterns for file in self._folder.glob(pattern)]

    def is_sparse(self) -> bool:
        return (self._folder / _SPARSE_PATTERNS).exists()

    def end_sparse_checkout(self) -> None:
        """Bring back the files that it left out, which would otherwise look deleted."""
        if not (patterns := self._folder / _SPARSE_PATTERNS).exists() or patterns.parent.is_symlink():
            return
        left_out = trees.nul_separated(entry.path for entry in self.index() if entry.skip_worktree)
        # It fails on a file that is there, and leaves that alone.
        restore = ("checkout-index", "--quiet", "--ignore-skip-worktree-bits", "-z", "--stdin")
        for command in (restore, ("update-index", "--no-skip-worktree", "-z", "--stdin")):
            run_git(self._worktree, *WHOLE, *command, stdin=left_out, env=self._env)
        if not (settings := self._folder / "config.worktree").is_symlink():
            for key in ("core.sparseCheckout", "index.sparse"):
                run_git(Path("/"), "config", f"--file={settings}", "--unset", key)
        patterns.unlink()

    def _ask(self, *arguments: str) -> str | None:
        return ask(self._worktree, *WHOLE, *arguments, env=self._env)

    def _steps(self, name: str) -> list[bytes]:
        lines = (self._folder / name).read_bytes().splitlines() if (self._folder / name).is_file() else []
        return [line for line in lines if line[:1].isalpha() and line not in (b"break", b"noop")]


def _moves(folder: Path, _reflog: bytes = b"") -> list[Move]:
    log = read_in(folder, "log", "-g", "-z", "--format=%H %gs", "HEAD", "--") or ""
    return [Move(*line.split(" ", 1)) for line in reversed(log.split("\0")[:-1])]


# Each save asks twice, and most agents never move HEAD.
_remembered_moves = lru_cache(maxsize=32)(_moves)
