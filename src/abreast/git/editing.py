"""Edits a tree through a temporary index, so that no checkout and no real index is touched."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from abreast.git.command import failure, git, git_list, run_git
from abreast.git.trees import FOLDER, SUBMODULE, Entry

# These settings are about a checkout. Here they would refuse or skip paths, or write into the repository.
_SETTINGS = (
    "core.ignoreCase=false",
    "core.protectHFS=false",
    "core.protectNTFS=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "index.sparse=false",
)
_OPTIONS = [word for setting in _SETTINGS for word in ("-c", setting)]


def edited(repo: Path, tree: str, edits: Mapping[str, Entry | None]) -> str:
    """The id of `tree` with these paths set, or removed where None. A file or folder in the way goes."""
    tree = git(repo, "rev-parse", "--verify", f"{tree}^{{tree}}")
    added = {path: entry for path, entry in edits.items() if entry}
    # Some versions of git overlook a file that stands where a new folder must go.
    folders = {str(folder) for path in added for folder in PurePosixPath(path).parents[:-1]}
    lines = [f"0 {tree}\t{path}\0" for path in (edits.keys() - added.keys()) | folders]
    # In reverse, so that where both `a` and `a/b` are set, `a` wins.
    for path in sorted(added, reverse=True):
        lines += _index_lines(repo, path, added[path])

    with tempfile.TemporaryDirectory(prefix="abreast-index-") as folder:
        env = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        git(repo, *_OPTIONS, "read-tree", tree, env=env)
        updates = os.fsencode("".join(lines))
        done = run_git(repo, *_OPTIONS, "update-index", "-z", "--index-info", stdin=updates, env=env)
        # Git skips a path that it forbids, such as one inside `.git`, and still exits with 0.
        if done.returncode or b"Ignoring path" in done.stderr:
            raise failure(done, repo, "update-index")
        # A partial clone may lack blobs that nobody touched.
        return git(repo, *_OPTIONS, "write-tree", "--missing-ok", env=env)


def _index_lines(repo: Path, path: str, entry: Entry) -> list[str]:
    if entry.mode.lstrip("0") != FOLDER:
        return [f"{entry.mode} {entry.id}\t{path}\0"]
    # An index holds no folders. A placeholder clears out what is there, and then makes way for the files.
    lines = [f"{mode} {entry.id}\t{path}\0" for mode in (SUBMODULE, "0")]
    files = git_list(repo, "ls-tree", "-r", "-z", "--full-tree", entry.id)
    return lines + [file.replace("\t", f"\t{path}/", 1) + "\0" for file in files]
