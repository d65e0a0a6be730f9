"""Which browser may act: the one in which the person typed the code from their terminal.

Agents run as the same user. They can read arguments, environments and files, so no secret is ever in those,
nor in an address. A browser gets two secrets and must show both, since each can leak in its own way: a cookie
also goes to other ports of this machine, and a page's storage is a plain file in the browser's profile.
"""

import ctypes
import hmac
import secrets
import sys
from typing import NamedTuple

_ALPHABET = "23456789abcdefghjkmnpqrstuvwxyz"
_PR_SET_DUMPABLE = 4


class Pass(NamedTuple):
    key: str
    cookie: str


class Lock:
    def __init__(self) -> None:
        self._code: str | None = None
        self._passes: list[Pass] = []

    def new_code(self) -> str:
        """In place of any that is unused. At 59 bits it can't be guessed, so wrong tries need no limit."""
        groups = ["".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(3)]
        self._code = "".join(groups)
        return "-".join(groups)

    def unlock(self, typed: str) -> Pass | None:
        """Only for the event loop's thread, so that a code can't be spent twice."""
        if not (self._code and _same("".join(filter(str.isalnum, typed.lower())), self._code)):
            return None
        self._code = None
        self._passes.append(Pass(secrets.token_urlsafe(32), secrets.token_urlsafe(32)))
        return self._passes[-1]

    def admits(self, shown: Pass) -> bool:
        return any(all(map(_same, shown, given)) for given in self._passes)


def hide_memory() -> None:
    """From debuggers and /proc of the same user, and from core files. macOS does that by itself."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def _same(one: str, other: str) -> bool:
    return hmac.compare_digest(one.encode(), other.encode())
