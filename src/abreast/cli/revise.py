import click

from abreast.cli import _complete, _running


@click.command("revise")
@click.argument("label", shell_complete=_complete.labels)
@click.argument("text")
@click.option("--run", metavar="RUN", shell_complete=_complete.runs, help="The latest, unless you name one.")
@_running.json_option
def command(label: str, text: str, run: str | None, as_json: bool) -> None:
    """Give review feedback on a unit that is done.

    A fresh agent works on top of the run's result, with the same scope and the same checks.

    \b
    Example:
      abreast revise invoices "Keep the old function as a deprecated alias"
    """
    from abreast.runner.commands import resume
    from abreast.runner.engine import loop
    from abreast.runner.state import runs

    with _running.refusals_as_json(as_json), _running.taking(run) as owned:
        label = runs.whole_label(owned.state, label)
        with _running.shown(owned):
            resume.revise(owned, label, text)
            loop.drive(owned)
        _running.report_and_exit(owned, as_json)
