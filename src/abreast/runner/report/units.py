"""What the report says of one unit."""

from abreast.plan.model import Unit
from abreast.runner.report.blockers import details_of, question_of
from abreast.runner.report.model import ContestReport, ReviewReport, Status, UnitReport
from abreast.runner.state.records import SETTLED, RunState, UnitRecord, Unread
from abreast.runner.state.waiting import Waits
from abreast.text import some


def unit_report(state: RunState, unit: Unit, record: UnitRecord, waits: Waits) -> UnitReport:
    failure = record.failure if record.phase in SETTLED else None
    usage, result = record.usage, record.whole_result
    return UnitReport(
        label=unit.label,
        repo=unit.repo,
        status=_status(state, record),
        reason=failure.reason if failure else None,
        summary=record.summary,
        branch=record.changeset.branch,
        attempts=len(record.attempts),
        cost_usd=usage.cost_usd,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        why=failure.why if failure else None,
        log=failure.log if failure else None,
        worktree=record.changeset.worktree,
        files_changed=record.files.count,
        has_answer=bool(result and result.answer),
        notes=_notes(unit, record),
        look_at=[*record.look_at, *_permitted(unit, record), *_accepted(record)],
        advice=failure.advice if failure else "",
        details=details_of(record, failure) if failure else (),
        unread=_unread(record).files,
        question=question_of(record),
        waits=waits.reason(record),
        interrupted=waits.was_interrupted(record),
        agent=unit.agent if unit.prompt and not state.is_undecided(unit.label) else None,
        review=_review(record),
        candidate_of=unit.candidate_of,
        contest=_contest(record),
    )


def changed_nothing(unit: Unit, record: UnitRecord) -> bool:
    """In its latest round, unless that was given up."""
    is_finished = record.phase == "done" and record.summaries
    return bool(is_finished and unit.writes and not record.changeset.changed_count)


def _status(state: RunState, record: UnitRecord) -> Status:
    match record.phase:
        case "done" | "failed" | "blocked" | "skipped" | "waiting" as phase:
            return phase
    return "running" if state.live and not state.is_parked(record.label) else "waiting"


def _review(record: UnitRecord) -> ReviewReport | None:
    if not (review := record.review):
        return None
    return ReviewReport(
        agent=review.agent,
        summary=review.summary,
        findings=review.findings,
        test_changes=review.test_changes,
        log=review.log,
    )


def _contest(record: UnitRecord) -> ContestReport | None:
    if not (contest := record.contest):
        return None
    return ContestReport(
        winner=contest.choice.winner,
        why=contest.choice.why,
        disputed=contest.choice.is_disputed,
        picked=contest.picked,
        trials=contest.comparison.trials,
        not_counted=contest.comparison.not_counted,
        notes=contest.comparison.notes,
    )


def _unread(record: UnitRecord) -> Unread:
    return next((attempt.unread for attempt in reversed(record.attempts) if not attempt.given_up), Unread())


def _notes(unit: Unit, record: UnitRecord) -> list[str]:
    notes, changeset = [], record.changeset
    if changed_nothing(unit, record):
        notes.append("It changed nothing.")
    if unit.in_place and changeset.changed_count:
        notes.append(f"It worked in place: its changes are in {unit.repo}, not committed.")
    if not unit.writes and record.phase == "done" and changeset.changed_count:
        notes.append(f"Its scratch files are on {changeset.branch}: {some(list(changeset.changed))}.")
    for ignored, place in ((changeset.ignored, changeset.worktree), (changeset.kept, changeset.kept_in)):
        if ignored:
            notes.append(f"It wrote ignored files, not committed but kept in {place}: {some(list(ignored))}.")
    if changeset.unsaved:
        notes.append(
            f"{some(list(changeset.unsaved))} could not be committed. That stays in {changeset.worktree}."
        )
    if record.phase == "done" and record.attempts and record.attempt.given_up:
        where = f" The revision is on {changeset.branch}, unmerged." if changeset.branch else ""
        notes.append(f"Its old version stays: the last revision was given up.{where}")
    if record.phase == "done" and (source := _unread(record).source):
        notes.append(f"No gate read {some(list(source), 5)}.")
    return notes + _accepted(record)


def _accepted(record: UnitRecord) -> list[str]:
    reasons = [reason for each in record.merged_despite.values() for reason in each]
    # Work in place has no commit, and version 0.1.0 stored only this.
    reasons += record.accepted if record.phase == "done" else ()
    return [f"Accepted by you despite {' and '.join(dict.fromkeys(reasons))}."] if reasons else []


def _permitted(unit: Unit, record: UnitRecord) -> list[str]:
    if not (unit.changes_tests and record.look_at):
        return []
    what = "tests and snapshots" if unit.changes_tests is True else some(list(unit.changes_tests), 5)
    return [f"Permitted in advance to change {what}."]
