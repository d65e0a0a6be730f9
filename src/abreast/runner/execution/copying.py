"""Brings files that git does not hold, such as `.env`, from the user's checkout to a worktree."""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from abreast.git.command import git_list, run_git
from abreast.git.trees import nul_separated
from abreast.globs import Scope
from abreast.runner.execution.file_hashes import files_under, hash_of

_INCLUDE = ".worktreeinclude"


def files_to_copy(repo: Path, patterns: Sequence[str]) -> list[str]:
    """Untracked files that `copy` names, and ignored files that `.worktreeinclude` names."""
    found = []
    if patterns:
        scope = Scope(patterns)
        roots = sorted({_fixed_start(pattern) for pattern in patterns})
        found += [
            path for path in git_list(repo, "ls-files", "-z", "--others", "--", *roots) if scope.covers(path)
        ]
    if (repo / _INCLUDE).is_file():
        named = git_list(repo, "ls-files", "-z", "--others", "--ignored", f"--exclude-from={repo / _INCLUDE}")
        # check-ignore takes no pathspec settings, and exits with 1 when nothing is ignored.
        stdin, env = nul_separated(f"./{path}" for path in named), {"GIT_LITERAL_PATHSPECS": "0"}
        ignored = run_git(repo, "check-ignore", "-z", "--stdin", stdin=stdin, env=env).stdout
        found += [path.removeprefix("./") for path in os.fsdecode(ignored).split("\0")[:-1]]
    return list(dict.fromkeys(path.rstrip("/") for path in found))


def copy(repo: Path, paths: Sequence[str], worktree: Path) -> None:
    """Leaves what is there already, and never writes through a link that leads out of the worktree."""
    for path in paths:
        source, target = repo / path, worktree / path
        if os.path.lexists(target) or not target.parent.resolve().is_relative_to(worktree.resolve()):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink():
            # A relative link that leaves the checkout would dangle from the worktree.
            inside = source.resolve().is_relative_to(repo)
            target.symlink_to(source.readlink() if inside else source.resolve())
        elif source.is_dir():
            shutil.copytree(source, target, symlinks=True)
        elif source.exists():
            shutil.copy2(source, target)


def digest(repo: Path, patterns: Sequence[str]) -> str:
    """Of the files that a worktree gets from the user's checkout."""
    entries = files_to_copy(repo, patterns)
    files = [repo / path for entry in entries for path in files_under(repo, entry, lambda _: False)]
    # A link may lead out of the checkout, to the file that a gate reads.
    found = [(str(f), hash_of(f), f.is_symlink() and hash_of(Path(os.path.realpath(f)))) for f in files]
    return hashlib.sha256(json.dumps([entries, found]).encode()).hexdigest()


def _fixed_start(pattern: str) -> str:
    """The folders before the first wildcard, so that git need not list all of node_modules."""
    parts = []
    for part in pattern.split("/"):
        if any(special in part for special in "*?{"):
            break
        parts.append(part)
    return "/".join(parts) or "."
