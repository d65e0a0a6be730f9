import sys

import click

from abreast.cli._complete import labels
from abreast.cli._options import LabelArgument, json_option, run_option
from abreast.errors import InvalidInput
from abreast.text import count

_FOLLOWED_LINES = 200


@click.command("logs")
@click.argument("label", cls=LabelArgument, shell_complete=labels)
@click.option("-f", "--follow", is_flag=True, help="Print more as it comes, until the unit ends.")
@click.option(
    "-n",
    "--lines",
    type=click.IntRange(0),
    metavar="N",
    help=f"Only the last N lines of each log. [default: all; {_FOLLOWED_LINES} with -f]",
)
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Only this attempt's logs.")
@click.option("--raw", is_flag=True, help="Print the agent's raw JSON lines instead of readable text.")
@run_option
@json_option
def command(
    label: str,
    follow: bool,
    lines: int | None,
    attempt: int | None,
    raw: bool,
    run: str | None,
    as_json: bool,
) -> None:
    """Print what a unit's agent did, and the output of its checks.

    \b
    Examples:
      abreast logs search
      abreast logs search -f
      abreast logs search --attempt 1 -n 40
    """
    from abreast.runner.state import runs
    from abreast.views import logs
    from abreast.views.text import logs as text_logs
    from abreast.views.text import terminal

    if follow and as_json:
        raise InvalidInput("--json prints one object, so it cannot follow. Leave out --json or -f.")
    with runs.opened(run) as (store, run_id):
        state = runs.load(store, run_id)
        label = runs.whole_label(state, label)
        record = state.units[label]
        is_awaited = follow and not logs.is_over(state, label)
        if attempt and attempt > len(record.attempts) and not is_awaited:
            had = count(len(record.attempts), "attempt")
            raise InvalidInput(f"{label} has had {had}, so there is no attempt {attempt}.")
        if follow:
            reader = logs.Reader(raw=raw, last_lines=_FOLLOWED_LINES if lines is None else lines)
            pieces = reader.follow(lambda: runs.load(store, run_id), label, attempt)
            try:
                for text in text_logs.titled(pieces, with_titles=not raw):
                    terminal.echo(text, newline=False)
            except KeyboardInterrupt:
                sys.exit(130)
            return
    found = logs.of_attempt(logs.of_unit(state, label), attempt)
    if as_json:
        listed = [text_logs.as_json(log, raw=raw, last_lines=lines) for log in found]
        terminal.echo_json({"run": run_id, "label": label, "logs": listed})
    elif found:
        pieces = logs.Reader(raw=raw, last_lines=lines).new_text(found)
        terminal.page(text_logs.titled(pieces, with_titles=len(found) > 1 and not raw))
    else:
        cause = f"they are not in {state.run.folder}" if record.attempts else f"it is {record.phase}"
        click.echo(f"{label} has no logs: {cause}.", err=True)
