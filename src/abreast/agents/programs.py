"""Whether an agent's program is there, and new enough."""

import os
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

from abreast import process
from abreast.agents import installed
from abreast.agents.adapter import Adapter

# Only a plain name or an absolute path can be judged: a relative one is in a worktree yet to be made.
_FIRST_WORD = re.compile(r"\s*(/[\w./+-]+|\w[\w.+-]*)(?:[ \t]+[^\s(]|\s*$)")
_VERSION = re.compile(r"(?:\b|(?<=\bv))\d{1,9}\.\d{1,9}\.\d{1,9}")
_CANNOT_START = (126, 127)
"""As a shell, `env` or the loader exits when an interpreter or a library is missing."""


def cli_problems(adapter: Adapter) -> list[str]:
    """Only what is certain to fail. Any other failure becomes a unit's blocker, with its log."""
    install = f"`npm install -g {adapter.package}`"
    if not (path := shutil.which(adapter.program)):
        others = " or ".join(f"`{name}`" for name in installed())
        other_way = f"choose {others}, which you have, as the `agent`" if others else "name another `agent`"
        return [
            f"{adapter.title} is not installed: there is no `{adapter.program}` on PATH. "
            f"Install it with {install}, or {other_way}."
        ]
    ended, output = _ask((path, "--version"))
    if ended.code in _CANNOT_START:
        last = output.strip().rpartition("\n")[2][:200]
        return [f"`{path}` cannot start ({last or f'exit {ended.code}'}). Install it again with {install}."]
    # Warnings come first, and may name other versions. A build from source calls itself 0.0.0.
    version = ["0.0.0", *_VERSION.findall(output)][-1]
    if not ended.code and (0, 0, 0) < tuple(map(int, version.split("."))) < adapter.oldest:
        return [f"{adapter.title} {version} is too old: it has no {adapter.lacked}. Run {install}."]
    major = int(version.partition(".")[0])
    if not ended.code and adapter.first_unsupported and major >= adapter.first_unsupported:
        return [
            f"{adapter.title} {version} is not supported: its options differ. "
            f"Remove it and run {install}, or give the agent a `command`."
        ]
    return []


def command_problems(name: str, command: str) -> list[str]:
    first = _FIRST_WORD.match(command)
    if not first or shutil.which(first[1]):
        return []
    if "/" not in first[1] and _ask(tuple(process.shell(f"command -v {first[1]}")))[0].code == 0:
        return []
    return [
        f"The agent '{name}' runs `{first[1]}`, but there is no such program. Install it or fix `command`."
    ]


@cache
def _ask(argv: tuple[str, ...]) -> tuple[process.Exit, str]:
    with tempfile.TemporaryDirectory(prefix="abreast-") as folder:
        log = Path(folder, "output.log")
        return process.run(process.Job(argv, Path.cwd(), os.environ, log, timeout=30)), process.tail(log)
