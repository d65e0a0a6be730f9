"""A command on a real pseudo-terminal."""

import os
import termios
import threading
from contextlib import contextmanager, suppress

from support.repos import wait_until


class Terminal:
    def __init__(self, descriptor, process):
        self.process = process
        self._descriptor = descriptor
        self._bytes = bytearray()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    @property
    def shown(self):
        return bytes(self._bytes).decode(errors="replace").replace("\r\n", "\n")

    def wait_for(self, text):
        wait_until(lambda: text in self.shown)

    def type(self, text):
        # Its program may have ended this very moment.
        with suppress(OSError):
            os.write(self._descriptor, text.encode())

    def finish(self):
        self.process.wait()
        self._reader.join()
        return self.shown

    def _read(self):
        # On Linux, reading fails once the last process has let go of the terminal.
        with suppress(OSError):
            while chunk := os.read(self._descriptor, 65536):
                self._bytes += chunk
        descriptor, self._descriptor = self._descriptor, -1
        os.close(descriptor)


@contextmanager
def on_a_terminal(project, *arguments, env=None, size=(24, 80)):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, size)
    env = {"TERM": "xterm-256color", "PAGER": "cat", **(env or {})}
    with project.started(*arguments, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        yield Terminal(ours, process)
