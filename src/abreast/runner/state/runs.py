"""Finds runs, and reads them. Reading never holds up a runner."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec import json

from abreast import flock
from abreast.errors import InvalidInput
from abreast.plan.model import Plan
from abreast.runner.state.records import STUCK, Changeset, RepoRecord, RunRecord, RunState, UnitRecord
from abreast.store import Store, open_store
from abreast.store.location import gateway_location, is_postgres, state_folder
from abreast.text import one_line, some


class Link(NamedTuple):
    run_id: str
    store: str
    """The location of the store that holds the run."""


def home_store(home: str) -> str:
    """The store that lists the runs of a state folder."""
    return os.environ.get("ABREAST_STORE") or os.path.join(home, "store.db")


def links(folder: str = ".") -> list[Link]:
    """The runs that concern the repository around `folder`, newest first."""
    home = state_folder(folder)
    location = (not gateway_location() and os.environ.get("ABREAST_BUS")) or home_store(home)
    if not _store_exists(location):
        return []
    with open_store(location) as store, store.read() as tx:
        sql = "SELECT run_id, store FROM run_links WHERE home = ? ORDER BY created_at DESC, run_id DESC"
        found = [Link(run_id, elsewhere or location) for run_id, elsewhere in tx.all(sql, home)]
    return [link for link in found if _store_exists(link.store)]


def links_in(store: Store, run_id: str | None = None) -> list[Link]:
    """The runs that a store lists, of any repository, newest first. An empty `Link.store` is this one."""
    # A run that this store holds may be linked from several repositories.
    sql = (
        "SELECT run_id, MIN(store) FROM run_links WHERE run_id = COALESCE(?, run_id)"
        " GROUP BY run_id ORDER BY MAX(created_at) DESC, 1 DESC"
    )
    with store.read() as tx:
        found = map(Link._make, tx.all(sql, run_id))
    return [link for link in found if not link.store or _store_exists(link.store)]


def possibly_blocked(store: Store) -> set[str]:
    """The ids of all runs with a stuck unit or a blocked repository, and perhaps of a few more.

    Loading every run would take too long, and the two databases share no JSON operator on text.
    """
    stuck_unit = " OR ".join("record LIKE ?" for _ in STUCK)
    sql = (
        f"SELECT run_id FROM run_units WHERE {stuck_unit}"
        " UNION SELECT run_id FROM run_repos WHERE record LIKE ?"
    )
    # `trouble` is how `RepoRecord.failure` is stored.
    phases = (f'%"phase":"{phase}"%' for phase in STUCK)
    with store.read() as tx:
        return {run_id for (run_id,) in tx.all(sql, *phases, '%"trouble":{%')}


def find(name: str | None, folder: str = ".") -> Link:
    """The latest run, or the one whose id is, starts or ends with `name`."""
    known = links(folder)
    if name is None:
        if not known:
            raise InvalidInput(
                "There is no run here yet. Start one with `abreast run`, or try `abreast demo`."
            )
        return known[0]
    matches = [link for link in known if link.run_id.startswith(name) or link.run_id.endswith(name)]
    if len(matches) > 1:
        raise InvalidInput(
            f"`{one_line(name)}` could be {some([link.run_id for link in matches])}. Say which."
        )
    # A store that was named holds runs from any folder.
    if not matches and (named := os.environ.get("ABREAST_STORE")):
        return Link(name, named)
    if not matches:
        raise _unknown(name)
    return matches[0]


@contextmanager
def opened(name: str | None, folder: str = ".") -> Iterator[tuple[Store, str]]:
    """The store and the id of the run that `find` gives."""
    link = find(name, folder)
    with open_store(link.store) as store:
        yield store, link.run_id


def load(store: Store, run_id: str) -> RunState:
    state = _read(store, run_id)
    if state.run.ended_at is None:
        state.live = flock.is_held(owner_lock(state.run)) or is_elsewhere(state.run)
        if not state.live:
            # The runner may have ended since the first read.
            return _read(store, run_id)
    return state


def record(store: Store, run_id: str) -> RunRecord:
    with store.read() as tx:
        row = tx.one("SELECT record FROM runs WHERE id = ?", run_id)
    if row is None:
        raise _unknown(run_id)
    return json.decode(row[0], type=RunRecord)


def last_event(store: Store, run_id: str) -> int:
    with store.read() as tx:
        return int(tx.all("SELECT COALESCE(MAX(id), 0) FROM events WHERE cast_id = ?", run_id)[0][0])


def unit_named(state: RunState, label: str) -> UnitRecord:
    if label not in state.units:
        known = some(list(state.units), 12)
        raise InvalidInput(f"Run {state.run.id} has no unit `{one_line(label)}`. Its units are {known}.")
    return state.units[label]


def whole_label(state: RunState, start: str) -> str:
    """The label that a person means: `start` itself, or else the only one that begins with it."""
    if not start:
        raise InvalidInput(f"A label is empty. The run's units are {some(list(state.units), 12)}.")
    matches = [start] if start in state.units else [label for label in state.units if label.startswith(start)]
    if len(matches) > 1:
        raise InvalidInput(f"`{start}` could be {some(matches, 12)}. Type more of the label.")
    return unit_named(state, matches[0] if matches else start).label


def is_elsewhere(run: RunRecord) -> bool:
    """Whether another machine keeps it in a shared store. The name alone won't do: a laptop's changes."""
    return run.machine not in ("", os.uname().nodename) and not os.path.exists(run.folder)


def owner_lock(run: RunRecord) -> Path:
    return Path(run.folder, "owner.lock")


def is_open(run: RunRecord, label: str) -> bool:
    """Whether a person is in the unit's conversation."""
    return flock.is_held(open_lock(run, label))


def open_lock(run: RunRecord, label: str) -> Path:
    """Held while a person is in the unit's conversation."""
    return Path(run.folder, "units", label, "open.lock")


def heartbeat_file(run: RunRecord) -> Path:
    """A runner keeps touching it, so its time shows when a runner was killed."""
    return Path(run.folder, "alive")


def killed_at(state: RunState) -> int | None:
    """When its runner was last seen, if that has gone without ending the run."""
    if state.live or state.run.ended_at is not None:
        return None
    try:
        return heartbeat_file(state.run).stat().st_mtime_ns // 1_000_000
    except OSError:
        return None


def stop_flag(run: RunRecord) -> Path:
    return Path(run.folder, "stop")


def decode_unit(text: str) -> UnitRecord:
    record = json.decode(text, type=UnitRecord)
    record.changeset = json.decode(text, type=Changeset)
    if '"revised_at":' in text:
        return record
    # Version 0.1.0 stored none of these.
    if record.failure and (needs := re.fullmatch(r"needs (.+), which was skipped", record.failure.why)):
        record.skipped_with = needs[1] if record.phase == "skipped" else None
    revisions = [number for number, attempt in enumerate(record.attempts) if attempt.kind == "revise"]
    is_to_begin = record.kind == "revise" and record.phase in ("waiting", "preparing") and record.is_submitted
    record.revised_at = len(record.attempts) if is_to_begin else max(revisions, default=0)
    if record.commits and record.accepted and (record.phase == "done" or is_to_begin):
        record.merged_despite = {record.commits[-1]: record.accepted}
    return record


def _store_exists(location: str) -> bool:
    """Opening a file that has gone with its repository would create it again."""
    return is_postgres(location) or os.path.exists(location)


def _read(store: Store, run_id: str) -> RunState:
    with store.read() as tx:
        row = tx.one("SELECT plan, record FROM runs WHERE id = ?", run_id)
        repo_rows = tx.all("SELECT repo, record FROM run_repos WHERE run_id = ?", run_id)
        unit_rows = tx.all("SELECT label, record FROM run_units WHERE run_id = ?", run_id)
    if row is None:
        raise _unknown(run_id)
    plan = json.decode(row[0], type=Plan)
    repos = {repo: json.decode(record, type=RepoRecord) for repo, record in repo_rows}
    units = {label: decode_unit(record) for label, record in unit_rows}
    return RunState(
        plan=plan,
        run=json.decode(row[1], type=RunRecord),
        repos={base.repo: repos[base.repo] for base in plan.bases if base.repo in repos},
        units={unit.label: units[unit.label] for unit in plan.units},
    )


def _unknown(name: str) -> InvalidInput:
    return InvalidInput(
        f"There is no run `{one_line(name)}` here. `abreast runs` lists those that there are."
    )
