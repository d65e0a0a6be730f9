"""A plan before any meaning is given to it: text, lists and maps, each with its line."""

from collections.abc import Mapping

from msgspec import Struct

from abreast.plan.problems import PlanRefused, Review, quoted

MAX_DEPTH = 20
MAX_VALUES = 200_000
MAX_CHARACTERS = 32_000_000


class Node(Struct, frozen=True):
    value: "str | list[Node] | dict[str, Node] | None"
    """Text is as typed: `no` and `4.10` are not yet a flag and a number."""
    line: int | None = None
    blank: bool = False
    """It is empty or `null`, which leaves an optional key unset."""


def add_key(members: dict[str, Node], key: Node, value: Node, review: Review) -> None:
    """The value takes the line of its key."""
    name = str(key.value)
    if name in members:
        message = f"The key {quoted(name)} is repeated from line {members[name].line}."
        review.problem(key.line, message, "Keep one. If a new unit starts here, put `- ` before it.")
    else:
        members[name] = Node(value.value, key.line, value.blank)


def too_deep(line: int | None, review: Review) -> PlanRefused:
    message = f"The plan is nested more than {MAX_DEPTH} levels deep."
    return review.fatal(line, message, "No key needs that. Look for a stray bracket.")


class Budget:
    """Counts what a plan holds with its aliases written out, and refuses it past the limits."""

    def __init__(self, review: Review):
        self.review = review
        self.values = 0
        self.characters = 0

    def spend(self, line: int | None, depth: int, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if depth > MAX_DEPTH:
            raise too_deep(line, self.review)
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values" if self.values > MAX_VALUES else f"{MAX_CHARACTERS:,} characters"
            message = f"The plan holds more than {limit}, counting each use of an alias."
            raise self.review.fatal(line, message, "Use `each` for units that are alike, or split the plan.")


def tree_of(data: object, budget: Budget, depth: int = 0) -> Node:
    """From decoded JSON, or Python values like it."""
    budget.spend(None, depth, 1, len(data) if isinstance(data, str) else 0)
    if data is None:
        return Node(None, blank=True)
    if isinstance(data, Mapping):
        return Node({str(key): tree_of(value, budget, depth + 1) for key, value in data.items()})
    if isinstance(data, list | tuple):
        return Node([tree_of(value, budget, depth + 1) for value in data])
    return Node(str(data).lower() if isinstance(data, bool) else str(data))
