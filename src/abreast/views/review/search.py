"""Searches a diff for changed tests, and for new skips and suppressions."""

import codecs
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from abreast.globs import Scope
from abreast.plan.model import Plan, Unit
from abreast.protect import Protection, defaults
from abreast.runner.checks.marks import Mark, Marks, is_source, marks_in
from abreast.runner.checks.suites import suite_for
from abreast.views import patch
from abreast.views.diff import Diff, File
from abreast.views.review.notes import Note

MOST_FILES = 200
_MOST_BYTES = 2**20
_SOUNDS_LIKE_A_TEST = re.compile("test|spec|snap")


class Checks(NamedTuple):
    """What decides which files are protected."""

    patterns: tuple[str, ...] | None
    commands: tuple[str, ...]


def checks_of(plan: Plan, units: Sequence[Unit]) -> Checks:
    lists = [unit.protect for unit in units]
    patterns = None if None in lists else tuple(pattern for each in lists for pattern in each or ())
    return Checks(patterns, tuple(gate.command for gate in suite_for(plan, units).gates) if units else ())


def protected_files(diff: Diff, files: Sequence[File], checks: Checks) -> Iterator[Note]:
    """Those that have changed. In a worktree or a large diff, they are told only by their names."""
    repo, base, commit, _ = diff.change
    if commit and len(files) <= MOST_FILES:
        paths = set(Protection(Path(repo), base, commit, *checks).tampered)
    else:
        covers = _is_test if checks.patterns is None else Scope(checks.patterns).covers
        paths = set(filter(covers, (file.old_path or file.path for file in files if file.status != "added")))
    for file in files if paths else ():
        if file.path in paths or file.old_path in paths:
            yield Note("test", file.path, "changed test" if defaults.is_test(file.path) else "protected file")


def _is_test(path: str) -> bool:
    # The quick test comes first, since there may be many thousands.
    return bool(_SOUNDS_LIKE_A_TEST.search(path.lower())) and defaults.is_test(path)


def changed_marks(diff: Diff, files: Sequence[File]) -> tuple[list[Note], bool]:
    """The tests that are gone and the skips and suppressions that are new, and whether all was searched."""
    sources = []
    for file in files:
        if is_source(file.path):
            sources.append(file)
            if len(sources) > MOST_FILES:
                break
    if not sources:
        return [], True
    with diff.to_read(of=sources[:MOST_FILES], around=0) as opened:
        text = opened.read(_MOST_BYTES)
        is_all = len(sources) <= MOST_FILES and not opened.read(1)
    old, new = Marks([], [], []), Marks([], [], [])
    for (path, kind), lines in _changed_lines(text).items():
        found = marks_in(path, "\n".join(line.text[1:] for line in lines))
        for all_marks, marks in zip(new if kind == "added" else old, found, strict=True):
            numbers = ((mark, lines[mark.line - 1]) for mark in marks)
            all_marks += [mark._replace(line=line.new or line.old or 0) for mark, line in numbers]
    # In other Python files, `test_connection` is an ordinary function.
    tests = [test for test in old.tests if not test.path.endswith(".py") or "test" in test.path.lower()]
    gone = _unmatched(tests, new.tests, anywhere=True)
    added = _unmatched([*new.skips, *new.suppressions], [*old.skips, *old.suppressions], anywhere=False)
    notes = [Note("test", mark.path, f"{mark.text} is removed or renamed", mark.line, "old") for mark in gone]
    return notes + [Note("suppression", mark.path, mark.text, mark.line) for mark in added], is_all


def _changed_lines(text: bytes) -> dict[tuple[str, str], list[patch.Line]]:
    """By path and kind."""
    found, path = defaultdict(list), ""
    for line in patch.lines(BytesIO(text)):
        if line.kind == "header" and line.text.startswith(("--- ", "+++ ")):
            path = _path(line.text[4:]) or path
        elif line.kind in ("added", "removed") and is_source(path):
            found[path, str(line.kind)].append(line)
    return found


def _path(written: str) -> str | None:
    """From a patch's header, where git quotes an unusual name as C would."""
    written = written.removesuffix("\t")
    if written.startswith('"'):
        written = os.fsdecode(codecs.decode(os.fsencode(written[1:-1]), "unicode_escape").encode("latin-1"))
    return None if written == "/dev/null" else written[2:]


def _unmatched(marks: Iterable[Mark], others: Iterable[Mark], *, anywhere: bool) -> Iterator[Mark]:
    """Those that are not among `others`. With `anywhere`, a mark that has moved to another file matches."""

    def key(mark: Mark) -> tuple[str, str]:
        return "".join(mark.text.split()), "" if anywhere else mark.path

    left = Counter(map(key, others))
    for mark in marks:
        left[key(mark)] -= 1
        if left[key(mark)] < 0:
            yield mark
