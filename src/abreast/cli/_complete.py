"""Shell completion of labels and runs. Where there is nothing to offer, it stays silent."""

from contextlib import suppress

import click
from click.shell_completion import CompletionItem

from abreast.errors import AbreastError

_RUNS = 30


def labels(context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """Of the run that the command's `run` parameter names, or else the latest."""
    from abreast.runner.state.runs import load, opened

    with suppress(AbreastError), opened(context.params.get("run")) as (store, run_id):
        units = load(store, run_id).units.values()
        return [CompletionItem(unit.label, help=unit.phase) for unit in units if unit.label.startswith(typed)]
    return []


def runs(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    from abreast.runner.state.runs import links

    with suppress(AbreastError):
        return [CompletionItem(link.run_id) for link in links() if link.run_id.startswith(typed)][:_RUNS]
    return []
