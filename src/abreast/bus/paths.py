"""Where an agent works, and the one spelling of each path there."""

import os
from typing import NamedTuple

from abreast.bus import invalid
from abreast.bus.agents import Agent
from abreast.text import one_line

MAX_BYTES = 1024
ROOT = "."


class Location(NamedTuple):
    worktree: str
    checkout: str
    repository: str
    ignores_case: int


def locate(folder: str) -> Location | None:
    """The worktree around a folder, if it is in a git repository."""
    from pathlib import Path

    from abreast.git.command import common_dir, top_level

    worktree = top_level(Path(folder)) if os.path.isdir(folder) else None
    shared = common_dir(worktree) if worktree else None
    if not worktree or not shared:
        return None
    checkout = shared.parent if shared.name == ".git" else worktree
    return Location(
        os.path.realpath(worktree),
        os.path.realpath(checkout),
        os.path.realpath(shared),
        int(os.path.lexists(worktree / ".GIT")),
    )


def locate_caller(worktree: str, *, visible: bool) -> Location:
    """A worktree that git does not know is taken to be of the repository that this process serves."""
    if found := locate(worktree or ".") if visible else None:
        return found
    served = locate(".") or Location("", "", "", 0)
    return served._replace(worktree=os.path.realpath(worktree or ".") if visible else worktree)


def fold_case(agent: Agent, path: str) -> str:
    """The same text for every spelling that the file system takes for one file."""
    if not agent.ignores_case:
        return path
    import unicodedata

    return unicodedata.normalize("NFC", path).lower()


def relative_to(agent: Agent, folder: str, path: str) -> str | None:
    """An absolute path as seen from `folder`, if it is inside."""
    if not folder:
        return None
    outer, names = folder.rstrip("/").split("/"), path.split("/")
    if fold_case(agent, "/".join(names[: len(outer)])) != fold_case(agent, "/".join(outer)):
        return None
    return "/".join(names[len(outer) :]) or ROOT


def storable(path: str) -> str:
    """A file's name need not be UTF-8, but the store's text must."""
    return path.encode(errors="backslashreplace").decode()


def key(agent: Agent, relative: str) -> str:
    """The name of a path in locks and marks."""
    return storable(fold_case(agent, relative))


def check_length(path: str) -> None:
    if len(storable(path).encode()) > MAX_BYTES:
        raise invalid("path", f"is longer than {MAX_BYTES:,} bytes. Use a shorter one.")


def relative(agent: Agent, path: str) -> str:
    """A path from an agent, made relative to its worktree. Links are followed if they stay inside."""
    check_length(path)
    root = agent.worktree if os.path.isabs(agent.worktree) else "/worktree"
    full = os.path.normpath(os.path.join(root, path)).replace("//", "/")
    # A scope's way to name a folder. Taken as a file's name, its lock would guard nothing.
    full = full.removesuffix("/**")
    if inside := relative_to(agent, root, os.path.realpath(full)) or relative_to(agent, root, full):
        return inside
    raise invalid("path", f"is outside your worktree: {one_line(path)}. Give it from the worktree's root.")


def with_parents(path: str) -> list[str]:
    """The path, and each folder above it."""
    names = path.split("/")
    return [ROOT, *("/".join(names[: depth + 1]) for depth in range(len(names)))]
