"""Reads a commit's files without a checkout."""

import os
import posixpath
from functools import lru_cache
from pathlib import Path

from abreast.git.command import git_list
from abreast.git.trees import LINK, Entry, content, entry_at

_MAX_LINKS = 8
_MAX_TEXT_BYTES = 2**18


class Files:
    """The files of a commit, as a command that runs there would find them. `commit` is an id, not a name."""

    def __init__(self, repo: Path, commit: str):
        self._repo, self._commit = repo, commit
        self.links: dict[str, str] = {}
        """Where each link that was read leads in the end."""

    def read(self, path: str) -> str:
        """The start of a file's text, or nothing if there is no such file."""
        target = path
        for _ in range(_MAX_LINKS):
            entry = self._entry(target)
            if entry and entry.is_file:
                return content(self._repo, entry)[:_MAX_TEXT_BYTES].decode(errors="replace")
            if not entry or entry.mode != LINK:
                break
            link = os.fsdecode(content(self._repo, entry))
            self.links[path] = target = posixpath.normpath(posixpath.join(posixpath.dirname(target), link))
        return ""

    def exists(self, path: str) -> bool:
        """As a file, a link or a folder."""
        return self._entry(path) is not None

    def _entry(self, path: str) -> Entry | None:
        if path.split("/")[0] in ("", ".", "..") or "\0" in path:
            return None
        folder, name = posixpath.split(path)
        if name not in _names_in(self._repo, self._commit, folder):
            return None
        return entry_at(self._repo, self._commit, path)


# Most of the files that are asked for do not exist, and one listing tells of them all.
@lru_cache(maxsize=64)
def _names_in(repo: Path, commit: str, folder: str) -> frozenset[str]:
    inside = [f"{folder}/"] if folder else []
    paths = git_list(repo, "ls-tree", "-z", "--name-only", "--full-tree", commit, "--", *inside)
    return frozenset(map(posixpath.basename, paths))
