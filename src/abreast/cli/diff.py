import click

from abreast.cli._complete import labels
from abreast.cli._options import json_option, run_option


@click.command("diff")
@click.argument("label", required=False, shell_complete=labels)
@click.option("--stat", is_flag=True, help="Only the files, and how many lines changed in each.")
@run_option
@json_option
def command(label: str | None, stat: bool, run: str | None, as_json: bool) -> None:
    """Show what has merged in a run, or all that one unit wrote.

    A unit's diff includes work that has not merged, even while its agent is still writing. In a pipe,
    the output is an exact patch for `git apply`.

    \b
    Examples:
      abreast diff
      abreast diff search --stat
      abreast diff search > search.patch
    """
    from abreast.runner.state import runs
    from abreast.views import changes
    from abreast.views.text import diff as text_diff
    from abreast.views.text import terminal

    with runs.opened(run) as (store, run_id):
        state = runs.load(store, run_id)
    if label is None:
        found = changes.of_run(state)
    else:
        label = runs.whole_label(state, label)
        found = changes.of_unit(state, label)
    if as_json:
        terminal.echo_json({"run": run_id, "label": label, "diffs": list(map(text_diff.as_json, found))})
    elif all(change.commit == change.base for change in found):
        click.echo(changes.why_none(state, label), err=True)
    elif stat:
        text_diff.print_stat(found)
    else:
        text_diff.print_patch(found)
