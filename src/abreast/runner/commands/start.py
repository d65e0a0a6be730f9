"""Enters a checked plan in the store as a new run."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from abreast.git import refs, worktrees
from abreast.plan.model import Base, Plan
from abreast.runner.commands import preflight
from abreast.runner.engine.owner import OwnedRun, locked
from abreast.runner.state import runs
from abreast.runner.state.ledger import encoded
from abreast.runner.state.records import RepoRecord, RunRecord, RunState, UnitRecord
from abreast.store import Transaction, open_store
from abreast.store.location import state_folder
from abreast.text import count


@contextmanager
def new_run(plan: Plan, *, keep_going: bool = False) -> Iterator[OwnedRun]:
    """The run is kept with its repository, or with the current folder's if it has several."""
    editables = preflight.require(plan)
    homes = [_home(base) for base in plan.bases]
    here = homes[0] if plan.bases[0].repo == os.getcwd() else state_folder(".")
    home = homes[0] if len(homes) == 1 else here
    run_id = f"{time.strftime('%m%d-%H%M')}-{secrets.token_hex(2)}"

    with open_store(runs.home_store(home)) as store:
        with store.read() as tx:
            record = RunRecord(
                id=run_id,
                folder=str(Path(home, "runs", run_id)),
                created_at=tx.now,
                machine=os.uname().nodename,
                keep_going=keep_going,
            )
        repos = {
            base.repo: RepoRecord(repo=base.repo, branch=f"abreast/{run_id}", tip=base.commit)
            for base in plan.bases
            if base.commit
        }
        state = RunState(
            plan, record, repos, {unit.label: UnitRecord(label=unit.label) for unit in plan.units}
        )
        Path(home).mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(record):
            with store.write() as tx:
                _insert(tx, state)
                _link(tx, home, record, "")
            for other in {*homes, here} - {home}:
                location = runs.home_store(other)
                with open_store(location) as elsewhere, elsewhere.write() as tx:
                    _link(tx, other, record, "" if location == runs.home_store(home) else store.location)
            run = OwnedRun(store, state)
            run.editables = editables
            _begin(run)
            yield run


def _home(base: Base) -> str:
    return str(worktrees.own_folder(Path(base.repo))) if base.commit else state_folder(base.repo)


def _insert(tx: Transaction, state: RunState) -> None:
    run = state.run
    tx.execute(
        "INSERT INTO runs VALUES (?, ?, ?, ?)", run.id, run.created_at, encoded(state.plan), encoded(run)
    )
    for path, repo in state.repos.items():
        tx.execute("INSERT INTO run_repos VALUES (?, ?, ?)", run.id, path, encoded(repo))
    for label, unit in state.units.items():
        tx.execute("INSERT INTO run_units VALUES (?, ?, ?)", run.id, label, encoded(unit))


def _link(tx: Transaction, home: str, run: RunRecord, store: str) -> None:
    tx.execute("INSERT INTO run_links VALUES (?, ?, ?, ?)", home, run.id, run.created_at, store)


def _begin(run: OwnedRun) -> None:
    for repo in run.ledger.state.repos.values():
        refs.move(Path(repo.repo), repo.branch, to=repo.tip, expected=None)
    with run.ledger.together():
        run.ledger.tell("run_started", f"run {run.id}: {count(len(run.plan.units), 'unit')}")
        for base in run.plan.bases:
            if base.commit:
                run.ledger.tell(
                    "notice", f"base: {base.branch or 'no branch'} at {base.commit[:10]} in {base.repo}"
                )
        for note in run.plan.notes:
            run.ledger.tell("notice", note)
