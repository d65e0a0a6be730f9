"""`abreast admin`: pause a primitive, and read what callers have asked for."""

import json
import textwrap
from typing import TYPE_CHECKING

import click

from abreast.text import plain

if TYPE_CHECKING:
    from abreast.store import Store


class _Group(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # So that --store may also come last, as it does everywhere else.
        found = super().get_command(ctx, cmd_name)
        if found:
            found.params += [option for option in self.params if option not in found.params]
        return found


def _store() -> "Store":
    from abreast.store import open_store, user_location

    return click.get_current_context().with_resource(open_store(user_location()))


@click.group("admin", cls=_Group)
def command() -> None:
    """Pause a lock or quota tool, or read agents' requests for new tools.

    A pause takes effect at once, for every server and client that uses the same store. SLUG is a tool's
    name, as `abreast admin tools` lists it.

    \b
    abreast admin pause swarm-rate-gate
    abreast admin resume swarm-rate-gate
    abreast admin tools
    abreast admin requests
    """


@command.command()
@click.argument("slug")
def pause(slug: str) -> None:
    """Refuse every call of a tool. What is held through it cannot be renewed, and expires."""
    from abreast.primitives import admin

    admin.set_paused(_store(), slug, True)
    click.echo(f"Paused {slug}. To undo that: abreast admin resume {slug}")


@command.command()
@click.argument("slug")
def resume(slug: str) -> None:
    """Accept calls of a paused tool again."""
    from abreast.primitives import admin

    admin.set_paused(_store(), slug, False)
    click.echo(f"Resumed {slug}.")


@command.command()
def tools() -> None:
    """List the tools, and which are paused."""
    from abreast.primitives import admin, catalog

    paused = admin.paused(_store())
    for slug in catalog.TOOLS:
        click.echo(f"{slug:<23}{'paused' if slug in paused else 'available'}")


@command.command()
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def requests(as_json: bool) -> None:
    """List what callers filed with lab.request_capability, oldest first."""
    import msgspec

    from abreast.primitives import admin

    filed = admin.requests(_store())
    if as_json:
        click.echo(json.dumps(msgspec.to_builtins(filed), indent=2))
        return
    for request in filed:
        click.echo(f"{request.created_at}  {request.request_id}")
        click.echo(textwrap.indent(plain(request.problem), "    "))
    if not filed:
        click.echo("No requests.")
