"""Writes a file whole or not at all, and deletes a folder whatever its permissions."""

import json
import os
import secrets
import shutil
import stat
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """A file that exists keeps its permissions. Nothing is synced, so a power cut may still lose it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        temporary.touch()
        # Before the data, which may be a secret.
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.write_bytes(data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json.dumps(value).encode())


def delete_folder(path: Path) -> None:
    """Or the file or link at that path. Links are not followed."""
    if path.is_symlink() or not path.is_dir():
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        # Some tools, Go among them, leave folders that their owner may not write to.
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path)
