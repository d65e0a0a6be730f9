"""Copies a checkout's untracked files to a worktree, so that they work there and leave the checkout alone."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from abreast.checkout.leads import paths_into
from abreast.checkout.walking import below, read_text_start
from abreast.files import delete_folder

# Both share blocks with the original where the file system can, and copy them where it can't.
_CP = ("cp", "-Rpc") if sys.platform == "darwin" else ("cp", "-a", "--reflink=auto")
_SMALL_BYTES = 2**20
_LAUNCHER = re.compile(
    r"/\.?bin/[^/]+$|-packages/(?:[^/]+\.(?:pth|egg-link)|_+editable[^/]+\.py|[^/]+/direct_url\.json)$"
)
"""Where installers write down the folder that they installed in, or from."""


def copy(checkout: Path, paths: Sequence[str], worktree: Path) -> None:
    """Leaves what is there already, and never writes through a link that leads out of the worktree."""
    copied, inside = [], worktree.resolve()
    for path in paths:
        source, target = checkout / path, worktree / path
        if (
            os.path.lexists(source)
            and not os.path.lexists(target)
            and target.parent.resolve().is_relative_to(inside)
        ):
            target.parent.mkdir(parents=True, exist_ok=True)
            _clone(source, target)
            copied.append(path)
    for entry in copied:
        for path, is_link in below(worktree, entry):
            if is_link:
                _move_link(checkout, path, worktree)
            elif _LAUNCHER.search(path):
                _move_paths(checkout, worktree / path, worktree)


def _clone(source: Path, target: Path) -> None:
    is_folder = source.is_dir() and not source.is_symlink()
    if is_folder or source.lstat().st_size > _SMALL_BYTES:
        with suppress(FileNotFoundError):
            if not subprocess.run([*_CP, source, target], input=b"", capture_output=True).returncode:
                return
        delete_folder(target)
    if is_folder:
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _move_link(checkout: Path, path: str, worktree: Path) -> None:
    written = os.readlink(link := worktree / path)
    end = Path(os.path.normpath(checkout / path / ".." / written))
    if not end.is_relative_to(checkout):
        # A relative link that leaves the checkout would dangle from the worktree.
        wanted = written if os.path.isabs(written) else os.path.realpath(checkout / path)
    elif os.path.isabs(written) and os.path.lexists(own := worktree / end.relative_to(checkout)):
        wanted = str(own)
    else:
        return
    if wanted != written:
        link.unlink()
        link.symlink_to(wanted)


def _move_paths(checkout: Path, file: Path, worktree: Path) -> None:
    def moved(found: re.Match[str]) -> str:
        # A path to something that the worktree lacks is still needed as it is.
        return own if os.path.lexists(own := f"{worktree}{found[1]}") else found[0]

    info = file.stat()
    text = read_text_start(file, _SMALL_BYTES) if info.st_size <= _SMALL_BYTES else ""
    if str(checkout) in text and (new := paths_into([str(checkout)]).sub(moved, text)) != text:
        file.unlink()  # It may be read-only.
        file.write_bytes(os.fsencode(new))
        file.chmod(info.st_mode)
