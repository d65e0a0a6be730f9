"""The report as the body of a pull request."""

from collections.abc import Iterable, Iterator

from abreast.runner.report import Report, UnitReport
from abreast.runner.state.records import RunState
from abreast.text import count, some
from abreast.views import audit, commands, contests, questions, repositories, unit_detail, words
from abreast.views.text.markdown_escaping import code, prose, text

LIMIT = 60_000
"""GitHub refuses a body of more than 65,536 characters."""
_MARKS = {"done": "✅", "failed": "❌", "blocked": "⛔", "skipped": "⏭️", "waiting": "⏸️", "running": "⏳"}
_CHECKS = {"passed": "✅ passed", "failed": "❌ failed", "not checked": "not checked"}


def render(state: RunState, report: Report) -> str:
    units = (_unit(report, unit) for unit in report.main_units)
    sections = [
        _head(state, report),
        _titled("Blocked", _blockers(report)),
        _titled("From the agents", (f"- {text(alert)}" for alert in report.alerts)),
        _titled("Look at this", _look_at(report)),
        _titled("Units", _table(("Unit", "Status", "Summary", "Files"), units)),
        _titled("Verification", _verification(state, report)),
        _titled("Reviews", _reviews(report)),
        *(_titled(f"Candidates of {text(each.label)}", _matrix(each)) for each in contests.matrices(report)),
        _titled("Contradictions", _contradictions(report)),
        _titled("Findings", _findings(report)),
        _titled("Notes", _notes(report)),
    ]
    body = "\n\n".join("\n".join(lines).strip() for lines in sections if lines)
    if len(body) > LIMIT:
        body = (
            body[:LIMIT].rpartition("\n")[0] + "\n\n*Cut short. `abreast report --format html` has it all.*"
        )
    return body + "\n"


def _titled(title: str, lines: Iterable[str]) -> list[str]:
    body = list(lines)
    return [f"### {title}", "", *body] if body else []


def _table(heads: tuple[str, ...], rows: Iterable[Iterable[str]]) -> list[str]:
    body = [f"| {' | '.join(row)} |" for row in rows]
    return [f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *body, ""] if body else []


def _head(state: RunState, report: Report) -> list[str]:
    units = count(len(report.main_units), "unit")
    facts = [f"{report.units_done} of {units} done", f"abreast run {code(report.run)}"]
    facts += filter(None, [text(words.spending(state.usage))])
    title = text(report.goal or some([unit.label for unit in report.main_units]), 300)
    return [f"## {title}", "", f"**{words.outcome(report).capitalize()}** · {' · '.join(facts)}"]


def _blockers(report: Report) -> Iterator[str]:
    for blocker in report.blockers:
        name = (
            f"**{text(blocker.unit)}** ({blocker.reason})" if blocker.unit else f"**{text(blocker.reason)}**"
        )
        why = text(words.with_advice(words.cause(blocker), blocker.advice), 2000)
        yield f"- {name}: {why} — {' · '.join(map(code, blocker.commands))}"
        if lines := questions.lines(blocker.question, commands.to_look(report, "show", blocker.unit or "")):
            yield "  > " + prose("\n".join(lines))
        yield from (f"  - {code(line)}" for line in blocker.details if line.strip())


def _look_at(report: Report) -> Iterator[str]:
    for unit in report.units:
        if unit.look_at:
            yield f"- {code(unit.label)}"
            yield from (f"  - {text(line, 2000)}" for line in unit.look_at)


def _unit(report: Report, unit: UnitReport) -> list[str]:
    tries = f" ({count(unit.attempts, 'attempt')})" if unit.attempts > 1 else ""
    status = f"{_MARKS[unit.status]} {unit.standing}{tries}"
    return [code(unit.label), status, text(words.gist(report, unit)), f"{unit.files_changed:,}"]


def _reviews(report: Report) -> Iterator[str]:
    for unit in report.main_units:
        if review := unit.review:
            yield f"- {code(unit.label)}: {text(review.summary)} {text(review.test_changes, 1000)}".rstrip()
            for finding in review.findings:
                title = f"**{finding.severity}** {prose(finding.subject)} {code(words.place(finding))}"
                yield f"  - {title.rstrip()}<br>{prose(finding.detail or '')}"


def _matrix(matrix: contests.Matrix) -> Iterator[str]:
    heads = ("Code", "Agent", "Result", *(f"Tests of {code(label)}" for label in matrix.suites))
    rows = ((code(r.unit.label), text(r.unit.agent or ""), text(r.standing), *r.results) for r in matrix.rows)
    yield from (text(matrix.why, 2000), "", *_table(heads, rows))
    yield from (f"- {text(note, 2000)}" for note in matrix.notes)


def _contradictions(report: Report) -> Iterator[str]:
    if report.judge_failed:
        yield from (audit.NOT_JUDGED, "")
    names, whole = repositories.short_names(report), audit.fits_whole(report)
    for each in report.contradictions:
        where = f" in {code(names.get(each.repo, each.repo))}" if len(names) > 1 else ""
        yield from (f"**{prose(each.subject.strip(), whole) or '(no subject)'}**{where}", "")
        rows = (
            (code(s.unit), prose(s.verdict, whole), code(words.place(s)), prose(s.detail or "", whole))
            for s in each.sides
        )
        yield from _table(("Unit", "Says", "Where", "Because"), rows)


def _findings(report: Report) -> Iterator[str]:
    names, whole = repositories.short_names(report), audit.fits_whole(report)
    if not whole:
        yield from ("*Long ones are shortened. `abreast report --format html` has it all.*", "")
    for repo, entries in audit.by_repository(report).items():
        if len(names) > 1:
            yield from (f"#### {text(names[repo])}", "")
        rows = (_finding(entry, whole) for entry in entries)
        yield from _table(("Severity", "Finding", "Verdict", "Where", "Found by"), rows)


def _finding(entry: audit.Entry, whole: bool) -> list[str]:
    finding = entry.finding
    detail = f"<br>{prose(finding.detail, whole)}" if finding.detail else ""
    return [
        text(finding.severity or "", 20),
        f"**{prose(finding.subject.strip(), whole) or '(no subject)'}**{detail}",
        prose(finding.verdict, whole) + (" (disputed)" if entry.disputed else ""),
        code(words.place(finding)),
        ", ".join(map(code, finding.units)),
    ]


def _verification(state: RunState, report: Report) -> Iterator[str]:
    names = repositories.short_names(report)
    for result in report.results:
        where = f"{text(names[result.repo])}: " if len(names) > 1 else ""
        yield f"- {where}{code(result.branch)} at {result.commit[:10]} — {text(words.verification(result))}"
    rows = [
        (
            code(label),
            code(claim.command),
            code(claim.said or ""),
            code(claim.saw or ""),
            _CHECKS[claim.verdict],
        )
        for label, record in state.units.items()
        if not state.plan.unit(label).candidate_of and (attempt := unit_detail.current_attempt(record))
        for claim in unit_detail.claims(attempt)
        if claim.passed is not None
    ]
    if rows:
        yield from ("", "abreast ran these itself, on the merged tree:", "")
        yield from _table(("Unit", "Command", "The agent said", "abreast saw", "Result"), rows)


def _notes(report: Report) -> Iterator[str]:
    yield f"- {text(words.sandbox(report), 2000)}"
    yield from (f"- {text(warning, 1000)}" for warning in report.warnings)
    for unit in report.main_units:
        yield from (f"- {code(unit.label)}: {text(note, 1000)}" for note in unit.other_notes)
        if unit.has_answer:
            command = commands.to_look(report, "show", unit.label)
            yield f"- {code(unit.label)} has a full answer: {code(command)}"
