"""A setup, build or gate command, its result, and whether that is red."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from abreast import process
from abreast.checkout.leads import Lead
from abreast.runner.execution import gate_output, junit
from abreast.runner.state.hidden_gates import is_hidden
from abreast.runner.state.records import Check, Failure
from abreast.text import one_line, some

_TESTS_SHOWN = 8
_IN_HIDDEN = " (in a hidden gate)"
_FAILURE_COUNT = re.compile(r"\b[1-9]\d* (?:fail|error)|\bfail\w*[ :=]+[1-9]", re.IGNORECASE)


class Command(NamedTuple):
    command: str
    item: str | None = None
    junit: str | None = None
    flaky: bool = False
    hidden: bool | str = False
    """As in `Gate`."""


class CommandResult(Struct, frozen=True):
    command: str
    code: int
    last_line: str
    log: str
    timed_out: bool = False
    tests: dict[str, str] | None = None
    """From a `junit` gate's report, or else `unreadable` says why not."""
    unreadable: str | None = None
    read: dict[str, bool | None] = {}
    """For each watched path, whether the gate, its setup or its build read it. None if unknown."""
    leads: tuple[Lead, ...] = ()

    @property
    def failures(self) -> int:
        return list((self.tests or {}).values()).count("failed")


NO_TESTS = CommandResult("", 0, "", "", tests={})
"""The baseline where a `junit` gate could not run yet, so that each of its tests is new."""


def fault(ran: CommandResult, baseline: CommandResult | None = None) -> str | None:
    """Why the step is red. A `junit` gate is judged beside `baseline`, or without one as a base itself."""
    command = f"`{one_line(ran.command, 80)}`"
    if ran.timed_out:
        return f"{command} did not end in time"
    if worse := compared(ran, baseline).faults:
        return f"{command} has {some(worse)}"
    if ran.failures:
        # Some runners exit with the number of failures, so only then does another code mean another cause.
        if baseline and baseline.failures == ran.failures and ran.code not in (0, baseline.code):
            return f"{command} exits with {ran.code}, where its old failures gave {baseline.code}"
        return None
    if ran.code:
        return f"{command} {_ending(ran)}"
    return f"{command} left no report to read: {ran.unreadable}" if ran.unreadable else None


def compared(ran: CommandResult, baseline: CommandResult | None) -> junit.Comparison:
    if ran.tests is None or baseline is None:
        return junit.Comparison([], {})
    return junit.compare(baseline.tests or {}, ran.tests)


def failing_tests(ran: CommandResult, baseline: CommandResult | None) -> tuple[str, ...]:
    return first_tests(compared(ran, baseline).faults or gate_output.failing(Path(ran.log)))


def first_tests(lines: list[str]) -> tuple[str, ...]:
    rest = len(lines) - _TESTS_SHOWN
    return (*lines[:_TESTS_SHOWN], *([f"… and {rest:,} more"] if rest > 0 else []))


def lost_tests(ran: CommandResult, baseline: CommandResult | None) -> dict[str, str]:
    ending = _IN_HIDDEN if is_hidden(ran.log) else ""
    return {test: sentence + ending for test, sentence in compared(ran, baseline).lost.items()}


def tests_lost(sentences: list[str], checks: Sequence[Check] = ()) -> Failure:
    """If it names a hidden gate's test, it gets a hidden log from among `checks`."""
    why = f"it removes, renames or skips tests: {some(sentences)}"
    names_hidden = any(sentence.endswith(_IN_HIDDEN) for sentence in sentences)
    log = next((check.log for check in checks if names_hidden and is_hidden(check.log)), None)
    return Failure("tests_changed", why, log, details=first_tests(sentences))


def _ending(ran: CommandResult) -> str:
    if not ran.last_line:
        return f"exits with {ran.code}"
    ends = f'ends "{ran.last_line}"'
    if _FAILURE_COUNT.search(ran.last_line):
        return ends
    # Some test runners end with a timing or a hint. Above that they count or name what failed.
    lines = process.tail(Path(ran.log), 2_000).splitlines()
    counts = [line for line in map(one_line, lines) if _FAILURE_COUNT.search(line)]
    telling = counts[-1] if counts else gate_output.first_failing(Path(ran.log))
    return ends if telling in ran.last_line else f'{ends}, after "{telling}"'
