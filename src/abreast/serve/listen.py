"""Run the web application on a port, until a signal ends it."""

import socket
import sys
from contextlib import suppress

import uvicorn

from abreast.errors import StoreUnavailable
from abreast.serve import access, app
from abreast.serve.port import listening
from abreast.serve.toolbox import Toolbox
from abreast.serve.workers import Workers
from abreast.store import shown
from abreast.text import plain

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
    with listening(host, port, "--host or --port") as listener, toolbox, Workers(toolbox) as workers:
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
