"""Verifies a repository's waiting units together, and takes them apart only when that is red."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from abreast.git.command import GitError
from abreast.plan.model import Unit
from abreast.runner import merge, protect
from abreast.runner.checks.suites import suites_at
from abreast.runner.checks.verification import examine
from abreast.runner.checks.verifier import Verifier
from abreast.runner.engine import run_branch
from abreast.runner.state import transitions
from abreast.runner.state.records import Failure, PendingMerge

_WAYS_OUT = (
    "If a new worktree lacks something, add `setup` or `copy` (abreast resume --setup CMD)."
    " If the tests are red already, use a `junit` gate, or `proves`."
    " If the command is wrong: abreast resume --gate CMD."
)
_IF_MEANT = (
    "If those changes to tests are meant, give their units `changes_tests`: abreast resume --plan FILE."
)


def check_base(verifier: Verifier) -> None:
    """The gates must be green before any work joins: on the base, or on the result if they have changed."""
    run, repo = verifier.run, verifier.run.repo(verifier.repo)
    base, failure, excused = run.base(repo.repo).commit, None, 0
    for suite in suites_at(run, repo.repo, repo.tip) if run.plan.writers(repo.repo) else ():
        verdict = verifier.verify(repo.tip, suite, beside=None if repo.tip == base else base)
        found, excused = verdict.failure, verdict.excused
        has_run = not found or found.command in [gate.command for gate in suite.gates]
        failure = found if has_run else failure or found
        if has_run:
            break
    if failure and failure.reason != "flaky":
        where = "the run's result" if repo.merged else "the base"
        why = f"On {where}, before any new work, {failure.why}."
        advice = _WAYS_OUT if failure.reason == "gate" else _IF_MEANT
        block_repository(verifier, replace(failure, reason="base_red", why=why, advice=advice))
        return
    if failure:
        run.ledger.warn(f"A gate is flaky on the base: {failure.why}.")
    run.ledger.update_repo(repo.repo, checked=True, excused_failures=excused)
    protect.warm_up(Path(repo.repo), repo.tip)


def block_repository(verifier: Verifier, failure: Failure) -> None:
    with verifier.run.ledger.together():
        verifier.run.ledger.update_repo(verifier.repo, failure=failure)
        verifier.run.ledger.tell("blocker", f"blocked ({failure.reason}): {failure.why}")


def work_off(verifier: Verifier, units: Sequence[Unit]) -> None:
    """Each unit ends up merged or rejected, or back in the queue if it conflicts with another of these."""
    run = verifier.run
    tip = commit = run.repo(verifier.repo).tip
    commits: dict[str, str | None] = {}
    for unit in units:
        candidate = merge.on_top(run, verifier.room, unit, commit)
        if isinstance(candidate, str):
            commits[unit.label], commit = (candidate if candidate != commit else None), candidate
        elif commit == tip:
            transitions.reject(run, unit.label, candidate, through_siblings=candidate.reason == "conflict")
        else:
            run.ledger.update_unit(unit.label, phase="queued", action="")
    batch = [unit for unit in units if unit.label in commits]
    if not batch:
        return

    verdict = examine(verifier, commits, commit)
    checks, failure = verdict.checks, verdict.failure
    if failure and len(batch) > 1:
        run.ledger.tell("notice", f"{len(batch)} units are red together, so they are verified apart")
        work_off(verifier, batch[: len(batch) // 2])
        work_off(verifier, batch[len(batch) // 2 :])
        return
    with run.ledger.together():
        for unit in batch:
            transitions.note_checks(run, unit.label, checks)
        if failure:
            transitions.reject(run, batch[0].label, failure)
            return
        # The larger count first, so that a crash while merging can't make the result look better.
        excused = max(verdict.excused, run.repo(verifier.repo).excused_failures)
        run.ledger.update_repo(verifier.repo, excused_failures=excused)
    try:
        run_branch.publish(run, verifier.repo, PendingMerge(commit, commits))
        if verdict.excused != excused:
            run.ledger.update_repo(verifier.repo, excused_failures=verdict.excused)
    except GitError as error:
        for unit in batch:
            branch = run.ledger.unit(unit.label).branch
            why = f"it passed, but could not merge: {error.message} Its work is on {branch}."
            transitions.block(run, unit.label, Failure("ref_refused", why, resume_at="queued"))
