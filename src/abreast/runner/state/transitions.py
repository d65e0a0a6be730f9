"""The state machine: what each event does to a run. It is pure, and nothing else changes a record."""

import dataclasses
from copy import copy
from typing import NamedTuple, assert_never

from msgspec.structs import replace

from abreast.plan.model import Plan
from abreast.plan.waves import in_order
from abreast.runner.state import events as ev
from abreast.runner.state.reasons import RULES
from abreast.runner.state.records import (
    ACTIVE,
    IN_QUEUE,
    STUCK,
    Attempt,
    AttemptKind,
    Failure,
    Phase,
    RepoRecord,
    RunState,
    UnitRecord,
    Unread,
    Verdict,
    first_names,
    total,
)
from abreast.text import count, one_line, some

_WITH_CAUSE: tuple[AttemptKind, ...] = ("fix", "conflict", "lock", "refuted")
"""Attempts that are told what went wrong, and that may start on top of other work because of it."""


class News(NamedTuple):
    """An entry in the run's log of events, which the views follow."""

    actor: str
    type: str
    payload: dict[str, object]


class OutOfTurn(Exception):
    """The event can't happen in this state. Nothing has changed."""


def transition(state: RunState, event: ev.Event) -> tuple[RunState, list[News]]:
    """The state after the event. Records that it leaves alone are shared with `state`."""
    draft = _Draft(state)
    match event:
        case ev.Started():
            _start(draft, draft.unit(event.label, "waiting"), event.share)
        case ev.AgentStarted():
            _start_agent(draft, draft.unit(event.label, "preparing"), event)
        case ev.Progressed():
            _note_progress(draft.unit(event.label, "working"), event)
        case ev.AgentEnded():
            _end_agent(draft, draft.unit(event.label, "working"), event)
        case ev.Saved():
            _save(draft, draft.unit(event.label), event)
        case ev.Held():
            _hold(draft, draft.unit(event.label), event.failure)
        case ev.Collected():
            _collect(draft, draft.unit(event.label, "saving"), event)
        case ev.Probed():
            _end_probe(draft, draft.unit(event.label, "probing"), event)
        case ev.Blocked():
            draft.block(draft.unit(event.label, *ACTIVE, "blocked"), event.failure)
        case ev.BaseChecked():
            repo = draft.repo(event.repo)
            repo.checked, repo.excused_failures = True, event.excused_failures
            repo.copies = event.copies
            if event.copies:
                names = some(list(event.copies), 20)
                draft.warn(f"The base needs ignored files of {repo.repo}, so worktrees get copies: {names}.")
        case ev.RepoBlocked():
            _block_repo(draft, draft.repo(event.repo), event.failure)
        case ev.BatchTaken():
            for label in event.labels:
                draft.move(draft.unit(label, "queued"), "verifying", "is being verified")
        case ev.CheckStarted():
            for record in state.units_in(event.repo, "verifying"):
                draft.unit(record.label).action = one_line(event.command)
        case ev.Requeued():
            draft.move(draft.unit(event.label, "verifying"), "queued")
        case ev.Rejected():
            _reject(draft, draft.unit(event.label, "verifying"), event.verdict)
        case ev.PassedInPlace():
            _pass_in_place(draft, draft.unit(event.label, "verifying"), event.verdict)
        case ev.Passed():
            draft.repo(event.repo).merging = event.merge
            for label in event.merge.commits:
                record = draft.unit(label, "verifying")
                checks, unread = event.checks.get(label, ()), event.unread.get(label, Unread())
                _amend(record, replace(record.attempt, checks=checks, unread=unread))
        case ev.Merged():
            _merge(draft, draft.repo(event.repo))
        case ev.MergeRefused():
            _refuse_merge(draft, draft.repo(event.repo), event.cause)
        case ev.ScratchWorktree():
            repo = draft.repo(event.repo)
            others = tuple(path for path in repo.scratch if path != event.path)
            repo.scratch = (*others, event.path) if event.exists else others
        case ev.Decided():
            _decide(draft, event)
        case ev.Revised():
            _revise(draft, draft.unit(event.label, "done"), event.feedback)
        case ev.Landed():
            repo = draft.repo(event.repo)
            repo.landed, repo.landed_on = repo.tip, event.branch
            draft.tell("notice", f"landed: {event.branch} is at {event.commit[:10]} in {repo.repo}")
        case ev.BranchDeleted():
            record = draft.unit(event.label, "done")
            record.merged_work = record.commits[-1]
            record.candidate = replace(record.candidate, base=event.parent, work=record.merged_work)
        case ev.Told():
            draft.tell(event.type, event.text, event.label)
        case ev.Warned():
            draft.warn(event.text)
        case ev.Alerted():
            latest = {f"{event.label} {event.kind}": one_line(f"{event.label}: {event.text}", 500)}
            draft.run.alerts, draft.run.alerts_seen = draft.run.alerts | latest, event.id
            draft.tell("alert", event.text, event.label, kind=event.kind)
        case ev.Judged():
            draft.run.judgement = event.judgement
        case ev.Resumed():
            draft.run.ended_at, draft.run.interrupted = None, False
            draft.tell("run_resumed", f"run {state.run.id} goes on")
            for path in state.repos:
                draft.repo(path).failure = None
        case ev.Recovered():
            _recover(draft)
        case ev.Ended():
            draft.run.ended_at, draft.run.interrupted = event.at, event.interrupted
            draft.tell("run_ended", "stopped" if event.interrupted else "")
        case _:
            assert_never(event)
    return draft.state, draft.news


class _Draft:
    """The next state. It copies a record when that is first asked for, so the old state stays as it was."""

    def __init__(self, before: RunState) -> None:
        self._before, self.run = before, copy(before.run)
        self.state = dataclasses.replace(before, run=self.run, repos={**before.repos}, units={**before.units})
        self.news: list[News] = []

    def unit(self, label: str, *expected: Phase) -> UnitRecord:
        record = self.state.units[label]
        if expected and record.phase not in expected:
            raise OutOfTurn(f"{label} is {record.phase}, not {' or '.join(expected)}")
        if record is self._before.units[label]:
            self.state.units[label] = copy(record)
        return self.state.units[label]

    def repo(self, path: str) -> RepoRecord:
        if self.state.repos[path] is self._before.repos[path]:
            self.state.repos[path] = copy(self.state.repos[path])
        return self.state.repos[path]

    def move(self, record: UnitRecord, phase: Phase, text: str = "") -> None:
        """The one place where a phase changes. `text` is the line that a person sees."""
        if phase != record.phase:
            record.phase, record.action = phase, ""
            self.tell("phase", text, record.label, phase=phase, errand=record.kind)

    def finish(self, record: UnitRecord, text: str) -> None:
        record.failure, record.clashes_with = None, ()
        self.move(record, "done", text + (f": {result.summary}" if (result := record.whole_result) else ""))

    def block(self, record: UnitRecord, failure: Failure) -> None:
        is_put_off = failure.resume_at == "waiting" and record.kind in _WITH_CAUSE
        record.postponed = record.failure if is_put_off else None
        record.failure = replace(failure, why=one_line(failure.why, 1000))
        self.move(record, "blocked", f"blocked ({failure.reason}): {record.failure.why}")

    def try_again(self, record: UnitRecord, kind: AttemptKind, text: str = "") -> None:
        record.kind = kind if record.attempts else "first"
        self.move(record, "waiting", text)

    def tell(self, type: str, text: str, actor: str = "", **details: object) -> None:
        self.news.append(News(actor, type, {"text": one_line(text, 2000), **details}))

    def warn(self, text: str) -> None:
        if (text := one_line(text, 2000)) not in self.run.warnings:
            self.run.warnings += (text,)
            self.tell("warning", text)


def _amend(record: UnitRecord, latest: Attempt) -> None:
    record.attempts = (*record.attempts[:-1], latest)


# An attempt.


def _start(draft: _Draft, record: UnitRecord, share: float | None) -> None:
    if draft.state.plan.unit(record.label).prompt and (failure := draft.state.over_budget):
        draft.block(record, failure)
    else:
        record.allowance = None if share is None else (record.usage.cost_usd or 0) + share
        draft.move(record, "preparing")


def _start_agent(draft: _Draft, record: UnitRecord, event: ev.AgentStarted) -> None:
    folder = record.candidate.worktree or draft.state.plan.unit(record.label).repo
    text = f"{'started again' if record.attempts else 'started'} in {folder}"
    record.attempts += (Attempt(kind=record.kind, folder=event.folder, started_at=event.at, owed=event.owed),)
    record.candidate = replace(record.candidate, port=event.port)
    record.accepted, record.waits_for, record.by_hand = (), (), False
    draft.move(record, "working", text)


def _note_progress(record: UnitRecord, event: ev.Progressed) -> None:
    record.action = one_line(event.action)
    _amend(record, replace(record.attempt, usage=event.usage))
    if not set(touched := first_names(event.touched)) <= set(changed := record.candidate.changed):
        record.candidate = replace(record.candidate, changed=first_names([*touched, *changed]))


def _end_agent(draft: _Draft, record: UnitRecord, event: ev.AgentEnded) -> None:
    if event.number != len(record.attempts):
        raise OutOfTurn(f"attempt {event.number} of {record.label} is not its latest")
    outcome, failure = event.outcome, event.halted
    if outcome.failure and not failure:
        is_outside = RULES[outcome.failure].is_outside or outcome.login_refused
        log = f"{record.attempt.folder}/output.log"
        failure = Failure(outcome.failure, outcome.detail, log, resume_at="waiting" if is_outside else None)
    ended = replace(record.attempt, ended_at=event.at, usage=outcome.usage, result=outcome.result)
    _amend(record, replace(ended, denied=first_names(outcome.denied), failure=failure))
    draft.move(record, "saving")
    for warning in outcome.warnings:
        draft.warn(f"{record.label}: {warning}")
    for denied in outcome.denied[:5]:
        draft.tell("notice", f"its agent's own permissions refused {denied}", record.label)


def _save(draft: _Draft, record: UnitRecord, event: ev.Saved) -> None:
    record.candidate, failure = event.candidate, record.failure
    if not event.is_edited or record.has_unsaved_attempt:
        return
    if record.phase == "done":
        where = record.candidate.branch
        draft.warn(f"The work of {record.label} changed after it was done. That is on {where}, unmerged.")
        return
    # What was decided about the earlier work does not hold for this.
    record.by_hand, record.accepted = True, ()
    if record.phase in IN_QUEUE:
        draft.move(record, "saving")
    elif record.phase in STUCK and failure and not failure.resume_at:
        record.failure = replace(failure, resume_at="saving")


def _hold(draft: _Draft, record: UnitRecord, failure: Failure) -> None:
    if record.phase in ("done", "skipped"):
        draft.warn(f"The work of {record.label} changed after it was {record.phase}: {failure.why}")
    elif not record.may_leave_unclear_work:
        draft.block(record, failure)
    elif record.reason == "skipped":
        draft.warn(f"{record.label}: {failure.why}")


def _collect(draft: _Draft, record: UnitRecord, event: ev.Collected) -> None:
    state, blocker = draft.state, record.blocker
    unit, failure = state.plan.unit(record.label), None if record.by_hand else record.attempt.failure
    go_on_as = "continue" if record.kind == "first" else record.kind
    has_spent_share = record.share_left is not None and record.share_left <= 0 and not state.over_budget
    if failure and failure.reason == "stopped":
        draft.try_again(record, go_on_as, "stopped; its work is saved")
    elif event.broken:
        why = f"{event.broken}. What could be saved is on {record.candidate.branch}."
        draft.block(record, Failure("wrecked", why))
    elif failure and failure.reason == "budget" and has_spent_share:
        draft.try_again(record, go_on_as, "has spent its share of the budget, and goes on with what is left")
    elif failure:
        draft.block(record, failure)
    elif not record.by_hand and _waits_for_lock(draft, record, event.lock):
        pass
    elif record.is_submitted:
        _submit(draft, record, event.failure)
    elif blocker and blocker.kind == "technical" and unit.prompt and _can_probe(state, record):
        draft.move(record, "probing", f"claims “{blocker.claim}”; a fresh agent tests that")
    else:
        _ask_person(draft, record)


def _waits_for_lock(draft: _Draft, record: UnitRecord, lock: tuple[str, str] | None) -> bool:
    """Whether it met a lock, and there is a sibling to wait for or to start on top of."""
    state, unit = draft.state, draft.state.plan.unit(record.label)
    if lock:
        holders, why = [lock[1]], f"{lock[0]} was locked by {lock[1]}"
    elif record.blocker and record.blocker.kind == "lock":
        # An agent without hooks does not say whose lock it met.
        siblings = (u.label for u in state.plan.units if u.repo == unit.repo and u.writes and u != unit)
        holders = [label for label in siblings if state.units[label].phase in ACTIVE]
        why = "it met a sibling's lock"
    else:
        return False
    has_moved = not unit.in_place and record.candidate.base != state.repos[unit.repo].tip
    if not (holders or has_moved) or record.lock_waits > len(state.units):
        return False
    record.failure, record.waits_for = Failure("lock", why), tuple(holders)
    record.lock_waits += 1
    draft.try_again(record, "lock", f"{why}; it starts again when that work has merged")
    return True


def _can_probe(state: RunState, record: UnitRecord) -> bool:
    """Once, in a worktree of its own, out of the unit's share of the budget."""
    has_money = not state.over_budget and (record.share_left is None or record.share_left > 0)
    return not record.probed and state.plan.unit(record.label).repo in state.repos and has_money


def _end_probe(draft: _Draft, record: UnitRecord, event: ev.Probed) -> None:
    record.probe_usage, record.probed = total([record.probe_usage, event.usage]), event.said is not None
    if event.refutation:
        record.failure = event.refutation
        draft.try_again(record, "refuted", f"the claim was refuted ({event.said}); it gets one more try")
    elif record.probed:
        draft.tell("notice", f"the probe did not refute the claim: {event.said}", record.label)
        _ask_person(draft, record)


def _ask_person(draft: _Draft, record: UnitRecord) -> None:
    assert record.blocker
    draft.block(record, Failure("blocker", f"{record.blocker.claim} ({record.blocker.kind})"))


def _submit(draft: _Draft, record: UnitRecord, failure: Failure | None) -> None:
    unit, candidate = draft.state.plan.unit(record.label), record.candidate
    if failure:
        _reject(draft, record, Verdict(failure=failure))
    elif unit.writes and not candidate.changed_count and (denied := record.attempt.denied):
        why = f"its agent's own permission rules refused its edits: {some(list(denied))}"
        draft.block(record, Failure("agent_error", why))
    elif unit.in_place:
        draft.move(record, "verifying", "is being verified")
    elif not ((unit.writes and candidate.changed_count) or unit.gates or unit.proves):
        draft.finish(record, "changed nothing" if unit.writes else "done")
    elif failure := draft.state.repos[unit.repo].failure:
        draft.block(record, Failure(failure.reason, failure.why, failure.log, resume_at="queued"))
    else:
        record.candidate = replace(candidate, unmarked_conflicts={})
        draft.move(record, "queued", "finished, and waits to be verified")


# Verifying and merging.


def _reject(draft: _Draft, record: UnitRecord, verdict: Verdict) -> None:
    assert verdict.failure
    plan, has_agent = draft.state.plan, draft.state.plan.unit(record.label).prompt
    record.failure = failure = replace(verdict.failure, why=one_line(verdict.failure.why, 1000))
    record.clashes_with = verdict.clashes_with
    unread = verdict.unread.get(record.label, Unread())
    _amend(record, replace(record.attempt, failure=failure, checks=verdict.checks, unread=unread))
    # A conflict that siblings caused, where the plan expects one, spends no fix.
    is_expected = record.phase == "verifying" and plan.overlap in ("merge", "lock")
    if failure.rule.is_waivable:
        draft.block(record, failure)
    elif has_agent and failure.reason == "conflict" and is_expected:
        draft.try_again(record, "conflict", f"{failure.why}; a fresh agent will resolve that")
    elif has_agent and record.fixes_spent < plan.limits.fixes:
        record.fixes_spent += 1
        draft.try_again(
            record, "fix", f"{failure.why} ({failure.reason}); a fresh agent will try to fix that"
        )
    else:
        draft.move(record, "failed", f"failed ({failure.reason}): {failure.why}")


def _pass_in_place(draft: _Draft, record: UnitRecord, verdict: Verdict) -> None:
    if not draft.state.plan.unit(record.label).in_place:
        raise OutOfTurn(f"{record.label} must merge to be done")
    _amend(record, replace(record.attempt, checks=verdict.checks))
    draft.finish(record, "done")
    if verdict.excused:
        draft.warn(
            f"The gates of {record.label} pass but for {count(verdict.excused, 'test')} that failed already."
            " Another cause of failure can't be ruled out."
        )


def _merge(draft: _Draft, repo: RepoRecord) -> None:
    if not (pending := repo.merging):
        raise OutOfTurn(f"nothing has passed in {repo.repo}")
    writers = [label for label in pending.commits if draft.state.plan.unit(label).writes]
    repo.tip, repo.merging, repo.excused_failures = pending.commit, None, pending.excused_failures
    repo.merged = tuple(dict.fromkeys([*repo.merged, *writers]))
    for label, commit in pending.commits.items():
        record = draft.unit(label, "verifying")
        if commit:
            record.commits += (commit,)
            record.merged_work, record.look_at = record.candidate.work, pending.look_at.get(label, ())
            if record.accepted:
                record.merged_despite = record.merged_despite | {commit: record.accepted}
        draft.finish(record, "merged" if commit else "done")


def _refuse_merge(draft: _Draft, repo: RepoRecord, cause: str) -> None:
    for label in repo.merging.commits if repo.merging else ():
        record = draft.unit(label, "verifying")
        why = f"it passed, but could not merge: {cause} Its work is on {record.candidate.branch}."
        draft.block(record, Failure("ref_refused", why, resume_at="queued"))
    repo.merging = None


def _block_repo(draft: _Draft, repo: RepoRecord, failure: Failure) -> None:
    repo.failure, repo.merging = failure, None
    draft.tell("blocker", f"blocked ({failure.reason}): {failure.why}")
    theirs = Failure(failure.reason, failure.why, failure.log, resume_at="queued")
    for record in draft.state.units_in(repo.repo, *IN_QUEUE):
        draft.block(draft.unit(record.label), theirs)


def _recover(draft: _Draft) -> None:
    for path in draft.state.repos:
        draft.repo(path).merging = None
    for unit in draft.state.plan.units:
        if (phase := draft.state.units[unit.label].phase) == "preparing":
            draft.move(draft.unit(unit.label), "waiting")
        elif phase == "verifying":
            draft.move(draft.unit(unit.label), "saving" if unit.in_place else "queued")


# The person.


def _revise(draft: _Draft, record: UnitRecord, feedback: str) -> None:
    record.guidance += (feedback,)
    record.fixes_spent, record.probed, record.revised_at = 0, False, len(record.attempts)
    record.by_hand = False
    draft.try_again(record, "revise")


def _decide(draft: _Draft, event: ev.Decided) -> None:
    has_new_standards = event.plan and event.plan != draft.state.plan and _correct_plan(draft, event.plan)
    draft.run.keep_going |= event.keep_going
    for label in event.skip:
        _skip(draft, draft.unit(label))
    for label in draft.state.units:
        record = draft.unit(label)
        failure = record.failure if record.phase in (*STUCK, "skipped") else None
        if label in event.answers:
            record.guidance += (event.answers[label],)
        if failure and (label in event.answers or label in event.retry):
            _retry(draft, record, failure, is_answered=label in event.answers)
        elif label in event.answers and record.phase in ("saving", "probing"):
            _start_again(draft, record, "retry")
        elif record.phase == "skipped":
            pass
        elif failure and label in event.accept and failure.rule.is_waivable:
            record.accepted += (failure.reason,)
            _check_again(draft, record, "accepted by you")
        elif failure and failure.resume_at == "waiting":
            _start_again(draft, record, "continue")
        elif record.phase == "queued" and has_new_standards:
            _check_again(draft, record, "is checked again")
        elif failure and (failure.resume_at or (has_new_standards and failure.rule.depends_on_plan)):
            _check_again(draft, record, "takes up your edits" if record.by_hand else "is checked again")
    _skip_dependants(draft)


def _correct_plan(draft: _Draft, plan: Plan) -> bool:
    """Returns whether anything changed that work is judged by. What has merged is then verified again."""
    old, draft.state.plan = draft.state.plan, plan
    for unit in plan.units:
        if unit.setup != old.unit(unit.label).setup or plan.copy != old.copy:
            record = draft.unit(unit.label)
            record.candidate = replace(record.candidate, is_set_up=False)
    if plan.standards == old.standards:
        return False
    for path in draft.state.repos:
        draft.repo(path).checked = False
    return True


def _retry(draft: _Draft, record: UnitRecord, failure: Failure, *, is_answered: bool) -> None:
    record.fixes_spent, record.lock_waits, record.probed, record.skipped_with = 0, 0, False, None
    is_outside_cause = failure.resume_at in ("saving", "queued") and not record.by_hand
    if (failure.rule.retry == "verify" or is_outside_cause) and not is_answered:
        _check_again(draft, record, "is checked again")
    elif draft.state.plan.unit(record.label).run:
        _give_up_round(record)
        _start_again(draft, record, "retry")
    else:
        _start_again(draft, record, "fix" if failure.rule.retry == "fix" else "retry")
    _unskip_dependants(draft, record.label)


def _start_again(draft: _Draft, record: UnitRecord, kind: AttemptKind) -> None:
    record.waits_for = ()
    if record.phase == "blocked" and record.postponed:
        record.failure, record.postponed, kind = record.postponed, None, record.kind
    # A revision that never got its agent is still that revision.
    draft.try_again(record, kind if record.round else record.kind)


def _check_again(draft: _Draft, record: UnitRecord, text: str) -> None:
    """Through every check from the first, with no new attempt."""
    if not record.round:
        _start_again(draft, record, "continue")
        return
    if record.result and record.result.status == "done":
        _amend(record, replace(record.attempt, failure=None))
    draft.move(record, "saving", text)


def _skip(draft: _Draft, record: UnitRecord, need: str | None = None) -> None:
    unit = draft.state.plan.unit(record.label)
    if (record.commits or record.revised_at) and not (unit.in_place and unit.writes):
        # Only its revision is given up. What had merged stays, but in place no old version does.
        _give_up_round(record)
        record.failure, record.accepted = None, ()
        draft.move(record, "done", "its revision is given up")
        return
    why = f"needs {need}, which was skipped" if need else "skipped by you"
    record.failure = Failure("skipped", why, record.failure.log if record.failure else None)
    record.skipped_with = need
    draft.move(record, "skipped", why)


def _skip_dependants(draft: _Draft) -> None:
    """After all decisions, since a corrected plan or a resume may also leave one waiting in vain."""
    state = draft.state
    for unit in in_order(state.plan.units):
        skipped = [need for need in state.lacking(unit.label) if state.units[need].phase == "skipped"]
        if skipped and state.units[unit.label].phase == "waiting":
            _skip(draft, draft.unit(unit.label), skipped[0])


def _unskip_dependants(draft: _Draft, label: str) -> None:
    units = draft.state.units
    for other in draft.state.plan.units:
        is_free = label in other.needs and all(units[need].phase != "skipped" for need in other.needs)
        if is_free and units[other.label].skipped_with:
            record = draft.unit(other.label, "skipped")
            record.failure = record.skipped_with = None
            draft.move(record, "waiting")
            _unskip_dependants(draft, other.label)


def _give_up_round(record: UnitRecord) -> None:
    given_up = (replace(attempt, given_up=True) for attempt in record.round)
    record.attempts = (*record.attempts[: record.revised_at], *given_up)
