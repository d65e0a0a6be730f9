import signal
import sys

import click

from abreast.cli import _options
from abreast.errors import InvalidInput


@click.command("ui")
@_options.run_argument
@_options.port_option(8643)
@click.option("--no-open", is_flag=True, help="Print the address, and start no browser.")
def command(run: str | None, port: int, no_open: bool) -> None:
    """Review and decide in the browser.

    Opens the dashboard, with buttons to answer, revise and land. It prints a code: type that in your browser
    to enable them. Closing it stops nothing that you have started.

    \b
    Example:
      abreast ui
    """
    if not sys.stdout.isatty():
        raise InvalidInput(
            "`abreast ui` shows a secret code, and agents could read it in a file or a pipe. Run it in a"
            " terminal. For pages that only read, use `abreast serve`."
        )
    from abreast.runner.state import runs
    from abreast.serve.ui.listen import serve

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    serve(port, f"/runs/{runs.find(run).run_id}" if run else "/", opens_browser=not no_open)
