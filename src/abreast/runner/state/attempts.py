"""The part of the state machine that takes a unit through an attempt, up to the merge queue."""

from msgspec.structs import replace

from abreast.agents.result import Result
from abreast.runner.state import events as ev
from abreast.runner.state import merging
from abreast.runner.state.draft import Draft, InvalidTransition, update_attempt
from abreast.runner.state.reasons import RULES
from abreast.runner.state.records import (
    ACTIVE,
    IN_QUEUE,
    STUCK,
    Attempt,
    Failure,
    FollowUp,
    RunState,
    Session,
    UnitRecord,
    Verdict,
    printable_paths,
    total_usage,
)
from abreast.text import clock_time, one_line, some

_SHORTEST_SLEEP_MS, _LONGEST_SLEEP_MS = 5_000, 900_000


def start(draft: Draft, record: UnitRecord, share: float | None) -> None:
    if draft.state.plan.unit(record.label).prompt and (failure := draft.state.over_budget):
        draft.block(record, failure)
    else:
        record.allowance = None if share is None else (record.usage.cost_usd or 0) + share
        draft.move(record, "preparing")


def start_agent(draft: Draft, record: UnitRecord, event: ev.AgentStarted) -> None:
    folder = record.changeset.worktree or draft.state.plan.unit(record.label).repo
    place = "on a worker" if draft.state.plan.workers else f"in {folder}"
    text = f"{'started again' if record.attempts else 'started'} {place}"
    attempt = Attempt(kind=record.kind, folder=event.folder, started_at=event.at, owed=event.owed)
    record.attempts += (replace(attempt, session=event.session, guidance_seen=len(record.guidance)),)
    record.changeset = replace(record.changeset, port=event.port)
    record.accepted, record.waits_for, record.by_hand = (), (), False
    record.follow_up, record.hold_if_red = None, False
    draft.move(record, "working", text)


def note_progress(record: UnitRecord, event: ev.Progressed) -> None:
    record.action = one_line(event.action)
    update_attempt(record, usage=event.usage, session=_session(record, event.session))
    if not set(touched := printable_paths(event.touched)) <= set(changed := record.changeset.changed):
        record.changeset = replace(record.changeset, changed=printable_paths([*touched, *changed]))


def end_agent(draft: Draft, record: UnitRecord, event: ev.AgentEnded) -> None:
    if event.number != len(record.attempts):
        raise InvalidTransition(f"attempt {event.number} of {record.label} is not its latest")
    outcome, failure = event.outcome, event.halted
    if outcome.failure and not failure:
        is_external = RULES[outcome.failure].is_external or outcome.login_refused
        log = f"{record.attempt.folder}/output.log"
        failure = Failure(outcome.failure, outcome.detail, log, resume_at="waiting" if is_external else None)
    update_attempt(
        record,
        ended_at=event.at,
        usage=outcome.usage,
        result=outcome.result,
        denied=printable_paths(outcome.denied),
        failure=failure,
        session=None if outcome.session_lost else _session(record, outcome.session),
        ending="session_lost" if outcome.session_lost else "prose" if outcome.ended_in_prose else None,
        retry_at=round(outcome.retry_at * 1000) if outcome.retry_at else None,
    )
    draft.move(record, "saving")
    for warning in outcome.warnings:
        draft.warn(f"{record.label}: {warning}")
    for denied in outcome.denied[:5]:
        draft.log("notice", f"its agent's own permissions refused {denied}", record.label)


def _session(record: UnitRecord, known_as: str | None) -> Session | None:
    session = record.attempt.session
    return replace(session, id=known_as) if session and known_as else session


def take_branch(draft: Draft, record: UnitRecord, event: ev.BranchTaken) -> None:
    if event.changeset.work != record.changeset.work:
        record.accepted = ()
    attempt = Attempt(
        kind=record.kind,
        folder=event.folder,
        started_at=event.at,
        ended_at=event.at,
        result=Result("done", event.summary),
    )
    record.attempts = (*(replace(earlier, given_up=True) for earlier in record.attempts), attempt)
    record.changeset, record.failure, record.clashes_with = event.changeset, None, ()
    ref = draft.state.plan.unit(record.label).branch
    draft.move(record, "saving", f"takes {ref} at {event.changeset.work:.10}")


def save(draft: Draft, record: UnitRecord, event: ev.Saved) -> None:
    record.changeset, failure = event.changeset, record.failure
    # An agent starts with nothing accepted, so an edit to accepted work is the person's in any phase.
    if not event.is_edited or (record.has_unsaved_attempt and not record.accepted):
        return
    if record.phase == "done":
        where = record.changeset.branch
        draft.warn(f"The work of {record.label} changed after it was done. That is on {where}, unmerged.")
        return
    # What was decided about the earlier work does not hold for this.
    record.by_hand, record.accepted = True, ()
    if record.phase in IN_QUEUE:
        draft.move(record, "saving")
    elif record.phase in STUCK and failure and not failure.resume_at:
        record.failure = replace(failure, resume_at="saving")


def hold(draft: Draft, record: UnitRecord, failure: Failure) -> None:
    if record.phase in ("done", "skipped"):
        draft.warn(f"The work of {record.label} changed after it was {record.phase}: {failure.why}")
    elif not record.may_leave_unclear_work:
        draft.block(record, failure)
    elif record.reason != "unclear":
        draft.warn(f"{record.label}: {failure.why}")


def collect(draft: Draft, record: UnitRecord, event: ev.Collected) -> None:
    state, blocker = draft.state, record.blocker
    unit, failure = state.plan.unit(record.label), None if record.by_hand else record.attempt.failure
    if record.halt or (failure and failure.is_interruption):
        record.follow_up = "interruption"
    if record.halt or (failure and failure.reason == "stopped"):
        _continue(draft, record, "stopped; its work is saved")
    elif event.broken:
        why = f"{event.broken}. What could be saved is on {record.changeset.branch}."
        draft.block(record, Failure("wrecked", why))
    elif failure:
        _after_failure(draft, record, failure)
    elif not record.by_hand and _waits_for_lock(draft, record, event.lock):
        pass
    elif record.is_submitted:
        _submit(draft, record, event.failure)
    elif blocker and blocker.kind == "technical" and unit.prompt and _can_probe(state, record):
        draft.move(record, "probing", f"claims “{blocker.claim}”; a fresh agent tests that")
    else:
        _ask_person(draft, record)


def _after_failure(draft: Draft, record: UnitRecord, failure: Failure) -> None:
    """For a failure of the agent itself, before its work has been checked."""
    has_spent_share = record.share_left is not None and record.share_left <= 0 and not draft.state.over_budget
    if record.attempt.ending == "session_lost":
        _continue(draft, record, "its session could not be continued, so a fresh agent takes over")
    elif record.attempt.ending == "prose" and _may_ask_again(record, "result"):
        _continue(draft, record, "ended without a result; its agent is asked for one")
    elif failure.reason == "budget" and has_spent_share:
        _continue(draft, record, "has spent its share of the budget, and goes on with what is left")
    elif failure.reason == "usage_limit" and (sleep := _sleep_for(record, draft.state.plan.limits.wait)):
        wakes_at = (record.attempt.ended_at or 0) + sleep
        _continue(draft, record, f"met a usage limit or an overload, and sleeps until {clock_time(wakes_at)}")
        record.wakes_at, record.slept = wakes_at, record.slept + sleep
    else:
        draft.block(record, failure)


def _continue(draft: Draft, record: UnitRecord, text: str) -> None:
    """Starts another attempt at the same work, without spending a fix."""
    draft.try_again(record, "continue" if record.kind == "first" else record.kind, text)


def _may_ask_again(record: UnitRecord, missing: FollowUp) -> bool:
    """Whether its agent can be asked for what is missing. If so, this sets up that follow-up."""
    if not record.session or record.by_hand or missing in record.asked_again:
        return False
    record.follow_up, record.asked_again = missing, (*record.asked_again, missing)
    return True


def _sleep_for(record: UnitRecord, limit: float) -> int:
    """Milliseconds, or 0 if that would take too long. Without a reset time, each sleep doubles."""
    attempt, left = record.attempt, round(limit * 1000) - record.slept
    if attempt.retry_at and (until_reset := attempt.retry_at - (attempt.ended_at or 0)) > 0:
        return min(left, max(until_reset, _SHORTEST_SLEEP_MS)) if until_reset <= left else 0
    return max(0, min(left, max(_SHORTEST_SLEEP_MS, min(record.slept, _LONGEST_SLEEP_MS))))


def _waits_for_lock(draft: Draft, record: UnitRecord, lock: tuple[str, str] | None) -> bool:
    """Whether it met a lock, and there is a sibling to wait for or to start on top of."""
    state, unit = draft.state, draft.state.plan.unit(record.label)
    if lock:
        holders, why = [lock[1]], f"{lock[0]} was locked by {lock[1]}"
    elif record.blocker and record.blocker.kind == "lock":
        # An agent without hooks does not say whose lock it met.
        others = (u for u in state.plan.units if u.task_label != unit.task_label)
        siblings = (u.label for u in others if u.repo == unit.repo and u.writes)
        holders = [label for label in siblings if state.units[label].phase in ACTIVE]
        why = "it met a sibling's lock"
    else:
        return False
    has_moved = not unit.in_place and record.changeset.base != state.repos[unit.repo].tip
    if not (holders or has_moved) or record.lock_waits > len(state.units):
        return False
    record.failure, record.waits_for = Failure("lock", why), tuple(holders)
    record.lock_waits += 1
    draft.try_again(record, "lock", f"{why}; it starts again when that work has merged")
    return True


def _can_probe(state: RunState, record: UnitRecord) -> bool:
    """A unit gets one probe, which needs a git repository and money from the unit's share."""
    has_money = not state.over_budget and (record.share_left is None or record.share_left > 0)
    return not record.probed and state.plan.unit(record.label).repo in state.repos and has_money


def end_probe(draft: Draft, record: UnitRecord, event: ev.Probed) -> None:
    record.probe_usage, record.probed = total_usage([record.probe_usage, event.usage]), event.said is not None
    if event.refutation:
        record.failure = event.refutation
        draft.try_again(record, "refuted", f"the claim was refuted ({event.said}); it gets one more try")
    elif record.probed:
        draft.log("notice", f"the probe did not refute the claim: {event.said}", record.label)
        _ask_person(draft, record)


def _ask_person(draft: Draft, record: UnitRecord) -> None:
    assert record.blocker
    draft.block(record, Failure("blocker", f"{record.blocker.claim} ({record.blocker.kind})"))


def _submit(draft: Draft, record: UnitRecord, failure: Failure | None) -> None:
    unit, changeset = draft.state.plan.unit(record.label), record.changeset
    if failure and failure.reason == "no_evidence" and _may_ask_again(record, "evidence"):
        record.failure = failure
        update_attempt(record, failure=failure)
        _continue(draft, record, f"{failure.why}; its agent is asked for that")
    elif failure:
        merging.reject(draft, record, Verdict(failure=failure))
    elif unit.writes and not changeset.changed_count and (denied := record.attempt.denied):
        why = f"its agent's own permission rules refused its edits: {some(list(denied))}"
        draft.block(record, Failure("agent_error", why))
    elif unit.in_place:
        draft.move(record, "verifying", "is being verified")
    elif not ((unit.writes and changeset.changed_count) or unit.checks or unit.branch):
        draft.finish(record, "changed nothing" if unit.writes else "done")
    else:
        record.changeset = replace(changeset, unmarked_conflicts={})
        draft.enqueue(
            record, f"{'' if unit.branch or unit.best_of else 'finished, and '}waits to be verified"
        )
