import signal

import click

from abreast.cli import _options
from abreast.cli.mcp import agent_option, plain_names_option


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@_options.port_option(8642)
@click.option(
    "--rate-limit", type=click.IntRange(1), metavar="N", help="Allow each client address N calls a minute."
)
@agent_option
@plain_names_option
def command(host: str, port: int, rate_limit: int | None, agent_id: str | None, plain_names: bool) -> None:
    """Serve the tools over MCP and HTTP, with the dashboard.

    On any address but loopback, set ABREAST_TOKEN: programs send it as a bearer token, and a browser
    as the password.

    \b
    Examples:
      abreast serve
      ABREAST_TOKEN=... abreast serve --host 0.0.0.0 --store postgresql://db/abreast
    """
    from abreast.serve.listen import serve

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    serve(host, port, agent_id=agent_id, rate_limit=rate_limit, plain_names=plain_names)
