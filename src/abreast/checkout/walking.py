"""Lists folders as large as node_modules quickly, and tells later whether their files have changed."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

Stats = dict[str, str]
LINK = "link "


def below(
    root: Path, entry: str, skip: Callable[[str], bool] = lambda _: False
) -> Iterator[tuple[str, bool]]:
    """Each file and link at or below `entry`, from `root`, and whether it is a link. `skip` gets names."""
    if (root / entry).is_symlink() or not (root / entry).is_dir():
        yield entry, (root / entry).is_symlink()
        return
    folders = [f"{entry}/" if entry else ""]
    while folders:
        folder, children = folders.pop(), []
        with suppress(OSError):
            children = list(os.scandir(f"{root}/{folder}"))
        for child in children:
            if child.name == ".git" or skip(child.name):
                continue
            if child.is_dir(follow_symlinks=False):
                folders.append(f"{folder}{child.name}/")
            else:
                yield folder + child.name, child.is_symlink()


def stats(root: Path, entries: Iterable[str], skip: Callable[[str], bool] = lambda _: False) -> Stats:
    """No file is read. The time of change is left out, since a new hard link elsewhere moves that."""
    found = {}
    for path, _ in (each for entry in entries for each in below(root, entry, skip)):
        with suppress(OSError):
            info = os.lstat(file := f"{root}/{path}")
            is_link = stat.S_ISLNK(info.st_mode)
            found[path] = (
                LINK + os.readlink(file) if is_link else f"{info.st_mode} {info.st_size} {info.st_mtime_ns}"
            )
    return found


def read_text_start(file: Path, size: int = 2**16) -> str:
    """Empty for all but a text file."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return "" if b"\0" in (data := opened.read(size)) else os.fsdecode(data)
    return ""
