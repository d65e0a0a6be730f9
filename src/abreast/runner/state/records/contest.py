"""What came of a unit's candidates testing each other."""

from typing import Literal

from msgspec import Struct


class Trial(Struct, frozen=True):
    """The tests of candidate `author` on the code of candidate `code`."""

    author: int
    code: int
    outcome: Literal["passed", "failed"]
    failing: tuple[str, ...] = ()
    log: str | None = None


class Comparison(Struct, frozen=True):
    trials: tuple[Trial, ...] = ()
    """A pair that could not be judged has none, and a note says why."""
    not_counted: dict[int, str] = {}
    """By candidate, why its suite does not count."""
    notes: tuple[str, ...] = ()
    test_files: dict[int, tuple[str, ...]] = {}
    """By candidate, the tests and their settings that it added or changed."""


class Choice(Struct, frozen=True):
    winner: int
    why: str
    is_disputed: bool = False
    """Whether no candidate passed all of its rivals' counted suites."""


class Contest(Struct, frozen=True):
    comparison: Comparison
    choice: Choice
    picked: int | None = None
    """The person's choice, which comes before the other."""

    @property
    def taken(self) -> int:
        """The candidate whose work the unit has."""
        return self.picked or self.choice.winner
