"""Tells whether untracked files have changed between two looks."""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from abreast.git import caches, trees
from abreast.git.command import git_list

Hashes = dict[str, str]

_HASHED_BYTES = 4 * 1024 * 1024
_MARKS_OF_A_CACHE = {"CACHEDIR.TAG", "pyvenv.cfg"}


def hash_of(path: Path) -> str:
    """Equal for equal content. Only a large file is known by its time instead."""
    try:
        info = path.lstat()
        if stat.S_ISLNK(info.st_mode):
            return f"link {path.readlink()}"
        if stat.S_ISREG(info.st_mode) and info.st_size <= _HASHED_BYTES:
            return f"{info.st_mode} {hashlib.sha256(path.read_bytes()).hexdigest()}"
        return "folder" if stat.S_ISDIR(info.st_mode) else f"{info.st_size} {info.st_mtime_ns}"
    except OSError as error:
        return f"error {error.errno}"


def differing(before: Hashes, after: Hashes) -> list[str]:
    return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))


def files_under(
    root: Path, entry: str, is_cache: Callable[[str], bool] = caches.is_cache_path
) -> Iterator[str]:
    """The files and links at or below `entry`, except caches. A folder that can't be read is one entry."""
    entry = entry.rstrip("/")
    path = root / entry
    if is_cache(entry):
        return
    if path.is_symlink() or not path.is_dir() or is_unreadable_folder(path):
        yield entry
    elif not _MARKS_OF_A_CACHE.intersection(names := os.listdir(path)):
        for name in sorted(names):
            yield from files_under(root, f"{entry}/{name}" if entry else name, is_cache)


def is_unreadable_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir() and not os.access(path, os.R_OK | os.X_OK)


def of_checkout(checkout: Path, commit: str, head: str = "HEAD") -> Hashes:
    """What differs from `commit` in a checkout of the user's. Takes no lock, and writes nothing."""
    # Unlike `git diff`, `status` does not rewrite the index.
    uncommitted = git_list(checkout, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    committed = trees.changes(checkout, commit, head) if head != commit else []
    paths = [*(entry[3:] for entry in uncommitted), *(change.path for change in committed)]
    return {path: hash_of(checkout / path) for path in paths if not caches.is_cache_path(path)}


def read(file: Path) -> Hashes:
    return dict(json.loads(file.read_text())) if file.exists() else {}
