"""Collects a plan's errors and warnings, so that the user sees them all at once."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Self

import msgspec

from abreast.errors import InvalidInput
from abreast.text import clip, count, one_line

MAX_PROBLEMS = 100


class LineIn(int):
    """A line of another file than the plan."""

    file: str

    def __new__(cls, line: int, file: str) -> Self:
        self = super().__new__(cls, line)
        self.file = file
        return self


class Problem(msgspec.Struct, frozen=True):
    file: str | None
    """Like `line`, None for a plan that did not come from a file."""
    line: int | None
    message: str
    way_out: str

    @classmethod
    def from_sentences(cls, file: str | None, line: int | None, text: str) -> Self:
        """From a message whose first sentence is the cause, and the rest the remedy."""
        cause, _, way_out = text.partition(". ")
        return cls(file, line, cause.removesuffix(".") + ".", way_out or "Fix that, and try again.")

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.message}" if place else self.message


class PlanRefused(InvalidInput):
    code = "plan_refused"

    def __init__(self, problems: Iterable[Problem], *, more: bool = False):
        self.problems = sorted(
            dict.fromkeys(problems), key=lambda problem: (problem.file or "", problem.line or 0)
        )
        total = ("at least " if more else "") + count(len(self.problems), "problem")
        lines = [f"The plan has {total}. Nothing was started."]
        lines += [f"\n{problem}\n    {problem.way_out}" for problem in self.problems]
        super().__init__("\n".join(lines), details={"problems": msgspec.to_builtins(self.problems)})


class Diagnostics:
    """The problems and notes of one plan."""

    def __init__(self, file: str | None = None):
        self.file = file
        self.task_lists: Sequence[str] = ()
        self.problems: dict[Problem, None] = {}
        self.notes: dict[str, None] = {}

    def problem(self, line: int | None, message: str, way_out: str) -> None:
        """Raises PlanRefused once there are more problems than anyone would read."""
        file, line = (line.file, int(line)) if isinstance(line, LineIn) else (self.file, line)
        self.problems[Problem(file, line, one_line(message, 2000), one_line(way_out, 2000))] = None
        if len(self.problems) >= MAX_PROBLEMS:
            raise PlanRefused(self.problems, more=True)

    def fatal(self, line: int | None, message: str, way_out: str) -> PlanRefused:
        """For a problem after which nothing more can be checked."""
        self.problem(line, message, way_out)
        return PlanRefused(self.problems)

    def note(self, sentence: str, line: int | None = None) -> None:
        if len(self.notes) < MAX_PROBLEMS:
            place = f"{line.file}: Line {line}" if isinstance(line, LineIn) else f"Line {line}"
            self.notes[one_line(f"{place}: {sentence}" if line else sentence, 2000)] = None

    def refuse_if_any(self) -> None:
        if self.problems:
            raise PlanRefused(self.problems)


def quoted(text: str) -> str:
    """Escapes invisible characters, since they may be the mistake."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in clip(text, 200))
    return f"`{shown}`"


def nearest(word: str, choices: Iterable[str]) -> str | None:
    folded = {choice.casefold(): choice for choice in choices}
    found = difflib.get_close_matches(word[:80].casefold(), folded, n=1)
    return folded[found[0]] if found else None
