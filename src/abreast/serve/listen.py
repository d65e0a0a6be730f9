"""Run the web application on a port, until a signal ends it."""

import errno
import socket
import sys
from contextlib import suppress

import uvicorn

from abreast.errors import AbreastError, StoreUnavailable
from abreast.serve import access, app
from abreast.serve.toolbox import Toolbox
from abreast.serve.workers import Workers
from abreast.store import shown
from abreast.text import one_line, plain

_SHUTDOWN_SECONDS = 5


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, workers: Workers, banner: str):
        super().__init__(config)
        self._workers = workers
        self._banner = banner

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        print(self._banner, flush=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._workers.end_waits()
        await super().shutdown(sockets)


def serve(host: str, port: int, *, agent_id: str | None, rate_limit: int | None, plain_names: bool) -> None:
    token = access.token_for(host)
    # Without a token, it listens on loopback and answers only as localhost.
    toolbox = Toolbox(agent_id=agent_id, over_http=True, local=token is None)
    with _listener(host, port) as listener, toolbox, Workers(toolbox) as workers:
        try:
            toolbox.user_store.open()
        except StoreUnavailable as error:
            print(f"abreast: {plain(error.message)} Calls are refused until it is back.", file=sys.stderr)
        config = uvicorn.Config(
            app.build(workers, token=token, rate_limit=rate_limit, plain_names=plain_names),
            # An access log would hold what callers search for.
            log_level="warning",
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        # Once it has shut down cleanly, uvicorn raises the signal again.
        with suppress(KeyboardInterrupt):
            _Server(config, workers, _banner(listener, toolbox)).run([listener])


def _listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        is_taken = getattr(error, "errno", None) == errno.EADDRINUSE
        cause = "the port is in use" if is_taken else one_line(str(error)).partition(" (while")[0]
        raise AbreastError(
            f"Cannot listen on {one_line(host)}, port {port}: {cause}. Choose another --host or --port."
        ) from None
    # Connections inherit this. Without it, the end of each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _banner(listener: socket.socket, toolbox: Toolbox) -> str:
    address, port = listener.getsockname()[:2]
    url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
    return plain(
        f"Serving on {url}\n"
        f"  dashboard  {url}/\n"
        f"  MCP        {url}/mcp\n"
        f"  HTTP       {url}/v1/openapi.json\n"
        f"  store      {shown(toolbox.user_store.location)}"
    )
