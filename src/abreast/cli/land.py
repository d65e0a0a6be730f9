import click

from abreast.cli import _running
from abreast.text import plain


@click.command("land")
@_running.run_argument
@_running.landing_options
@_running.json_option
def command(run: str | None, into: str | None, partial: bool, unverified: bool, as_json: bool) -> None:
    """Move your branch to a run's result.

    If your branch has moved since the run began, the two are merged and verified again first.
    Uncommitted changes are never overwritten.

    \b
    Examples:
      abreast land
      abreast land --partial --into review
    """
    from abreast.views.text.report import print_report

    with _running.refusals_as_json(as_json), _running.taking(run) as owned, _running.shown(owned):
        refusal = _running.try_to_land(owned, into, partial, unverified)
    final = _running.report_of(owned)
    if as_json:
        print_report(final, as_json=True)
    if refusal:
        raise refusal
    if not as_json:
        click.echo(f"Next phase: {plain(final.next)}")
