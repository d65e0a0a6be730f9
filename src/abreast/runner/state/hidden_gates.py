"""What agents and pull requests may know of hidden gates: that one failed, and nothing else.

Records hold everything, for the person. All that is written for anyone else starts from `disclosed` or
`disclosed_state`. A hidden gate's results and failures are known by the name of their log.
"""

import dataclasses
from typing import overload

from msgspec.structs import replace

from abreast.plan.model import Gate, Plan
from abreast.runner.state.records import Check, Failure, RunState, UnitRecord

HIDDEN_LOG = ".hidden.log"
HIDDEN_CHECK = "a hidden check"


def is_hidden(log: str | None) -> bool:
    return bool(log and log.endswith(HIDDEN_LOG))


@overload
def disclosed(outcome: Check) -> Check: ...
@overload
def disclosed(outcome: Failure) -> Failure: ...
def disclosed(outcome: Check | Failure) -> Check | Failure:
    """A gate's result or a failure, as an agent may see it."""
    if not is_hidden(outcome.log):
        return outcome
    if isinstance(outcome, Check):
        return Check(HIDDEN_CHECK, outcome.passed, "passed" if outcome.passed else "failed", "")
    why = outcome.why if outcome.reason == "skipped" else f"{HIDDEN_CHECK} failed"
    return Failure(outcome.reason, why, resume_at=outcome.resume_at)


def disclosed_plan(plan: Plan) -> Plan:
    """As if its hidden gates had never been written."""
    if not plan.hidden_gates:
        return plan
    return replace(
        plan,
        gates=visible(plan.gates),
        units=tuple(replace(unit, gates=visible(unit.gates)) for unit in plan.units),
        by_repo={repo: replace(each, gates=visible(each.gates)) for repo, each in plan.by_repo.items()},
        settings_files={},
        hidden_files=(),
        notes=(),
    )


def disclosed_record(record: UnitRecord) -> UnitRecord:
    attempts = (
        replace(attempt, failure=_failure(attempt.failure), checks=tuple(map(disclosed, attempt.checks)))
        for attempt in record.attempts
    )
    failure, postponed = _failure(record.failure), _failure(record.postponed)
    return replace(record, failure=failure, postponed=postponed, attempts=tuple(attempts))


def disclosed_state(state: RunState) -> RunState:
    """A hidden gate keeps its place in the plan, without its words, so that work still counts as gated."""
    plan, run = state.plan, state.run
    units = {label: disclosed_record(record) for label, record in state.units.items()}
    repos = {path: replace(repo, failure=_failure(repo.failure)) for path, repo in state.repos.items()}
    if plan.hidden_gates or plan.hidden_files:
        # These are free text, in which any command may be quoted.
        run = replace(run, warnings=(), why_no_sandbox="")
        units = {
            label: replace(r, action="", failure=_without_quotes(r.failure)) for label, r in units.items()
        }
        repos = {path: replace(repo, failure=_without_quotes(repo.failure)) for path, repo in repos.items()}
        plan = replace(
            disclosed_plan(plan),
            gates=_blanked(plan.gates),
            units=tuple(replace(unit, gates=_blanked(unit.gates)) for unit in plan.units),
            by_repo={repo: replace(each, gates=_blanked(each.gates)) for repo, each in plan.by_repo.items()},
        )
    return dataclasses.replace(state, plan=plan, run=run, repos=repos, units=units)


def visible(gates: tuple[Gate, ...]) -> tuple[Gate, ...]:
    return tuple(gate for gate in gates if not gate.hidden)


def _without_quotes(failure: Failure | None) -> Failure | None:
    """Why candidates failed may quote a hidden gate, and the system's errors may name its files."""
    if failure and failure.reason == "no_candidate":
        return replace(failure, details=())
    if failure and failure.reason == "machine":
        return replace(failure, why="something failed on the machine that ran it")
    return failure


def _blanked(gates: tuple[Gate, ...]) -> tuple[Gate, ...]:
    return tuple(Gate(HIDDEN_CHECK) if gate.hidden else gate for gate in gates)


def _failure(failure: Failure | None) -> Failure | None:
    return failure and disclosed(failure)
