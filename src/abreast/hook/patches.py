"""The files that a patch in Codex's format would change. opencode uses the same format."""

import os
import re

from abreast.errors import InvalidInput

_HEADERS = ("*** Add File:", "*** Delete File:", "*** Update File:", "*** Move to:")
_CD = r"""cd\s++("[^"]*+"|'[^']*+'|[^\s&]++)[\s\\]*+&&[\s\\]*+"""
_IN_SHELL = rf"\s*+(?:{_CD})?apply_?patch[\s<]"


def paths_in(patch: str) -> list[str]:
    """Every path that a header names, both ends of a move included."""
    found = []
    in_update = False
    for line in patch.split("\n"):
        # Codex takes an indented header too, except in an update, where that is a line of context.
        header = line if in_update else line.lstrip()
        if header.startswith(_HEADERS):
            in_update = header.startswith(("*** Update", "*** Move"))
            written = header.rstrip().partition(":")[2].removeprefix(" ")
            # opencode trims a name at both ends, and Codex only at its end.
            found += [written.lstrip(), written]
    if not found or not all(found):
        raise InvalidInput("The patch must name each file in a line such as `*** Update File: PATH`.")
    return list(dict.fromkeys(found))


def paths_in_command(command: str) -> list[str]:
    """Codex also applies `apply_patch <<EOF` itself when that is a shell command, perhaps after a `cd`."""
    start = re.match(_IN_SHELL, command) if "*** Begin Patch" in command else None
    if not start:
        return []
    folder = (start[1] or "").strip("\"'")
    return [os.path.join(folder, path) for path in paths_in(command[start.end() :])]
