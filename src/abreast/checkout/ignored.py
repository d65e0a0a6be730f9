"""A checkout's ignored files."""

import os
import re
from pathlib import Path

from abreast.checkout import walking
from abreast.git import caches
from abreast.git.command import git_list

_DEPENDENCIES = {"bower_components", "deps", "node_modules", "Pods", "third_party", "vendor"}


def entries(checkout: Path) -> list[str]:
    """A folder that is ignored as a whole is one entry. Other checkouts within this one are left out."""
    # Unlike `ls-files`, this tells an ignored folder from one that merely holds nothing but ignored files.
    options = ("--porcelain", "-z", "--no-renames", "--ignored=matching", "--untracked-files=normal")
    lines = git_list(checkout, "status", *options, "--ignore-submodules")
    found = (line[3:].rstrip("/") for line in lines if line.startswith("!! "))
    return [path for path in found if not os.path.lexists(checkout / path / ".git")]


def is_dependencies(path: Path) -> bool:
    """Whether a package manager installed this ignored folder."""
    return path.name in _DEPENDENCIES or is_environment(path)


def dependencies(checkout: Path) -> list[str]:
    # A virtual environment may ignore itself, and then git lists what is in it.
    places = (
        up if (up := os.path.dirname(path)) and is_environment(checkout / up) else path
        for path in entries(checkout)
    )
    return [path for path in dict.fromkeys(places) if is_dependencies(checkout / path)]


def is_environment(path: Path) -> bool:
    """Whether it is a virtual environment or one of conda's."""
    return any(os.path.exists(path / marker) for marker in ("pyvenv.cfg", "conda-meta"))


def excluding(path: str) -> str:
    """The option with which git passes over this very path."""
    return "--exclude=/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)


def is_tool_cache(name: str) -> bool:
    """What merely running a tool writes. Installed dependencies are no such thing."""
    return caches.is_cache_path(name) and name not in ("node_modules", ".venv")


def look(checkout: Path, without: Path) -> walking.Stats:
    """Of all its ignored files, but for tools' caches and the folder `without`."""
    wanted = (
        path
        for path in entries(checkout)
        if not is_tool_cache(os.path.basename(path)) and not (checkout / path).is_relative_to(without)
    )
    return walking.stats(checkout, wanted, lambda name: is_tool_cache(name) or name == without.name)


def changed(before: walking.Stats, after: walking.Stats) -> list[str]:
    """Links come first: one that points elsewhere now may well have broken the checkout."""
    paths = [path for path in before.keys() | after.keys() if before.get(path) != after.get(path)]
    return sorted(paths, key=lambda path: (not before.get(path, "").startswith(walking.LINK), path))
