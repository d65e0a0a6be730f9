"""The bus as main sees it: what the runner and `join` do for the clones that they start."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from abreast.bus import clones, contracts, inbox, life, locks, marks, parents, paths, reaper
from abreast.bus import worktree as files
from abreast.bus.clones import DEAD, DEFAULT_CAST, Clone
from abreast.store import Store, Transaction, events, leases
from abreast.text import one_line

# Asking starts git twice, and all the units of a repository get the same answer.
_place_of = cache(paths.place)


class Standing(NamedTuple):
    fragility: int
    denied_paths: list[str]
    touched_paths: list[str]
    actions: int
    """Tool calls that the hook has seen, blocked edits included."""
    stopped_by: tuple[str, str] | None
    """The latest path that a sibling's lock kept from it, and that sibling."""


def clone_id(run_id: str, label: str) -> str:
    digest = hashlib.sha256(json.dumps([run_id, label]).encode()).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', label)[:53]}-{digest[:10]}"


def enrol(
    store: Store,
    *,
    cast_id: str,
    clone_id: str,
    repo: str | Path,
    worktree: str | Path,
    task: str,
    writes: Sequence[str],
    also_allowed: Iterable[str] = (),
    siblings: Iterable[str] = (),
    overlap: str = "refuse",
    deadline_ms: int | None = None,
) -> list[str]:
    """Put a clone on the bus, for as long as this process lives. Returns what its predecessor had claimed."""
    checkout, folder = os.path.realpath(repo), os.path.realpath(worktree)
    place = _place_of(checkout) or paths.Place(folder, checkout, checkout, 0)
    mode = "write" if writes else "read"
    clone = Clone(
        clone_id,
        cast_id,
        mode,
        *place._replace(worktree=folder, checkout=checkout),
        parent_pid=os.getpid(),
        parent_mark=parents.mark(os.getpid()),
        metadata=json.dumps({"cast_id": cast_id}),
        supervised=1,
        overlap=overlap,
        base=files.head(folder) if overlap == "lock" else "",
        also_allowed=json.dumps(list(also_allowed) if writes else []),
        may_register=1,
        state="WORKING",
    )
    contract = {
        "clone_id": clone_id,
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
    with reaper.sweeping(store) as tx:
        _replace_predecessor(tx, clone)
        clone, registered = life.start(tx, clone)
        contracts.write(tx, contract, tell=False)
        contracts.ack(tx, clone, "Given when it was started.")
        locks.retake_kept(tx, clone)
    return list(registered.payload["previous_claims"])


def _replace_predecessor(tx: Transaction, clone: Clone) -> None:
    if not (before := clones.find(tx, clone.id)):
        return
    # A run has one runner at a time, so within a run a newer enrolment always wins.
    same_run = before.cast_id == clone.cast_id != DEFAULT_CAST
    same_parent = (before.parent_pid, before.parent_mark) == (clone.parent_pid, clone.parent_mark)
    if before.state != DEAD and not same_run and not same_parent:
        raise life.taken(tx, before)
    if not same_run:
        marks.clear(tx, before.id, marks.KEPT)
    life.let_go(tx, before, "replaced")


def renew(store: Store, clone_ids: Iterable[str]) -> None:
    """Keep these clones and their locks alive. Call it every five seconds."""
    with store.write() as tx:
        # Before the sweep: after the machine has slept, a lock that nobody has met is still its owner's.
        known = [clone for name in clone_ids if (clone := clones.find(tx, name))]
        for clone in known:
            life.show_alive(tx, clone.id)
            for lease in locks.held_by(tx, clone.id):
                leases.renew(tx, lease, locks.STALE_MS)
        reaper.sweep(tx)
        for clone in known:
            locks.retake_kept(tx, clone)


def standing(store: Store, clone_id: str) -> Standing:
    with store.read() as tx:
        clone = clones.find(tx, clone_id)
        latest = "id = (SELECT MAX(event_id) FROM bus_marks WHERE clone_id = ? AND kind = ?)"
        stopped = events.select(tx, latest, clone_id, marks.STOPPED)
        return Standing(
            marks.fragility(tx, clone_id),
            marks.paths(tx, clone_id, marks.DENIED),
            marks.paths(tx, clone_id, marks.TOUCHED),
            clone.actions if clone else 0,
            (stopped[0].payload["path"], stopped[0].payload["owner"]) if stopped else None,
        )


def end_attempt(store: Store, clone_id: str, changed_paths: Iterable[str]) -> None:
    """The agent's process has ended. Under `overlap: lock`, what it changed stays locked until `retire`."""
    with reaper.sweeping(store) as tx:
        if not (clone := clones.find(tx, clone_id)):
            return
        marks.clear(tx, clone_id, marks.KEPT)
        if clone.overlap == "lock" and clone.supervised:
            locks.keep(tx, clone, changed_paths)
        life.let_go(tx, clone, "ended")
        if clone.state != DEAD:
            clones.update(tx, clone, state="IDLE")


def retire(store: Store, clone_id: str, reason: str) -> None:
    """Free all that a clone holds. `reason` is a word or two: the post-mortem shows it."""
    with reaper.sweeping(store) as tx:
        if not (clone := clones.find(tx, clone_id)):
            return
        marks.clear(tx, clone_id, marks.KEPT)
        inbox.discard(tx, clone_id)
        clones.update(tx, clone, supervised=0)
        if clone.state == DEAD:
            life.let_go(tx, clone, "death")
        else:
            life.die(tx, clone, one_line(reason, 80))
