"""Finds tests, skips and suppressions in source text. It reads by pattern, for a person, and judges nothing.

Every repetition that could fail late has a bound, so that time grows only with the length of the text.
"""

import posixpath
import re
from bisect import bisect_left, bisect_right
from typing import NamedTuple

_SUPPRESSIONS = r"""
    \#\ {0,3}(?: (?:type|pyright|ty|pyrefly|pyre|mypy):\ ?(?:ignore|disable)[\w-]*
        | (?:ruff:\ ?|flake8:\ ?)?(?i:noqa)\b
        | nosec\b | pragma:\ no\ (?:cover|branch) | fmt:\ ?(?:off|skip) | (?:pylint:\ ?|shellcheck\ )disable
        | rubocop:\ ?(?:disable|todo) | :nocov: | pragma\ (?:warning\ disable|\w{1,9}\ diagnostic\ ignored) )
    | @ts-(?:ignore|expect-error|nocheck) | \b(?:es|ts|ox|style)lint[-:]disable[\w-]*
    | \b(?:biome|prettier|deno-lint)-ignore | \b(?:istanbul|c8|v8)\ ignore
    | //\ ?(?:nolint\b|lint:ignore|ignore(?:_for_file)?:|swiftlint:disable) | \bNOLINT\w* | \bNOSONAR\b
    | \#!?\[(?:allow|expect)\( | @(?:file:)?Suppress\w* | \[SuppressMessage
    | @phpstan-ignore[\w-]* | @psalm-suppress | \bphpcs:(?:ignore|disable)
"""
_RULES = r"(?:[:=\[( ]{1,3}|(?<=\())[\w@][\w@/:, \"-]{0,60}[\])]{0,2}"


class _Language(NamedTuple):
    endings: str
    test: str
    """Its last group that matches is the test's name."""
    skip: str


_LANGUAGES = (
    _Language(
        "py pyi",
        r"^[ \t]*+(?:async )?def (test\w*)",
        r"@?\b(?:pytest\.)?mark\.(?:skip|skipif|xfail)\b|\bpytest\.(?:skip|xfail|importorskip)\b|\bskipTest\b"
        r"|@(?:unittest\.)?(?:skip(?:If|Unless)?|expectedFailure)\b"
        r"|\braise (?:unittest\.)?SkipTest|__test__ = False",
    ),
    _Language(
        "js jsx cjs mjs ts tsx cts mts vue svelte",
        r"""^[ \t]*+(?:[xf]?it|x?test|Deno\.test)(?:\.\w++){0,3}\(\s{0,99}(["'`])(.{1,200}?)(?<!\\)\1""",
        r"\b(?:it|test|describe|suite|context)(?:\.\w+)?\.(?:skip|skipIf|todo|only|fails?|failing|fixme)\b"
        r"|^[ \t]*+[xf](?:it|test|describe)(?=\()|\b(?:this|t|ctx)\.skip(?=\()|\{ ?(?:skip|todo): true",
    ),
    _Language(
        "go", r"^func ((?:Test|Fuzz|Example)\w*)\(", r"\b[tbf]\.Skip(?:f|Now)?(?=\()|^//go:build ignore"
    ),
    _Language(
        "rs",
        r"^[ \t]*+#\[(?:\w+::)?(?:rs)?test\b[^{};]{0,500}?\bfn (\w+)",
        r"#\[ignore\b\]?|#\[cfg_attr\(.{0,80}\bignore\b|#\[cfg\((?:any\(\)|false)\)\]",
    ),
    _Language(
        "java kt groovy scala cs",
        r"^[ \t]*+(?:@(?:Parameterized|Repeated)?Test|\[(?:Fact|Theory|Test|TestMethod))\b"
        r"[^;]{0,500}?\b(?:void|fun|Task) (\w+|`[^`\n]{1,200}`)",
        r"@(?:Disabled\w*|Ignore)\b|\[Ignore\b|\[(?:Fact|Theory)\(Skip|@Test\(enabled ?= ?false",
    ),
    _Language(
        "rb",
        r"""^[ \t]*+(?:def (test_\w+)|x?(?:it|test|specify|scenario)[ (](["'])(.{1,200}?)\2)""",
        r"""^[ \t]*+(?:skip|pending|xit|xdescribe|xcontext)(?=$|[ (]["'])""",
    ),
    _Language(
        "php swift",
        r"^[ \t]*+(?:public )?func(?:tion)? (test\w*)",
        r"markTest(?:Skipped|Incomplete)|XCTSkip\w*",
    ),
    _Language(
        "c cc cpp cxx h hpp",
        r"^TEST(?:_[FP])?\(\w+, ?(?:DISABLED_)?(\w+)",
        r"\bDISABLED_(?=\w)|\bGTEST_SKIP\b",
    ),
    _Language("sh bash bats", r"""^@test (["'])(.{1,200}?)\1""", r"""^[ \t]*+skip(?=$| ["'])"""),
    _Language("dart", r"""^[ \t]*+test(?:Widgets)?\((["'])(.{1,200}?)\1""", r"\bskip: true|@Skip\b"),
)
_BY_ENDING = {f".{ending}": language for language in _LANGUAGES for ending in language.endings.split()}


class Mark(NamedTuple):
    text: str
    """A test's name, or a skip or suppression as it is written."""
    path: str
    line: int
    subject: str = ""
    """What it applies to: the name of a test, or the code of its line without spaces."""


class Marks(NamedTuple):
    tests: list[Mark]
    skips: list[Mark]
    suppressions: list[Mark]


def is_source(path: str) -> bool:
    return posixpath.splitext(path)[1] in _BY_ENDING


def marks_in(path: str, text: str) -> Marks:
    """`path` is one that `is_source`."""
    language = _BY_ENDING[posixpath.splitext(path)[1]]
    text = text.replace("\r\n", "\n")
    starts = [0, *(found.end() for found in re.finditer("\n", text))]

    def mark(written: str, offset: int, subject: str = "") -> Mark:
        return Mark(written.strip(), path, bisect_right(starts, offset), subject)

    # A test starts at its name, where annotations stand before that.
    tests = [
        mark(found[found.lastindex or 0], found.end() - 1 if _is_annotation(found[0]) else found.start())
        for found in re.finditer(language.test, text, re.MULTILINE)
    ]
    test_lines = [test.line for test in tests]
    skips = []
    for found in re.finditer(language.skip, text, re.MULTILINE):
        skip = mark(found[0], found.start())
        # An annotation stands before its test, and a call stands inside it.
        is_before = _is_annotation(skip.text)
        at = bisect_left(test_lines, skip.line) if is_before else bisect_right(test_lines, skip.line) - 1
        is_of_group = re.search("describe|suite|context", skip.text) or not 0 <= at < len(tests)
        skips.append(skip if is_of_group else skip._replace(subject=tests[at].text))
    suppressions = []
    for found in re.finditer(f"(?:{_SUPPRESSIONS})(?-x:{_RULES})?", text, re.VERBOSE):
        code = text[max(0, found.start() - 200) : found.start()].rpartition("\n")[2]
        suppressions.append(mark(found[0], found.start(), "".join(code.split())))
    return Marks(tests, skips, suppressions)


def _is_annotation(text: str) -> bool:
    return text.lstrip().startswith(("@", "#[", "["))
