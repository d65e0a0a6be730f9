"""Takes a port, and runs a web application on it until a signal ends it."""

import errno
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from abreast.errors import AbreastError
from abreast.serve.connection import Connection
from abreast.text import one_line

_SHUTDOWN_SECONDS = 5


def listening(host: str, port: int, options: str) -> socket.socket:
    """`options` are those with which the user can choose another."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        is_taken = getattr(error, "errno", None) == errno.EADDRINUSE
        cause = "the port is in use" if is_taken else one_line(str(error)).partition(" (while")[0]
        raise AbreastError(
            f"Cannot listen on {one_line(host)}, port {port}: {cause}. Choose another {options}."
        ) from None
    # Connections inherit this. Without it, the end of each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(
    app: ASGIApp, listener: socket.socket, *, on_start: Callable[[], None], on_stop: Callable[[], None]
) -> None:
    """`on_stop` must end the requests that wait, since the server waits for those."""

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            on_start()

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            on_stop()
            await super().shutdown(sockets)

    config = uvicorn.Config(
        app,
        # An access log would hold what callers search for.
        log_level="warning",
        server_header=False,
        http=Connection,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    # Once it has shut down cleanly, uvicorn raises the signal again.
    with suppress(KeyboardInterrupt):
        Server(config).run([listener])
