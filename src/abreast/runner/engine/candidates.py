"""Chooses among a unit's candidates, and makes room for the one that a person picks."""

import dataclasses
from pathlib import Path

from msgspec.structs import replace

from abreast.errors import InvalidInput
from abreast.git import refs, trees, worktrees
from abreast.runner.checks import cross_testing, ranking
from abreast.runner.checks.cross_testing import Entrant
from abreast.runner.checks.suites import merged_units
from abreast.runner.checks.verifier import Verifier
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state import events as ev
from abreast.runner.state.candidates import survivors
from abreast.runner.state.records import SEVERITIES, Contest, RunState, UnitRecord
from abreast.text import some


def on_own_base(state: RunState, label: str) -> RunState:
    """For a candidate, the run without what has merged since it began, which may be a rival's work."""
    unit, base = state.plan.unit(label), state.units[label].changeset.base
    if not (unit.candidate_of and base):
        return state
    repo = state.repos[unit.repo]
    later = set(trees.commits_between(Path(unit.repo), base, repo.tip))
    merged = tuple(each.label for each in merged_units(state, unit.repo, base))
    units = {
        each: replace(record, commits=tuple(commit for commit in record.commits if commit not in later))
        for each, record in state.units.items()
    }
    earlier = replace(repo, tip=base, merged=tuple(each for each in repo.merged if each in merged))
    return dataclasses.replace(state, repos=state.repos | {unit.repo: earlier}, units=units)


def choose(run: OwnedRun, verifier: Verifier, label: str) -> None:
    unit = run.plan.unit(label)
    entrants = [_entrant(number, record) for number, record in survivors(run.state, label).items()]
    comparison = cross_testing.compare(verifier, unit, entrants)
    choice = ranking.choose(Path(unit.repo), comparison, entrants)
    run.record(ev.Chosen(label, Contest(comparison, choice)))


def _entrant(number: int, record: UnitRecord) -> Entrant:
    assert record.changeset.base
    severities = [finding.severity for finding in record.review.findings] if record.review else []
    findings = tuple(map(severities.count, SEVERITIES))
    return Entrant(number, record.changeset.base, record.merged_work or record.changeset.base, findings)


def left_behind(state: RunState, pick: ev.Picked) -> list[ev.Warned]:
    """A pick takes the commit that passed, so this warns of later commits on its branch."""
    record = state.candidates_of(pick.label)[pick.number - 1]
    repo, branch = Path(state.plan.unit(pick.label).repo), record.changeset.branch
    if not branch or refs.tip(repo, branch) in (None, record.merged_work or record.changeset.work):
        return []
    return [ev.Warned(f"{branch} has changed since it passed. Those commits stay there, unmerged.")]


def set_work_aside(run: OwnedRun, label: str) -> None:
    """The unit's branch is about to hold another candidate's work. What only it has gets a new name."""
    run.executor.clear(run.spec(label))
    repo, changeset = Path(run.plan.unit(label).repo), run.state.units[label].changeset
    if changeset.worktree:
        raise InvalidInput(
            f"{some(list(changeset.unsaved))} in {changeset.worktree} could not be committed."
            " Move that elsewhere, then pick again."
        )
    if not (changeset.branch and (tip := refs.tip(repo, changeset.branch))):
        return
    worktrees.require_not_checked_out(repo, changeset.branch)
    branches = filter(None, (each.changeset.branch for each in run.state.candidates_of(label)))
    if not any(refs.tip(repo, branch) == tip for branch in branches):
        aside = refs.set_aside(repo, changeset.branch, "kept", tip)
        run.record(ev.Warned(f"The work that {label} had before the pick is on {aside}."))
    refs.delete(repo, changeset.branch, expected=tip)
