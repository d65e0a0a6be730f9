"""Each `manta.*` call: settle who is calling, apply the rule, and answer in the wire's shape."""

import json
import time
from contextlib import AbstractContextManager

from msgspec import to_builtins

from abreast.bus import claims, clones, contracts, inbox, inputs, life, locks, parents, paths, talk, wire
from abreast.bus.clones import DEAD, DEFAULT_CAST, Clone
from abreast.bus.reaper import sweeping
from abreast.bus.refusals import Refusal, invalid
from abreast.bus.wire import Event
from abreast.operations import Context
from abreast.store import Transaction, events

_POLL_SECONDS = 0.1


def _caller(context: Context, named: str | None, field: str = "clone_id") -> str:
    if context.clone and named not in (None, context.clone):
        raise Refusal(
            "forbidden", f"You are {context.clone}, and cannot act as {named}. Leave `{field}` out."
        )
    if not (name := context.clone or named):
        raise invalid(field, "is missing. Say which clone you are: 1 to 64 letters, digits, `_` or `-`.")
    return inputs.as_clone_id(field, name)


def _acting(
    context: Context, named: str | None, *, even_dead: bool = False
) -> AbstractContextManager[tuple[Transaction, Clone]]:
    folder = "." if context.local else None
    return life.acting(context.store, _caller(context, named), folder=folder, even_dead=even_dead)


def as_main(context: Context, action: str) -> AbstractContextManager[Transaction]:
    if context.clone:
        raise Refusal("forbidden", f"Only main may {action}. If yours is wrong, broadcast a `blocker`.")
    return sweeping(context.store)


def _with_clone(clone: Clone, event: events.Event) -> wire.CloneLogged:
    return wire.CloneLogged(Event.of(event), wire.Clone.of(clone))


def register(context: Context, given: inputs.Register) -> wire.CloneLogged:
    clone_id = _caller(context, given.clone_id)
    metadata = given.metadata or {}
    cast_id = metadata.get("cast_id") or DEFAULT_CAST
    if not isinstance(cast_id, str) or len(cast_id) > 256:
        raise invalid("metadata.cast_id", "must be text of at most 256 characters.")
    place = paths.place_of_caller(given.worktree, visible=context.local)
    mark = parents.mark(given.parent_pid) if given.parent_pid and context.local else ""
    asked = Clone(clone_id, cast_id, given.mode, *place, given.parent_pid, mark, json.dumps(metadata))
    with sweeping(context.store) as tx:
        return _with_clone(*life.register(tx, asked))


def heartbeat(context: Context, given: inputs.Heartbeat) -> wire.CloneLogged:
    with _acting(context, given.clone_id) as (tx, clone):
        if given.state == DEAD:
            raise Refusal("state_error", "A heartbeat cannot say DEAD. Call manta.report_death.")
        progress = clone.progress if given.progress is None else given.progress
        clone = clones.update(tx, clone, state=given.state, progress=progress, last_heartbeat_at=tx.now)
        return _with_clone(clone, clones.log(tx, clone, "heartbeat", state=given.state, progress=progress))


def suicide_intent(context: Context, given: inputs.SuicideIntent) -> wire.CloneLogged:
    with _acting(context, given.clone_id) as (tx, clone):
        clone = clones.update(tx, clone, state="WINDING_DOWN", last_heartbeat_at=tx.now)
        return _with_clone(clone, clones.log(tx, clone, "suicide_intent", reason=given.reason))


def report_death(context: Context, given: inputs.ReportDeath) -> wire.CloneLogged:
    with _acting(context, given.clone_id) as (tx, clone):
        locks.keep_changes(tx, clone)
        report = given.last_gasp_report_path
        return _with_clone(*life.die(tx, clone, "reported", last_gasp_report_path=report))


def lock(context: Context, given: inputs.OnPath) -> wire.LeaseLogged:
    with _acting(context, given.clone_id) as (tx, clone):
        lease, event = locks.lock(tx, clone, given.path)
    return wire.LeaseLogged(Event.of(event), wire.Lease.of(lease))


def renew_lock(context: Context, given: inputs.OnPath) -> wire.LeaseLogged:
    with _acting(context, given.clone_id) as (tx, clone):
        lease, event = locks.renew(tx, clone, given.path)
    return wire.LeaseLogged(Event.of(event), wire.Lease.of(lease))


def unlock(context: Context, given: inputs.OnPath) -> wire.Logged:
    with _acting(context, given.clone_id) as (tx, clone):
        return wire.Logged(Event.of(locks.unlock(tx, clone, given.path)))


def claim_work(context: Context, given: inputs.ClaimWork) -> wire.ClaimLogged:
    with _acting(context, given.clone_id) as (tx, clone):
        lease, event = claims.claim(tx, clone, given.item, given.timeout_ms)
    return wire.ClaimLogged(Event.of(event), wire.Claim.of(lease))


def release_work(context: Context, given: inputs.OnItem) -> wire.Logged:
    with _acting(context, given.clone_id) as (tx, clone):
        return wire.Logged(Event.of(claims.release(tx, clone, given.item)))


def broadcast(context: Context, given: inputs.Broadcast) -> wire.Logged:
    with _acting(context, given.clone_id) as (tx, clone):
        return wire.Logged(Event.of(talk.broadcast(tx, clone, given.event_type, given.payload)))


def read_broadcasts(context: Context, given: inputs.ReadBroadcasts) -> wire.Events:
    with _acting(context, given.clone_id, even_dead=True) as (tx, clone):
        cast_id = given.cast_id or clone.cast_id
        if context.clone and cast_id != clone.cast_id:
            raise Refusal("forbidden", f"Broadcasts stay within a cast, and yours is {clone.cast_id}.")
        found = talk.broadcasts(tx, clone, cast_id, given.since_ts or 0, int(given.since_id or 0))
    return wire.Events([Event.of(event) for event in found])


def message(context: Context, given: inputs.Message) -> wire.Logged:
    with _acting(context, _caller(context, given.from_clone_id, "from_clone_id")) as (tx, clone):
        return wire.Logged(Event.of(talk.message(tx, clone, given.to_clone_id, given.payload)))


def drift_report(context: Context, given: inputs.DriftReport) -> wire.Logged:
    with _acting(context, given.clone_id) as (tx, clone):
        return wire.Logged(Event.of(talk.report_drift(tx, clone, given.score, given.evidence)))


def write_contract(context: Context, given: inputs.WriteContract) -> wire.StoredLogged:
    scope = given.contract.scope
    # An absolute path would match nothing, so a ban on one would ban nothing.
    if any(pattern.startswith("/") for pattern in (*scope.allowed_paths, *scope.forbidden_paths)):
        raise invalid("contract.scope", "has a path that starts with `/`. Give it from the worktree's root.")
    with as_main(context, "write a contract") as tx:
        stored, event = contracts.write(tx, to_builtins(given.contract))
    return wire.StoredLogged(Event.of(event), wire.Stored.of(stored))


def read_contract(context: Context, given: inputs.Call) -> wire.Found:
    with _acting(context, given.clone_id, even_dead=True) as (tx, clone):
        return wire.Found(wire.Stored.of(contracts.require(tx, clone.id)))


def ack_contract(context: Context, given: inputs.AckContract) -> wire.AckLogged:
    with _acting(context, given.clone_id) as (tx, clone):
        event = contracts.ack(tx, clone, given.interpretation)
    return wire.AckLogged(Event.of(event), wire.Ack(given.interpretation, event.ts))


def refresh(context: Context, given: inputs.Refresh) -> wire.Logged:
    with as_main(context, "refresh contracts") as tx:
        return wire.Logged(Event.of(talk.refresh(tx, given.payload)))


def read_inbox(context: Context, given: inputs.Inbox) -> wire.Events:
    deadline = time.monotonic() + (given.wait_seconds or 0)
    while True:
        with _acting(context, given.clone_id) as (tx, clone):
            unread = inbox.take(tx, clone.id)
        if unread or not _wait_for_news(context, clone.id, deadline):
            return wire.Events([Event.of(event) for event in unread])


def _wait_for_news(context: Context, clone_id: str, deadline: float) -> bool:
    """A caller that has gone must take nothing: it would never be given again."""
    while time.monotonic() < deadline and not context.cancelled.wait(_POLL_SECONDS):
        with context.store.read() as tx:
            if inbox.has_unread(tx, clone_id):
                return True
    return False


def board(context: Context, given: inputs.Call) -> wire.CastBoard:
    with _acting(context, given.clone_id, even_dead=True) as (tx, caller):
        # The default cast never ends, so its dead would pile up.
        condition = "cast_id = ? AND (state <> 'DEAD' OR cast_id <> ?) ORDER BY id"
        cast = clones.select(tx, condition, caller.cast_id, DEFAULT_CAST)
        return wire.CastBoard(
            caller.cast_id,
            [wire.Clone.of(clone) for clone in cast],
            [wire.Lease.of(lease) for clone in cast for lease in locks.held_by(tx, clone.id)],
            [wire.Claim.of(lease) for clone in cast for lease in claims.held_by(tx, clone.id)],
        )
