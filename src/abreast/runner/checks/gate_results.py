"""Which tests failed in one run of a gate, and what was said of each."""

import re
from pathlib import Path
from typing import NamedTuple

from abreast import process
from abreast.runner.execution.commands import Command, CommandResult, fault
from abreast.text import one_line

_READ_BYTES = 4 * 2**20
_LINE_LENGTH = 1_000

# A line that starts what is said of one failure. Its group is the name.
_PYTEST_SUMMARY = re.compile(r"(?:FAILED|ERROR) [^\s:]+::([^\s\[]+(?:\[.*?\])?)(?: - |$)")
_OF_FILE = re.compile(
    r"_+ ERROR collecting (.+?) _+$|ERROR (\S+\.py)(?: - |$)"  # pytest
    r"|ERROR: (\S+) \(unittest\.loader\."
    r"|\s*● (Test suite failed to run)$"  # Jest
    r"|\s*FAIL +(.+?) \[ .+ \]$"  # Vitest
    r"|\s*(?:not ok \d+ -|✖) (\S+\.[cm]?[jt]s)(?: \([\d.]+ms\))?$"  # node:test
    r"|# ([\w./-]+) \[\S+\.test\]$"  # Go, before the compiler's errors
)
_OF_TEST = re.compile(
    r"_+ (?:ERROR at \w+ of )?([^_ ].*?|_\w.*?) _+$"  # pytest
    r"|(?:FAIL|ERROR): (\w+ \([\w.]+\))"  # unittest
    r"|\s*● (?!Console$)(.+)"  # Jest
    r"|\s*FAIL +(.+ > .+)"  # Vitest
    r"|\s*not ok \d+ (?:- )?(?!.* # TODO)(.+)|\s*✖ (.+) \([\d.]+ms\)$"  # node:test
    r"|\s*--- FAIL: (\S+)"  # Go
    r"|---- (.+) stdout ----$|test (.+) \.\.\. FAILED$"  # Cargo
)
_PASSED = re.compile(r"^test (.+) \.\.\. ok$|^\s*--- PASS: (\S+)", re.MULTILINE)
_STOPPED_EARLY = re.compile(r"^!+ .+ !+$|^panic: |^error: test failed, to rerun|^Bail out!", re.MULTILINE)


class Results(NamedTuple):
    failed: dict[str, str]
    """What the output says of each."""
    unloaded: frozenset[str]
    """Those of `failed` that are no single test: a file that did not load, or the command as a whole."""
    passed: frozenset[str]
    """Those that are said to have passed. Most runners name only failures."""
    is_complete: bool
    """Whether every test ran, so that one which is not named has passed."""
    log: str
    timed_out: bool = False

    def passes(self, test: str) -> bool:
        return test not in self.failed and (self.is_complete or test in self.passed)


def as_a_whole(gate: Command) -> str:
    """Stands for the tests of a red gate that names none."""
    return f"`{one_line(gate.command, 80)}`"


def read(ran: CommandResult, gate: Command) -> Results:
    nothing = frozenset[str]()
    if not (fault(ran) or ran.failures):
        return Results({}, nothing, nothing, True, ran.log)
    output = process.tail(Path(ran.log), _READ_BYTES)
    has_ended = ran.command == gate.command and not ran.timed_out
    failed, unloaded = _failures(output) if has_ended else ({}, set())
    passed = frozenset("".join(names) for names in _PASSED.findall(output))
    is_complete = (
        not (unloaded or _STOPPED_EARLY.search(output)) and Path(ran.log).stat().st_size <= _READ_BYTES
    )
    if has_ended and ran.tests and ran.failures:
        said = {test: _said_of(test, failed, unloaded) for test in ran.tests if ran.tests[test] == "failed"}
        failed = {test: text or output for test, text in said.items()}
        unloaded = {test for test, text in said.items() if unloaded and not text}
        passed, is_complete = frozenset(ran.tests.keys() - failed.keys()), False
    if not failed:
        name = as_a_whole(gate)
        return Results({name: output}, frozenset([name]), passed, False, ran.log, ran.timed_out)
    return Results(failed, frozenset(unloaded), passed, is_complete, ran.log)


def _failures(output: str) -> tuple[dict[str, str], set[str]]:
    sections: dict[str, list[str]] = {}
    unloaded, lines = set(), list[str]()
    # Above this line, node:test marks the groups around a failure too.
    for whole_line in output.rpartition("✖ failing tests:\n")[2].splitlines():
        line = whole_line[:_LINE_LENGTH]
        if found := _PYTEST_SUMMARY.match(line) or _OF_FILE.match(line) or _OF_TEST.match(line):
            name = next(filter(None, found.groups()), "").replace("::", ".")
            # Vitest lists the tests that share an error, and then gives it once.
            is_shared = line.lstrip().startswith("FAIL ") and lines and lines[-1].lstrip().startswith("FAIL ")
            lines = sections.setdefault(name, lines if is_shared else [])
            if found.re is _OF_FILE:
                unloaded.add(name)
        lines.append(line)
    texts = {name: "\n".join(lines) for name, lines in sections.items()}
    # A group fails with any of its tests, whichever that is.
    groups = {name.rpartition("/")[0] for name in texts if name.startswith("Test")}
    groups |= {name for name, text in texts.items() if "failureType: 'subtestsFailed'" in text}
    return {name: text for name, text in texts.items() if name not in groups}, unloaded


def _said_of(test: str, sections: dict[str, str], unloaded: set[str]) -> str:
    """A report and the output name a test differently, but both end with its own name."""
    own = test.rpartition("::")[2]
    endings = tuple(before + own for before in ". ")
    names = (name for name in sections if name not in unloaded and f" {name}".endswith(endings))
    return "\n".join(sections[name] for name in names)
