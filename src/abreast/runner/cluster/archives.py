"""Tar archives of files outside git: copied files, hidden tests, LFS objects and an agent's ignored files."""

import hashlib
import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import IO

from abreast.errors import AbreastError
from abreast.text import one_line


def write(
    root: Path,
    paths: Iterable[str],
    into: IO[bytes],
    without: Collection[str] = (),
    on_unreadable: Callable[[str], None] | None = None,
) -> None:
    """Folders go with all that is in them, and links as links. What has vanished is left out.

    A path that can't be read raises PermissionError, unless `on_unreadable` takes it.
    """
    pending = list(paths)[::-1]
    with tarfile.open(fileobj=into, mode="w") as archive:
        while pending:
            file = root / (path := pending.pop())
            if file.name in without:
                continue
            try:
                if stat.S_ISREG(mode := file.lstat().st_mode):
                    file.open("rb").close()  # tarfile does not open a file's second hard link.
                names = os.listdir(file) if stat.S_ISDIR(mode) else []
                archive.add(file, path, recursive=False)
                pending += [f"{path}/{name}" for name in sorted(names, reverse=True)]
            except FileNotFoundError:
                continue
            except PermissionError:
                if not on_unreadable:
                    raise
                on_unreadable(path)


def read(tar_file: IO[bytes], root: Path, place: Callable[[Path, Path], object] = os.replace) -> None:
    """Nothing is written outside `root`, or through a link. `place` moves each finished file to its path."""
    tar_file.seek(0)
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tarfile.open(fileobj=tar_file) as archive, tempfile.TemporaryDirectory(dir=root.parent) as drafts:
        draft = Path(drafts, "file")
        for member in archive:
            target = _inside(root, member.name)
            if member.isdir():
                target.mkdir(exist_ok=True)
            elif member.issym():
                draft.symlink_to(member.linkname)
                place(draft, target)
            elif (member.isfile() or member.islnk()) and (content := archive.extractfile(member)):
                with draft.open("wb") as file:
                    shutil.copyfileobj(content, file)
                draft.chmod(member.mode & 0o777 | 0o400)
                place(draft, target)
            draft.unlink(missing_ok=True)


def lfs_path(name: str) -> str:
    """An object's path below a git folder's `lfs/objects`."""
    return f"{name[:2]}/{name[2:4]}/{name}"


def read_lfs(tar_file: IO[bytes], git_folder: Path) -> None:
    """Keeps only the objects whose hash matches their name."""

    def place(draft: Path, target: Path) -> None:
        if not draft.is_symlink() and target == git_folder / "lfs/objects" / lfs_path(target.name):
            with draft.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == target.name:
                    draft.replace(target)

    read(tar_file, git_folder / "lfs/objects", place)


def write_lfs(git_folder: Path, names: Iterable[str], into: IO[bytes]) -> None:
    write(git_folder / "lfs/objects", (lfs_path(name) for name in names), into)


def _inside(root: Path, name: str) -> Path:
    *folders, last = parts = name.split("/")
    if {"", ".", ".."}.intersection(parts):
        raise AbreastError(f"A file that was sent has the path {one_line(name, 200)}, which is not allowed.")
    for folder in folders:
        # An earlier archive may have left a file or a link of this name.
        while (root / folder).is_symlink() or (root / folder).is_file():
            folder += "~"
        (root := root / folder).mkdir(exist_ok=True)
    return root / last
