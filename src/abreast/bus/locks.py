"""Locks on the paths of one repository. A folder's lock covers all below it.

Callers reap first (`lifecycle.write_after_reaping`), so every lease that is found here is live.
"""

from collections.abc import Iterable

from abreast.bus import Refusal, agents, contracts, paths
from abreast.bus.agents import Agent
from abreast.store import Transaction, events, leases
from abreast.store.leases import Lease
from abreast.text import one_line, time_span

LOCK_KIND = "bus.lock"
LOCK_TTL_MS = 15_000
RENEW_SECONDS = 5


def locks_of(tx: Transaction, agent_id: str) -> list[Lease]:
    return leases.select(tx, "kind = ? AND holder = ? ORDER BY name", LOCK_KIND, agent_id)


def _covering_locks(tx: Transaction, agent: Agent, name: str) -> list[Lease]:
    """Locks on the path or a folder above it, the nearest first."""
    names = paths.with_parents(name)
    among = f"kind = ? AND scope = ? AND name IN ({', '.join('?' * len(names))}) ORDER BY length(name) DESC"
    return leases.select(tx, among, LOCK_KIND, agent.lock_scope, *names)


def conflicting_lock(tx: Transaction, agent: Agent, name: str) -> Lease | None:
    """Another agent's lock on the path, above it or below it."""
    for lease in _covering_locks(tx, agent, name):
        if lease.holder != agent.id:
            return lease
    # `0` is the character after `/`.
    inside, bounds = (
        ("", ()) if name == paths.ROOT else ("AND name > ? AND name < ?", (f"{name}/", f"{name}0"))
    )
    others = f"kind = ? AND scope = ? AND holder <> ? {inside} ORDER BY name LIMIT 1"
    return next(iter(leases.select(tx, others, LOCK_KIND, agent.lock_scope, agent.id, *bounds)), None)


def locked_error(tx: Transaction, name: str, lease: Lease) -> Refusal:
    through = "" if lease.name == name else f" (its lock is on {one_line(lease.name)})"
    return Refusal(
        "locked",
        f"{one_line(name)} has been locked by {lease.holder} for"
        f" {time_span(tx.now - lease.acquired_at)}{through}."
        f" The lock lapses in {time_span(lease.expires_at - tx.now)} unless it is renewed. Leave the path"
        " alone and do other work; if nothing else is left, stop and say that this lock blocks you.",
        path=name,
        ownerCloneId=lease.holder,
    )


def _require_free(tx: Transaction, agent: Agent, name: str) -> None:
    if other := conflicting_lock(tx, agent, name):
        raise locked_error(tx, name, other)


def lock(tx: Transaction, agent: Agent, path: str) -> tuple[Lease, events.Event]:
    relative = paths.relative(agent, path)
    name = paths.key(agent, relative)
    stored = contracts.find(tx, agent.id)
    if stored and not (
        stored.allows(agent, relative)
        or stored.allows_folder(agent, relative)
        or contracts.is_regenerated(agent, relative)
    ):
        raise contracts.out_of_scope_error(tx, agent, stored, relative)
    if other := conflicting_lock(tx, agent, name):
        refused = agents.log(tx, agent, "lock_refused", path=name, owner=other.holder)
        agents.add_mark(tx, agent.id, agents.STOPPED, name, refused.id)
        raise locked_error(tx, name, other)
    for stopped in agents.marked_paths(tx, agent.id, agents.STOPPED):
        if name in paths.with_parents(stopped):
            agents.remove_mark(tx, agent.id, agents.STOPPED, stopped)
    if mine := [lease for lease in _covering_locks(tx, agent, name) if lease.name == name]:
        return leases.renew(tx, mine[0], LOCK_TTL_MS), agents.log(tx, agent, "lock", path=name)
    return _grant_lock(tx, agent, name)


def _grant_lock(tx: Transaction, agent: Agent, name: str) -> tuple[Lease, events.Event]:
    lease = leases.grant(tx, LOCK_KIND, agent.lock_scope, name, agent.id, LOCK_TTL_MS)
    return lease, agents.log(tx, agent, "lock", path=name)


def try_lock(tx: Transaction, agent: Agent, name: str) -> None:
    if conflicting_lock(tx, agent, name):
        return
    if mine := _covering_locks(tx, agent, name):
        leases.renew(tx, mine[0], LOCK_TTL_MS)
    else:
        _grant_lock(tx, agent, name)


def renew_lock(tx: Transaction, agent: Agent, path: str) -> tuple[Lease, events.Event]:
    name = paths.key(agent, paths.relative(agent, path))
    _require_free(tx, agent, name)
    if mine := _covering_locks(tx, agent, name):
        return leases.renew(tx, mine[0], LOCK_TTL_MS), agents.log(tx, agent, "renew_lock", path=mine[0].name)
    raise Refusal(
        "not_found",
        f"You hold no lock on {one_line(name)}; a lock lapses {time_span(LOCK_TTL_MS)} after its last"
        " renewal. Lock it again, and read the file again before you write.",
        path=name,
    )


def unlock(tx: Transaction, agent: Agent, path: str) -> events.Event:
    name = paths.key(agent, paths.relative(agent, path))
    _require_free(tx, agent, name)
    keep_changes(tx, agent)
    if agents.has_mark(tx, agent.id, agents.KEPT, name):
        retake_kept(tx, agent)
        return agents.log(tx, agent, "unlock", path=name, kept=True)
    for lease in _covering_locks(tx, agent, name):
        if lease.name == name:
            leases.end(tx, lease)
    event = agents.log(tx, agent, "unlock", path=name)
    retake_kept(tx, agent)
    return event


def keep(tx: Transaction, agent: Agent, changed: Iterable[str]) -> None:
    for path in changed:
        name = paths.key(agent, path)
        if len(name.encode()) <= paths.MAX_BYTES and not contracts.is_regenerated(agent, path):
            agents.add_mark(tx, agent.id, agents.KEPT, name)


def keep_changes(tx: Transaction, agent: Agent) -> None:
    """Before an agent unlocks: it may have changed a locked path without the hook seeing it."""
    if agent.overlap == "lock":
        from abreast.bus import worktree

        held = {lease.name for lease in locks_of(tx, agent.id)}
        changed = worktree.changed(agent)
        keep(tx, agent, [p for p in changed if held.intersection(paths.with_parents(paths.key(agent, p)))])


def retake_kept(tx: Transaction, agent: Agent) -> None:
    held = {lease.name for lease in locks_of(tx, agent.id)}
    for name in agents.marked_paths(tx, agent.id, agents.KEPT):
        if held.isdisjoint(paths.with_parents(name)):
            try_lock(tx, agent, name)


def release_locks(tx: Transaction, agent: Agent, reason: str) -> None:
    """Free all of an agent's locks but those on paths that are kept for it."""
    kept = set(agents.marked_paths(tx, agent.id, agents.KEPT))
    for lease in locks_of(tx, agent.id):
        if lease.name not in kept:
            leases.end(tx, lease)
            agents.log(tx, agent, "unlock", path=lease.name, reason=reason)
    retake_kept(tx, agent)
