"""Finds the writes that a sandbox refused, in what a process printed."""

import re
from pathlib import Path

from abreast import process
from abreast.text import one_line

_LOG_BYTES = 4 * 2**20
_MAX_PATHS = 20
_NEAR = 1_000
_REFUSAL = re.compile(r"read-only file system", re.IGNORECASE)
_QUOTED = r"""(?:'([^'\n]+)'|"([^"\n]+)"|`([^`\n]+)`|\u2018([^\u2019\n]+)\u2019)"""
# Python and Node name the path afterwards. Of two, as in a rename, the second is the one written.
_AFTER = re.compile(rf"(?::|, \w+| \(os error 30\) at path) {_QUOTED}(?: -> {_QUOTED})?")
_BEFORE = [
    re.compile(rf"{_QUOTED}(?::|\s+Caused by:)\s+$"),  # coreutils, git, Cargo
    re.compile(r"(?:cannot create|: line \d+:|: \d+:) (?!.*cannot create)([^:\n]+): $"),  # shells
    re.compile(r"(/[^\s:]+)(?:: | \()$"),  # Go, Java
]


def refused_paths(log: Path) -> list[str]:
    """The paths behind "Read-only file system" near the end of a log, as the tools spelled them."""
    # An agent's log holds a tool's output as JSON text.
    text = process.tail(log, _LOG_BYTES).replace("\\n", "\n").replace('\\"', '"')
    paths: dict[str, None] = {}
    for refusal in _REFUSAL.finditer(text):
        before = text[max(0, refusal.start() - _NEAR) : refusal.start()]
        after = _AFTER.match(text, refusal.end(), refusal.end() + _NEAR)
        if found := after or next(filter(None, (pattern.search(before) for pattern in _BEFORE)), None):
            paths[one_line(found[found.lastindex or 1], _NEAR)] = None
        if len(paths) == _MAX_PATHS:
            break
    return list(paths)
