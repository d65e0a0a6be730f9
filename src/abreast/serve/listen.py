"""Runs `serve`, and says where it listens."""

import socket
import sys

from abreast.errors import StoreUnavailable
from abreast.serve import access, app, http_server
from abreast.serve.toolbox import Toolbox
from abreast.serve.workers import Workers
from abreast.store import shown
from abreast.text import plain


def serve(host: str, port: int, *, agent_id: str | None, rate_limit: int | None, plain_names: bool) -> None:
    token = access.token_for(host)
    # Without a token, it listens on loopback and answers only as localhost.
    toolbox = Toolbox(agent_id=agent_id, over_http=True, local=token is None)
    with (
        http_server.listening(host, port, "--host or --port") as listener,
        toolbox,
        Workers(toolbox) as workers,
    ):
        try:
            toolbox.user_store.open()
        except StoreUnavailable as error:
            print(f"abreast: {plain(error.message)} Calls are refused until it is back.", file=sys.stderr)
        http_server.run(
            app.build(workers, token=token, rate_limit=rate_limit, plain_names=plain_names),
            listener,
            on_start=lambda: print(_banner(listener, toolbox), flush=True),
            on_stop=workers.end_waits,
        )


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
