"""Units whose work is a branch that was made elsewhere. They have no agent and no worktree."""

from pathlib import Path

from msgspec.structs import replace

from abreast.git import refs, trees, worktrees
from abreast.git.command import ask, git_bytes
from abreast.git.names import branch_first, full_name, resolve
from abreast.runner import merge
from abreast.runner.attempt.branch import remove_stale_lock
from abreast.runner.checks import static
from abreast.runner.checks.suites import suite_for
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state import branch_names
from abreast.runner.state import events as ev
from abreast.runner.state.records import Changeset, Failure, RunState, printable_paths
from abreast.text import count, one_line, some


def take(run: OwnedRun, label: str) -> None:
    """The commit goes on a branch of the run's own, so that the user's is never moved."""
    state, unit = run.state, run.plan.unit(label)
    repo, record, result = Path(unit.repo), state.units[label], state.repos[unit.repo]
    work = record.changeset.work or unit.branch_commit
    if record.kind == "retry":
        work = resolve(repo, unit.branch or "")
    if not work or not ask(repo, "merge-base", _base(state, label), work):
        why = "has no history in common with the base" if work else "no longer exists"
        advice = f"Restore it, or go on without it: abreast resume --skip {label}"
        run.record(ev.Blocked(label, Failure("wrecked", f"{unit.branch} {why}", advice=advice)))
        return
    below = _stacked_on(state, label, work)
    changeset = Changeset(
        branch=branch_names.of_unit(result.branch, label), work=work, stacked_on=tuple(below)
    )
    _move_own_branch(run, label, branch_names.of_unit(result.branch, label), work)
    if refs.is_ancestor(repo, work, _base(state, label)):
        summary = "is in the base already"
        run.record(ev.Warned(f"{unit.branch} is in the base already, so it had nothing to verify."))
    else:
        summary = _summary(state, label, work, below)
    folder = str(run.folder / "units" / label / str(len(record.attempts) + 1))
    run.record(ev.BranchTaken(label, merge.measured(repo, changeset, result.tip), summary, folder, run.now()))


def inspect(run: OwnedRun, label: str, onto: str) -> Failure | None:
    """The static checks. They wait until now, since its change depends on what has merged before it."""
    unit = run.plan.unit(label)
    run.record(ev.Saved(label, merge.measured(Path(unit.repo), run.state.units[label].changeset, onto)))
    return static.check_saved_work(run.plan, unit, run.state.units[label])


def fix_for_red_base(run: OwnedRun, repo: str) -> str | None:
    """The label of a branch that turns a red base green. It is still verified in full, like any other.

    Without one, or with agents to pay for, it is better to stop and say what the base lacks.
    """
    plan, path, base = run.plan, Path(repo), run.plan.base(repo).commit
    if run.state.repos[repo].tip != base or not all(unit.branch for unit in plan.writers(repo)):
        return None
    for unit in plan.writers(repo):
        # Its newest commit, since a retry may be taking that meanwhile.
        work = resolve(path, unit.branch or "") or unit.branch_commit
        if not (base and work and ask(path, "merge-base", base, work)):
            continue
        tree, conflicts = merge.merged(plan, path, merge.measured(path, Changeset(work=work), base), base)
        if not conflicts:
            commit, suite = trees.commit(path, tree, [base], "On a red base"), suite_for(plan, [unit])
            if not run.verifier(repo).run_gates(commit, suite, beside=base, rerun_if_red=False).failure:
                return unit.label
    return None


def with_advice(state: RunState, label: str, failure: Failure) -> Failure:
    """For the branch's author, since no agent will fix it."""
    unit, changeset = state.plan.unit(label), state.units[label].changeset
    repo, base, ref = Path(unit.repo), _base(state, label), unit.branch or ""
    fix = f"Commit a fix to {ref}."
    if failure.conflicts:
        if own := merge.merged(state.plan, repo, merge.measured(repo, changeset, base), base).conflicts:
            why = f"it conflicts with the base in {some(own)}"
            failure = replace(failure, why=why, conflicts=printable_paths(own))
        other = (state.plan.base(unit.repo).branch or base[:10]) if own else state.repos[unit.repo].branch
        fix = f"Merge {other} into {ref}, and resolve the conflict there."
    elif failure.rule.is_waivable:
        fix = f"If that is not meant, commit a fix to {ref}."
    elif failure.reason == "gate" and not refs.is_ancestor(repo, base, changeset.work or base):
        fix = f"It is behind the base, and was tested merged with that. {fix}"
    if (unit.branch_commit or "").startswith(ref):
        then = "That names one commit, so verify the fix in a new run."
    elif full_name(repo, branch_first(repo, ref)).startswith("refs/remotes/"):
        then = "After `git fetch`, --retry takes its newest commit."
    else:
        then = "--retry takes its newest commit."
    return replace(failure, advice=f"{failure.advice} {fix} {then}".strip())


def stack_warnings(state: RunState, label: str) -> list[ev.Warned]:
    """For a unit that has merged, and so brought in the commits of units below it that did not."""
    return [
        ev.Warned(
            f"{label} is stacked on {other}, so the result has the commits of both. They passed together."
        )
        for other in state.units[label].changeset.stacked_on
        if state.units[other].phase in ("failed", "blocked", "skipped")
    ]


def _base(state: RunState, label: str) -> str:
    return state.plan.base(state.plan.unit(label).repo).commit or ""


def _stacked_on(state: RunState, label: str, work: str) -> dict[str, str]:
    """The units whose commits `work` contains, each with the newest of those.

    Of two units at the same commit, the later in the plan is on top.
    """
    unit, found = state.plan.unit(label), dict[str, str]()
    new = set(trees.commits_between(Path(unit.repo), _base(state, label), work))
    for other in state.plan.units:
        record = state.units[other.label]
        if other.label == label:
            new.discard(work)
        elif other.repo == unit.repo:
            known = (other.branch_commit, record.changeset.work) if other.branch else record.commits
            if shared := [commit for commit in known if commit and commit in new]:
                found[other.label] = shared[-1]
    return found


def _summary(state: RunState, label: str, work: str, below: dict[str, str]) -> str:
    unit = state.plan.unit(label)
    span = (work, "--not", _base(state, label), *below.values(), "--")
    options = ("--no-merges", "--no-show-signature", "--encoding=UTF-8", "-z", "--format=%s")
    subjects = git_bytes(Path(unit.repo), "log", *options, *span).decode(errors="replace").split("\0")[:-1]
    if len(subjects) == 1 and (subject := one_line(subjects[0], 1000)):
        return subject
    commits = f"{count(len(subjects), 'commit')} of {unit.branch}"
    return f"{commits}, on top of {some(list(below))}" if below else commits


def _move_own_branch(run: OwnedRun, label: str, branch: str, work: str) -> None:
    repo = Path(run.plan.unit(label).repo)
    if (found := refs.tip(repo, branch)) == work:
        return
    if found:
        worktrees.require_not_checked_out(repo, branch)
    if found and found != run.state.units[label].changeset.work and not refs.is_ancestor(repo, found, work):
        aside = refs.set_aside(repo, branch, "kept", found)
        run.record(ev.Warned(f"Someone committed to {branch}. That is now on {aside}, unmerged."))
    remove_stale_lock(repo, branch)
    refs.move(repo, branch, to=work, expected=found)
