"""The `abreast` command. Each subcommand is the `command` of a module that loads only when it is used."""

import importlib
import os
import sys

import click

from abreast.errors import AbreastError
from abreast.text import plain

SECTIONS = {
    "Get started": ["demo", "init", "doctor", "completion"],
    "Run work in parallel": ["plan", "check", "run", "verify", "schema"],
    "Look at a run": ["status", "runs", "show", "logs", "diff", "report", "stats"],
    "Act on a run": ["ui", "add", "resume", "revise", "drop", "pick", "open", "land", "pr", "stop", "clean"],
    "Keep your own agents apart": [
        "join",
        "board",
        "lineage",
        "postmortem",
        "message",
        "contract",
        "refresh",
    ],
    "Share locks and quotas": ["with", "admin"],
    "Serve the tools": ["mcp", "serve", "call"],
}
_COMMANDS = [name for names in SECTIONS.values() for name in names]


def _use_store(_context: click.Context, _option: click.Parameter, location: str | None) -> None:
    # Through the environment, so that every child process agrees.
    if location:
        is_url = "://" in location
        os.environ["ABREAST_STORE"] = location if is_url else os.path.abspath(os.path.expanduser(location))
        os.environ.pop("ABREAST_BUS", None)


_STORE = click.Option(
    ["--store"],
    metavar="FILE|URL",
    expose_value=False,
    callback=_use_store,
    help="Keep state in this SQLite file or postgresql:// database, instead of the default one.",
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = "with_" if cmd_name == "with" else cmd_name
        command: click.Command = importlib.import_module(f"abreast.cli.{module}").command
        if _STORE not in command.params:
            command.params.append(_STORE)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] == "help":
            if len(args) == 1 and not ctx.resilient_parsing:
                click.echo(ctx.get_help())
                ctx.exit()
            args = [*args[1:], "--help"]
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:
            # Click suggests only among the commands that are loaded.
            raise click.NoSuchCommand(error.command_name, possibilities=_COMMANDS, ctx=ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(title):
                formatter.write_dl([(n, c.get_short_help_str(70)) for n, c in commands.items() if c])


@click.group(cls=_LazyGroup, params=[_STORE], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="abreast", message="abreast %(version)s")
def abreast() -> None:
    """Run coding agents in parallel, and merge only the work that passes your tests."""


def _replace_closed_streams() -> None:
    """Or the next file that is opened would take the place of one, as after `abreast run >&-`."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, nothing := open(os.devnull, "r+"))  # noqa: SIM115
            os.set_inheritable(nothing.fileno(), True)


def main() -> None:
    _replace_closed_streams()
    try:
        abreast(prog_name="abreast")
    except AbreastError as error:
        click.echo(f"abreast: {plain(error.message)}", err=True)
        sys.exit(error.exit_code)
    except (OSError, RuntimeError) as error:
        from abreast import shortage

        if not (isinstance(error, OSError) or shortage.is_lack_of_threads(error)):
            raise
        sys.exit(f"abreast: {plain(shortage.explained(error))}")
