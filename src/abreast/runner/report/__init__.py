"""What a run came to, and what to do next. This is the JSON report; the views give it other forms."""

from collections import defaultdict

from abreast.runner.findings import Contradiction, Side, normalized, reconcile
from abreast.runner.report.blockers import blockers_of, question_of
from abreast.runner.report.model import (
    EXIT_CODES,
    RepoReport,
    Report,
    ReviewReport,
    RunBlocker,
    RunOutcome,
    UnitReport,
)
from abreast.runner.report.outcome import doubts_of, held_back, idle_reason, next_step, outcome_of
from abreast.runner.report.repos import is_gated, repo_report
from abreast.runner.report.units import unit_report
from abreast.runner.state.records import RunState
from abreast.runner.state.waiting import Waits

__all__ = [
    "EXIT_CODES",
    "RepoReport",
    "Report",
    "ReviewReport",
    "RunBlocker",
    "RunOutcome",
    "UnitReport",
    "blockers_of",
    "idle_reason",
    "is_gated",
    "question_of",
    "report",
]


def report(state: RunState) -> Report:
    answers = [
        (unit.label, unit.repo, result.findings)
        for unit in state.plan.main_units
        if (result := state.units[unit.label].whole_result) and state.units[unit.label].phase != "skipped"
    ]
    findings, contradictions = reconcile(answers)
    contradictions += _judged(state, contradictions)
    blockers, doubts = blockers_of(state), doubts_of(state, contradictions)
    outcome = outcome_of(state, blockers, doubts)
    usage, judgement, waits = state.usage, state.run.judgement, Waits(state)
    return Report(
        run=state.run.id,
        outcome=outcome,
        goal=state.plan.goal,
        units=[unit_report(state, unit, state.units[unit.label], waits) for unit in state.plan.units],
        results=[repo_report(state, repo) for repo in state.repos.values()],
        blockers=blockers,
        findings=findings,
        contradictions=contradictions,
        judge_failed=bool(judgement and judgement.failure),
        alerts=list(state.run.alerts.values()),
        warnings=[
            *state.plan.notes,
            *state.run.warnings,
            *(held_back(state) if outcome == "blocked" or idle_reason(state) else ()),
            *([judgement.failure] if judgement and judgement.failure else []),
        ],
        cost_usd=usage.cost_usd,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        next=next_step(state, outcome, blockers, doubts),
        sandbox=state.run.sandbox,
        why_no_sandbox=state.run.why_no_sandbox,
    )


def _judged(state: RunState, known: list[Contradiction]) -> list[Contradiction]:
    """The judge gives a finding for each side, with a verdict that starts with the unit's label."""
    repos = {unit.label: unit.repo for unit in state.plan.units}
    by_subject = defaultdict(list)
    for finding in state.run.judgement.findings if state.run.judgement else ():
        label, _, position = finding.verdict.partition(":")
        unit, verdict = (label, position.strip()) if label in repos else ("judge", finding.verdict)
        side = Side(unit=unit, verdict=verdict, detail=finding.detail, path=finding.path, line=finding.line)
        by_subject[finding.subject].append(side)
    shown = {normalized(contradiction.subject) for contradiction in known}
    return [
        Contradiction(
            subject=subject, sides=tuple(sides), repo=repos.get(sides[0].unit, state.plan.bases[0].repo)
        )
        for subject, sides in by_subject.items()
        if normalized(subject) not in shown
    ]
