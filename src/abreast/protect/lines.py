"""Whether an edit only added to a file."""

import re
from collections import Counter
from itertools import pairwise

from abreast.protect.defaults import REACHES_OTHER_TESTS

# An import of a list of names, in Python or JavaScript. A new test often needs one more name in it.
_NAME_LIST = re.compile(
    rb"^(?:from [\w.]+ import (?:\([^()]*\)|.*)|(?:import|const) \{[^{}]*\} (?:from |= require\().*)",
    re.MULTILINE,
)
_PREFIX = re.compile(rb"\s*(?:@|#|//)")
_CLOSER = re.compile(rb"\s*(?:[)\]}]|end\b)")
_GROUP = re.compile(rb"\s*(?:(?:\w+ )*class |describe\b|context\b)")
_DEFINITION = re.compile(
    rb"\s*(?:(?:it|test|describe|context)(?:\.each)?[( ]|import "
    rb"|(?:\w+ ){0,3}?(?:def|class|func|function|fn|fun|void|const|let) (\w+)|([A-Z_0-9]+) = )"
)
_AFFECTS_OTHERS = re.compile(
    REACHES_OTHER_TESTS.replace("[[:space:]]", r"\s").encode()
    + rb"|(?i:set_?up|tear_?down|skip)|xfail|autouse|pytest_|@(?:Before|After)|go:build"
)
_MAX_NESTING = 5


def only_grew(old: bytes, new: bytes) -> bool:
    """Every old line is still there, in order. An import may have gained names."""
    remaining = iter(_NAME_LIST.sub(b"", new).splitlines())
    if not all(line in remaining for line in _NAME_LIST.sub(b"", old).splitlines() if line.strip()):
        return False
    imports = _imports(new)
    return all(any(words <= grown for grown in imports) for words in _imports(old) - imports)


def only_adds_tests(old: bytes, new: bytes) -> bool:
    """It gained only whole tests, helpers with new names and rows in decorators, so old tests run as before.

    Statements are told apart by their indent. What is not understood counts as a change.
    """
    before, after = (
        [line for line in _NAME_LIST.sub(b"", text).splitlines() if line.strip()] for text in (old, new)
    )
    return (
        only_grew(old, new)
        and not any(map(_AFFECTS_OTHERS.search, Counter(after) - Counter(before)))
        and _only_gained(before, after, set(re.findall(rb"\w+", old)), _MAX_NESTING)
    )


def _only_gained(old: list[bytes], new: list[bytes], taken: set[bytes], depth: int) -> bool:
    unmatched = _statements(old)[::-1]
    for statement in _statements(new):
        if unmatched and _is_kept(unmatched[-1], statement, taken, depth):
            unmatched.pop()
        elif not (found := _DEFINITION.match(statement[_head(statement)])) or (found[1] or found[2]) in taken:
            return False
    return not unmatched


def _is_kept(old: list[bytes], new: list[bytes], taken: set[bytes], depth: int) -> bool:
    if old[0] != new[0] or old[_head(old)] != new[_head(new)]:
        return False
    if depth and _GROUP.match(old[_head(old)]):
        bodies = old[_head(old) + 1 :], new[_head(new) + 1 :]
        return _head(old) == _head(new) and _only_gained(*bodies, taken, depth - 1)
    # In a test's body, one more row may be a new expectation, or a tolerance.
    rows = Counter(new) - Counter(old)
    return old[_head(old) :] == new[_head(new) :] and all(row.endswith(b",") for row in rows)


def _statements(lines: list[bytes]) -> list[list[bytes]]:
    """Each with the decorators and comments before it, its body, and what closes it."""
    margin = _indent(lines[0]) if lines else 0
    starts, is_prefixed = [], False
    for number, line in enumerate(lines):
        if _indent(line) < margin or (_indent(line) == margin and not (number and _CLOSER.match(line))):
            starts += [] if is_prefixed else [number]
            is_prefixed = bool(_PREFIX.match(line))
    return [lines[start:end] for start, end in pairwise([*starts, len(lines)])]


def _head(statement: list[bytes]) -> int:
    """The index of its first line after decorators and comments."""
    outer = (n for n, line in enumerate(statement) if _indent(line) == _indent(statement[0]))
    return next((n for n in outer if not (_PREFIX.match(statement[n]) or _CLOSER.match(statement[n]))), 0)


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip())


def _imports(text: bytes) -> set[frozenset[bytes]]:
    return {frozenset(re.findall(rb"\w+", statement)) for statement in _NAME_LIST.findall(text)}
