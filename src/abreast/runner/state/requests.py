"""The part of the state machine that carries out what a person asks for."""

from msgspec.structs import replace

from abreast.plan.model import Plan
from abreast.plan.waves import in_order
from abreast.runner.state import candidates
from abreast.runner.state import events as ev
from abreast.runner.state.draft import Draft, carry_review, update_attempt
from abreast.runner.state.records import (
    SETTLED,
    STUCK,
    TAKEN_OVER,
    WITH_AGENT,
    AttemptKind,
    Failure,
    Halt,
    RepoRecord,
    RunState,
    UnitRecord,
)
from abreast.text import one_line, some


def revise(draft: Draft, record: UnitRecord, feedback: str) -> None:
    record.guidance += (feedback,)
    _begin_round(record)
    first_paragraph = feedback.partition("\n\n")[0]
    draft.log("notice", f"to be revised: {one_line(first_paragraph)}", record.label)
    draft.try_again(record, "revise")


def _begin_round(record: UnitRecord) -> None:
    _reset_counters(record)
    record.kind, record.revised_at = "revise", len(record.attempts)
    record.by_hand, record.follow_up = False, None


def _reset_counters(record: UnitRecord) -> None:
    record.fixes_spent = record.review_fixes = record.lock_waits = record.slept = 0
    record.probed, record.asked_again, record.skipped_with = False, (), None


def add(draft: Draft, plan: Plan) -> None:
    labels = [unit.label for unit in plan.units if unit.label not in draft.state.units]
    old, draft.state.plan = draft.state.plan, plan
    draft.state.units |= {label: UnitRecord(label=label) for label in labels}
    draft.log("notice", f"added {some(labels, 8)}")
    for note in plan.notes:
        if note not in old.notes:
            draft.log("notice", note)
    for path in draft.state.repos:
        # With nothing to merge, the gates were not run on the base.
        if plan.writers(path) and not old.writers(path):
            draft.repo(path).checked = False


def halt(draft: Draft, record: UnitRecord, wanted: Halt) -> None:
    if wanted == "open" and record.phase == "done":
        _begin_round(record)
    record.halt = wanted
    for each in map(draft.unit, candidates.open_candidates(draft.state, record.label)):
        if wanted == "drop" or each.phase not in SETTLED:
            each.halt = "skip" if wanted == "drop" else wanted
    has_place = record.changeset.worktree or draft.state.plan.unit(record.label).in_place
    if wanted == "open" and not (has_place or is_at_work(draft.state, record)):
        draft.move(record, "preparing", "gets a worktree for you")


def pick(draft: Draft, record: UnitRecord, number: int) -> None:
    candidates.pick(draft, record, number)
    _unskip_dependants(draft, record.label)


def is_at_work(state: RunState, record: UnitRecord) -> bool:
    """Whether it has a thread of its own, which must end before a halt takes effect."""
    return record.phase in WITH_AGENT or (
        record.phase == "verifying" and state.plan.unit(record.label).in_place
    )


def carry_out_halt(draft: Draft, record: UnitRecord) -> None:
    wanted, record.halt, label = record.halt, None, record.label
    if wanted == "drop":
        record.failure, record.skipped_with = Failure("dropped", "dropped by you"), None
        draft.move(record, "skipped", "dropped by you")
        # One that changed nothing needs no rewind, but its gates still count while it is listed.
        for repo in [draft.repo(path) for path, repo in draft.state.repos.items() if label in repo.merged]:
            repo.merged = tuple(other for other in repo.merged if other != label)
    elif wanted == "skip" and record.phase != "done":
        _skip(draft, record)
        _skip_dependants(draft)
    elif record.phase not in STUCK and (wanted == "open" or record.phase != "done"):
        if wanted == "open":
            why, advice = TAKEN_OVER, "What you change in its conversation is verified when you leave."
        else:
            why, advice = (
                "stopped by you",
                f"If you finish it by hand, run `abreast resume --verify {label}`.",
            )
        draft.block(record, Failure("stopped", why, advice=advice if record.attempts else ""))
    elif wanted == "open":
        draft.log("notice", TAKEN_OVER, label)


def rewind(draft: Draft, repo: RepoRecord, event: ev.Rewound) -> None:
    """Each unit's changeset already holds the whole of its change that is undone."""
    repo.former_tips += (repo.tip,)
    repo.rewound_from, repo.tip, repo.checked = repo.tip, event.tip, False
    repo.replaying = tuple(dict.fromkeys([*repo.merged, *repo.replaying]))
    for label in event.built_on:
        draft.unit(label).hold_if_red = True
    for record in map(draft.unit, repo.merged):
        undone = [commit for commit in record.commits if commit in event.undone]
        # Of one that changed nothing, the changeset may now be a revision that is not to merge.
        if not undone and (record.commits or record.phase != "done" or record.attempt.given_up):
            continue
        if record.phase != "done":
            record.undone = tuple(undone)
        else:
            carry_review(record, to=record.changeset.work)
        record.commits = record.commits[: len(record.commits) - len(undone)]
        if not record.commits:
            repo.merged = tuple(label for label in repo.merged if label != record.label)
            record.look_at, record.revised_at, record.merged_work = (), 0, None
        if record.phase == "done" and record.label not in event.dropped:
            waived = (reason for commit in undone for reason in record.merged_despite.get(commit, ()))
            # It has passed its static checks once, and no agent is asked again.
            record.accepted, record.by_hand, record.hold_if_red = tuple(dict.fromkeys(waived)), True, True
            if paths := event.entangled.get(record.label):
                why = f"its revision builds on other units' lines in {some(list(paths))}"
                draft.block(record, Failure("conflict", why))
            else:
                draft.move(record, "queued", f"is verified again without {some(list(event.dropped))}")
        record.merged_despite = {
            c: reasons for c, reasons in record.merged_despite.items() if c not in undone
        }


def decide(draft: Draft, event: ev.Decided) -> None:
    checks_changed = event.plan and event.plan != draft.state.plan and _correct_plan(draft, event.plan)
    draft.run.keep_going |= event.keep_going
    for path in draft.state.repos:
        draft.repo(path).failure = None
    for record in map(draft.unit, event.skip):
        record.halt = "skip"
        if not is_at_work(draft.state, record):
            carry_out_halt(draft, record)
    decided = (unit for unit in draft.state.plan.units if draft.state.units[unit.label].contest)
    finished_candidates = {label for unit in decided for label in unit.candidates if label not in event.named}
    left_alone = {*event.untouched, *event.skip, *finished_candidates}
    for label in [label for label in draft.state.units if label not in left_alone]:
        record = draft.unit(label)
        record.wakes_at = None
        failure = record.failure if record.phase in (*STUCK, "skipped") else None
        if label in event.named:
            record.undone = ()
        if label in event.answers:
            record.guidance += (event.answers[label],)
            draft.log("notice", f"answered by you: {one_line(event.answers[label])}", label)
        if draft.state.plan.unit(label).branch and label in (*event.retry, *event.verify):
            _take_again(draft, record)
        elif label in event.verify:
            _verify(draft, record)
        elif failure and (label in event.answers or label in event.retry):
            _retry(draft, record, failure, is_answered=label in event.answers)
        elif label in event.answers and record.phase in ("saving", "probing"):
            _start_again(draft, record, "retry")
        elif record.phase == "skipped":
            pass
        elif failure and label in event.accept and failure.rule.is_waivable:
            record.accepted += (failure.reason,)
            _check_again(draft, record, "accepted by you")
        elif failure and failure.resume_at == "waiting":
            record.slept = 0
            _start_again(draft, record, "continue")
        elif record.phase == "queued" and checks_changed:
            _check_again(draft, record, "is checked again")
        elif failure and (failure.resume_at or (checks_changed and failure.rule.depends_on_plan)):
            _check_again(
                draft, record, "is checked with your edits" if record.by_hand else "is checked again"
            )
    _skip_dependants(draft)


def _correct_plan(draft: Draft, plan: Plan) -> bool:
    """Returns whether anything changed that work is judged by. What has merged is then verified again."""
    old, draft.state.plan = draft.state.plan, candidates.with_winners_agents(draft.state, plan)
    for unit in plan.units:
        has_new_copies = plan.settings(unit.repo).copy != old.settings(unit.repo).copy
        if has_new_copies or unit.setup != old.unit(unit.label).setup:
            record = draft.unit(unit.label)
            record.changeset = replace(record.changeset, is_set_up=False)
    if plan.check_settings == old.check_settings:
        return False
    for path in draft.state.repos:
        draft.repo(path).checked = False
    return True


def _take_again(draft: Draft, record: UnitRecord) -> None:
    """Whatever was wrong with a branch, its author may have added to it since."""
    record.kind, record.postponed, record.skipped_with = "retry", None, None
    draft.move(record, "waiting")
    _unskip_dependants(draft, record.label)


def _verify(draft: Draft, record: UnitRecord) -> None:
    record.by_hand, record.hold_if_red, record.follow_up, record.skipped_with = True, True, None, None
    draft.move(record, "saving", "is checked as you left it")
    _unskip_dependants(draft, record.label)


def _retry(draft: Draft, record: UnitRecord, failure: Failure, *, is_answered: bool) -> None:
    _reset_counters(record)
    if is_answered and failure.reason == "blocker":
        record.follow_up = "answer"
    is_outside_cause = failure.resume_at in ("saving", "queued") and not record.by_hand
    if (failure.rule.retry == "verify" or is_outside_cause) and not is_answered:
        _check_again(draft, record, "is checked again")
    elif draft.state.plan.unit(record.label).run:
        _give_up_round(record)
        _start_again(draft, record, "retry")
    else:
        _start_again(draft, record, "fix" if failure.rule.retry == "fix" else "retry")
    _unskip_dependants(draft, record.label)


def _start_again(draft: Draft, record: UnitRecord, kind: AttemptKind) -> None:
    record.waits_for = ()
    if record.phase == "blocked" and record.postponed:
        record.failure, record.postponed, kind = record.postponed, None, record.kind
    # A revision that never got its agent is still that revision.
    draft.try_again(record, kind if record.round else record.kind)


def _check_again(draft: Draft, record: UnitRecord, text: str) -> None:
    """Sends its saved work through all checks again, with no new attempt."""
    if not (record.round or (record.by_hand and record.attempts)):
        _start_again(draft, record, "continue")
        return
    if record.result and record.result.status == "done":
        update_attempt(record, failure=None)
    record.follow_up = None
    draft.move(record, "saving", text)


def _skip(draft: Draft, record: UnitRecord, need: str | None = None) -> None:
    unit = draft.state.plan.unit(record.label)
    if (record.commits or record.revised_at) and not (unit.in_place and unit.writes):
        # Only its revision goes. An in-place unit has no earlier version to go back to.
        _give_up_round(record)
        record.failure, record.accepted = None, ()
        draft.move(record, "done", "its revision is given up")
        return
    why = f"needs {need}, which was skipped" if need else "skipped by you"
    record.failure = Failure("skipped", why, record.failure.log if record.failure else None)
    record.skipped_with = need
    draft.move(record, "skipped", why)


def _skip_dependants(draft: Draft) -> None:
    """After all decisions, since a corrected plan may also leave one waiting for a skipped unit."""
    state = draft.state
    for unit in in_order(state.plan.units):
        skipped = [need for need in state.unmet_needs(unit.label) if state.units[need].phase == "skipped"]
        if skipped and state.units[unit.label].phase in ("waiting", "queued"):
            _skip(draft, draft.unit(unit.label), skipped[0])


def _unskip_dependants(draft: Draft, label: str) -> None:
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
