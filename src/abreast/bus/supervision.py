"""What the runner and `abreast join` do on the bus for the agents that they start."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from abreast.bus import agents, contracts, inbox, lifecycle, locks, paths, processes
from abreast.bus.agents import DEAD, DEFAULT_RUN, Agent
from abreast.bus.worktree import head_commit
from abreast.store import Store, Transaction, events, leases
from abreast.text import one_line

# Asking starts git twice, and all the units of a repository get the same answer.
_cached_locate = cache(paths.locate)


class AgentStatus(NamedTuple):
    fragility: int
    denied_paths: list[str]
    touched_paths: list[str]
    actions: int
    """Tool calls that the hook has seen, blocked edits included."""
    stopped_by: tuple[str, str] | None
    """The latest path that a sibling's lock kept from it, and that sibling."""


def agent_id_of(run_id: str, label: str) -> str:
    digest = hashlib.sha256(json.dumps([run_id, label]).encode()).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', label)[:53]}-{digest[:10]}"


def register(
    store: Store,
    *,
    run_id: str,
    agent_id: str,
    repo: str | Path,
    worktree: str | Path,
    task: str,
    writes: Sequence[str],
    also_allowed: Iterable[str] = (),
    siblings: Iterable[str] = (),
    overlap: str = "refuse",
    deadline_ms: int | None = None,
    is_elsewhere: bool = False,
) -> list[str]:
    """Put an agent on the bus, for as long as this process lives. Returns its previous claims."""
    # This machine's links say nothing about a worktree on another.
    checkout, folder = os.path.realpath(repo), str(worktree) if is_elsewhere else os.path.realpath(worktree)
    location = _cached_locate(checkout) or paths.Location(folder, checkout, checkout, 0)
    mode = "write" if writes else "read"
    agent = Agent(
        agent_id,
        run_id,
        mode,
        *location._replace(worktree=folder, checkout=checkout),
        parent_pid=os.getpid(),
        parent_mark=processes.identity(os.getpid()),
        metadata=json.dumps({"cast_id": run_id}),
        supervised=1,
        overlap=overlap,
        base=head_commit(folder) if overlap == "lock" else "",
        also_allowed=json.dumps(list(also_allowed) if writes else []),
        may_register=1,
        state="WORKING",
    )
    contract = {
        "clone_id": agent_id,
        "mode": mode,
        "task": paths.storable(task),
        "scope": {
            "allowed_paths": [*writes],
            "forbidden_paths": [],
            "max_files_changed": None if writes else 0,
        },
        "approach_hint": None,
        "sibling_clones": list(siblings),
        "deadline_ms": deadline_ms,
    }
    with lifecycle.write_after_reaping(store) as tx:
        _replace_predecessor(tx, agent)
        agent, registered = lifecycle.start(tx, agent)
        contracts.write(tx, contract, tell=False)
        contracts.ack(tx, agent, "Given when it was started.")
        locks.retake_kept(tx, agent)
    return list(registered.payload["previous_claims"])


def _replace_predecessor(tx: Transaction, agent: Agent) -> None:
    if not (before := agents.find(tx, agent.id)):
        return
    # A run has one runner at a time, so within a run a newer registration always wins.
    same_run = before.run_id == agent.run_id != DEFAULT_RUN
    same_parent = (before.parent_pid, before.parent_mark) == (agent.parent_pid, agent.parent_mark)
    if before.state != DEAD and not same_run and not same_parent:
        raise lifecycle.name_taken_error(tx, before)
    if not same_run:
        agents.clear_marks(tx, before.id, agents.KEPT)
    lifecycle.release_all(tx, before, "replaced")


def renew(store: Store, agent_ids: Iterable[str]) -> None:
    """Keep these agents and their locks alive. Call it every five seconds."""
    with store.write() as tx:
        # Before reaping: after the machine has slept, a lock that nobody has reaped is still its owner's.
        known = [agent for name in agent_ids if (agent := agents.find(tx, name))]
        for agent in known:
            lifecycle.record_heartbeat(tx, agent.id)
            for lease in locks.locks_of(tx, agent.id):
                leases.renew(tx, lease, locks.LOCK_TTL_MS)
        lifecycle.reap(tx)
        for agent in known:
            locks.retake_kept(tx, agent)


def status(store: Store, agent_id: str) -> AgentStatus:
    with store.read() as tx:
        agent = agents.find(tx, agent_id)
        latest = "id = (SELECT MAX(event_id) FROM bus_marks WHERE clone_id = ? AND kind = ?)"
        stopped = events.select(tx, latest, agent_id, agents.STOPPED)
        return AgentStatus(
            agents.fragility(tx, agent_id),
            agents.marked_paths(tx, agent_id, agents.DENIED),
            agents.marked_paths(tx, agent_id, agents.TOUCHED),
            agent.actions if agent else 0,
            (stopped[0].payload["path"], stopped[0].payload["owner"]) if stopped else None,
        )


def end_attempt(store: Store, agent_id: str, changed_paths: Iterable[str]) -> None:
    """The agent's process has ended. Under `overlap: lock`, its changes stay locked until `unregister`."""
    with lifecycle.write_after_reaping(store) as tx:
        if not (agent := agents.find(tx, agent_id)):
            return
        agents.clear_marks(tx, agent_id, agents.KEPT)
        if agent.overlap == "lock" and agent.supervised:
            locks.keep(tx, agent, changed_paths)
        lifecycle.release_all(tx, agent, "ended")
        if agent.state != DEAD:
            agents.update(tx, agent, state="IDLE")


def unregister(store: Store, agent_id: str, reason: str) -> None:
    """Free all that an agent holds. `reason` is a word or two: the post-mortem shows it."""
    with lifecycle.write_after_reaping(store) as tx:
        if not (agent := agents.find(tx, agent_id)):
            return
        agents.clear_marks(tx, agent_id, agents.KEPT)
        inbox.discard(tx, agent_id)
        agents.update(tx, agent, supervised=0)
        if agent.state == DEAD:
            lifecycle.release_all(tx, agent, "death")
        else:
            lifecycle.mark_dead(tx, agent, one_line(reason, 80))
