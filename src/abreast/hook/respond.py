"""From a tool call to the hook's answer. The rules are the bus's."""

import os

from abreast.errors import StoreUnavailable
from abreast.hook import dialects
from abreast.hook.dialects import Call

TYPE_CHECKING = False  # Most calls come before a tool that edits nothing, and need no store.
if TYPE_CHECKING:
    from abreast.store import Store


def respond(cli: str, agent_id: str, call: Call) -> str:
    """What to print; nothing allows the call. Raises where it cannot decide."""
    if call.has_run:
        text = _updates(agent_id, call)
        return dialects.context(call, text) if text else ""
    # A unit's result goes among abreast's own files, which may lie in the user's checkout.
    result = os.environ.get("ABREAST_RESULT")
    edits = [path for path in call.edits if not result or path != os.path.realpath(result)]
    reason = _denial_reason(agent_id, edits, call.folder) if edits else None
    return dialects.denial(cli, f"abreast denied this edit. {reason}") if reason else ""


def _denial_reason(agent_id: str, edits: list[str], folder: str) -> str | None:
    from abreast.store.location import gateway_location

    if gateway := gateway_location():
        from abreast import rpc

        reason: str | None = rpc.call(gateway, "before_edit", agent_id, edits, folder)
        return reason
    from abreast.bus import guard

    with _open(folder) as store:
        return guard.denial_reason(store, agent_id, edits, folder)


def _updates(agent_id: str, call: Call) -> str:
    from abreast.store.events import Event
    from abreast.store.location import gateway_location

    if gateway := gateway_location():
        from abreast import rpc

        rows, drift_report_due = rpc.call(gateway, "after_tool", agent_id, call.folder)
        unread = [Event(*row) for row in rows]
    else:
        from abreast.bus import guard

        with _open(call.folder) as store:
            unread, drift_report_due = guard.after_tool(store, agent_id, call.folder)
    # In a run, abreast watches for drift itself: it counts denied edits, and checks the diff.
    drift_report_due = drift_report_due and not os.environ.get("ABREAST_UNIT")
    if not unread and not drift_report_due:
        return ""
    from abreast.hook import updates

    lines = [updates.describe(agent_id, event) for event in unread]
    return "\n".join([*lines, updates.DRIFT_REQUEST] if drift_report_due else lines)


def _open(folder: str) -> "Store":
    from abreast.store import open_store, repository_location

    location = repository_location(folder)
    if "://" not in location and not os.path.exists(os.path.expanduser(location)):
        raise StoreUnavailable(f"There is no store at {location}. Start the agent with `abreast join`.")
    return open_store(location)
