"""Removes what finished runs have left, but never work that is nowhere else."""

from pathlib import Path

from msgspec import Struct, field

from abreast.errors import AbreastError
from abreast.git import refs, worktrees
from abreast.git.command import git
from abreast.runner import landed, publishing
from abreast.runner.commands import upstream
from abreast.runner.commands.stop import stop
from abreast.runner.engine import recovery
from abreast.runner.engine.owner import OwnedRun, RunIsLive, owning
from abreast.runner.state import runs
from abreast.runner.state.events import BranchDeleted, Landed
from abreast.runner.state.records import RepoRecord, RunState, UnitRecord
from abreast.store import open_store
from abreast.text import some


class Cleaned(Struct):
    worktrees: list[str] = field(default_factory=list)
    """Those that were removed."""
    branches: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """What was left, and why: a sentence each."""


def clean() -> Cleaned:
    """For every run of the repository around the current folder."""
    cleaned = Cleaned()
    for link in runs.links():
        with open_store(link.store) as store:
            try:
                if not _has_leftovers(state := runs.load(store, link.run_id)):
                    continue
                if not state.live:
                    stop(store, link.run_id)
                with owning(store, link.run_id) as run:
                    _clean_run(run, cleaned)
            except RunIsLive:
                cleaned.kept.append(f"Run {link.run_id} is still going.")
            except AbreastError as error:
                cleaned.kept.append(error.message)
    return cleaned


def _has_leftovers(state: RunState) -> bool:
    return any(unit.changeset.worktree for unit in state.units.values()) or any(
        repo.scratch or refs.starting_with(Path(repo.repo), repo.branch)
        for repo in state.repos.values()
        if Path(repo.repo).is_dir()
    )


def _clean_run(run: OwnedRun, cleaned: Cleaned) -> None:
    recovery.remove_leftovers(run)
    for label, record in run.state.units.items():
        if not (worktree := record.changeset.worktree):
            continue
        if runs.is_open(run.state.run, label):
            cleaned.kept.append(f"{label} is open in a terminal, so {worktree} stays.")
            continue
        run.executor.clear(run.spec(label))
        now = run.state.units[label].changeset
        if Path(worktree).exists():
            cleaned.kept.append(
                f"{worktree} has work that is saved nowhere else: {some(list(now.unsaved)) or 'look there'}."
            )
        else:
            cleaned.worktrees.append(worktree)
        if now.kept != record.changeset.kept:
            cleaned.kept.append(f"The ignored files of {label} are in {now.kept_in}.")
    for repo in run.state.repos.values():
        _delete_branches(run, repo, cleaned)


def _delete_branches(run: OwnedRun, repo: RepoRecord, cleaned: Cleaned) -> None:
    path, base = Path(repo.repo), run.plan.base(repo.repo)
    targets = _targets(run, repo, cleaned)
    merged = landed.landed_commits(run.state, repo.repo, list(targets))
    if is_all := bool(merged) and merged == publishing.merges(run.state, repo.repo).keys():
        _record_landing(run, repo, targets)

    def has_landed(commit: str) -> bool:
        if commit == repo.tip:
            return is_all or commit == base.commit
        is_in_target = any(refs.is_ancestor(path, commit, target) for target in targets)
        return commit == base.commit or is_in_target

    def is_redundant(record: UnitRecord, tip: str) -> bool:
        if record.changeset.worktree:
            return False
        if task := run.plan.unit(record.label).candidate_of:
            unit, is_taken = run.state.units[task], run.state.taken_candidate(task) is record
            if is_taken and tip == record.merged_work and unit.phase == "done" and unit.commits:
                return merged.issuperset(unit.commits)
        is_as_merged = record.phase == "done" and record.commits and tip == record.merged_work
        return merged.issuperset(record.commits) if is_as_merged else has_landed(tip)

    branches = refs.starting_with(path, repo.branch)
    in_use = worktrees.checked_out(path)
    records = {record.changeset.branch: record for record in run.state.units.values()}
    for branch, tip in branches.items():
        can_go = is_redundant(records[branch], tip) if branch in records else has_landed(tip)
        if can_go and branch not in in_use:
            if branch in records and records[branch].phase == "done" and (commits := records[branch].commits):
                run.record(BranchDeleted(records[branch].label, git(path, "rev-parse", f"{commits[-1]}^")))
            refs.delete(path, branch, expected=tip)
            cleaned.branches.append(branch)
        else:
            cleaned.kept.append(
                f"{branch} is checked out." if can_go else f"{branch} holds work that has not landed."
            )
    for pull in repo.pulls.values():
        if pull.head and merged.issuperset(pull.commits):
            # Pushing made this remote-tracking ref. The remote's own branch is left for the forge to delete.
            pattern, format = f"refs/remotes/*/{pull.branch}", "--format=%(refname)"
            for ref in git(path, "for-each-ref", format, f"--points-at={pull.head}", pattern).split():
                git(path, "update-ref", "-d", ref, pull.head)


def _targets(run: OwnedRun, repo: RepoRecord, cleaned: Cleaned) -> dict[str, str]:
    """The commits in which work counts as landed, each with the name of its branch."""
    try:
        fresh = upstream.refresh(run, repo.repo)
    except AbreastError as error:
        fresh = {}
        cleaned.kept.append(
            f"It is not known which pull requests of run {run.id} are merged. {error.message}"
        )
    # What was last fetched may since have been force-pushed away.
    return landed.local_targets(run.state, repo.repo, tracked=not fresh) | fresh


def _record_landing(run: OwnedRun, repo: RepoRecord, targets: dict[str, str]) -> None:
    """Without this record, the next command on the run would bring its branch back."""
    if repo.landed != repo.tip and targets:
        *_, (commit, branch) = targets.items()
        run.record(Landed(repo.repo, branch, commit))
