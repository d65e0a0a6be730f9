"""Reads, compares and commits trees, without a checkout. What an object id stands for is remembered."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from abreast.git.command import ask, git, git_bytes, git_list

FILE, EXECUTABLE, LINK, FOLDER, SUBMODULE = "100644", "100755", "120000", "40000", "160000"
FIND_RENAMES = ("-M", "-l200")
TOO_BIG_TO_READ = ("-c", "core.bigFileThreshold=8m")
"""Git then calls a larger file binary, and does not load it."""
_ID = re.compile("[0-9a-f]{40,64}")
_TREES: dict[str, str] = {}
_PARENTS: dict[str, Sequence[str]] = {}
"""Of the commits that this process has made."""


class Entry(NamedTuple):
    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


class Change(NamedTuple):
    """A rename is two of these."""

    path: str
    old: Entry | None
    """None for a path that was added."""
    new: Entry | None


def tree_of(repo: Path, commit: str) -> str:
    """`commit` is an id, not a name: the answer is remembered."""
    if commit not in _TREES:
        _TREES[commit] = git(repo, "rev-parse", f"{commit}^{{tree}}")
    return _TREES[commit]


def commits_between(repo: Path, old: str, new: str, *options: str) -> list[str]:
    return git(repo, "rev-list", *options, f"{old}..{new}").split()


def changes(repo: Path, old: str, new: str, *options: str) -> list[Change]:
    are_fixed = _ID.fullmatch(old) and _ID.fullmatch(new)
    return list((_remembered_changes if are_fixed else _changes)(repo, old, new, *options))


def files_changed(repo: Path, old: str, new: str) -> list[str]:
    """Their paths. A renamed file is there once, by its new one."""
    found = changes(repo, old, new)
    if all(change.old for change in found) or all(change.new for change in found):
        return [change.path for change in found]
    options = (*FIND_RENAMES, "--name-only", "--ignore-submodules=none")
    return git_list(repo, *TOO_BIG_TO_READ, "diff-tree", "-r", "-z", *options, old, new)


def changed_paths(repo: Path, old: str, new: str) -> set[str]:
    """Both paths of a renamed file."""
    return {change.path for change in changes(repo, old, new)}


def changed_by(repo: Path, commit: str) -> set[str]:
    """The paths in which a commit differs from its first parent."""
    return changed_paths(repo, parent_of(repo, commit), commit)


def lines_changed_by(repo: Path, commit: str) -> dict[str, int]:
    """For each of those paths, the lines that it adds or removes. A binary file has none."""
    options = ("-r", "-z", "--numstat", "--no-renames", "--ignore-submodules=none")
    rows = (row.split("\t", 2) for row in git_list(repo, "diff-tree", *options, f"{commit}^", commit))
    return {path: sum(int(lines) for lines in counts if lines != "-") for *counts, path in rows}


def entry_at(repo: Path, tree: str, path: str) -> Entry | None:
    lines = git_list(repo, "ls-tree", "-z", "--full-tree", tree, "--", path)
    return _listed(lines[0])[1] if lines else None


def entries_of_mode(repo: Path, commit: str, mode: str) -> dict[str, str]:
    """The ids of a commit's links or of its submodules, by path."""
    return {path: entry.id for path, entry in _links_and_submodules(repo, commit) if entry.mode == mode}


def content(repo: Path, entry: Entry) -> bytes:
    return git_bytes(repo, "cat-file", "blob", entry.id)


def store(repo: Path, data: bytes) -> str:
    return git(repo, "hash-object", "-w", "--stdin", stdin=data)


def commit(repo: Path, tree: str, parents: Sequence[str], message: str) -> str:
    """Needs no identity, signer or hook to agree."""
    options = [word for parent in parents for word in ("-p", parent)]
    text = message.encode(errors="replace")
    settings = ("-c", "i18n.commitEncoding=UTF-8")
    made = git(
        repo, *settings, "commit-tree", "--no-gpg-sign", *options, tree, stdin=text, env=identity(repo)
    )
    _TREES[made], _PARENTS[made] = tree, tuple(parents)
    return made


def parent_of(repo: Path, commit: str) -> str:
    return _PARENTS[commit][0] if _PARENTS.get(commit) else git(repo, "rev-parse", f"{commit}^")


def parents_of(repo: Path, commit: str) -> list[str]:
    return git(repo, "rev-parse", f"{commit}^@").split()


def as_descendant(repo: Path, like: str, ancestor: str) -> str:
    """A commit with the tree of `like`, whose history is one line that goes through `ancestor`."""
    at = like
    while at != ancestor and len(_PARENTS.get(at, ())) == 1:
        at = _PARENTS[at][0]
    return like if at == ancestor else as_child(repo, like, ancestor)


def as_child(repo: Path, like: str, parent: str) -> str:
    """A commit with the tree of `like`, and only this parent."""
    if _PARENTS.get(like) == (parent,):
        return like
    return commit(repo, tree_of(repo, like), [parent], "To merge")


def nul_separated(entries: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(entry) + b"\0" for entry in entries)


def _changes(repo: Path, old: str, new: str, *options: str) -> list[Change]:
    command = ("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none")
    return read_changes(git_list(repo, *command, *options, old, new))


def read_changes(fields: Sequence[str]) -> list[Change]:
    """From a diff's `--raw -z` output."""
    found = []
    for record, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, status = record.removeprefix(":").split()
        before = None if status == "A" else Entry(old_mode, old_id)
        found.append(Change(path, before, None if status == "D" else Entry(new_mode, new_id)))
    return found


# Saving, inspecting and protecting each ask for the same change of a unit.
_remembered_changes = lru_cache(maxsize=16)(_changes)


@lru_cache(maxsize=8)  # The units of a wave share their base.
def _links_and_submodules(repo: Path, commit: str) -> list[tuple[str, Entry]]:
    lines = git_list(repo, "ls-tree", "-rz", "--full-tree", commit)
    return [_listed(line) for line in lines if line.startswith((LINK, SUBMODULE))]


def _listed(line: str) -> tuple[str, Entry]:
    header, _, path = line.partition("\t")
    mode, _, object_id = header.split()
    return path, Entry(mode, object_id)


@cache
def identity(repo: Path) -> dict[str, str]:
    """The environment that lets git commit for a user who has set no name."""
    if ask(repo, "-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"):
        return {}
    fields = {"NAME": "abreast", "EMAIL": "abreast@localhost"}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in fields.items()}
