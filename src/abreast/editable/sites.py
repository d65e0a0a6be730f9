"""The site-packages folders of the Pythons that agents and gates would run."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from abreast.protect.shell import Invocation

_USUAL_PROGRAMS = ("python", "python3", "pip", "pytest")
_LAYOUTS = ("lib*/p*/*-packages", "local/lib/p*/dist-packages")
_INTERPRETER = re.compile(r"(?:python|pypy)[\d.]*t?")
# pip and uv start a script through sh when the interpreter's path is long or has a space.
_SHEBANG = re.compile(rb"""#!/bin/sh\n'''exec' ["']?(/.*?)["']? "\$0"|#! ?(/\S+)""")


def sites(
    repo: Path, env: Mapping[str, str], steps: Sequence[Invocation], may_start: bool
) -> dict[Path, Path]:
    """Each folder, with its interpreter. One is started only if it is a version manager's shim."""
    found: dict[Path, Path] = {}
    for python in dict.fromkeys(_interpreters(repo, env, steps)):
        if python.parent.name == "shims":
            real = _behind_shim(python, repo, env) if may_start and python.name == "python3" else None
            python = real or python
        for site in _sites_of(python, env):
            found.setdefault(site.resolve(), python)
    return found


def _interpreters(repo: Path, env: Mapping[str, str], steps: Sequence[Invocation]) -> Iterator[Path]:
    for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"):
        if os.path.isabs(env.get(name, "")):
            yield Path(env[name], "bin", "python")
    for name in dict.fromkeys((*_USUAL_PROGRAMS, *(step.words[0] for step in steps if step.words))):
        if "/" not in name and (found := shutil.which(name, path=env.get("PATH", os.defpath))):
            yield from _interpreter_of(Path(found))
    for word in dict.fromkeys(word for step in steps for word in (*step.assignments, *step.words)):
        for path in _expanded(word.rpartition("=")[2], env).split(os.pathsep):
            # Any other relative path leads into the worktree, to an environment that `setup` makes there.
            if path.startswith(("/", "../")) and "\0" not in path:
                program = Path(os.path.normpath(repo / path))
                is_environment = program.name == "bin" or program.name.startswith("activate")
                folder = program if program.name == "bin" else program.parent
                yield from [folder / "python"] if is_environment else _interpreter_of(program)


def _expanded(word: str, env: Mapping[str, str]) -> str:
    return re.sub(r"\$\{?(\w+)\}?|^~", lambda match: env.get(match[1] or "HOME", match[0]), word)


def _interpreter_of(program: Path) -> Iterator[Path]:
    if _INTERPRETER.fullmatch(program.name):
        yield program
    elif os.path.isfile(program) and os.access(program, os.R_OK):
        with program.open("rb") as file:
            shebang = _SHEBANG.match(file.read(4096))
        python = Path(os.fsdecode(shebang[1] or shebang[2])) if shebang else program
        if _INTERPRETER.fullmatch(python.name):
            yield python


def _behind_shim(shim: Path, repo: Path, env: Mapping[str, str]) -> Path | None:
    command = [str(shim), "-ISc", "import sys; print(sys.executable)"]
    try:
        done = subprocess.run(command, cwd=repo, env=env, input=b"", capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else Path(os.fsdecode(done.stdout.strip()))


def _sites_of(python: Path, env: Mapping[str, str]) -> Iterator[Path]:
    prefix = python.parent.parent
    yield from _below(prefix)
    if os.path.isfile(prefix / "pyvenv.cfg"):
        settings = (prefix / "pyvenv.cfg").read_text(errors="replace")
        if not re.search(r"(?i)include-system-site-packages *= *true", settings):
            return
    yield from _below(Path(os.path.realpath(python)).parent.parent)
    if env.get("PYTHONUSERBASE"):
        yield from _below(Path(env["PYTHONUSERBASE"]))
    elif env.get("HOME"):
        yield from _below(Path(env["HOME"], ".local"))
        yield from Path(env["HOME"]).glob("Library/Python/*/lib/python/site-packages")


def _below(prefix: Path) -> Iterator[Path]:
    for layout in _LAYOUTS:
        yield from prefix.glob(layout)
