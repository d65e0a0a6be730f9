"""One unit as text: its whole result, with each claim beside what abreast saw."""

from collections.abc import Iterator

import click

from abreast.text import count, one_line
from abreast.views import questions, words
from abreast.views.contests import Matrix
from abreast.views.patch import visible
from abreast.views.text import contests
from abreast.views.text import findings as text_findings
from abreast.views.text.report import explanation, status_line
from abreast.views.text.terminal import faint, heading, paragraphs, section
from abreast.views.unit_detail import Claim, Exchange, UnitDetail

_CLAIM_STYLES = {True: ("✓", "green"), False: ("✗", "red"), None: ("?", "yellow")}


def styled(unit: UnitDetail, matrix: Matrix | None = None) -> str:
    blocker = (
        f"It says ({unit.blocker.kind}): {unit.blocker.claim}"
        if unit.blocker and not questions.long(unit.question)
        else ""
    )
    blocks = [
        [
            status_line(unit, unit.doing or words.cause(unit) or unit.waits or unit.summary),
            *(f"  {line}" for line in questions.quoted(unit.question)),
            *(f"  {line}" for line in explanation(unit.advice, unit.details)),
            *_facts(unit),
        ],
        section("Look at this:", [one_line(line, 2000) for line in unit.look_at]),
        section("Task:", words.as_written(unit.task)),
        *(block for exchange in unit.exchanges for block in _exchange(exchange)),
        section(
            "Summary:",
            words.as_written(f"{unit.summary}\n{blocker}") if unit.why or len(unit.summary) > 200 else [],
        ),
        section("Answer:", words.as_written(unit.answer or "")),
        section("Findings:", list(_findings(unit))),
        section("Review:", list(text_findings.review(unit.review)) if unit.review else []),
        section("Candidates:", list(contests.matrix(matrix)) if matrix else []),
        section("Checks:", [line for claim in unit.claims for line in _claim(claim)]),
        section(f"{count(unit.files_changed, 'file')} changed:", _changed(unit)),
        section("Attempts:", list(_attempts(unit)) if len(unit.history) > 1 else []),
        section("Notes:", [one_line(note, 4000) for note in unit.other_notes]),
        [f"{heading('  Or:' if n else 'Next:')} {command}" for n, command in enumerate(unit.commands)],
    ]
    return paragraphs(blocks)


def _facts(unit: UnitDetail) -> list[str]:
    facts = {
        "reason": unit.reason,
        "run": unit.run,
        "agent": unit.agent,
        "writes": ", ".join(unit.writes) or "nothing: it is read-only",
        "needs": ", ".join(unit.needs),
        "branch": unit.branch if unit.worktree or unit.status != "done" else None,
        "worktree": unit.worktree,
        "spent": words.spending(unit.usage),
        "log": unit.log,
    }
    return [f"  {faint(f'{name:<9}')}{one_line(fact, 4096)}" for name, fact in facts.items() if fact]


def _exchange(exchange: Exchange) -> list[list[str]]:
    told = section("You answered:" if exchange.question else "You told it:", words.as_written(exchange.told))
    return [section("It asked:", words.as_written(exchange.question or "")), told]


def _findings(unit: UnitDetail) -> Iterator[str]:
    for finding in unit.findings:
        yield text_findings.title(finding)
        if place := words.place(finding):
            yield "    " + click.style(place, fg="cyan")
        yield from (f"    {line}" for line in words.as_written(finding.detail or ""))


def _claim(claim: Claim) -> Iterator[str]:
    mark, colour = _CLAIM_STYLES[claim.passed]
    yield f"{click.style(mark, fg=colour)} {one_line(claim.command, 500)} {faint(f'({claim.verdict})')}"
    for who, line in (("agent said:", claim.said), ("abreast saw:", claim.saw)):
        if line is not None:
            yield f"    {faint(f'{who:<13}')}{one_line(line, 500) or faint('(no output)')}"


def _changed(unit: UnitDetail) -> list[str]:
    rest = unit.files_changed - len(unit.changed)
    more = [f"… and {rest:,} more: abreast diff {unit.label} --run {unit.run} --stat"] if rest > 0 else []
    return [*map(visible, unit.changed), *more]


def _attempts(unit: UnitDetail) -> Iterator[str]:
    for attempt in unit.history:
        facts = [attempt.title]
        if attempt.ended_at:
            facts.append(words.duration(attempt.ended_at - attempt.started_at))
        if attempt.cost_usd is not None:
            facts.append(words.money(attempt.cost_usd))
        end = one_line(f"{attempt.reason}: {attempt.why}" if attempt.reason else attempt.summary, 1000)
        yield f"{attempt.number}. {', '.join(facts)}" + (f" — {end}" if end else "")
