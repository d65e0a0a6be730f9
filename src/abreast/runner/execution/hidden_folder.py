"""A hidden gate's folder: what is in it now, and its short stay in a verification tree."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from abreast.errors import AbreastError
from abreast.files import delete_folder
from abreast.runner.execution.file_hashes import hash_of

LEFT_OUT = (".git", "__pycache__")


def digest(folder: str) -> str:
    """Changes with all that `placed` would copy."""
    found = []
    for parent, folders, files in os.walk(existing(folder)):
        folders[:] = sorted(set(folders).difference(LEFT_OUT))
        for path in (Path(parent, name) for name in (*folders, *sorted(files))):
            content = hash_of(path) if path.is_symlink() or path.is_file() else ""
            found.append((str(path), path.lstat().st_mode, content))
    return hashlib.sha256(json.dumps(found).encode()).hexdigest()


@contextmanager
def placed(folder: str, tree: Path, spare: Path) -> Iterator[None]:
    """A copy, so that no gate can change the original. What the tree has of that name waits in `spare`."""
    source, target = existing(folder), tree / os.path.basename(folder)
    spare.mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="aside-", dir=spare) as aside:
        if is_taken := os.path.lexists(target):
            target.rename(Path(aside, target.name))
        try:
            shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(*LEFT_OUT))
            yield
        finally:
            delete_folder(target)
            if is_taken:
                Path(aside, target.name).rename(target)


def existing(folder: str) -> str:
    if not os.path.isdir(folder):
        raise AbreastError(f"The hidden folder {folder} is missing on this machine. Put it back, and resume.")
    return folder
