"""The arguments and options that several commands share."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar

import click

from abreast.cli import _complete
from abreast.errors import AbreastError, InvalidInput
from abreast.text import one_line, some

Command = TypeVar("Command", bound=Callable[..., Any])

run_option = click.option(
    "--run",
    metavar="RUN",
    shell_complete=_complete.runs,
    help="A run's id, or its first or last characters. [default: the latest run]",
)
run_argument = click.argument("run", required=False, shell_complete=_complete.runs)
wait_option = click.option(
    "--wait", is_flag=True, help="When only blocked units are left, wait for your decision instead of ending."
)
keep_going_option = click.option(
    "--keep-going", is_flag=True, help="After a unit fails, still start those that do not need it."
)
sandbox_option = click.option(
    "--sandbox",
    type=click.Choice(["auto", "strict", "off"]),
    help="What agents and gates may write to. Overrides the `sandbox` setting.",
)
plain_tcp_option = click.option(
    "--allow-plain-tcp",
    is_flag=True,
    help="Allow an unencrypted tcp:// connection to a scheduler on another machine.",
)


class Dollars(click.FloatRange):
    name = "amount"

    def __init__(self) -> None:
        super().__init__(0, 1e6, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        value = value.removeprefix("$") if isinstance(value, str) else value
        amount: float = super().convert(value, param, ctx)
        if math.isnan(amount):
            self.fail(f"{value!r} is not a valid amount.", param, ctx)
        return amount


def port_option(default: int) -> Callable[[Command], Command]:
    return click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=default,
        show_default=True,
        metavar="PORT",
        help="The port to listen on. 0 picks a free one.",
    )


def workers_options(command: Command) -> Command:
    help = "Run agents and gates on this Dask scheduler's workers. `none` means this machine."
    return click.option("--workers", metavar="ADDRESS", help=help)(plain_tcp_option(command))


def landing_options(command: Command) -> Command:
    for option in (
        click.option("--unverified", is_flag=True, help="Land the work even though no gate has tested it."),
        click.option("--partial", is_flag=True, help="Land what has merged, even if other units have not."),
        click.option(
            "--into", metavar="BRANCH", help="Land on this branch, new or existing. [default: the run's base]"
        ),
    ):
        command = option(command)
    return command


def _check_template(_context: click.Context, _option: click.Parameter, template: str | None) -> str | None:
    if template is not None:
        from abreast.plan.commit_template import problem_with

        if problem := problem_with(template):
            raise click.BadParameter(problem)
    return template


message_option = click.option(
    "--message",
    "template",
    metavar="TEMPLATE",
    callback=_check_template,
    help="The commit message, with {label}, {summary} and {body}. Overrides `commit.message` for this run.",
)


@contextmanager
def _refusals_as_json(as_json: bool) -> Iterator[None]:
    """With --json, stdout holds one object even when there is no report."""
    try:
        # Python passes on the bytes of any other encoding as lone surrogates, which no store accepts.
        if bad := [word for word in sys.argv[1:] if re.search("[\ud800-\udfff]", word)]:
            raise InvalidInput(f"`{one_line(bad[0])}` is not UTF-8. Check your terminal's encoding.")
        yield
    except AbreastError as error:
        if as_json:
            click.echo(json.dumps({"outcome": "refused", "error": error.message, **error.details}))
        raise


class LabelArgument(click.Argument):
    """When it is left out, the error lists the labels."""

    def process_value(self, ctx: click.Context, value: Any) -> Any:
        try:
            return super().process_value(ctx, value)
        except click.MissingParameter:
            known = [item.value for item in _complete.labels(ctx, self, "")]
            hint = f"The run's units are {some(known, 12)}." if known else None
            raise click.MissingParameter(hint, ctx, self) from None


def json_option(function: Callable[..., None]) -> Callable[..., None]:
    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
    @wraps(function)
    def answering_in_json(**parameters: Any) -> None:
        with _refusals_as_json(parameters["as_json"]):
            function(**parameters)

    return answering_in_json
