"""What the person does as main: message a clone, change its contract, refresh them all."""

import re
from typing import Any

from msgspec import to_builtins

from abreast.arguments import decode, parse
from abreast.bus import calls, contracts, inputs, joining, names, talk, wire
from abreast.bus.reaper import sweeping
from abreast.errors import InvalidInput
from abreast.operations import Context, Json


def _payload(text: str) -> Json:
    """A JSON object stands for itself, and anything else is text."""
    if not text.strip():
        raise InvalidInput("The text is empty. Say something.")
    is_json = re.match(r'\s*\{\s*"', text)
    return decode(text.encode(errors="surrogateescape")) if is_json else {"text": text}


def _checked(arguments: Json, shape: type[Any]) -> Any:
    given = parse(arguments, shape)
    inputs.check_text(given)
    return given


def message(context: Context, name: str, text: str) -> wire.Logged:
    """From main, unless it is a clone that runs the command."""
    with context.store.read() as tx:
        recipient = name if context.clone and name == "main" else names.clone_named(tx, name).id
    given = _checked({"to_clone_id": recipient, "payload": _payload(text)}, inputs.Message)
    if context.clone:
        return calls.message(context, given)
    with sweeping(context.store) as tx:
        return wire.Logged(wire.Event.of(talk.message(tx, None, recipient, given.payload)))


def refresh(context: Context, text: str) -> wire.Logged:
    return calls.refresh(context, _checked({"payload": _payload(text)}, inputs.Refresh))


def contract(context: Context, name: str, changes: Json, scope_changes: Json) -> tuple[wire.Stored, str]:
    """A clone's contract after these changes, if there are any, and the clone's cast."""
    if not changes and not scope_changes:
        with context.store.read() as tx:
            clone = names.clone_named(tx, name)
            return wire.Stored.of(contracts.require(tx, clone.id)), clone.cast_id
    with calls.as_main(context, "change a contract") as tx:
        clone = names.clone_named(tx, name)
        stored = contracts.find(tx, clone.id)
        blank = {"clone_id": clone.id, "mode": "write", "task": "", "scope": {"allowed_paths": ["**"]}}
        before: Json = stored.contract if stored else blank
        scope = {**before["scope"], **scope_changes}
        for key in scope_changes.keys() & {"allowed_paths", "forbidden_paths"}:
            scope[key] = joining.from_root(clone.checkout, scope[key])
        wanted = _checked({**before, **changes, "scope": scope}, inputs.Contract)
        return wire.Stored.of(contracts.write(tx, to_builtins(wanted))[0]), clone.cast_id
