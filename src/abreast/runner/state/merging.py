"""The part of the state machine that acts on verdicts: it merges work, or sends it back."""

from msgspec.structs import replace

from abreast.runner.state import events as ev
from abreast.runner.state import reviewer
from abreast.runner.state.draft import Draft, InvalidTransition, update_attempt
from abreast.runner.state.records import IN_QUEUE, Failure, RepoRecord, UnitRecord, Unread, Verdict
from abreast.text import count, one_line


def reject(draft: Draft, record: UnitRecord, verdict: Verdict) -> None:
    assert verdict.failure
    plan, has_agent = draft.state.plan, draft.state.plan.unit(record.label).prompt
    record.failure = failure = replace(verdict.failure, why=one_line(verdict.failure.why, 1000))
    record.clashes_with = verdict.clashes_with
    unread = verdict.unread.get(record.label, Unread())
    update_attempt(record, failure=failure, checks=verdict.checks, unread=unread)
    # A conflict that siblings caused, where the plan expects one, spends no fix.
    is_expected = record.phase == "verifying" and plan.overlap in ("merge", "lock")
    if failure.rule.is_waivable or record.hold_if_red:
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


def pass_without_merging(draft: Draft, record: UnitRecord, verdict: Verdict) -> None:
    unread = verdict.unread.get(record.label, Unread())
    update_attempt(record, checks=verdict.checks, unread=unread)
    if draft.state.needs_review(record.label):
        reviewer.begin(draft, record)
    elif draft.state.plan.unit(record.label).candidate_of and not verdict.failure:
        record.merged_work = record.changeset.work if record.changeset.changed_count else None
        draft.finish(record, "passed alone")
    else:
        raise InvalidTransition(f"{record.label} must merge to be done")


def pass_in_place(draft: Draft, record: UnitRecord, verdict: Verdict) -> None:
    if not draft.state.plan.unit(record.label).in_place:
        raise InvalidTransition(f"{record.label} must merge to be done")
    update_attempt(record, checks=verdict.checks)
    draft.finish(record, "done")
    if verdict.excused:
        draft.warn(
            f"The gates of {record.label} pass but for {count(verdict.excused, 'test')} that failed already."
            " Another cause of failure can't be ruled out."
        )


def begin_merge(draft: Draft, repo: RepoRecord, event: ev.Passed) -> None:
    """Stored before the branch moves, so that recovery can tell a merge from someone else's commit."""
    repo.merging = event.merge
    for label in event.merge.commits:
        record = draft.unit(label, "verifying")
        if not draft.state.may_merge(label):
            raise InvalidTransition(f"{label} may not merge")
        checks, unread = event.checks.get(label, ()), event.unread.get(label, Unread())
        update_attempt(record, checks=checks, unread=unread)


def merge(draft: Draft, repo: RepoRecord) -> None:
    if not (pending := repo.merging):
        raise InvalidTransition(f"nothing has passed in {repo.repo}")
    writers = [label for label in pending.commits if draft.state.plan.unit(label).writes]
    repo.tip, repo.merging, repo.excused_failures = pending.commit, None, pending.excused_failures
    repo.rewound_from, repo.replaying = None, tuple(x for x in repo.replaying if x not in pending.commits)
    repo.merged = tuple(dict.fromkeys([*repo.merged, *writers]))
    for label, commit in pending.commits.items():
        record = draft.unit(label, "verifying")
        if commit:
            record.commits, record.merged_files = (*record.commits, commit), record.files
            record.merged_work, record.look_at = record.changeset.work, pending.look_at.get(label, ())
            if record.accepted:
                record.merged_despite = record.merged_despite | {commit: record.accepted}
        draft.finish(record, "merged" if commit else "done")


def refuse_merge(draft: Draft, repo: RepoRecord, cause: str) -> None:
    for label in repo.merging.commits if repo.merging else ():
        record = draft.unit(label, "verifying")
        why = f"it passed, but could not merge: {cause} Its work is on {record.changeset.branch}."
        draft.block(record, Failure("ref_refused", why, resume_at="queued"))
    repo.merging = None


def block_repo(draft: Draft, repo: RepoRecord, failure: Failure) -> None:
    repo.failure, repo.merging = failure, None
    draft.log("blocker", f"blocked ({failure.reason}): {failure.why}")
    for record in draft.state.units_in(repo.repo, *IN_QUEUE):
        draft.block_with_repo(draft.unit(record.label), failure)
