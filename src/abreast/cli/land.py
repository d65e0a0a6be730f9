import click

from abreast.cli import _running


@click.command("land")
@_running.run_argument
@_running.landing_options
@_running.message_option
@_running.json_option
def command(
    run: str | None, into: str | None, partial: bool, unverified: bool, template: str | None, as_json: bool
) -> None:
    """Bring a run's verified work into your branch.

    If your branch has moved since the run began, the two are merged and verified again first.
    Uncommitted changes are never overwritten.

    \b
    Examples:
      abreast land
      abreast land --partial --into review
    """
    with _running.refusals_as_json(as_json), _running.taking(run) as owned, _running.shown(owned):
        refusal = _running.try_to_land(owned, into, partial, unverified, template)
    _running.say_next(owned, as_json, refusal)
