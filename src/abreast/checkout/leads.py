"""Finds the links, variables and files through which a command in a worktree reaches a checkout's code."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from abreast.checkout.walking import below, read_text_start
from abreast.git.command import ask, git_list
from abreast.text import one_line

_READ_BY_TOOLS = re.compile(r"(?:PATH|LIB|OPTS|OPTIONS)$")
# The shell sets the first three anew, and `editable` points the last at the worktree.
_HARMLESS = ("PWD", "OLDPWD", "_", "PYTHONPATH")
_MAX_LEADS = 50


class Lead(NamedTuple):
    """A link, variable or path through which a gate could read a checkout instead of its worktree."""

    way: str
    """Such as `the variable PATH`."""
    checkout: str
    place: str
    """The tracked file or folder that it reaches there. Empty for the whole."""

    def __str__(self) -> str:
        return one_line(f"{self.way} leads to {Path(self.checkout, self.place)}", 600)


def paths_into(folders: Iterable[str]) -> re.Pattern[str]:
    """Matches these folders' paths in a text. Its group is what follows the folder."""
    either = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
    return re.compile(rf"(?<![\w.-])(?:{either})(?![\w.-])((?:/[^\s:;,'\"`()<>\[\]{{}}$]*)?)")


def find(
    worktree: Path,
    checkouts: Sequence[str],
    env: Mapping[str, str],
    commands: Sequence[str],
    files: Sequence[str],
) -> list[Lead]:
    """Every link in the worktree is followed, and `files` there are searched for paths.

    A checkout's ignored files, such as its virtual environment, count only if a link leads on from them.
    """
    search, found = _Search(worktree, checkouts), list[Lead]()
    for path, is_link in below(worktree, ""):
        if is_link:
            found += search.follow(f"the link {path}", f"{worktree}/{path}")
    for path in files:
        if not (worktree / path).is_symlink():
            found += search.in_text(f"a path in {path}", read_text_start(worktree / path))
    for command in commands:
        found += search.in_text(f"the command `{one_line(command, 80)}`", command)
    for name, value in env.items():
        leads = [] if name in _HARMLESS else list(search.in_text(f"the variable {name}", value))
        # Editors and CI services name the checkout in variables that nothing in the project reads.
        if leads and (_READ_BY_TOOLS.search(name) or _is_mentioned(name, worktree, commands)):
            found += leads
    return list(dict.fromkeys(found))[:_MAX_LEADS]


class _Search:
    def __init__(self, worktree: Path, checkouts: Sequence[str]) -> None:
        self._worktree, self._own = worktree, os.path.realpath(worktree)
        # The longest first, since worktrees may lie within the checkout.
        self._roots = sorted({self._own, *map(os.path.realpath, checkouts)}, key=len, reverse=True)
        self._beyond: dict[str, list[tuple[str, str]]] = {}

    def in_text(self, way: str, text: str) -> Iterator[Lead]:
        named = [found[0] for found in paths_into(self._roots).finditer(text)]
        # A path may also reach the checkout through a link, as all below /tmp do on macOS.
        others = re.findall(r"(?<![\w./-])/[\w.@/-]{2,500}", text)[:200]
        for path in dict.fromkeys([*named, *others]):
            yield from self.follow(way, path)

    def follow(self, way: str, path: str) -> list[Lead]:
        return [Lead(way, *reached) for reached in self._reached(os.path.realpath(path))]

    def _reached(self, path: str) -> list[tuple[str, str]]:
        root = next((root for root in self._roots if f"{path}/".startswith(f"{root}/")), self._own)
        if root == self._own:
            return []
        if (place := path[len(root) + 1 :]) in self._tracked:
            return [(root, place)]
        if path not in self._beyond:
            self._beyond[path] = []  # Links may form a circle.
            if os.path.isdir(path) and not os.path.exists(f"{path}/pyvenv.cfg"):
                links = (f"{root}/{link}" for link, is_link in below(Path(root), place) if is_link)
                targets = (end for end in map(os.path.realpath, links) if not end.startswith(f"{path}/"))
                self._beyond[path] = [each for target in targets for each in self._reached(target)]
        return self._beyond[path]

    @cached_property
    def _tracked(self) -> set[str]:
        files = git_list(self._worktree, "ls-files", "-z")
        folders = {Path(folder) for folder in map(os.path.dirname, files)}
        return {"", *files, *(str(up) for folder in folders for up in (folder, *folder.parents))}


def _is_mentioned(name: str, worktree: Path, commands: Sequence[str]) -> bool:
    files = (ask(worktree, "grep", "-zlIwF", "-e", name) or "").split("\0")[:-1]
    is_in_code = any(not (file.startswith(".") or file.endswith(".md")) for file in files)
    return is_in_code or any(re.search(rf"\b{re.escape(name)}\b", command) for command in commands)
