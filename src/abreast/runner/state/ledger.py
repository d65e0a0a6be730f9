"""The owner's copy of a run. Each change commits with its event before any thread acts on it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace as copy_with
from typing import Any, NamedTuple

from msgspec import json
from msgspec.structs import replace

from abreast.plan.model import Plan
from abreast.runner.state.records import RunState, UnitRecord
from abreast.store import Store, Transaction, events
from abreast.text import one_line


class _News(NamedTuple):
    actor: str
    type: str
    payload: dict[str, object]


class Ledger:
    def __init__(self, store: Store, state: RunState) -> None:
        self.store = store
        self.changed = threading.Event()
        self._committed = self._draft = state
        self._news: list[_News] = []
        self._lock = threading.RLock()
        self._depth = 0

    @property
    def state(self) -> RunState:
        """Never changes once it has been handed out. Inside `together`, it holds the changes so far."""
        with self._lock:
            return self._draft

    def unit(self, label: str) -> UnitRecord:
        return self.state.units[label]

    def now(self) -> int:
        with self.store.read() as tx:
            return tx.now

    @contextmanager
    def together(self) -> Iterator[None]:
        """Make all the changes in the block one transaction."""
        with self._lock:
            self._depth += 1
            try:
                yield
                if self._depth == 1 and (self._news or self._draft is not self._committed):
                    with self.store.write() as tx:
                        self._write(tx)
                    self._committed = self._draft
                    self.changed.set()
            finally:
                self._depth -= 1
                if self._depth == 0:
                    self._draft, self._news = self._committed, []

    def update_unit(self, label: str, text: str = "", **changes: Any) -> None:
        """`text` is the line that a person sees, if the phase changes."""
        with self.together():
            old = self.unit(label)
            if (new := replace(old, **changes)) == old:
                return
            self._draft = copy_with(self._draft, units={**self._draft.units, label: new})
            if new.phase != old.phase:
                self.tell("phase", text, label, phase=new.phase, errand=new.kind)

    def update_attempt(self, label: str, **changes: Any) -> None:
        with self.together():
            if attempts := self.unit(label).attempts:
                self.update_unit(label, attempts=(*attempts[:-1], replace(attempts[-1], **changes)))

    def update_repo(self, repo: str, **changes: Any) -> None:
        with self.together():
            new = replace(self._draft.repos[repo], **changes)
            self._draft = copy_with(self._draft, repos={**self._draft.repos, repo: new})

    def update_run(self, **changes: Any) -> None:
        with self.together():
            self._draft = copy_with(self._draft, run=replace(self._draft.run, **changes))

    def replace_plan(self, plan: Plan) -> None:
        with self.together():
            self._draft = copy_with(self._draft, plan=plan)

    def tell(self, type: str, text: str, actor: str = "", **details: object) -> None:
        with self.together():
            self._news.append(_News(actor, type, {"text": one_line(text, 2000), **details}))

    def warn(self, text: str) -> None:
        """Say it now, and again in the report."""
        text = one_line(text, 2000)
        with self.together():
            if text not in self._draft.run.warnings:
                self.update_run(warnings=(*self._draft.run.warnings, text))
                self.tell("warning", text)

    def _write(self, tx: Transaction) -> None:
        old, new = self._committed, self._draft
        run_id = new.run.id
        if new.run is not old.run:
            tx.execute("UPDATE runs SET record = ? WHERE id = ?", encoded(new.run), run_id)
        if new.plan is not old.plan:
            tx.execute("UPDATE runs SET plan = ? WHERE id = ?", encoded(new.plan), run_id)
        for path, repo in new.repos.items():
            if repo is not old.repos[path]:
                sql = "UPDATE run_repos SET record = ? WHERE run_id = ? AND repo = ?"
                tx.execute(sql, encoded(repo), run_id, path)
        for label, unit in new.units.items():
            if unit is not old.units[label]:
                sql = "UPDATE run_units SET record = ? WHERE run_id = ? AND label = ?"
                tx.execute(sql, encoded(unit), run_id, label)
        for news in self._news:
            events.append(tx, "run", run_id, *news)


def encoded(record: object) -> str:
    return json.encode(record).decode()
