"""A run's findings, arranged for a person to act on."""

from typing import NamedTuple

from abreast.runner.findings import MergedFinding, normalized
from abreast.runner.report import Report

NOT_JUDGED = "Unknown for free text: the judge failed."
ROOM = 40_000
"""In characters."""


class Entry(NamedTuple):
    finding: MergedFinding
    disputed: bool
    """Whether another verdict on its subject stands against it."""


def by_repository(report: Report) -> dict[str, list[Entry]]:
    """Most severe first in each repository, and the repository with the most severe finding first."""
    subjects = {(each.repo, normalized(each.subject)) for each in report.contradictions}
    grouped: dict[str, list[Entry]] = {}
    for finding in report.findings:
        entry = Entry(finding, (finding.repo, normalized(finding.subject)) in subjects)
        grouped.setdefault(finding.repo, []).append(entry)
    return grouped


def fits_whole(report: Report) -> bool:
    """Whether a terminal or a pull request has room for every word of its findings."""
    sides = [side for contradiction in report.contradictions for side in contradiction.sides]
    lengths = [len(each.verdict) + len(each.detail or "") for each in report.findings]
    lengths += [len(each.verdict) + len(each.detail or "") for each in sides]
    return sum(lengths) + sum(len(each.subject) for each in report.findings) <= ROOM


def severity_level(severity: str | None) -> str:
    """`high`, `medium` or `low`, for choosing a colour."""
    word = (severity or "").strip().casefold()
    if word in ("critical", "blocker", "high", "major", "error"):
        return "high"
    return "medium" if word in ("medium", "moderate", "warning") else "low"
