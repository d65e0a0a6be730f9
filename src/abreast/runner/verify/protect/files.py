"""Reads a commit's files without a checkout."""

import os
import posixpath
from pathlib import Path

from abreast.git.trees import LINK, content, entry_at

_MAX_LINKS = 8
_MAX_TEXT_BYTES = 2**18


class Files:
    """The files of a commit, as a command that runs there would find them."""

    def __init__(self, repo: Path, commit: str):
        self._repo, self._commit = repo, commit
        self.links: dict[str, str] = {}
        """Where each link that was read leads in the end."""

    def read(self, path: str) -> str:
        """The start of a file's text, or nothing if there is no such file."""
        target = path
        for _ in range(_MAX_LINKS):
            is_inside = target.split("/")[0] not in ("", ".", "..") and "\0" not in target
            entry = entry_at(self._repo, self._commit, target) if is_inside else None
            if entry and entry.is_file:
                return content(self._repo, entry)[:_MAX_TEXT_BYTES].decode(errors="replace")
            if not entry or entry.mode != LINK:
                break
            link = os.fsdecode(content(self._repo, entry))
            self.links[path] = target = posixpath.normpath(posixpath.join(posixpath.dirname(target), link))
        return ""
