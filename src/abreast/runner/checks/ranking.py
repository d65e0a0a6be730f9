"""Says which candidate wins, given how each fared with its rivals' tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from abreast.runner.checks import code_size
from abreast.runner.checks.cross_testing import Entrant
from abreast.runner.state.records import Choice, Comparison
from abreast.text import count


class _Standing(NamedTuple):
    """In the order in which they decide. Lower is better."""

    failed: int
    not_judged: int
    findings: tuple[int, ...]
    lines: int
    lacks_suite: bool
    number: int


def choose(repo: Path, comparison: Comparison, entrants: Sequence[Entrant]) -> Choice:
    """By suites failed, not passed, since a candidate with no suite of its own faces one more."""
    if len(entrants) == 1:
        return Choice(entrants[0].number, "No other candidate was left to compare it with.")
    counted = {entrant.number for entrant in entrants} - comparison.not_counted.keys()

    def standing(entrant: Entrant) -> _Standing:
        number, rivals = entrant.number, counted - {entrant.number}
        outcomes = [t.outcome for t in comparison.trials if t.code == number and t.author in rivals]
        lines = code_size.lines_changed(
            repo, entrant.base, entrant.work, comparison.test_files.get(number, ())
        )
        not_judged = len(rivals) - len(outcomes)
        return _Standing(
            outcomes.count("failed"), not_judged, entrant.findings, lines, number not in counted, number
        )

    best, second, *_ = sorted(map(standing, entrants))
    is_disputed = bool(best.failed or best.not_judged)
    faced = len(counted - {best.number})
    if faced:
        record = f"It passed {faced - best.failed - best.not_judged} of {count(faced, 'rival suite')}."
    else:
        record = "No rival has a suite that counts."
    dispute = "No candidate passed all of its rivals' suites. " if is_disputed else ""
    return Choice(best.number, f"{dispute}{record} {_lead(best, second)}", is_disputed)


def _lead(best: _Standing, second: _Standing) -> str:
    other = f"Candidate {second.number}"
    if best.failed != second.failed:
        return f"{other}, the next best, failed {count(second.failed, 'suite')}."
    if best.not_judged != second.not_judged:
        return f"{other}, the next best, could not be judged by {count(second.not_judged, 'suite')}."
    if best.findings != second.findings:
        return f"{other} did as well, but its reviewer found more or worse problems."
    if best.lines != second.lines:
        return (
            f"{other} did as well, but changes {count(second.lines, 'line')} of code, against {best.lines:,}."
        )
    if best.lacks_suite != second.lacks_suite:
        return f"{other} did as well, but has no tests that count."
    return f"{other} did as well in every way, so the lower number wins."
