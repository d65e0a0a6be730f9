"""A fork server for this process's supervisors. It exits when this process does."""

import atexit
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from abreast.process import supervisor


class _Launcher:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", supervisor.__file__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )

    def forks(self, descriptors: Sequence[int]) -> bool:
        with suppress(ConnectionError):
            socket.send_fds(self._socket, [b"."], descriptors)
            return bool(self._socket.recv(1))
        return False

    def close(self) -> None:
        self._socket.close()
        self._process.wait()


_lock = threading.Lock()
_launcher: _Launcher | None = None


def fork_supervisor(descriptors: Sequence[int]) -> bool:
    """False if the launcher had been killed. The next call starts another."""
    with _lock:
        if _running().forks(descriptors):
            return True
        _close()
        return False


def _running() -> _Launcher:
    global _launcher
    _launcher = _launcher or _Launcher()
    return _launcher


@atexit.register
def _close() -> None:
    global _launcher
    if _launcher:
        _launcher.close()
    _launcher = None
