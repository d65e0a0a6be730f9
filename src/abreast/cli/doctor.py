import os
import sys

import click

from abreast.cli import _options
from abreast.text import one_line

_COLOURS = {"ok": "green", "note": "yellow", "FAIL": "red"}


@click.command("doctor")
@click.option("--url", metavar="URL", help="Check this server instead of this machine. Sends ABREAST_TOKEN.")
@click.option(
    "--reset-clock", is_flag=True, help="Reset a store's clock that is ahead. Every lock and permit expires."
)
@click.option("--workers", metavar="ADDRESS", help="Check each worker of this Dask scheduler instead.")
@_options.plain_tcp_option
def command(url: str | None, reset_clock: bool, workers: str | None, allow_plain_tcp: bool) -> None:
    """Check git, the store, the tools and the agent CLIs.

    The tools are checked as an agent would first use them: search, describe, take a lock, and repeat
    the call. The exit code is 1 if anything fails. A missing agent CLI is only a note.

    \b
    Examples:
      abreast doctor
      abreast doctor --url http://127.0.0.1:8642
      abreast doctor --workers tcp://127.0.0.1:8786
    """
    if url is not None and reset_clock:
        raise click.UsageError("--reset-clock works on a store, not a server. Name it with --store.")
    if workers is not None and (url is not None or reset_clock):
        raise click.UsageError("--workers checks a cluster, and goes with neither --url nor --reset-clock.")
    from abreast.onboarding import doctor

    if workers is not None:
        findings = doctor.check_workers(workers, allows_plain_tcp=allow_plain_tcp)
    elif url is not None:
        findings = doctor.check_server(url)
    else:
        findings = doctor.reset_clocks() if reset_clock else doctor.check_machine()
    failed = False
    for verdict, subject, detail in findings:
        mark = click.style(f"{verdict:<4}", fg=_COLOURS[verdict])
        click.echo(
            f"{mark}  {subject:<10}  {one_line(detail, 1000)}", color=False if os.getenv("NO_COLOR") else None
        )
        failed = failed or verdict == "FAIL"
    sys.exit(1 if failed else 0)
