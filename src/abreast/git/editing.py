"""Edits trees without an index, so that only the folders concerned are ever opened."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from abreast.git.command import git, git_bytes
from abreast.git.trees import FOLDER, SUBMODULE, Entry

_KINDS = {FOLDER: "tree", SUBMODULE: "commit"}
_Listing = dict[str, Entry]
_Folder = tuple[str, ...]


def edited(repo: Path, tree: str, edits: Mapping[str, Entry | None]) -> str:
    """The id of `tree` with these paths set, or removed where None. What is in an entry's way goes."""
    by_folder: dict[_Folder, dict[str, Entry | None]] = {(): {}}
    for path, entry in edits.items():
        *names, name = path.split("/")
        for depth in range(len(names)):
            by_folder.setdefault(tuple(names[: depth + 1]), {})
        by_folder[tuple(names)][name] = entry
    levels: list[list[_Folder]] = [[] for _ in range(max(map(len, by_folder)) + 1)]
    for folder in by_folder:
        levels[len(folder)].append(folder)

    listings = _open(repo, tree, levels)
    for level in reversed(levels):
        for folder in level:
            for name, entry in by_folder[folder].items():
                if entry:
                    listings[folder][name] = entry
                elif not _is_folder(listings[folder], name):
                    listings[folder].pop(name, None)
        written = _write(repo, [listings[folder] for folder in level])
        for folder, tree_id in zip(level, written, strict=True):
            if folder and listings[folder]:
                listings[folder[:-1]][folder[-1]] = Entry(FOLDER, tree_id)
            elif folder and _is_folder(listings[folder[:-1]], folder[-1]):
                del listings[folder[:-1]][folder[-1]]
    return written[0]


def _is_folder(listing: _Listing, name: str) -> bool:
    return name in listing and listing[name].mode == FOLDER


def _open(repo: Path, tree: str, levels: Sequence[Sequence[_Folder]]) -> dict[_Folder, _Listing]:
    listings: dict[_Folder, _Listing] = {folder: {} for level in levels for folder in level}
    [listings[()]] = _read(repo, [git(repo, "rev-parse", "--verify", f"{tree}^{{tree}}")])
    for level in levels[1:]:
        present = [folder for folder in level if _is_folder(listings[folder[:-1]], folder[-1])]
        found = _read(repo, [listings[folder[:-1]][folder[-1]].id for folder in present])
        listings.update(zip(present, found, strict=True))
    return listings


def _read(repo: Path, tree_ids: Sequence[str]) -> list[_Listing]:
    output = io.BytesIO(git_bytes(repo, "cat-file", "--batch", stdin="\n".join(tree_ids).encode()))
    listings = []
    for tree_id in tree_ids:
        size = int(output.readline().split()[2])
        entries = re.findall(rb"(\d+) ([^\0]+)\0(.{%d})" % (len(tree_id) // 2), output.read(size + 1), re.S)
        listings.append({os.fsdecode(n): Entry(mode.decode().lstrip("0"), i.hex()) for mode, n, i in entries})
    return listings


def _write(repo: Path, listings: Sequence[_Listing]) -> list[str]:
    text = "".join(
        "".join(f"{e.mode} {_KINDS.get(e.mode, 'blob')} {e.id}\t{name}\0" for name, e in listing.items())
        + "\0"
        for listing in listings
    )
    # A partial clone may lack blobs that nobody touched.
    return git(repo, "mktree", "-z", "--batch", "--missing", stdin=os.fsencode(text)).split()
