import click

from abreast.cli._complete import labels
from abreast.cli._options import LabelArgument, json_option, run_option


@click.command("show")
@click.argument("label", cls=LabelArgument, shell_complete=labels)
@run_option
@json_option
def command(label: str, run: str | None, as_json: bool) -> None:
    """Show a unit's result, with what it claimed and what abreast found.

    \b
    Examples:
      abreast show search
      abreast show audit-api --json | jq -r .answer
    """
    from abreast.runner.report import report
    from abreast.runner.state import runs
    from abreast.views import commands, contests, unit_detail
    from abreast.views.text import terminal
    from abreast.views.text import unit as text_unit

    with runs.opened(run) as (store, run_id):
        state = runs.load(store, run_id)
    label = runs.whole_label(state, label)
    whole = commands.naming_the_run(report(state)) if run else report(state)
    unit = unit_detail.detail(state, whole, label)
    if as_json:
        terminal.echo_json(unit)
    else:
        terminal.page([terminal.folded(text_unit.styled(unit, contests.matrix_of(whole, unit))) + "\n"])
