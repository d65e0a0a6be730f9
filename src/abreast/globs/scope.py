"""Which paths a set of patterns covers. The hook loads this before every edit, so it stays light."""

import re
from collections.abc import Iterable

from abreast.errors import InvalidInput
from abreast.text import one_line

MAX_LENGTH = 4096
MAX_BRACES = 32
MAX_EXPANSIONS = 1024
MAX_EXPANDED_LENGTH = 65_536

Glob = tuple[str, ...]
"""The names of a pattern without braces, from the root down. Only the last is never `**`."""


class BadPattern(InvalidInput):
    def __init__(self, pattern: str, cause: str, way_out: str):
        self.cause = f"The pattern `{one_line(pattern, 80)}` {cause}."
        self.way_out = way_out
        super().__init__(f"{self.cause} {way_out}")


def is_wild(name: str) -> bool:
    return "*" in name or "?" in name


def parse(pattern: str) -> list[Glob]:
    """One glob for each brace expansion. Raises BadPattern."""
    if len(pattern) > MAX_LENGTH:
        raise BadPattern(pattern, f"is longer than {MAX_LENGTH:,} characters", "Split it into several.")
    return [_parse_choice(choice, pattern) for choice in _expand_braces(pattern) or [""]]


def _expand_braces(pattern: str) -> list[str]:
    if "{" not in pattern or "," not in pattern:
        return [pattern]
    if pattern.count("{") > MAX_BRACES:
        raise BadPattern(pattern, f"has more than {MAX_BRACES} pairs of braces", "Split it into several.")
    import bracex

    way_out = "Use `*` in place of some braces."
    try:
        choices = list(dict.fromkeys(bracex.expand(_escape_all_but_braces(pattern), limit=MAX_EXPANSIONS)))
    except bracex.ExpansionLimitException:
        raise BadPattern(pattern, f"stands for more than {MAX_EXPANSIONS:,} patterns", way_out) from None
    # Compiling them takes time for each character.
    if sum(map(len, choices)) > MAX_EXPANDED_LENGTH:
        raise BadPattern(pattern, f"stands for more than {MAX_EXPANDED_LENGTH:,} characters", way_out)
    return choices


def _escape_all_but_braces(pattern: str) -> str:
    """The shell gives a meaning to `{1..3}`, `${a,b}` and backslashes, and backtracks on stray braces."""
    pieces = ["\\" + character for character in pattern]
    groups: list[list[int]] = []
    for at, character in enumerate(pattern):
        if character == "{":
            groups.append([at])
        elif character == "," and groups:
            groups[-1].append(at)
        elif character == "}" and groups and len(marks := groups.pop()) > 1:
            for mark in (*marks, at):
                pieces[mark] = pattern[mark]
    return "".join(pieces)


def _parse_choice(choice: str, pattern: str) -> Glob:
    if not choice:
        raise BadPattern(pattern, "is empty", "Write `**` for the whole repository.")
    names: list[str] = []
    for name in choice.split("/"):
        if name == "..":
            raise BadPattern(pattern, "has `..` in it", "Write it from the root of the repository.")
        if name not in ("", ".") and not (name == "**" and names[-1:] == ["**"]):
            names.append(name)
    names = names or ["**"]
    return (*names, "*") if names[-1] == "**" else tuple(names)


def _join_with_wildcards(segments: list[str], gap: str) -> str:
    # A segment between two wildcards is best placed as early as it fits, so no placement is ever tried again.
    if len(segments) == 1:
        return segments[0]
    return (
        segments[0] + "".join(f"(?>{gap}*?{segment})" for segment in segments[1:-1]) + f"{gap}*{segments[-1]}"
    )


def segments_of(glob: Glob) -> list[list[str]]:
    """The sequences of names between one `**` and the next."""
    segments: list[list[str]] = [[]]
    for name in glob:
        if name == "**":
            segments.append([])
        else:
            segments[-1].append(name)
    return segments


def _name_regex(name: str) -> str:
    segments = [re.escape(segment).replace(r"\?", "[^/]") for segment in re.split(r"\*+", name)]
    return f"(?>{_join_with_wildcards(segments, '[^/]')}/)"


def _glob_regex(glob: Glob) -> str:
    segments = ["".join(map(_name_regex, segment)) for segment in segments_of(glob)]
    return _join_with_wildcards(segments if is_wild(glob[-1]) else [*segments, ""], "(?:[^/]++/)")


class Scope:
    """A folder covers all below it, unless its own name was matched by `*` or `?`."""

    def __init__(self, patterns: Iterable[str]):
        self.patterns = (patterns,) if isinstance(patterns, str) else tuple(patterns)
        self.globs = tuple(dict.fromkeys(glob for pattern in self.patterns for glob in parse(pattern)))
        self._literal = {glob for glob in self.globs if not is_wild("".join(glob))}
        self._depths = {len(glob) for glob in self._literal}
        self._wild: re.Pattern[str] | None = None

    def covers(self, path: str) -> bool:
        """`path` is relative to the repository's root. One that leaves it is never covered."""
        names = tuple(name for name in path.split("/") if name not in ("", "."))
        if not names or path.startswith("/") or ".." in names:
            return False
        if any(names[:depth] in self._literal for depth in self._depths):
            return True
        if self._wild is None:
            self._wild = re.compile("|".join(_glob_regex(g) for g in self.globs if g not in self._literal))
        return self._wild.fullmatch("/".join(names) + "/") is not None
