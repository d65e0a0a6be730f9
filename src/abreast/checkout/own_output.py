"""Gives a worktree its own build output and daemons, where tools would share them among all checkouts."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from abreast.checkout.walking import read_text_start
from abreast.git.caches import OWN_OUTPUT
from abreast.git.command import ask

_CARGO_FOLDERS = {
    "target-dir": ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"),
    "build-dir": ("CARGO_BUILD_BUILD_DIR",),
}


def environment(worktree: Path, env: Mapping[str, str]) -> dict[str, str]:
    """The variables to add to `env` for a command in the worktree."""
    return _for_cargo(worktree, env) | _for_gradle(worktree, env)


def _for_cargo(worktree: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Cargo goes by times, so in a shared folder it takes another worktree's build for this one's."""
    home = Path(env.get("CARGO_HOME") or Path(env.get("HOME", "/"), ".cargo"))
    names = ("config.toml", "config")
    outer = [home, *(folder / ".cargo" for folder in worktree.parents)]
    shared = "\n".join(read_text_start(folder / name) for folder in outer for name in names)
    own = "\n".join(read_text_start(worktree / ".cargo" / name) for name in names)
    found = {
        variables[0]: str(worktree / OWN_OUTPUT / key)
        for key, variables in _CARGO_FOLDERS.items()
        if any(env.get(name, "").startswith(("/", "..")) for name in variables)
        or re.search(rf"(?m)^[^#\n]*\b{key} *=", shared)
        or re.search(rf"(?m)^[^#\n]*\b{key} *= *.(?:/|\.\.)", own)
    }
    if not found or "Cargo.toml\0" not in (ask(worktree, "ls-files", "-z") or ""):
        return {}
    (worktree / OWN_OUTPUT).mkdir(exist_ok=True)
    (worktree / OWN_OUTPUT / ".gitignore").write_text("*\n")
    return found


def _for_gradle(worktree: Path, env: Mapping[str, str]) -> dict[str, str]:
    """A daemon ends with the command that started it, so no other may be building in it then."""
    registry = os.path.join(worktree, ".gradle", "daemons")
    # Gradle's start script splits this variable as a shell would.
    is_one_word = re.fullmatch(r"[\w./@+-]+", registry)
    option = f"-Dorg.gradle.daemon.registry.base={registry}" if is_one_word else "-Dorg.gradle.daemon=false"
    return {"GRADLE_OPTS": f"{env.get('GRADLE_OPTS', '')} {option}".strip()}
