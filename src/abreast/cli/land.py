import click

from abreast.cli import _options, _running


@click.command("land")
@_options.run_argument
@_options.landing_options
@_options.message_option
@_options.json_option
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
    with _running.owning(run) as owned, _running.showing_progress(owned):
        refusal = _running.try_to_land(owned, into, partial, unverified, template)
    _running.print_next_step(owned, as_json, refusal)
