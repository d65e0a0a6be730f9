"""What becomes of a unit after an attempt: the merge queue, another try, or a person."""

from collections.abc import Sequence

from msgspec.structs import replace

from abreast.runner.checks import evidence
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state.records import AttemptKind, Check, Failure
from abreast.text import one_line

FOR_A_PERSON = ("flaky", "tests_changed")


def finish(run: OwnedRun, label: str, text: str = "done") -> None:
    result = run.ledger.unit(label).whole_result
    summary = f": {result.summary}" if result else ""
    run.ledger.update_unit(label, text + summary, phase="done", failure=None, action="", clashes_with=())


def block(run: OwnedRun, label: str, failure: Failure) -> None:
    failure = replace(failure, why=one_line(failure.why, 1000))
    text = f"blocked ({failure.reason}): {failure.why}"
    run.ledger.update_unit(label, text, phase="blocked", failure=failure, action="")


def try_again(
    run: OwnedRun, label: str, kind: AttemptKind, failure: Failure, text: str, **changes: object
) -> None:
    run.ledger.update_unit(label, text, phase="waiting", kind=kind, failure=failure, action="", **changes)


def reject(run: OwnedRun, label: str, failure: Failure, *, through_siblings: bool = False) -> None:
    """The work failed a check. A conflict that siblings caused, where the plan expects one, spends no fix."""
    unit, record = run.unit(label), run.ledger.unit(label)
    failure = replace(failure, why=one_line(_beside_claim(run, label, failure), 1000))
    with run.ledger.together():
        run.ledger.update_attempt(label, failure=failure)
        if failure.reason in FOR_A_PERSON:
            block(run, label, failure)
        elif unit.prompt and through_siblings and run.plan.overlap in ("merge", "lock"):
            try_again(run, label, "conflict", failure, f"{failure.why}; a fresh agent will resolve that")
        elif unit.prompt and record.fixes_spent < run.plan.limits.fixes:
            text = f"{failure.why} ({failure.reason}); a fresh agent will try to fix that"
            try_again(run, label, "fix", failure, text, fixes_spent=record.fixes_spent + 1)
        else:
            text = f"failed ({failure.reason}): {failure.why}"
            run.ledger.update_unit(label, text, phase="failed", failure=failure, action="")


def note_checks(run: OwnedRun, label: str, checks: Sequence[Check]) -> None:
    """Keep what abreast saw, each beside what the agent said."""
    result = run.ledger.unit(label).result
    said = result.evidence if result else ()
    claimed = tuple(
        replace(check, claim=evidence.claim_for(said, check.command, run.unit(label).item))
        for check in checks
    )
    run.ledger.update_attempt(label, checks=claimed)


def _beside_claim(run: OwnedRun, label: str, failure: Failure) -> str:
    result = run.ledger.unit(label).result
    if failure.reason == "gate" and failure.command and result:
        claim = evidence.claim_for(result.evidence, failure.command, run.unit(label).item)
        if claim and one_line(claim) not in failure.why:
            return f'says "{one_line(claim, 100)}", but {failure.why}'
    return failure.why
