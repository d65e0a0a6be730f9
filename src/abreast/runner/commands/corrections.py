"""A run's plan with corrected commands. Its units and bases stay: their work was begun from those."""

from collections.abc import Sequence

from msgspec.structs import replace

from abreast.errors import InvalidInput
from abreast.plan.gates import notes_on_gates
from abreast.plan.model import Gate, Plan
from abreast.runner.commands import preflight
from abreast.runner.engine.owner import Editables, OwnedRun
from abreast.text import some


def corrected(
    old: Plan, new: Plan | None, setup: Sequence[str], gates: Sequence[Gate], usd: float | None
) -> Plan:
    plan = old
    if new:
        before, now = ({(u.label, u.repo, u.in_place, bool(u.run)) for u in p.units} for p in (old, new))
        if before != now:
            raise InvalidInput(
                f"That plan differs in its units ({some(sorted({unit[0] for unit in before ^ now}))})."
                " A resumed run keeps its units, their kinds and their repositories. To drop one, use --skip;"
                " for new ones, start a new run."
            )
        plan = replace(new, bases=old.bases)
    if setup:
        units = [replace(u, setup=tuple(setup)) if u.setup == plan.setup else u for u in plan.units]
        plan = replace(plan, setup=tuple(setup), units=tuple(units))
    if gates:
        plan = replace(plan, gates=tuple(gates))
    if usd is not None:
        plan = replace(plan, limits=replace(plan.limits, usd=usd))
    preflight.require(plan)
    if notes_on_gates(plan) == notes_on_gates(old):
        return replace(plan, notes=old.notes)
    still_true = [note for note in old.notes if note not in notes_on_gates(old)]
    return replace(plan, notes=(*still_true, *notes_on_gates(plan)))


def apply(run: OwnedRun, plan: Plan) -> bool:
    """Returns whether anything changed that work is judged by. What has merged is then verified again."""
    old = run.plan
    if plan == old:
        return False
    run.ledger.replace_plan(plan)
    run.editables = Editables(plan)
    setups = {unit.label: unit.setup for unit in old.units}
    for unit in plan.units:
        if unit.setup != setups[unit.label] or plan.copy != old.copy:
            run.ledger.update_unit(unit.label, is_set_up=False)
    if _standards(plan) == _standards(old):
        return False
    for repo in run.ledger.state.repos:
        run.ledger.update_repo(repo, checked=False)
    return True


def _standards(plan: Plan) -> object:
    units = {
        u.label: (u.writes, u.gates, u.proves, u.setup, u.build, u.protect, u.changes_tests, u.timeout)
        for u in plan.units
    }
    return plan.gates, plan.copy, plan.cache, plan.regenerate, units
