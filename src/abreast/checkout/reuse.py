"""Keeps installed dependencies in a worktree from one commit to the next, for as long as that is safe."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePath

from abreast.checkout import walking
from abreast.git import trees

_INSTALL = re.compile(r"(?:npm|pnpm|yarn|bun) (?:ci|install|i)(?: -[\w=-]+)*")


def is_install(command: str) -> bool:
    """Whether all that it does is to fill the worktree. Any other setup may start a server, say."""
    return bool(_INSTALL.fullmatch(command.strip()))


class Kept:
    """Untracked files and folders, as they are now."""

    def __init__(self, worktree: Path, entries: Sequence[str]) -> None:
        self.entries, self._worktree = entries, worktree
        self._stats = walking.stats(worktree, entries)

    def restore(self, may_stay: Callable[[str], bool]) -> bool:
        """Removes the files that were added since. False if any other has changed, so that they must go."""
        now = walking.stats(self._worktree, self.entries)
        if not self._stats.items() <= now.items():
            return False
        # A link in place of a folder above them would have this delete elsewhere.
        root = self._worktree.resolve()
        if any((root / entry).parent.resolve() != (root / entry).parent for entry in self.entries):
            return False
        try:
            for path in now.keys() - self._stats.keys():
                if not may_stay(path):
                    os.unlink(root / path)
        except OSError:
            return False
        return True


def affects(changes: Iterable[trees.Change], inputs: set[str]) -> bool:
    """Whether a command that read the tracked files `inputs` might do otherwise after these changes."""
    endings = {"", *(PurePath(path).suffix for path in inputs)}
    for path, old, new in changes:
        # A new file may be a setting, or one more of a kind that it reads. No read of a link is seen.
        name = PurePath(path)
        is_new = not old and (name.suffix in endings or name.name.startswith(".") or "workspace" in name.name)
        is_link = any(entry and not entry.is_file for entry in (old, new))
        if path in inputs or is_new or is_link:
            return True
    return False
