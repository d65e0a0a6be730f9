"""Checks that this machine can run a plan, and enters it in the store as a new run."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from abreast.errors import InvalidInput
from abreast.git import refs, worktrees
from abreast.git.command import own_folder
from abreast.plan.model import Base, Plan
from abreast.runner.engine.owner import OwnedRun, available_sandbox, locked
from abreast.runner.execution.host import Editables
from abreast.runner.state import branch_names, ledger, runs
from abreast.runner.state.events import Noticed
from abreast.runner.state.records import RepoRecord, RunRecord, RunState, UnitRecord
from abreast.store import Transaction, open_store
from abreast.store.location import state_folder
from abreast.text import count, one_line, plain


@contextmanager
def new_run(plan: Plan, *, keep_going: bool = False, pr_into: str | None = None) -> Iterator[OwnedRun]:
    """The run is kept with its repository, or with the current folder's if it has several."""
    editables = preflight(plan)
    sandbox, why_no_sandbox = available_sandbox(plan)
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
                pr_into=pr_into,
                sandbox=sandbox,
                why_no_sandbox=why_no_sandbox,
            )
        repos = {
            base.repo: RepoRecord(repo=base.repo, branch=branch_names.of_run(run_id), tip=base.commit)
            for base in plan.bases
            if base.commit
        }
        state = RunState(
            plan, record, repos, {unit.label: UnitRecord(label=unit.label) for unit in plan.units}
        )
        Path(home).mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(record):
            with store.write() as tx:
                ledger.insert(tx, state)
                _link(tx, home, record, "")
            for other in {*homes, here} - {home}:
                location = runs.home_store(other)
                with open_store(location) as elsewhere, elsewhere.write() as tx:
                    _link(tx, other, record, "" if location == runs.home_store(home) else store.location)
            with closing(OwnedRun(store, state, editables)) as run:
                _begin(run)
                yield run


def preflight(plan: Plan) -> Editables:
    """Refuses a plan that has `problems`. Returns the installs that it had to look at."""
    if found := problems(plan, editables := Editables(plan)):
        raise InvalidInput("Nothing was started:" + "".join(f"\n  {problem}" for problem in found))
    return editables


def problems(plan: Plan, editables: Editables) -> list[str]:
    """What would stop a run on this machine, or make its verdicts false."""
    found = []
    if plan.workers:
        from abreast.runner.cluster import preflight

        found += preflight.problems(plan)
    try:
        available_sandbox(plan)
    except InvalidInput as error:
        found.append(error.message)
    for base in plan.bases:
        shared = plan.settings(base.repo).gates
        is_gated = any(shared or unit.gates or unit.proves for unit in plan.writers(base.repo))
        if is_gated and not plan.workers:
            found += editables[base.repo].problems
        needs_worktrees = any(unit.repo == base.repo and not unit.in_place for unit in plan.units)
        if needs_worktrees and not plan.workers and (why := worktrees.why_unwritable(Path(base.repo))):
            found.append(why)
        if (name := f"{base.repo} {base.branch}") != plain(name):
            found.append(f"The path or branch of {one_line(base.repo)} is not plain UTF-8 text. Rename it.")
        elif base.commit and refs.tip(Path(base.repo), "abreast"):
            found.append(
                f"{base.repo} has a branch named `abreast`, so git can't make abreast/… branches there."
                " Rename it: git branch -m abreast NEW."
            )
    return found


def _home(base: Base) -> str:
    return str(own_folder(Path(base.repo))) if base.commit else state_folder(base.repo)


def _link(tx: Transaction, home: str, run: RunRecord, store: str) -> None:
    tx.execute("INSERT INTO run_links VALUES (?, ?, ?, ?)", home, run.id, run.created_at, store)


def _begin(run: OwnedRun) -> None:
    for repo in run.state.repos.values():
        refs.move(Path(repo.repo), repo.branch, to=repo.tip, expected=None)
    bases, files = [b for b in run.plan.bases if b.commit], run.plan.settings_files.values()
    run.record(
        Noticed(f"run {run.id}: {count(len(run.plan.units), 'unit')}", type="run_started"),
        *(Noticed(f"base: {b.branch or 'no branch'} at {b.commit:.10} in {b.repo}") for b in bases),
        *(Noticed(f"from {file.name}: {', '.join(file.keys)}") for file in files if file.keys),
        *(
            [Noticed(f"agents and gates run on the workers of {run.plan.workers}")]
            if run.plan.workers
            else []
        ),
        *map(Noticed, run.plan.notes),
    )
