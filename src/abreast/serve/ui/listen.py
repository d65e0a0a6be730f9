"""Runs `ui` on loopback, and talks to the person's terminal."""

import signal
import socket
import sys
import threading
import time
import webbrowser
from contextlib import closing, suppress

import uvicorn

from abreast.serve.port import listening
from abreast.serve.ui.app import App
from abreast.serve.ui.lock import Lock, hide_memory
from abreast.store import repository_location
from abreast.store.lazy import LazyStore

_HOST = "127.0.0.1"
_SHUTDOWN_SECONDS = 5
_UNLOCKED = "The code has been used. If that was not you, press Ctrl-C. For another browser, press Enter."


class _Server(uvicorn.Server):
    def __init__(self, app: App):
        config = uvicorn.Config(
            app.routed,
            log_level="warning",
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        super().__init__(config)
        self._app = app

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.end_waits()
        await super().shutdown(sockets)


def serve(port: int, page: str, *, opens_browser: bool) -> None:
    hide_memory()
    lock = Lock()
    # Once it has shut down cleanly, uvicorn raises the signal again.
    with (
        listening(_HOST, port, "--port") as listener,
        closing(LazyStore(repository_location)) as store,
        suppress(KeyboardInterrupt),
    ):
        url = f"http://{_HOST}:{listener.getsockname()[1]}{page}"
        server = _Server(App(store, lock, on_unlock=lambda: print(_UNLOCKED)))
        print(f"Open {url}\nCtrl-C closes this, and stops no run.")
        _show_code(lock)
        threading.Thread(target=_renew_on_enter, args=[lock], daemon=True).start()
        if opens_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server.run([listener])


def _show_code(lock: Lock) -> None:
    print(f"To act, type this code there. It works once: {lock.new_code()}")


def _renew_on_enter(lock: Lock) -> None:
    # In the background, reading then fails, where it would have stopped the whole process.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keys:
        while keys.isatty():
            try:
                if not keys.readline():
                    return
                _show_code(lock)
            except OSError:
                time.sleep(1)
