"""Reads JUnit XML reports, and judges one against the base's, test by test."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

from abreast.errors import AbreastError
from abreast.git.command import git_list
from abreast.globs.scope import is_wild
from abreast.plan.model import names_report
from abreast.text import one_line

MAX_BYTES = 256 * 2**20
MAX_TESTS = 1_000_000
MAX_DEPTH = 100

_CHUNK = 4 * 2**20
# Reporters copy a test's coloured output as it is, though XML forbids such characters.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_REPEAT = re.compile(r" \[repeat \d+\]$")
_STATUS_ATTRIBUTES = {"fail": "failed", "failed": "failed"} | dict.fromkeys(
    ("disabled", "notrun", "skipped"), "skipped"
)


class Unreadable(AbreastError):
    code = "junit_unreadable"


class _Refused(Exception):
    """The cause, as the end of a sentence about the report."""


class Comparison(NamedTuple):
    faults: list[str]
    """A sentence for each test that has begun to fail, and then for each new one that is skipped."""
    lost: dict[str, str]
    """By test, a sentence for each that is gone, skipped or moved. Honest work does that too."""


def read(path: Path, root: Path | None = None) -> dict[str, str]:
    """Each test's id, with `passed`, `failed` or `skipped`. `path` is a report, a folder or a pattern.

    Ids leave out `root`, which defaults to the checkout around the report. The second test with one id
    has ` [repeat 2]` after it.
    """
    root = root or next((folder for folder in path.absolute().parents if (folder / ".git").exists()), None)
    reader = _Reader(root)
    report = path
    try:
        for report in _reports(path, root):
            reader.parse(report)
    except (_Refused, expat.ExpatError, OSError) as error:
        cause = error if isinstance(error, _Refused) else f"cannot be read as XML ({error})"
        raise Unreadable(f"The JUnit report {report} {cause}.") from None
    return reader.tests


def compare(base: Mapping[str, str], now: Mapping[str, str]) -> Comparison:
    before, after = _by_name(base), _by_name(now)
    gone = Counter(
        (_own_name(name), status)
        for name in before.keys() - after.keys()
        for status in before[name].elements()
    )
    failures, skips, lost = [], [], {}
    for name in {**before, **after}:
        was, got = before[name], after[name]
        as_moved = Counter({(_own_name(name), status): got[status] for status in ("failed", "skipped")})
        if not was and as_moved.total() and as_moved <= gone:
            gone.subtract(as_moved)
            lost[name] = f"{one_line(name)} has moved, and still does not pass"
        elif got["failed"] > was["failed"]:
            if got.total() > was.total():
                failures.append(f"{one_line(name)} is new, and fails")
            else:
                earlier = "passed" if was["passed"] else "was skipped"
                failures.append(f"{one_line(name)} {earlier} on the base, and now fails")
        elif got["passed"] < was["passed"]:
            fate = "is now skipped" if got["skipped"] > was["skipped"] else "no longer runs"
            lost[name] = f"{one_line(name)} passed on the base, and {fate}"
        elif got["skipped"] + got["failed"] > was["skipped"] + was["failed"]:
            skips.append(f"{one_line(name)} is new, and is skipped")
    return Comparison(failures + skips, lost)


def files(path: Path, root: Path | None) -> list[Path]:
    """All that is there of what `junit` names."""
    pattern = str(path.relative_to(root)) if root and path.is_relative_to(root) else ""
    if root and is_wild(pattern):
        return _matching(pattern, root)
    if not path.is_dir():
        return [path]
    # At the root, any other XML file is the project's own, and may have been committed.
    return sorted(path.glob("TEST-*.xml" if root and path.samefile(root) else "*.xml"))


def _matching(pattern: str, root: Path) -> list[Path]:
    # To pathlib, `[` is special, and `**` inside a name is an error.
    names = [name if name == "**" else re.sub(r"\*+", "*", name) for name in pattern.split("/")]
    matches = root.glob("/".join(names).replace("[", "[[]"))
    found = {str(file.relative_to(root)) for match in matches for file in (match, *match.glob("*.xml"))}
    found = {path for path in found if names_report(pattern, path) and (root / path).is_file()}
    # Reports are deleted before each run, and a wide pattern may match the project's own fixtures.
    if found and (root / ".git").exists():
        found.difference_update(git_list(root, "ls-files", "-z"))
    return sorted(root / path for path in found)


def _own_name(test: str) -> str:
    return test.rpartition("::")[2]


def _by_name(tests: Mapping[str, str]) -> defaultdict[str, Counter[str]]:
    """Tests that share an id cannot be told apart, so they are counted."""
    statuses: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for test, status in tests.items():
        statuses[_REPEAT.sub("", test)][status] += 1
    return statuses


def _reports(path: Path, root: Path | None) -> list[Path]:
    found = _without_summaries(files(path, root))
    if not found or not all(report.is_file() for report in found):
        raise _Refused("was not written. Have the gate's command write it, or correct `junit`")
    if sum(report.stat().st_size for report in found) > MAX_BYTES:
        raise _Refused(f"is larger than {MAX_BYTES // 2**20} MB. Leave the tests' output out of it")
    return found


def _without_summaries(found: Sequence[Path]) -> list[Path]:
    """Failsafe leaves a summary, in a format of its own, beside its reports."""
    folders = {file.parent for file in found if file.name.startswith("TEST-")}
    return [file for file in found if file.name.startswith("TEST-") or file.parent not in folders]


class _Reader:
    def __init__(self, root: Path | None):
        self.tests: dict[str, str] = {}
        self._roots = sorted({str(root.absolute()), str(root.resolve())}, key=len)[::-1] if root else []
        self._repeats: Counter[str] = Counter()
        self._open: list[tuple[str, str]] = []
        """The tag and name of each element that has not ended."""
        self._test = self._status = ""

    def parse(self, report: Path) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.EntityDeclHandler = self._refuse_entity
        with report.open(encoding="utf-8-sig", errors="replace") as file:
            while chunk := file.read(_CHUNK):
                parser.Parse(_FORBIDDEN.sub("", chunk))
        parser.Parse("", True)

    def _refuse_entity(self, *_: object) -> None:
        raise _Refused("declares an XML entity, which no test reporter does")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        parent = self._open[-1][0] if self._open else None
        if parent is None and tag not in ("testsuite", "testsuites"):
            raise _Refused(f"starts with <{one_line(tag, 40)}>, not <testsuites>. Ask for the JUnit format")
        if len(self._open) >= MAX_DEPTH:
            raise _Refused(f"is nested more than {MAX_DEPTH} deep")
        if tag == "testcase":
            self._test = self._id(attributes.get("classname", ""), attributes.get("name", ""))
            self._status = _STATUS_ATTRIBUTES.get(attributes.get("status", ""), "passed")
        elif tag in ("failure", "error") and parent == "testcase":
            self._status = "failed"
        elif tag in ("failure", "error") and parent == "testsuite":
            self._record(self._id("", "(the suite itself)"), "failed")
        elif tag == "skipped" and parent == "testcase" and self._status == "passed":
            self._status = "skipped"
        self._open.append((tag, attributes.get("name", "")))

    def _end(self, tag: str) -> None:
        self._open.pop()
        if tag == "testcase":
            self._record(self._test, self._status)

    def _id(self, classname: str, name: str) -> str:
        # Node gives every test the class `test`. Elsewhere a suite's name is best left out: jest-junit
        # takes it from the first test of the file, so that a new test can change it.
        suites = [suite for tag, suite in self._open if tag == "testsuite"]
        groups = suites if classname in ("", "test") else [] if classname == name else [classname]
        test = "::".join(part.strip() for part in (*groups, name))
        for root in self._roots:
            test = test.replace(f"{root}/", "").replace(root, ".")
        return test

    def _record(self, test: str, status: str) -> None:
        if len(self.tests) >= MAX_TESTS:
            raise _Refused(f"has more than {MAX_TESTS:,} tests. Split the gate in several")
        key = test
        while key in self.tests:
            self._repeats[test] += 1
            key = f"{test} [repeat {self._repeats[test] + 1}]"
        self.tests[key] = status
