"""The table of `manta.*` operations."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any, get_type_hints

from abreast.bus import calls, inputs, refusals
from abreast.operations import Context, Family, Operation


def _tool(name: str, run: Callable[[Context, Any], Any], summary: str, **traits: bool) -> Operation[Any, Any]:
    def checked(context: Context, given: Any) -> Any:
        inputs.check_text(given)
        return run(context, given)

    types = get_type_hints(run)
    return Operation(f"manta.{name}", summary, types["given"], types["return"], checked, **traits)


OPERATIONS = [
    _tool(
        "register",
        calls.register,
        "Come onto the bus. `metadata.cast_id` names your cast; with `parent_pid`, you are reaped as soon as"
        " that process has gone. Not needed if abreast started you.",
    ),
    _tool("heartbeat", calls.heartbeat, "Say which state you are in. It does not renew your locks."),
    _tool("suicide_intent", calls.suicide_intent, "Say that you are about to stop, and why."),
    _tool("report_death", calls.report_death, "Leave the bus, which frees your locks and claims."),
    _tool(
        "lock",
        calls.lock,
        "Lock a file, or a folder with all below it, before you write there. It lapses after 15 s unless it"
        " is renewed; abreast renews it if abreast started you. On `locked`, do other work.",
    ),
    _tool("renew_lock", calls.renew_lock, "Keep a lock for 15 s more. `not_found` means that you lost it."),
    _tool("unlock", calls.unlock, "Give up a lock when you have finished with the path."),
    _tool(
        "claim_work",
        calls.claim_work,
        "Claim a piece of work before you start it. On `conflict`, take another. Claim again for more time.",
    ),
    _tool("release_work", calls.release_work, "Give up a claim, whether the work is finished or abandoned."),
    _tool(
        "broadcast",
        calls.broadcast,
        "Tell your cast something that it can act on, never status. `breakthrough`: a finding that changes"
        " their work. `blocker`: you cannot go on, or you disagree; main sees it at once. `dependency`: you"
        " need a change in a sibling's scope; give that path as `payload.to`.",
    ),
    _tool(
        "read_broadcasts",
        calls.read_broadcasts,
        "Read the others' broadcasts in a cast, oldest first and 500 at most.",
        read_only=True,
    ),
    _tool(
        "message",
        calls.message,
        "Write to one clone, only to weigh two proposals at a round table. Main sees every message. For a"
        " disagreement, broadcast a `blocker`; never ask here for permission to edit.",
    ),
    _tool(
        "drift_report",
        calls.drift_report,
        "Say how far your work has strayed from your task, about every 50 actions. Main sees any above 0.3.",
    ),
    _tool(
        "task_contract.write",
        calls.write_contract,
        "As main, set a clone's task and scope. After a change it must ack again before it writes.",
        for_clones=False,
    ),
    _tool("task_contract.read", calls.read_contract, "Read your task and scope.", read_only=True),
    _tool("ack_contract", calls.ack_contract, "Confirm your contract. Until you do, your edits are denied."),
    _tool(
        "contract_refresh",
        calls.refresh,
        "As main, tell every live clone of every cast something, and have each ack its contract again."
        " The payload must hold nothing about one cast, task or scope.",
        for_clones=False,
    ),
    _tool(
        "inbox",
        calls.read_inbox,
        "Take your unread broadcasts, messages and refreshes, in order, each once and 100 at most."
        " With `wait_seconds`, wait for the first.",
    ),
    _tool("board", calls.board, "See your cast's clones, and who holds each lock and claim.", read_only=True),
]

FAMILY = Family(
    "manta",
    (files("abreast") / "templates" / "bus-rules.md").read_text(encoding="utf-8").strip(),
    OPERATIONS,
    refusals.wire_form,
)
