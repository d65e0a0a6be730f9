"""What the usual test runners say in their output, for gates that write no JUnit report."""

import re
from pathlib import Path
from typing import NamedTuple

from abreast import process
from abreast.text import one_line

_TAIL_BYTES = 64_000
_FAILING = re.compile(
    r"(?:FAILED|ERROR|FAIL)\b:? +[^\s(]"  # pytest, unittest, Jest, Vitest
    r"|--- FAIL: |not ok\b|[✖✗✕●] (?!failing tests)|test .* FAILED$|rspec \./|\d+\) \S"
)
_ERROR = re.compile(
    r"(?:E +|[\w.]*(?:Error|Exception)\b[^:]{0,40}: |(?:fatal )?error\b[^:]{0,20}: |panic: )\S"
    r"|.*(?:: not found|command not found|No such file or directory|[Cc]annot find module)"
)
_NOT_RUN = "skipped|xfailed|todo|pending|ignored|expected failures?|incomplete"


class Tally(NamedTuple):
    passed: int
    not_run: int
    """Skipped, or expected to fail."""


def failing(log: Path) -> list[str]:
    """The lines that name a failing test, or else the last few."""
    lines = [line for line in map(one_line, process.tail(log, _TAIL_BYTES).splitlines()) if line]
    return list(dict.fromkeys(filter(_FAILING.match, lines))) or lines[-3:]


def first_failing(log: Path) -> str:
    """The first line that names a failing test, if any does."""
    lines = (one_line(line, 200) for line in process.tail(log, _TAIL_BYTES).splitlines())
    return next(filter(_FAILING.match, lines), "")


def errors(log: Path) -> list[str]:
    """The lines that state an error, where a test runner's last line only counts them."""
    lines = (one_line(line, 300) for line in process.tail(log, _TAIL_BYTES).splitlines())
    # pytest puts this before the error that it is about.
    stated = (line for line in lines if _ERROR.match(line) and not line.startswith("ImportError while"))
    return list(dict.fromkeys(line.removeprefix("E ") for line in stated))


def tally(log: Path) -> Tally:
    """Zeros where the output has no counts."""
    text = process.tail(log, _TAIL_BYTES)

    def total(pattern: str) -> int:
        return sum(map(int, re.findall(pattern, text, re.MULTILINE | re.IGNORECASE)))

    def counted(words: str) -> int:
        # `2 passed`; Node's `# pass 2`; unittest's `(skipped=2)`; Maven's and PHPUnit's `Skipped: 2`.
        forms = (
            rf"(?<![\w.])(\d{{1,9}}) (?:{words})\b",
            rf"(?:^[#\u2139] |[(,] ?)(?:{words})(?:=|: +| )(\d{{1,9}})\b",
        )
        return sum(map(total, forms))

    not_run = counted(_NOT_RUN) + text.count("--- SKIP: ")
    passed = counted("passed|passing|pass") + text.count("--- PASS: ")
    ran = total(r"(?:^Ran |Tests run: |^Tests: |^(?=\d+ examples?, ))(\d{1,9})\b")
    return Tally(passed or max(0, ran - not_run - counted("failures?|errors?")), not_run)
