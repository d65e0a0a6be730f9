import click

from abreast.cli import _complete, _options, _running


@click.command("revise")
@click.argument("label", shell_complete=_complete.labels)
@click.argument("text")
@_options.run_option
@_options.json_option
def command(label: str, text: str, run: str | None, as_json: bool) -> None:
    """Give review feedback on a unit that is done.

    A fresh agent works on top of the run's result, with the same scope and the same checks. The run
    may still be going.

    \b
    Example:
      abreast revise invoices "Keep the old function as a deprecated alias"
    """
    from abreast.runner.state import runs
    from abreast.runner.state.events import Revised

    _running.send_request(run, lambda state: Revised(runs.whole_label(state, label), text), as_json)
