"""The part of the state machine that takes green work to a reviewer, and acts on what that finds."""

from msgspec.structs import replace

from abreast.agents.result import Finding
from abreast.runner.state import events as ev
from abreast.runner.state.draft import Draft, update_attempt
from abreast.runner.state.records import IN_QUEUE, Failure, Review, RunState, UnitRecord, total_usage
from abreast.runner.state.schedule import SMALLEST_SHARE, unoffered_budget
from abreast.text import count, one_line


def begin(draft: Draft, record: UnitRecord) -> None:
    """The reviewer may spend the rest of the unit's share of the budget, or else what no unit holds."""
    state, left = draft.state, record.share_left
    if failure := state.over_budget:
        draft.block(record, replace(failure, resume_at="queued"))
        return
    if state.budget_left is None:
        record.allowance = None
    elif (free := unoffered_budget(state, but=record.label)) <= 0:
        why = "its reviewer can't start, since other agents hold all that is left of the budget"
        draft.block(record, Failure("budget", why, resume_at="queued", offer="abreast resume"))
        return
    else:
        share = min(left, free) if left and left >= SMALLEST_SHARE else free / _without_share(state)
        record.allowance = (record.usage.cost_usd or 0) + share
    draft.move(record, "reviewing", "has passed its gates, and is being reviewed")


def _without_share(state: RunState) -> int:
    """How many units in the queue need a reviewer, and have nothing left to pay one with."""
    queued = (r for r in state.units.values() if r.phase in IN_QUEUE and state.needs_review(r.label))
    return sum((record.share_left or 0) < SMALLEST_SHARE for record in queued)


def end(draft: Draft, record: UnitRecord, event: ev.Reviewed) -> None:
    record.review_usage = total_usage([record.review_usage, event.usage])
    if isinstance(review := event.review, Failure):
        draft.block(record, review)
    elif review is None:
        draft.enqueue(record)
    else:
        record.reviews += (review,)
        if review.severe:
            _reject(draft, record, review)
        else:
            found = count(len(review.findings), "lesser finding") if review.findings else "nothing"
            draft.enqueue(record, f"its reviewer found {found}")


def _reject(draft: Draft, record: UnitRecord, review: Review) -> None:
    first, more = review.severe[0], len(review.severe) - 1
    why = f"its reviewer found: {one_line(first.subject)}" + (f", and {more} more" if more else "")
    failure = Failure("rejected", why, details=tuple(line for each in review.severe for line in _lines(each)))
    update_attempt(record, failure=failure)
    can_fix = draft.state.plan.unit(record.label).prompt and not record.hold_if_red
    if can_fix and record.review_fixes < draft.state.plan.limits.fixes:
        record.failure, record.review_fixes = failure, record.review_fixes + 1
        draft.try_again(record, "fix", f"{why}; a fresh agent will try to fix that")
    else:
        draft.block(record, failure)


def _lines(finding: Finding) -> list[str]:
    """The detail keeps its spaces and line breaks, since it may quote code."""
    place = f" ({finding.path}{f':{finding.line}' if finding.line else ''})" if finding.path else ""
    detail = (f"  {line}" for line in (finding.detail or "").splitlines())
    return [one_line(f"{finding.severity}: {finding.subject}{place}", 1000), *detail]
