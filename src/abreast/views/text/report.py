"""The report as text, in its fixed outline."""

from collections.abc import Iterator, Sequence

import click

from abreast.runner.report import Report, UnitReport
from abreast.runner.state.records import RunState
from abreast.text import clip, count, one_line
from abreast.views import commands, contests, progress, questions, words
from abreast.views.patch import visible
from abreast.views.text import findings as text_findings
from abreast.views.text import terminal
from abreast.views.text.contests import matrix
from abreast.views.text.terminal import faint, heading, section

_LINE = 500
"""The most characters of an agent's own words on one line. `show` has the rest."""


def print_report(report: Report, *, as_json: bool, state: RunState | None = None) -> None:
    """With `state`, the text also says what each unfinished unit is doing or waiting for."""
    if as_json:
        terminal.echo_json(report)
    else:
        terminal.echo(terminal.folded(_styled(report, state)))


def render(report: Report) -> str:
    return click.unstyle(_styled(report, None))


def status_line(unit: UnitReport, gist: str) -> str:
    status = click.style(
        f"{words.MARKS[unit.standing]} {unit.standing.upper()}", fg=words.COLOURS.get(unit.standing)
    )
    gist = one_line(gist, _LINE)
    return f"{unit.label}: {status}" + (f" — {gist}" if gist else "")


def _styled(report: Report, state: RunState | None) -> str:
    dispatched = [u for u in report.main_units if u.attempts or u.status not in ("waiting", "skipped")]
    counts = [
        f"Units dispatched: {len(dispatched)}",
        f"Units completed: {report.units_done}",
        f"Blockers: {len(report.blockers)}",
    ]
    next_phase = click.style(one_line(report.next, 2000), fg=words.COLOURS[report.outcome])
    blocks = [
        [heading("PARALLEL WORK COORDINATOR")],
        counts,
        section("Blocked:", list(_blockers(report))),
        section("From the agents:", [one_line(alert, 2000) for alert in report.alerts]),
        section("Per-unit status:", list(_units(report, state))),
        section("Look at this:", list(_look_at(report))),
        section("Reviews:", list(_reviews(report))),
        *(section(f"Candidates of {each.label}:", list(matrix(each))) for each in contests.matrices(report)),
        section("Consolidated findings:", list(text_findings.findings(report)) or ["(none)"]),
        section("Contradictions:", list(text_findings.contradictions(report)) or ["(none)"]),
        section("Notes:", [one_line(warning, 2000) for warning in report.warnings]),
        section(f"Result of run {report.run}:", list(_results(report))),
        [f"{heading('Next phase:')} {next_phase}"],
    ]
    return terminal.paragraphs(blocks)


def _blockers(report: Report) -> Iterator[str]:
    for blocker in report.blockers:
        name = click.style(blocker.unit or blocker.reason, fg="red", bold=True)
        log = faint(f" (log: {one_line(blocker.log, 4096)})") if blocker.log else ""
        yield f"{name}: {one_line(words.cause(blocker), 2000)}{log}"
        rest = commands.to_look(report, "show", blocker.unit or "")
        yield from (f"  {line}" for line in questions.quoted(blocker.question, rest))
        yield from (f"  {line}" for line in explanation(blocker.advice, blocker.details))
        if len(report.blockers) > 1 or len(blocker.commands) > 1 or not report.next.endswith(blocker.command):
            yield from (f"  → {command}" for command in blocker.commands)


def explanation(advice: str, details: Sequence[str]) -> list[str]:
    """What follows a failure's cause. Details may quote code, so they keep their spaces."""
    lines = [one_line(advice, 2000)] if advice else []
    return lines + [f"  {clip(visible(line), _LINE)}" for line in details]


def _look_at(report: Report) -> Iterator[str]:
    for unit in report.units:
        if unit.look_at:
            yield click.style(f"{unit.label}:", fg="yellow")
            yield from (f"  {one_line(line, 2000)}" for line in unit.look_at)


def _reviews(report: Report) -> Iterator[str]:
    for unit in report.main_units:
        if unit.review:
            summary, *rest = text_findings.review(unit.review)
            yield from (f"{unit.label}: {summary}", *rest)


def _units(report: Report, state: RunState | None) -> Iterator[str]:
    width = len(str(len(report.units)))
    for number, unit in enumerate(report.units, 1):
        doing = (
            progress.doing(state, unit.label)
            if state and (unit.status != "waiting" or state.units[unit.label].wakes_at)
            else ""
        )
        yield f"{number:>{width}}. {status_line(unit, doing or words.gist(report, unit))}"
        for line in (_facts(report, unit), one_line(" ".join(unit.other_notes), 4000)):
            if line:
                yield " " * (width + 2) + line


def _facts(report: Report, unit: UnitReport) -> str:
    facts = {
        f"a candidate, by {unit.agent}": unit.candidate_of,
        f"{count(unit.files_changed, 'file')} changed": unit.files_changed,
        count(unit.attempts, "attempt"): unit.attempts > 1,
        words.cost(unit.usage): True,
        f"its work is on {unit.branch}": unit.branch
        and unit.files_changed
        and (unit.reason or unit.candidate_of),
        f"full answer: {commands.to_look(report, 'show', unit.label)}": unit.has_answer,
    }
    shown = " · ".join(fact for fact, holds in facts.items() if fact and holds)
    return faint(shown) if shown else ""


def _results(report: Report) -> Iterator[str]:
    changed = report.changed_results
    # An audit of thirty repositories needs one line to say that it changed none.
    if report.results and not changed:
        yield words.verification(min(report.results, key=lambda result: result.verified))
    for result in changed:
        where = f"{result.repo}: " if len(report.results) > 1 else ""
        yield one_line(f"{where}{result.branch} at {result.commit[:10]} — {words.verification(result)}", 5000)
        for pull in result.pull_requests:
            place = one_line(pull.url or pull.branch, 500)
            yield f"  {'Merged' if pull.merged else 'Pushed'}: {place} at {pull.commit[:10]}"
    yield one_line(words.sandbox(report), 2000)
    if spent := words.spending(report.usage):
        yield f"Spent: {spent}"
