"""Which tracked files of a worktree have really been edited."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from abreast.git.trees import Change, read_changes


def real_edits(worktree: Path, fields: Sequence[str]) -> list[Change]:
    """The changes in a raw diff of a worktree, less files that hold the very bytes that are committed.

    Git calls such a file changed if it was committed before a rule on line endings that it breaks.
    """
    return [change for change in read_changes(fields) if not _is_as_committed(worktree, change)]


def _is_as_committed(worktree: Path, change: Change) -> bool:
    old, new = change.old, change.new
    if not (old and new and old.is_file and old.mode == new.mode):
        return False
    if not os.path.isfile(worktree / change.path):
        return False  # Opening a pipe would wait for ever.
    with suppress(OSError), (worktree / change.path).open("rb") as file:
        header = b"blob %d\0" % os.fstat(file.fileno()).st_size
        digest = hashlib.new("sha1" if len(old.id) == 40 else "sha256", header, usedforsecurity=False)
        return hashlib.file_digest(file, lambda: digest).hexdigest() == old.id
    return False
