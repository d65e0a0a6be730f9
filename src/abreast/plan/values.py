"""The scalar types of a plan. Each reads itself from text, and describes itself as JSON Schema."""

import re
from abc import ABC, abstractmethod
from typing import Any

from abreast.plan.parse import Node
from abreast.plan.problems import Diagnostics, nearest, quoted

Schema = dict[str, Any]

MAX_INTEGER = 999_999_999
MAX_DAYS = 30


class Kind(ABC):
    @abstractmethod
    def read(self, node: Node, name: str, diagnostics: Diagnostics) -> Any:
        """The value, or None after reporting why there is none. `name` is like `units[0].writes`."""

    @abstractmethod
    def schema(self) -> Schema: ...


class Scalar(Kind):
    expected: str
    way_out: str

    @abstractmethod
    def convert(self, text: str) -> object | None: ...

    def read(self, node: Node, name: str, diagnostics: Diagnostics) -> Any:
        if isinstance(node.value, str) and (value := self.convert(node.value)) is not None:
            return value
        diagnostics.problem(
            node.line, f"`{name}` must be {self.expected}, not {found(node)}.", self.advice(node)
        )
        return None

    def advice(self, node: Node) -> str:
        return self.way_out


def found(node: Node) -> str:
    if isinstance(node.value, list):
        return "a list"
    if isinstance(node.value, dict):
        return "keys and values"
    return quoted(node.value) if node.value and node.value.strip() else "empty"


class Text(Scalar):
    expected = "text"

    def __init__(self, limit: int | None = None, *, may_be_empty: bool = False):
        self.limit = limit
        self.may_be_empty = may_be_empty

    def convert(self, text: str) -> str | None:
        return text if text.strip() or self.may_be_empty else None

    def read(self, node: Node, name: str, diagnostics: Diagnostics) -> str | None:
        text: str | None = super().read(node, name, diagnostics)
        if text and self.limit and len(text) > self.limit:
            diagnostics.problem(
                node.line, f"`{name}` is longer than {self.limit:,} characters.", "Shorten it."
            )
        elif text and (bad := re.search(r"[\0\ud800-\udfff]", text)):
            diagnostics.problem(
                node.line, f"`{name}` has U+{ord(bad[0]):04X}, which is not text.", "Remove it."
            )
        else:
            return text
        return None

    def advice(self, node: Node) -> str:
        if isinstance(node.value, list | dict):
            return "Give one value, in quotes if it starts with a bracket or has `: ` in it."
        return "Fill it in, or remove it."

    def schema(self) -> Schema:
        # An editor reads `true` and `4.10` as a flag and a number before it applies the schema.
        return {"type": ["string", "number", "boolean"]}


class Choice(Scalar):
    def __init__(self, *choices: str):
        self.choices = choices
        self.expected = f"{', '.join(choices[:-1])} or {choices[-1]}"

    def convert(self, text: str) -> str | None:
        return text.strip().lower() if text.strip().lower() in self.choices else None

    def advice(self, node: Node) -> str:
        near = nearest(node.value, self.choices) if isinstance(node.value, str) else None
        return f"Did you mean `{near}`?" if near else "Choose one of those."

    def schema(self) -> Schema:
        return {"enum": list(self.choices)}


class Flag(Scalar):
    expected = "true or false"
    way_out = "Write `true` or `false`."

    def convert(self, text: str) -> bool | None:
        words = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
        return words.get(text.strip().lower())

    def schema(self) -> Schema:
        return {"type": "boolean"}


class Integer(Scalar):
    way_out = "Write a number such as `3`, in digits alone."

    def __init__(self, least: int, most: int = MAX_INTEGER):
        self.least, self.most = least, most
        self.expected = f"a whole number from {least} to {most}"

    def convert(self, text: str) -> int | None:
        digits = re.fullmatch(r"([0-9]{1,9})(\.0)?", text.strip())
        return int(digits[1]) if digits and self.least <= int(digits[1]) <= self.most else None

    def schema(self) -> Schema:
        return {"type": "integer", "minimum": self.least, "maximum": self.most}


_NUMBER = r"(?:[0-9]{1,9}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})"


class Dollars(Scalar):
    expected = "an amount above zero"
    way_out = "Write it like `12.50`, with no comma."

    def convert(self, text: str) -> float | None:
        amount = re.fullmatch(rf"\$?({_NUMBER}(?:[eE][+-]?[0-9]{{1,2}})?)", text.strip())
        return float(amount[1]) if amount and 0 < float(amount[1]) < MAX_INTEGER + 1 else None

    def schema(self) -> Schema:
        return {"type": "number", "exclusiveMinimum": 0}


class Duration(Scalar):
    expected = f"a time above zero and up to {MAX_DAYS} days"
    way_out = "Write it like `90s`, `30m` or `1h30m`."
    _PART = rf"({_NUMBER}) ?(seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?|d) ?"

    def convert(self, text: str) -> float | None:
        text = text.strip().lower()
        if re.fullmatch(_NUMBER, text):
            text += "s"
        if not re.fullmatch(f"(?:{self._PART}){{1,4}}", text):
            return None
        lengths = {"s": 1, "m": 60, "h": 3600, "d": 86400}
        seconds = sum(float(number) * lengths[unit[0]] for number, unit in re.findall(self._PART, text))
        return seconds if 0 < seconds <= MAX_DAYS * lengths["d"] else None

    def read(self, node: Node, name: str, diagnostics: Diagnostics) -> float | None:
        seconds: float | None = super().read(node, name, diagnostics)
        if seconds and seconds <= 120 and str(node.value).isdigit():
            diagnostics.note(
                f"`{name}` is {seconds:g} seconds. For minutes, write `{seconds:g}m`.", node.line
            )
        return seconds

    def schema(self) -> Schema:
        return {
            "type": ["string", "number"],
            "pattern": f"^({_NUMBER}|({self._PART})+)$",
            "exclusiveMinimum": 0,
        }
