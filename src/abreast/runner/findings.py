"""Merges what units found, and sets findings that disagree side by side."""

import unicodedata
from collections.abc import Sequence

from msgspec import Struct

from abreast.agents.result import Finding

_SEVERITIES = (
    ("critical", "blocker"),
    ("high", "major", "error"),
    ("medium", "moderate", "warning"),
    ("low", "minor"),
    ("info", "note"),
)
_RANKS = {name: rank for rank, names in enumerate(_SEVERITIES) for name in names}

_Said = list[tuple[str, Finding]]
"""Findings, each after the label of its unit."""


class MergedFinding(Struct, frozen=True):
    repo: str
    subject: str
    verdict: str
    units: tuple[str, ...]
    detail: str | None = None
    """Every distinct detail, one a line, each with its place if that is not `path` and `line`."""
    severity: str | None = None
    """The most severe that any unit gave."""
    path: str | None = None
    line: int | None = None


class Side(Struct, frozen=True):
    unit: str
    verdict: str
    detail: str | None = None
    path: str | None = None
    line: int | None = None


class Contradiction(Struct, frozen=True):
    subject: str
    sides: tuple[Side, ...]
    repo: str = ""


def reconcile(
    reports: Sequence[tuple[str, str, Sequence[Finding]]],
) -> tuple[list[MergedFinding], list[Contradiction]]:
    """From (unit label, repository, findings): the findings, most severe first, and the contradictions."""
    subjects: dict[tuple[str, str], _Said] = {}
    for unit, repo, findings in reports:
        for finding in findings:
            subjects.setdefault((repo, normalized(finding.subject)), []).append((unit, finding))

    merged: list[MergedFinding] = []
    contradictions = []
    for (repo, _), said in subjects.items():
        verdicts: dict[str, _Said] = {}
        for unit, finding in said:
            verdicts.setdefault(normalized(finding.verdict), []).append((unit, finding))
        merged += [_merge(repo, agreeing) for agreeing in verdicts.values()]
        if len(verdicts) > 1:
            sides = dict.fromkeys(Side(unit, f.verdict, f.detail, f.path, f.line) for unit, f in said)
            contradictions.append(Contradiction(said[0][1].subject, tuple(sides), repo))
    return sorted(merged, key=lambda finding: _rank(finding.severity)), contradictions


def unanswered(questions: Sequence[str], findings: Sequence[Finding]) -> list[str]:
    """The questions that are not the subject of a finding with a verdict."""
    answered = {normalized(finding.subject) for finding in findings if finding.verdict.strip()}
    return [question for question in questions if normalized(question) not in answered]


def normalized(text: str) -> str:
    """Equal for subjects, or verdicts, that differ only in letter case and spacing."""
    return "".join(unicodedata.normalize("NFC", text).casefold().split())


def _rank(severity: str | None) -> int:
    """An unknown word comes after the known ones, and none at all comes last."""
    return _RANKS.get(normalized(severity), len(_SEVERITIES)) if severity else len(_SEVERITIES) + 1


def _merge(repo: str, said: _Said) -> MergedFinding:
    findings = [finding for _, finding in said]
    placed = next((finding for finding in findings if finding.path), findings[0])
    details = dict.fromkeys(filter(None, (_detail(finding, placed) for finding in findings)))
    return MergedFinding(
        repo=repo,
        subject=findings[0].subject,
        verdict=findings[0].verdict,
        units=tuple(dict.fromkeys(unit for unit, _ in said)),
        detail="\n".join(details) or None,
        severity=min((finding.severity for finding in findings), key=_rank),
        path=placed.path,
        line=placed.line,
    )


def _detail(finding: Finding, placed: Finding) -> str:
    detail = (finding.detail or "").strip()
    if not finding.path or (finding.path == placed.path and finding.line in (None, placed.line)):
        return detail
    place = finding.path if finding.line is None else f"{finding.path}:{finding.line}"
    return f"{detail} ({place})" if detail else f"also {place}"
