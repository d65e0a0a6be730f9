"""Builds the plan that a run goes on with after `resume --plan`, `--setup`, `--gate` or `--usd`."""

from collections.abc import Sequence

from msgspec.structs import replace

from abreast.errors import InvalidInput
from abreast.plan.adding import with_added_units
from abreast.plan.gates import notes_on_gates
from abreast.plan.model import Gate, Plan
from abreast.runner.state.records import RunState
from abreast.text import some


def repos_to_correct(state: RunState) -> list[str]:
    """Where each repository has its own commands, new ones are meant for those whose commands have failed."""
    red = [repo for repo, record in state.repos.items() if record.failure]
    return red if red and state.plan.settings_files else [base.repo for base in state.plan.bases]


def corrected(
    old: Plan,
    new: Plan | None,
    repos: Sequence[str],
    setup: tuple[str, ...] | None,
    gates: tuple[str, ...] | None,
    usd: float | None,
) -> Plan:
    """The run's plan with other commands. Its units and bases stay: their work was begun from those."""
    plan = old
    if new:
        new = with_added_units(old, new)
        before, now = (
            {(u.label, u.repo, u.in_place, bool(u.run), bool(u.branch)) for u in p.units} for p in (old, new)
        )
        if before != now:
            raise InvalidInput(
                f"That plan differs in its units ({some(sorted({unit[0] for unit in before ^ now}))})."
                " A resumed run keeps its units, their kinds and their repositories."
                " To add one, use `abreast add`. To leave one out, use --skip or `abreast drop`."
            )
        with_issues = (replace(unit, issue=old.unit(unit.label).issue) for unit in new.units)
        plan = replace(new, bases=old.bases, units=tuple(with_issues))
    if setup is not None:
        usual = {repo: plan.settings(repo).setup for repo in repos}
        units = [replace(u, setup=setup) if u.setup == usual.get(u.repo) else u for u in plan.units]
        plan = replace(plan.with_settings(repos, setup=setup), units=tuple(units))
    if gates is not None:
        plan = _with_gates(plan, repos, gates)
    if usd is not None:
        plan = replace(plan, limits=replace(plan.limits, usd=usd))
    if notes_on_gates(plan) == notes_on_gates(old):
        return replace(plan, notes=old.notes)
    still_true = [note for note in old.notes if note not in notes_on_gates(old)]
    return replace(plan, notes=(*still_true, *notes_on_gates(plan)))


def _with_gates(plan: Plan, repos: Sequence[str], commands: tuple[str, ...]) -> Plan:
    """Hidden gates stay, since `--gate` can't give one back. Only `--gate none` clears them too."""
    by_hidden: dict[tuple[Gate, ...], list[str]] = {}
    for repo in repos:
        hidden = tuple(gate for gate in plan.settings(repo).gates if gate.hidden)
        by_hidden.setdefault(hidden if commands else (), []).append(repo)
    for hidden, alike in by_hidden.items():
        plan = plan.with_settings(alike, gates=(*map(Gate, commands), *hidden))
    return plan
