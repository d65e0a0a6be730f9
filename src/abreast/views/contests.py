"""How a unit's candidates fared, for every view: a table, and the sentences that go with it."""

from typing import NamedTuple

from abreast.runner.report import Report, UnitReport
from abreast.text import some
from abreast.views import commands


class Row(NamedTuple):
    """One candidate's code."""

    unit: UnitReport
    standing: str
    """Whether it won, lost, or was out before the comparison."""
    results: list[str]
    """One for each of the suites."""


class Matrix(NamedTuple):
    label: str
    why: str
    suites: list[str]
    """The labels of the candidates whose tests count."""
    rows: list[Row]
    notes: list[str]
    commands: list[str]


def matrices(report: Report) -> list[Matrix]:
    return [matrix for unit in report.units if (matrix := matrix_of(report, unit))]


def matrix_of(report: Report, unit: UnitReport) -> Matrix | None:
    if not (contest := unit.contest):
        return None
    candidates = dict(enumerate((each for each in report.units if each.candidate_of == unit.label), 1))
    authors = sorted({trial.author for trial in contest.trials})
    outcomes = {(trial.author, trial.code): trial.outcome for trial in contest.trials}

    def row(number: int, candidate: UnitReport) -> Row:
        standing = {contest.winner: "won", contest.picked: "picked"}.get(number) or _loss(candidate)
        results = ["own" if author == number else outcomes.get((author, number), "-") for author in authors]
        return Row(candidate, standing, results)

    notes = [
        f"The tests of {candidates[trial.author].label} fail on {candidates[trial.code].label}:"
        f" {some(list(trial.failing), 5)}"
        for trial in contest.trials
        if trial.outcome == "failed"
    ]
    notes += [
        f"The suite of {candidates[n].label} does not count: {why}." for n, why in contest.not_counted.items()
    ]
    why = f"Candidate {contest.winner} won. {contest.why}"
    needs_pick = contest.disputed and not contest.picked
    passed = [number for number, each in candidates.items() if each.status == "done"]
    return Matrix(
        label=unit.label,
        why=why + (f" You picked candidate {contest.picked}." if contest.picked else ""),
        suites=[candidates[author].label for author in authors],
        rows=[row(number, candidate) for number, candidate in candidates.items()],
        notes=[*notes, *contest.notes],
        commands=[
            commands.to_look(report, "pick", f"{unit.label} {number}") for number in passed if needs_pick
        ],
    )


def _loss(candidate: UnitReport) -> str:
    if candidate.reason:
        return f"out ({candidate.reason})"
    return "lost" if candidate.status == "done" else candidate.standing
