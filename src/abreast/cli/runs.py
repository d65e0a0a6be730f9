import click

from abreast.cli._options import json_option


@click.command("runs")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    metavar="N",
    help="How many runs to list.",
)
@json_option
def command(limit: int, as_json: bool) -> None:
    """List this repository's runs, newest first.

    Below the list, it names those that need you.

    \b
    Examples:
      abreast runs
      abreast runs -n 100 --json
    """
    from abreast.runner.state.runs import links
    from abreast.views import run_list
    from abreast.views.text import runs as text_runs
    from abreast.views.text import terminal

    known = links()
    with run_list.stores() as store_at:
        listed = run_list.briefs(known[:limit], store_at)
        in_need = [] if as_json else run_list.in_need(known, store_at)
    if as_json:
        terminal.echo_json({"runs": listed, "total": len(known)})
    elif not known:
        click.echo("There is no run here yet. Start one with `abreast run`, or try `abreast demo`.", err=True)
    else:
        terminal.echo("\n".join(text_runs.table(listed)))
        if len(known) > limit:
            click.echo(f"… and {len(known) - limit} older: abreast runs -n {len(known)}", err=True)
        if in_need:
            terminal.echo("\n".join(["", *text_runs.needs(in_need)]))
