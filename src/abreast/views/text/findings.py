"""Findings and contradictions as lines of text."""

from collections.abc import Iterator

import click

from abreast.runner.findings import MergedFinding
from abreast.runner.report import Report
from abreast.text import count, one_line, plain, some
from abreast.views import audit, commands, words
from abreast.views.text.terminal import faint, heading

_FINDINGS = 100
"""Of one repository."""
_DETAIL_LINES = 4
_COLOURS = {"high": "red", "medium": "yellow", "low": None}


def findings(report: Report) -> Iterator[str]:
    several = audit.spans_repositories(report)
    indent = "  " if several else ""
    for repo, entries in audit.by_repository(report).items():
        if several:
            yield heading(one_line(repo, 4096))
        for finding, disputed in entries[:_FINDINGS]:
            credit = some(list(finding.units), 5) + ("; disputed" if disputed else "")
            yield f"{indent}{title(finding)} {faint(f'({credit})')}"
            yield from (
                f"{indent}    {line}" for line in _brief(report, finding, finding.detail, finding.units[0])
            )
        if (rest := len(entries) - _FINDINGS) > 0:
            yield f"{indent}… and {count(rest, 'more finding')}: abreast report {report.run} -o report.html"


def contradictions(report: Report) -> Iterator[str]:
    if report.judge_failed:
        yield click.style(audit.NOT_JUDGED, fg="yellow")
    for contradiction in report.contradictions:
        where = f" (in {one_line(contradiction.repo, 4096)})" if audit.spans_repositories(report) else ""
        yield heading(one_line(contradiction.subject, 500)) + where
        for side in contradiction.sides:
            yield f"  {side.unit} says: {click.style(one_line(side.verdict, 500), fg='yellow')}"
            yield from (f"      {line}" for line in _brief(report, side, side.detail, side.unit))


def title(finding: MergedFinding) -> str:
    text = f"{one_line(finding.subject, 500)} — {one_line(finding.verdict, 500)}"
    if not finding.severity:
        return text
    tag = f"[{one_line(finding.severity, 20).lower()}]"
    return f"{click.style(tag, fg=_COLOURS[audit.severity_level(finding.severity)], bold=True)} {text}"


def _brief(report: Report, finding: words.Placed, detail: str | None, label: str) -> list[str]:
    lines = [one_line(line, 600) for line in plain(detail or "").splitlines() if line.strip()]
    if len(lines) > _DETAIL_LINES:
        lines[_DETAIL_LINES:] = [faint(f"… {commands.to_look(report, 'show', label)}")]
    if place := words.place(finding):
        lines[:1] = [": ".join([click.style(place, fg="cyan"), *lines[:1]])]
    return lines
