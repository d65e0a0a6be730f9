"""Findings and contradictions as lines of text."""

from collections.abc import Iterator

import click

from abreast.runner.findings import MergedFinding, Side
from abreast.runner.report import Report, ReviewReport
from abreast.text import clip, count, one_line, some
from abreast.views import audit, commands, repositories, words
from abreast.views.text.terminal import faint, heading

_FINDINGS = 100
"""Of one repository."""
_BRIEF_LINES = 4
_BRIEF_LENGTH = 600
"""Both apply only when there is no room for all."""
_COLOURS = {"high": "red", "medium": "yellow", "low": None}


def findings(report: Report) -> Iterator[str]:
    several, whole = repositories.are_several(report), audit.fits_whole(report)
    indent = "  " if several else ""
    for repo, entries in audit.by_repository(report).items():
        if several:
            yield heading(one_line(repo, 4096))
        for finding, disputed in entries[:_FINDINGS]:
            credit = some(list(finding.units), 5) + ("; disputed" if disputed else "")
            yield f"{indent}{title(finding, whole)} {faint(f'({credit})')}"
            yield from (f"{indent}    {line}" for line in _detail(report, finding, finding.units[0], whole))
        if (rest := len(entries) - _FINDINGS) > 0:
            yield f"{indent}… and {count(rest, 'more finding')}: abreast report {report.run} -o report.html"


def contradictions(report: Report) -> Iterator[str]:
    whole = audit.fits_whole(report)
    if report.judge_failed:
        yield click.style(audit.NOT_JUDGED, fg="yellow")
    for contradiction in report.contradictions:
        where = f" (in {one_line(contradiction.repo, 4096)})" if repositories.are_several(report) else ""
        yield heading(_line(contradiction.subject, whole)) + where
        for side in contradiction.sides:
            yield f"  {side.unit} says: {click.style(_line(side.verdict, whole), fg='yellow')}"
            yield from (f"      {line}" for line in _detail(report, side, side.unit, whole))


def review(found: ReviewReport) -> Iterator[str]:
    yield f"{found.summary} {faint(f'({found.agent})')}"
    for finding in found.findings:
        place = click.style(f" {place}", fg="cyan") if (place := words.place(finding)) else ""
        yield f"  {_tagged(finding.severity, _line(finding.subject, True))}{place}"
        yield from (f"      {line}" for line in words.as_written(finding.detail or "") if line)
    if found.test_changes:
        yield f"  {found.test_changes}"


def title(finding: MergedFinding, whole: bool = True) -> str:
    return _tagged(finding.severity, f"{_line(finding.subject, whole)} — {_line(finding.verdict, whole)}")


def _tagged(severity: str | None, text: str) -> str:
    if not severity:
        return text
    tag = f"[{one_line(severity, 20).lower()}]"
    return f"{click.style(tag, fg=_COLOURS[audit.severity_level(severity)], bold=True)} {text}"


def _line(text: str, whole: bool) -> str:
    return one_line(text, len(text) if whole else 500)


def _detail(report: Report, finding: MergedFinding | Side, label: str, whole: bool) -> list[str]:
    # An empty line would end the report's section.
    lines = list(filter(None, words.as_written(finding.detail or "")))
    if not whole and (brief := [clip(line, _BRIEF_LENGTH) for line in lines[:_BRIEF_LINES]]) != lines:
        lines = [*brief, faint(f"… {commands.to_look(report, 'show', label)}")]
    if place := words.place(finding):
        lines[:1] = [": ".join([click.style(place, fg="cyan"), *lines[:1]])]
    return lines
