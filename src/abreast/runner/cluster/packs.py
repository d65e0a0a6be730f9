"""Moves git objects in a thin pack: a bundle without its header, so it needs no ref and may hold a tree."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from abreast.git.command import failure, git, run_git

_FEW_OBJECTS, _FEW_BYTES = 100, 2**20
"""A smaller pack is unpacked, as `git fetch` does, since each pack slows every later command."""


def write(repo: Path, wanted: Iterable[str], known: Iterable[str], into: IO[bytes]) -> None:
    """The objects reachable from `wanted` but not from `known`, which may name commits that `repo` lacks."""
    asked = "".join(f"{name}\n" for name in known).encode()
    found = git(repo, "cat-file", "--batch-check=%(objectname)", stdin=asked).split("\n") if asked else []
    revisions = [*wanted, *(f"^{name}" for name in found if " " not in name)]
    options = ("--revs", "--thin", "--delta-base-offset", "--stdout", "--quiet")
    stdin = "".join(f"{line}\n" for line in revisions).encode()
    if (done := run_git(repo, "pack-objects", *options, stdin=stdin, stdout=into.fileno())).returncode:
        raise failure(done, repo, "pack-objects")


def read(repo: Path, pack: IO[bytes]) -> None:
    """Git hashes each object again, so a damaged one can't pass for another."""
    with open(pack.fileno(), "rb", buffering=0, closefd=False) as raw:
        pack.flush()
        raw.seek(8)
        count = int.from_bytes(raw.read(4))
        is_small = count < _FEW_OBJECTS and raw.seek(0, os.SEEK_END) < _FEW_BYTES
        raw.seek(0)
        git(
            repo,
            *(("unpack-objects", "-q") if is_small else ("index-pack", "--stdin", "--fix-thin")),
            stdin=raw,
        )
