"""What keeps a run from going on, and the commands that the person is offered for that."""

from msgspec.structs import replace

from abreast import agents
from abreast.runner.report.model import RunBlocker
from abreast.runner.state.records import STUCK, Failure, RunState, UnitRecord


def blockers_of(state: RunState) -> list[RunBlocker]:
    blockers = [_blocker(None, repo.failure) for repo in state.repos.values() if repo.failure]
    shared = {blocker.reason for blocker in blockers}
    # The person is busy with those that they have opened, so the next step is another's.
    for record in sorted(state.units.values(), key=lambda record: record.is_taken_over):
        if record.phase not in STUCK or not (failure := record.failure) or state.has_ended(record.label):
            continue
        if failure.reason == "no_candidate":
            blockers += _for_candidates(state, record, failure, shared)
        elif failure.reason not in shared:
            blockers.append(
                blocker := _blocker(record.label, replace(failure, details=details_of(record, failure)))
            )
            blocker.question = question_of(record)
            if failure.reason == "blocker" and not state.plan.unit(record.label).prompt:
                # No agent would read an answer.
                blocker.command = f"abreast resume --retry {record.label}"
                blocker.commands = [blocker.command, f"abreast resume --skip {record.label}"]
            if failure.reason == "stopped":
                blocker.commands += _for_stopped(state, record)
    return blockers


def question_of(record: UnitRecord) -> str | None:
    is_asking = record.phase in STUCK and record.reason == "blocker"
    return record.blocker.claim if is_asking and record.blocker else None


def details_of(record: UnitRecord, failure: Failure) -> tuple[str, ...]:
    if failure.reason == "tests_changed" and record.review and record.review.test_changes:
        return (*failure.details, record.review.test_changes)
    return failure.details


def _for_candidates(
    state: RunState, record: UnitRecord, failure: Failure, shared: set[str]
) -> list[RunBlocker]:
    """Any one of them that gets through is enough, so what helps the first is offered too."""
    stuck = {c.label: c.failure for c in state.candidates_of(record.label) if c.failure and c.phase in STUCK}
    if stuck and all(each.reason in shared for each in stuck.values()):
        return []
    blocker = _blocker(record.label, failure)
    for label, each in stuck.items():
        if each.resume_at or each.rule.is_waivable or each.rule.command:
            theirs = _blocker(label, each)
            blocker.command, blocker.commands = theirs.command, [*theirs.commands, *blocker.commands]
            blocker.question = question_of(state.units[label])
            break
    return [blocker]


def _for_stopped(state: RunState, record: UnitRecord) -> list[str]:
    can_open = record.session and agents.has_hooks(state.plan.agents[record.session.agent])
    commands = {"resume --verify": record.attempts, "open": can_open, "resume --skip": True}
    return [f"abreast {command} {record.label}" for command, applies in commands.items() if applies]


def _blocker(label: str | None, failure: Failure) -> RunBlocker:
    commands = [command := _next_command(label, failure)]
    if failure.reason in ("tests_changed", "unread", "rejected", "unreviewed"):
        # The diff comes first, so that nobody accepts work without reading it.
        commands = [f"abreast diff {label}", command, f"abreast resume --accept {label}"]
    return RunBlocker(
        unit=label,
        reason=failure.reason,
        why=failure.why,
        log=failure.log,
        command=command,
        commands=commands,
        advice=failure.advice,
        details=failure.details,
    )


def _next_command(label: str | None, failure: Failure) -> str:
    if failure.offer:
        return failure.offer
    if label and not failure.resume_at:
        return (failure.rule.command or "abreast resume --retry {label}").format(label=label)
    return (failure.rule.is_external and failure.rule.command) or "abreast resume"
