"""The owner's copy of a run, and the only writer of its rows. Nobody sees a change before it is durable."""

import threading
from collections.abc import Mapping, Sequence

from msgspec import json, to_builtins

from abreast.errors import StoreUnavailable
from abreast.runner.state.events import Event
from abreast.runner.state.outages import Retrying
from abreast.runner.state.records import RunState, UnitRecord
from abreast.runner.state.transitions import transition
from abreast.store import Store, Transaction, events
from abreast.text import clock_time


class Ledger:
    def __init__(self, store: Store, state: RunState, retrying: Retrying) -> None:
        self.state = state
        """Never changes once it has been handed out."""
        self.changed = threading.Event()
        self._store, self._retrying, self._lock = store, retrying, threading.Lock()
        self._unanswered: str | None = None
        """Why a change may be stored though `state` lacks it. Rows built on `state` would undo part of it."""

    def record(self, *happened: Event) -> None:
        """All in one transaction."""
        with self._lock:
            state, entries = self.state, []
            for event in happened:
                state, more = transition(state, event)
                entries += more
            if (updates := _updates(self.state, state)) or entries:
                if self._unanswered is not None:
                    raise StoreUnavailable(self._unanswered)
                try:
                    self._write(updates, entries)
                except StoreUnavailable as error:
                    self._unanswered = error.message
                    raise
                self.state = state
                self.changed.set()

    def note_killed(self, at: int) -> None:
        """Only the log changes. Without this, the time until the next owner came would count as work."""
        payload = {"text": f"its runner was killed at about {clock_time(at)}", "at": at}
        self._write([], [("", "run_killed", payload)])

    def passed_gate(self, fingerprint: str) -> str | None:
        def read() -> str | None:
            with self._store.read() as tx:
                sql = "SELECT record FROM gate_results WHERE run_id = ? AND fingerprint = ?"
                return row[0] if (row := tx.one(sql, self.state.run.id, fingerprint)) else None

        return self._retrying(read)

    def note_passed_gate(self, fingerprint: str, result: str) -> None:
        sql = (
            "INSERT INTO gate_results (run_id, fingerprint, record) VALUES (?, ?, ?)"
            " ON CONFLICT (run_id, fingerprint) DO UPDATE SET record = excluded.record"
        )
        self._write([(sql, self.state.run.id, fingerprint, result)], [])

    def _write(
        self, updates: Sequence[tuple[str, ...]], entries: Sequence[tuple[str, str, Mapping[str, object]]]
    ) -> None:
        """A commit that raised may have applied. A retry looks for its last entry, so as not to log twice."""
        last: events.Event | None = None

        def write() -> None:
            nonlocal last
            with self._store.write() as tx:
                if last and any(found[:-1] == last[:-1] for found in events.select(tx, "id = ?", last.id)):
                    return
                for sql, *values in updates:
                    tx.execute(sql, *values)
                for entry in entries:
                    last = events.append(tx, "run", self.state.run.id, *entry)

        self._retrying(write)


def insert(tx: Transaction, state: RunState) -> None:
    run = state.run
    sql = "INSERT INTO runs VALUES (?, ?, ?, ?)"
    tx.execute(sql, run.id, run.created_at, encoded(state.plan), encoded(run))
    for path, repo in state.repos.items():
        tx.execute("INSERT INTO run_repos VALUES (?, ?, ?)", run.id, path, encoded(repo))
    for label, unit in state.units.items():
        tx.execute("INSERT INTO run_units VALUES (?, ?, ?)", run.id, label, encoded(unit))


def encoded(record: object) -> str:
    if isinstance(record, UnitRecord):
        # The changeset's fields are stored beside the unit's.
        fields = to_builtins(record)
        record = fields.pop("changeset") | fields
    return json.encode(record).decode()


def _updates(old: RunState, new: RunState) -> list[tuple[str, ...]]:
    run_id, updates = new.run.id, list[tuple[str, ...]]()
    if new.run != old.run:
        updates.append(("UPDATE runs SET record = ? WHERE id = ?", encoded(new.run), run_id))
    if new.plan is not old.plan:
        updates.append(("UPDATE runs SET plan = ? WHERE id = ?", encoded(new.plan), run_id))
    sql = "UPDATE run_repos SET record = ? WHERE run_id = ? AND repo = ?"
    updates += [
        (sql, encoded(repo), run_id, path) for path, repo in new.repos.items() if repo != old.repos[path]
    ]
    for label, unit in new.units.items():
        if label not in old.units:
            sql = "INSERT INTO run_units VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            updates.append((sql, run_id, label, encoded(unit)))
        elif unit != old.units[label]:
            sql = "UPDATE run_units SET record = ? WHERE run_id = ? AND label = ?"
            updates.append((sql, encoded(unit), run_id, label))
    return updates
