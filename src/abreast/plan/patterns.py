"""Checks the path patterns of a plan."""

import re

from abreast.globs import BadPattern
from abreast.globs.scope import parse
from abreast.plan.problems import Diagnostics, quoted

MAX_PATTERNS = 100_000
MAX_PATTERN_CHARACTERS = 8_000_000

# These are legal, since all but `*`, `?` and braces is literal, yet seldom what was meant.
_LIKELY_MISTAKES = {
    r"^!": "starts with `!`, which is part of a name here and excludes nothing",
    r"\\": "has a backslash, which is part of a name here: folders are separated by `/`",
    r"^[^{]*[,;] ": "is one path: for several, write a list such as [a, b]",
    r"^[\u2018\u201c]": "starts with a curly quote, which is part of the name",
    r"^\s|\s$": "starts or ends with a space, which is part of the name",
    r"^~/": "starts with `~`, but patterns start at the root of the repository",
}


class Patterns:
    def __init__(self, diagnostics: Diagnostics):
        self.diagnostics = diagnostics
        self.sizes: dict[str, tuple[int, int]] = {}
        self.patterns = 0
        self.characters = 0

    def accept(self, pattern: str, line: int | None) -> bool:
        if pattern not in self.sizes:
            try:
                globs = parse(pattern)
            except BadPattern as error:
                self.diagnostics.problem(line, error.cause, error.way_out)
                return False
            self.sizes[pattern] = len(globs), sum(len(name) for glob in globs for name in glob)
            for regex, warning in _LIKELY_MISTAKES.items():
                if re.search(regex, pattern):
                    self.diagnostics.note(f"The pattern {quoted(pattern)} {warning}.", line)
        self.patterns += self.sizes[pattern][0]
        self.characters += self.sizes[pattern][1]
        if self.patterns > MAX_PATTERNS or self.characters > MAX_PATTERN_CHARACTERS:
            message = (
                f"With braces and `each` written out, the plan has more than {MAX_PATTERNS:,} patterns, "
                f"or {MAX_PATTERN_CHARACTERS:,} characters of them."
            )
            raise self.diagnostics.fatal(line, message, "Name folders, or use `*`, in place of single files.")
        return True
