"""The commands in a report act on the latest run. Where that may be another one, they must name theirs."""

import re

from msgspec.structs import asdict, replace

from abreast.runner.report import Report

_TAKES_A_RUN = re.compile(r"\babreast (?:resume|land|pr|status|report)\b")
_TAKES_AN_OPTION = re.compile(r"\babreast (?:diff|open) \S+$")


class _Named(Report):
    """A report whose commands name its run."""


def naming_the_run(report: Report) -> Report:
    def named(command: str) -> str:
        command = _TAKES_AN_OPTION.sub(lambda found: f"{found[0]} --run {report.run}", command)
        return _TAKES_A_RUN.sub(lambda found: f"{found[0]} {report.run}", command)

    blockers = [
        replace(blocker, command=named(blocker.command), commands=list(map(named, blocker.commands)))
        for blocker in report.blockers
    ]
    return _Named(**{**asdict(report), "next": named(report.next), "blockers": blockers})


def to_look(report: Report, verb: str, label: str) -> str:
    """A command that shows more of a unit. It names the run if the report's own commands do."""
    return f"abreast {verb} {label}" + (f" --run {report.run}" if isinstance(report, _Named) else "")


def split_next(report: Report) -> tuple[str, str]:
    """What comes next in words, and its command, which may be empty."""
    words, found, rest = report.next.rpartition("abreast ")
    if not found or not words.endswith(("— ", "— then ")):
        return report.next, ""
    return words.removesuffix(" — ").replace(" — then ", ", then"), found + rest
