"""The `manta.*` tools. Each finds out who is calling, applies a rule, and answers in the wire format."""

import json
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.resources import files
from typing import Any, get_type_hints

from msgspec import to_builtins

from abreast.bus import (
    Refusal,
    agents,
    claims,
    contracts,
    inbox,
    invalid,
    lifecycle,
    locks,
    messages,
    paths,
    processes,
    wire,
)
from abreast.bus.agents import DEAD, DEFAULT_RUN, Agent
from abreast.bus.lifecycle import write_after_reaping
from abreast.bus.wire import Event
from abreast.operations import Context, Family, Operation
from abreast.store import Transaction, events

_POLL_SECONDS = 0.1


def _caller(context: Context, named: str | None, field: str = "clone_id") -> str:
    if context.agent_id and named not in (None, context.agent_id):
        raise Refusal(
            "forbidden", f"You are {context.agent_id}, and cannot act as {named}. Leave `{field}` out."
        )
    if not (name := context.agent_id or named):
        raise invalid(field, "is missing. Say which agent you are: 1 to 64 letters, digits, `_` or `-`.")
    return wire.check_agent_id(field, name)


def _agent_call(
    context: Context, named: str | None, *, even_dead: bool = False
) -> AbstractContextManager[tuple[Transaction, Agent]]:
    folder = "." if context.local else None
    return lifecycle.agent_call(context.store, _caller(context, named), folder=folder, even_dead=even_dead)


def as_main(context: Context, action: str) -> AbstractContextManager[Transaction]:
    if context.agent_id:
        raise Refusal("forbidden", f"Only main may {action}. If yours is wrong, broadcast a `blocker`.")
    return write_after_reaping(context.store)


def _agent_result(agent: Agent, event: events.Event) -> wire.AgentResult:
    return wire.AgentResult(Event.of(event), wire.Agent.of(agent))


def register(context: Context, given: wire.Register) -> wire.AgentResult:
    agent_id = _caller(context, given.clone_id)
    metadata = given.metadata or {}
    run_id = metadata.get("cast_id") or DEFAULT_RUN
    if not isinstance(run_id, str) or len(run_id) > 256:
        raise invalid("metadata.cast_id", "must be text of at most 256 characters.")
    location = paths.locate_caller(given.worktree, visible=context.local)
    identity = processes.identity(given.parent_pid) if given.parent_pid and context.local else ""
    asked = Agent(agent_id, run_id, given.mode, *location, given.parent_pid, identity, json.dumps(metadata))
    with write_after_reaping(context.store) as tx:
        return _agent_result(*lifecycle.register(tx, asked))


def heartbeat(context: Context, given: wire.Heartbeat) -> wire.AgentResult:
    with _agent_call(context, given.clone_id) as (tx, agent):
        if given.state == DEAD:
            raise Refusal("state_error", "A heartbeat cannot say DEAD. Call manta.report_death.")
        progress = agent.progress if given.progress is None else given.progress
        agent = agents.update(tx, agent, state=given.state, progress=progress, last_heartbeat_at=tx.now)
        return _agent_result(agent, agents.log(tx, agent, "heartbeat", state=given.state, progress=progress))


def suicide_intent(context: Context, given: wire.SuicideIntent) -> wire.AgentResult:
    with _agent_call(context, given.clone_id) as (tx, agent):
        agent = agents.update(tx, agent, state="WINDING_DOWN", last_heartbeat_at=tx.now)
        return _agent_result(agent, agents.log(tx, agent, "suicide_intent", reason=given.reason))


def report_death(context: Context, given: wire.ReportDeath) -> wire.AgentResult:
    with _agent_call(context, given.clone_id) as (tx, agent):
        locks.keep_changes(tx, agent)
        report = given.last_gasp_report_path
        return _agent_result(*lifecycle.mark_dead(tx, agent, "reported", last_gasp_report_path=report))


def lock(context: Context, given: wire.OnPath) -> wire.LeaseResult:
    with _agent_call(context, given.clone_id) as (tx, agent):
        lease, event = locks.lock(tx, agent, given.path)
    return wire.LeaseResult(Event.of(event), wire.Lease.of(lease))


def renew_lock(context: Context, given: wire.OnPath) -> wire.LeaseResult:
    with _agent_call(context, given.clone_id) as (tx, agent):
        lease, event = locks.renew_lock(tx, agent, given.path)
    return wire.LeaseResult(Event.of(event), wire.Lease.of(lease))


def unlock(context: Context, given: wire.OnPath) -> wire.EventResult:
    with _agent_call(context, given.clone_id) as (tx, agent):
        return wire.EventResult(Event.of(locks.unlock(tx, agent, given.path)))


def claim_work(context: Context, given: wire.ClaimWork) -> wire.ClaimResult:
    with _agent_call(context, given.clone_id) as (tx, agent):
        lease, event = claims.claim(tx, agent, given.item, given.timeout_ms)
    return wire.ClaimResult(Event.of(event), wire.Claim.of(lease))


def release_work(context: Context, given: wire.OnItem) -> wire.EventResult:
    with _agent_call(context, given.clone_id) as (tx, agent):
        return wire.EventResult(Event.of(claims.release_claim(tx, agent, given.item)))


def broadcast(context: Context, given: wire.Broadcast) -> wire.EventResult:
    with _agent_call(context, given.clone_id) as (tx, agent):
        return wire.EventResult(Event.of(messages.broadcast(tx, agent, given.event_type, given.payload)))


def read_broadcasts(context: Context, given: wire.ReadBroadcasts) -> wire.EventsResult:
    with _agent_call(context, given.clone_id, even_dead=True) as (tx, agent):
        run_id = given.cast_id or agent.run_id
        if context.agent_id and run_id != agent.run_id:
            raise Refusal("forbidden", f"Broadcasts stay within a run, and yours is {agent.run_id}.")
        found = messages.broadcasts(tx, agent, run_id, given.since_ts or 0, int(given.since_id or 0))
    return wire.EventsResult([Event.of(event) for event in found])


def message(context: Context, given: wire.Message) -> wire.EventResult:
    with _agent_call(context, _caller(context, given.from_clone_id, "from_clone_id")) as (tx, agent):
        return wire.EventResult(Event.of(messages.message(tx, agent, given.to_clone_id, given.payload)))


def drift_report(context: Context, given: wire.DriftReport) -> wire.EventResult:
    with _agent_call(context, given.clone_id) as (tx, agent):
        return wire.EventResult(Event.of(messages.report_drift(tx, agent, given.score, given.evidence)))


def write_contract(context: Context, given: wire.WriteContract) -> wire.WriteContractResult:
    scope = given.contract.scope
    # An absolute path would match nothing, so a ban on one would ban nothing.
    if any(pattern.startswith("/") for pattern in (*scope.allowed_paths, *scope.forbidden_paths)):
        raise invalid("contract.scope", "has a path that starts with `/`. Give it from the worktree's root.")
    with as_main(context, "write a contract") as tx:
        stored, event = contracts.write(tx, to_builtins(given.contract))
    return wire.WriteContractResult(Event.of(event), wire.StoredContract.of(stored))


def read_contract(context: Context, given: wire.Call) -> wire.ReadContractResult:
    with _agent_call(context, given.clone_id, even_dead=True) as (tx, agent):
        return wire.ReadContractResult(wire.StoredContract.of(contracts.require(tx, agent.id)))


def ack_contract(context: Context, given: wire.AckContract) -> wire.AckResult:
    with _agent_call(context, given.clone_id) as (tx, agent):
        event = contracts.ack(tx, agent, given.interpretation)
    return wire.AckResult(Event.of(event), wire.Ack(given.interpretation, event.ts))


def refresh(context: Context, given: wire.Refresh) -> wire.EventResult:
    with as_main(context, "refresh contracts") as tx:
        return wire.EventResult(Event.of(messages.refresh(tx, given.payload)))


def read_inbox(context: Context, given: wire.Inbox) -> wire.EventsResult:
    deadline = time.monotonic() + (given.wait_seconds or 0)
    while True:
        with _agent_call(context, given.clone_id) as (tx, agent):
            unread = inbox.take(tx, agent.id)
        if unread or not _wait_for_unread(context, agent.id, deadline):
            return wire.EventsResult([Event.of(event) for event in unread])


def _wait_for_unread(context: Context, agent_id: str, deadline: float) -> bool:
    """A caller that has gone must take nothing: the events would be lost."""
    while time.monotonic() < deadline and not context.cancelled.wait(_POLL_SECONDS):
        with context.store.read() as tx:
            if inbox.has_unread(tx, agent_id):
                return True
    return False


def board(context: Context, given: wire.Call) -> wire.BoardResult:
    with _agent_call(context, given.clone_id, even_dead=True) as (tx, caller):
        # The default run never ends, so its dead agents would pile up.
        condition = "cast_id = ? AND (state <> 'DEAD' OR cast_id <> ?) ORDER BY id"
        run = agents.select(tx, condition, caller.run_id, DEFAULT_RUN)
        return wire.BoardResult(
            caller.run_id,
            [wire.Agent.of(agent) for agent in run],
            [wire.Lease.of(lease) for agent in run for lease in locks.locks_of(tx, agent.id)],
            [wire.Claim.of(lease) for agent in run for lease in claims.claims_of(tx, agent.id)],
        )


def _tool(name: str, run: Callable[[Context, Any], Any], summary: str, **traits: bool) -> Operation[Any, Any]:
    def checked(context: Context, given: Any) -> Any:
        wire.check_text(given)
        return run(context, given)

    types = get_type_hints(run)
    return Operation(f"manta.{name}", summary, types["given"], types["return"], checked, **traits)


OPERATIONS = [
    _tool(
        "register",
        register,
        "Register on the bus. `metadata.cast_id` names your run; with `parent_pid`, you are reaped as soon as"
        " that process has gone. Not needed if abreast started you.",
    ),
    _tool("heartbeat", heartbeat, "Say which state you are in. It does not renew your locks."),
    _tool("suicide_intent", suicide_intent, "Say that you are about to stop, and why."),
    _tool("report_death", report_death, "Leave the bus, which frees your locks and claims."),
    _tool(
        "lock",
        lock,
        "Lock a file, or a folder with all below it, before you write there. It lapses after 15 s unless it"
        " is renewed; abreast renews it if abreast started you. On `locked`, do other work.",
    ),
    _tool("renew_lock", renew_lock, "Keep a lock for 15 s more. `not_found` means that you lost it."),
    _tool("unlock", unlock, "Release a lock when you have finished with the path."),
    _tool(
        "claim_work",
        claim_work,
        "Claim a piece of work before you start it. On `conflict`, take another. Claim again for more time.",
    ),
    _tool("release_work", release_work, "Release a claim, whether the work is finished or abandoned."),
    _tool(
        "broadcast",
        broadcast,
        "Tell your run something that it can act on, never status. `breakthrough`: a finding that changes"
        " their work. `blocker`: you are stuck, or you disagree; main sees it at once. `dependency`: you"
        " need a change in a sibling's scope; give that path as `payload.to`.",
    ),
    _tool(
        "read_broadcasts",
        read_broadcasts,
        "Read the others' broadcasts in a run, oldest first and 500 at most.",
        read_only=True,
    ),
    _tool(
        "message",
        message,
        "Write to one agent, only to compare two proposals. Main sees every message. For a"
        " disagreement, broadcast a `blocker`; never ask here for permission to edit.",
    ),
    _tool(
        "drift_report",
        drift_report,
        "Say how far your work has strayed from your task, about every 50 actions. Main sees any above 0.3.",
    ),
    _tool(
        "task_contract.write",
        write_contract,
        "As main, set an agent's task and scope. After a change it must ack again before it writes.",
        for_agents=False,
    ),
    _tool("task_contract.read", read_contract, "Read your task and scope.", read_only=True),
    _tool("ack_contract", ack_contract, "Confirm your contract. Until you do, your edits are denied."),
    _tool(
        "contract_refresh",
        refresh,
        "As main, tell every live agent of every run something, and have each ack its contract again."
        " The payload must hold nothing about one run, task or scope.",
        for_agents=False,
    ),
    _tool(
        "inbox",
        read_inbox,
        "Take your unread broadcasts, messages and refreshes, in order, each once and 100 at most."
        " With `wait_seconds`, wait for the first.",
    ),
    _tool("board", board, "See your run's agents, and who holds each lock and claim.", read_only=True),
]

FAMILY = Family(
    "manta",
    (files("abreast") / "templates" / "bus-rules.md").read_text(encoding="utf-8").strip(),
    OPERATIONS,
    wire.error_body,
)
