"""Merges without a checkout, and finds the conflict markers that were left."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from abreast.git import trees
from abreast.git.command import ask, failure, git, git_bytes, git_folder, git_list, run_git

_MARKER = "^(<{7,}|>{7,}) [^ <>]|^(<{7}|>{7})$"


class Merge(NamedTuple):
    tree: str
    """Holds markers where there are conflicts."""
    conflicts: list[str]


def merge(repo: Path, base: str, ours: str, theirs: str, *, with_attributes: bool = True) -> Merge:
    """Merge what `theirs` changed since `base` into `ours`, under the merge attributes of `ours`."""
    # With `base` as the only fork, history has no say: an agent may have made it, or a drop undone it.
    ours, theirs = trees.as_descendant(repo, ours, base), trees.as_child(repo, theirs, base)
    done = _merge_tree(repo, ours, theirs, {})
    # Attributes matter only where both sides changed one file, and finding them reads the whole tree.
    may_matter = with_attributes and (done.returncode or b"Auto-merging" in done.stdout)
    if may_matter and (attributes := _attributes(repo, ours)):
        done = _merge_tree(repo, ours, theirs, attributes)
    # After the tree come the paths in conflict, an empty field, and git's messages.
    tree, *paths = os.fsdecode(done.stdout).partition("\0\0")[0].split("\0")
    if done.returncode > 1 or not tree:
        raise failure(done, repo, "merge-tree")
    # Git can report a conflict, of renamed folders for one, without naming a file.
    return Merge(tree, paths or ["."] * done.returncode)


def fork(repo: Path, one: str, other: str) -> str | None:
    """A commit with all that both histories have. As in git, several merge bases are merged into one."""
    whole, *more = (ask(repo, "merge-base", "--all", one, other) or "").split() or [""]
    for base in more:
        below = fork(repo, whole, base) or trees.commit(repo, git(repo, "mktree"), [], "Nothing")
        whole = trees.commit(repo, merge(repo, below, whole, base).tree, [whole, base], "Their merge bases")
    return whole or None


def new_markers(repo: Path, old: str, new: str) -> list[str]:
    """The files that have more conflict markers in `new` than in `old`."""
    suspects = git_list(repo, "diff-tree", "-r", "-z", "--name-only", "--text", f"-G{_MARKER}", old, new)
    if not suspects:
        return []
    before = _grep(repo, _MARKER, old, suspects)
    return [
        path for path, lines in _grep(repo, _MARKER, new, suspects).items() if lines > before.get(path, 0)
    ]


def _merge_tree(
    repo: Path, ours: str, theirs: str, attributes: Mapping[str, bytes]
) -> subprocess.CompletedProcess[bytes]:
    # Git reads attributes from the current folder, not from the commits, so it gets a folder of ours.
    with tempfile.TemporaryDirectory(prefix="abreast-") as name:
        for path, content in attributes.items():
            Path(name, path).parent.mkdir(parents=True, exist_ok=True)
            Path(name, path).write_bytes(content)
        env = {"GIT_DIR": str(git_folder(repo)), "GIT_WORK_TREE": name, "GIT_INDEX_FILE": f"{name}/.index"}
        options = ("--write-tree", "-z", "--name-only", "--messages")
        return run_git(Path(name), "merge-tree", *options, ours, theirs, env=env)


def _attributes(repo: Path, commit: str) -> dict[str, bytes]:
    """The `.gitattributes` files that may bear on a merge, by path."""
    paths = _grep(repo, "merge|binary", commit, [":(glob)**/.gitattributes"], magic=True)
    return {
        path: git_bytes(repo, "cat-file", "blob", f"{commit}:{path}")
        for path in paths
        if ".." not in Path(path).parts
    }


def _grep(
    repo: Path, pattern: str, tree: str, paths: Sequence[str], *, magic: bool = False
) -> dict[str, int]:
    """How many lines match, by file."""
    env = {"GIT_LITERAL_PATHSPECS": "0"} if magic else {}
    options = ("--no-color", "-z", "-c", "-E")
    output = os.fsdecode(run_git(repo, "grep", *options, pattern, tree, "--", *paths, env=env).stdout)
    counts = {}
    while output:
        path, _, rest = output.removeprefix(f"{tree}:").partition("\0")
        lines, _, output = rest.partition("\n")
        counts[path] = int(lines)
    return counts
