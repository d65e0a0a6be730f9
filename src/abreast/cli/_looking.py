"""The parameters that the commands for looking at a run share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from abreast.cli import _complete
from abreast.cli._running import refusals_as_json
from abreast.text import some

run_option = click.option(
    "--run",
    metavar="RUN",
    shell_complete=_complete.runs,
    help="A run's id, or its first or last characters. [default: the latest run]",
)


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
        with refusals_as_json(parameters["as_json"]):
            function(**parameters)

    return answering_in_json
