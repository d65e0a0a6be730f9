"""Keeps a unit's conversation with Gemini CLI, which stores it under ~/.gemini/tmp."""

import os
import re
from contextlib import suppress
from pathlib import Path

from abreast.agents import gemini_home
from abreast.agents.protocol import Task

_INIT = re.compile(rb'(?m)^\{"type":"init",[^\n]*?"session_id":"([0-9a-f]{8})')
_TRAILING_REWIND = re.compile(rb'\n(\{"\$rewindTo":[^\n]*\n(?:\{"\$(?:set|rewindTo)":[^\n]*\n)*)\Z')
_LOOK_BYTES = 1 << 16


def prepare(task: Task) -> None:
    """A session outlasts the attempt's home only if that can link to the user's folder for them."""
    with suppress(OSError):
        _folder(task).mkdir(mode=0o700, parents=True, exist_ok=True)


def undo_rewind(task: Task) -> None:
    """Stopped during a request, Gemini CLI takes back its whole turn, which is all of a unit's work."""
    with suppress(OSError):
        with task.log.open("rb") as log:
            init = _INIT.search(log.read(_LOOK_BYTES))
        for path in _folder(task).glob(f"*/chats/session-*-{init[1].decode()}.jsonl") if init else ():
            with open(os.open(path, os.O_RDWR | os.O_NOFOLLOW), "r+b") as file:
                start = file.seek(max(0, file.seek(0, os.SEEK_END) - _LOOK_BYTES))
                if rewind := _TRAILING_REWIND.search(file.read()):
                    file.truncate(start + rewind.start(1))


def _folder(task: Task) -> Path:
    return gemini_home.users_home(task.env) / ".gemini/tmp"
