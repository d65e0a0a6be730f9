"""Has a fresh, read-only agent review a unit's work. Nothing but a usable answer counts as a review."""

import json
from pathlib import Path

from msgspec.structs import replace

from abreast import templates
from abreast.agents.result import Finding, Outcome
from abreast.git import trees
from abreast.protect import Protection
from abreast.runner import merge
from abreast.runner.attempt.retry_context import diff_between
from abreast.runner.checks.suites import merged_units, suite_for
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state import events as ev
from abreast.runner.state.hidden_gates import is_hidden
from abreast.runner.state.records import SEVERITIES, Failure, Review, RunState, UnitRecord
from abreast.text import clip, one_line, some

_DIFF_LENGTH = 80_000
_MOST_FINDINGS = 50
_TEST_SUBJECT = "test changes were called for"
_IF_UNREVIEWED = "--retry starts another reviewer, and --accept lets it merge without a review."


def review(run: OwnedRun, label: str) -> None:
    spec = run.spec(label)
    reviewer, record = run.state.reviewer_of(label), spec.record
    assert reviewer
    unit = replace(
        spec.unit, agent=reviewer.agent, model=reviewer.model, tier="critic", writes=(), push=False
    )
    spec = replace(spec, unit=replace(unit, run=None), tip=record.changeset.work)
    outcome, log = run.executor.run_throwaway_agent(
        spec, "review", prompt(run.state, label), record.share_left
    )
    has_spent_share = (outcome.usage.cost_usd or 0) >= (record.share_left or float("inf"))
    # Neither says anything about the work. The unit is queued again, and asks for a new share.
    if outcome.failure == "stopped" or (outcome.failure == "budget" and has_spent_share):
        run.record(ev.Reviewed(label, outcome.usage))
    else:
        run.record(ev.Reviewed(label, outcome.usage, read(outcome, record, reviewer.agent, log)))


def prompt(state: RunState, label: str) -> str:
    unit, record = state.plan.unit(label), state.units[label]
    repo, changeset, reviewer = Path(unit.repo), record.changeset, state.reviewer_of(label)
    if unit.branch:
        # It may have been verified on top of another that has some of its commits, and that never merges.
        changeset = merge.measured(repo, changeset, state.repos[unit.repo].tip)
    base, work = changeset.base, changeset.work
    assert reviewer and base and work
    gates = suite_for(state.plan, [*merged_units(state, unit.repo), unit]).gates
    protected = Protection(repo, base, work, unit.protect, [gate.command for gate in gates]).tampered
    existing = {change.path for change in trees.changes(repo, base, work) if change.old}
    diff, is_cut = diff_between(repo, base, work, _DIFF_LENGTH)
    checks = (check for check in record.attempt.checks if not is_hidden(check.log))
    said = record.whole_result
    sent_back = record.reviews[-1].severe if record.reviews else ()
    return templates.render(
        "review.md",
        task=(unit.prompt or "").strip() or _when_there_is_no_task(state, label),
        guidance=record.guidance,
        rules=reviewer.rules,
        diff=diff,
        is_cut=is_cut,
        base=base,
        said=_quoted(f"{said.summary}\n{said.answer or ''}".strip(), 8000) if said else "",
        earlier=[_quoted(f"{finding.subject}: {finding.detail or ''}") for finding in sent_back],
        checks=[f"`{one_line(check.command, 300)}` ends {_quoted(check.last_line)}" for check in checks],
        changed_tests=one_line(some([path for path in protected if path in existing], 20), 2000),
        test_subject=_TEST_SUBJECT,
    )


def _when_there_is_no_task(state: RunState, label: str) -> str:
    unit = state.plan.unit(label)
    source = f"the branch {unit.branch}" if unit.branch else f"the command `{unit.run}`"
    return f"There was none: the change comes from {source}. {state.plan.goal}".strip()


def _quoted(text: str, length: int = 1000) -> str:
    return json.dumps(clip(text, length), ensure_ascii=False)


def read(outcome: Outcome, record: UnitRecord, agent: str, log: str) -> Review | Failure:
    """The reviewer's answer as a review, or why it can't be used."""
    if outcome.failure in ("budget", "usage_limit"):
        return Failure(
            outcome.failure, f"its reviewer had to stop: {outcome.detail}", log, resume_at="queued"
        )
    if not (result := outcome.result):
        return _unreviewed(f"its reviewer failed: {outcome.detail}", log)
    if result.status != "done" or (result.blocker and result.blocker.claim.strip()):
        said = result.blocker.claim if result.blocker else result.summary
        return _unreviewed(f"its reviewer could not review it: {said}", log)
    if outcome.unknown_keys and not result.findings:
        keys = some([f"`{key}`" for key in outcome.unknown_keys])
        return _unreviewed(f"its reviewer answered under {keys}, and gave no `findings`", log)
    findings, on_tests = [], ""
    for finding in result.findings:
        severity = (finding.severity or "").strip().lower()
        is_on_tests = finding.subject.strip().lower() == _TEST_SUBJECT
        if is_on_tests:
            on_tests = _on_tests(finding)
        if severity in SEVERITIES:
            findings.append(replace(finding, severity=severity, detail=clip(finding.detail or "", 4000)))
        elif severity or not is_on_tests:
            why = f"its reviewer gave “{one_line(finding.subject)}” no severity that abreast knows"
            return _unreviewed(why, log)
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity or ""))
    return Review(
        work=record.changeset.work or "",
        agent=agent,
        summary=one_line(result.summary, 500),
        findings=tuple(findings[:_MOST_FINDINGS]),
        test_changes=on_tests,
        log=log,
    )


def _on_tests(finding: Finding) -> str:
    verdicts = {"yes": "called for", "no": "did not call for"}
    if not (verdict := verdicts.get(finding.verdict.strip().lower())):
        return "The reviewer did not say whether the task called for its changes to tests."
    return one_line(
        f"The reviewer says that the task {verdict} its changes to tests. {finding.detail or ''}", 1000
    )


def _unreviewed(why: str, log: str) -> Failure:
    return Failure("unreviewed", why.removesuffix(f" (log: {log})"), log, advice=_IF_UNREVIEWED)
