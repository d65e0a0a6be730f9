"""Runs `ui` on loopback, and talks to the person's terminal."""

import signal
import sys
import threading
import time
import webbrowser
from contextlib import closing

from abreast.serve import http_server
from abreast.serve.ui.app import App
from abreast.serve.ui.lock import Lock, hide_memory
from abreast.store import repository_location
from abreast.store.lazy import LazyStore

_HOST = "127.0.0.1"
_UNLOCKED = "The code has been used. If that was not you, press Ctrl-C. For another browser, press Enter."


def serve(port: int, page: str, *, opens_browser: bool) -> None:
    hide_memory()
    lock = Lock()
    with (
        http_server.listening(_HOST, port, "--port") as listener,
        closing(LazyStore(repository_location)) as store,
    ):
        url = f"http://{_HOST}:{listener.getsockname()[1]}{page}"

        def invite() -> None:
            print(f"Open {url}\nCtrl-C closes this, and stops no run.")
            _show_code(lock)
            threading.Thread(target=_renew_on_enter, args=[lock], daemon=True).start()
            if opens_browser:
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

        app = App(store, lock, on_unlock=lambda: print(_UNLOCKED))
        http_server.run(app.routed, listener, on_start=invite, on_stop=app.end_waits)


def _show_code(lock: Lock) -> None:
    print(f"To act, type this code there. It works once: {lock.new_code()}")


def _renew_on_enter(lock: Lock) -> None:
    # If `ui` is a background job, a read would stop the whole process. With this blocked, it only fails.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keys:
        while keys.isatty():
            try:
                if not keys.readline():
                    return
                _show_code(lock)
            except OSError:
                time.sleep(1)
