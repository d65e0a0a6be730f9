"""What the commands of the bus do. Their arguments are JSON values, so that a gateway can run them too."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import to_builtins

from abreast.arguments import decode, parse
from abreast.bus import board, contracts, messages, patterns, tools, wire
from abreast.bus.lifecycle import write_after_reaping
from abreast.bus.lineage import Lineage, lineage
from abreast.bus.postmortem import Postmortem, postmortems
from abreast.errors import InvalidInput
from abreast.operations import Context, Json
from abreast.placeholders import refuse_placeholder


def _payload(text: str) -> Json:
    """A JSON object stands for itself, and anything else is text."""
    if not text.strip():
        raise InvalidInput("The text is empty. Say something.")
    refuse_placeholder(text, "your message")
    is_json = re.match(r'\s*\{\s*"', text)
    return decode(text.encode(errors="surrogateescape")) if is_json else {"text": text}


def _validated(arguments: Json, shape: type[Any]) -> Any:
    given = parse(arguments, shape)
    wire.check_text(given)
    return given


def message(context: Context, name: str, text: str) -> wire.EventResult:
    """From main, unless it is an agent that runs the command."""
    with context.store.read() as tx:
        recipient = name if context.agent_id and name == "main" else board.agent_named(tx, name).id
    given = _validated({"to_clone_id": recipient, "payload": _payload(text)}, wire.Message)
    if context.agent_id:
        return tools.message(context, given)
    with write_after_reaping(context.store) as tx:
        return wire.EventResult(wire.Event.of(messages.message(tx, None, recipient, given.payload)))


def refresh(context: Context, text: str) -> wire.EventResult:
    return tools.refresh(context, _validated({"payload": _payload(text)}, wire.Refresh))


def contract(
    context: Context, name: str, changes: Json, scope_changes: Json
) -> tuple[wire.StoredContract, str]:
    """An agent's contract after these changes, if there are any, and the agent's run."""
    if not changes and not scope_changes:
        with context.store.read() as tx:
            agent = board.agent_named(tx, name)
            return wire.StoredContract.of(contracts.require(tx, agent.id)), agent.run_id
    with tools.as_main(context, "change a contract") as tx:
        agent = board.agent_named(tx, name)
        stored = contracts.find(tx, agent.id)
        blank = {"clone_id": agent.id, "mode": "write", "task": "", "scope": {"allowed_paths": ["**"]}}
        before: Json = stored.contract if stored else blank
        scope = {**before["scope"], **scope_changes}
        for key in scope_changes.keys() & {"allowed_paths", "forbidden_paths"}:
            scope[key] = patterns.from_root(agent.checkout, scope[key])
        wanted = _validated({**before, **changes, "scope": scope}, wire.Contract)
        return wire.StoredContract.of(contracts.write(tx, to_builtins(wanted))[0]), agent.run_id


def show_board(context: Context, run: str | None) -> board.Board:
    return board.board(context.store, _run_named(context, run))


def show_lineage(context: Context, item: str) -> Lineage:
    return lineage(context.store, item)


def show_postmortems(context: Context, name: str | None, run: str | None) -> list[Postmortem]:
    return postmortems(context.store, name, _run_named(context, run))


def _run_named(context: Context, name: str | None) -> str | None:
    with context.store.read() as tx:
        return board.run_named(tx, name) if name else None


ALL: tuple[Callable[..., object], ...] = (
    message,
    refresh,
    contract,
    show_board,
    show_lineage,
    show_postmortems,
)
