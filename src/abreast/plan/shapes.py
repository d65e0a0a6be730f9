"""The kinds of value that hold other values: lists, maps and records with fixed keys."""

from functools import cached_property
from typing import Any

from msgspec import Struct, field

from abreast.plan.parse import Node
from abreast.plan.problems import Diagnostics, nearest, quoted
from abreast.plan.values import Flag, Kind, Schema, Text, found


class Many(Kind):
    """A list, for which one value will do."""

    def __init__(self, kind: Kind):
        self.kind = kind

    def read(self, node: Node, name: str, diagnostics: Diagnostics) -> tuple[Any, ...]:
        if isinstance(node.value, list):
            values = [
                self.kind.read(item, f"{name}[{at}]", diagnostics) for at, item in enumerate(node.value)
            ]
        else:
            values = [self.kind.read(node, name, diagnostics)]
        return tuple(value for value in values if value is not None)

    def schema(self) -> Schema:
        return {"anyOf": [{"type": "array", "items": self.kind.schema()}, self.kind.schema()]}


class FlagOr(Kind):
    """True or false, or else a value of another kind."""

    def __init__(self, kind: Kind):
        self.kind = kind

    def read(self, node: Node, name: str, diagnostics: Diagnostics) -> Any:
        flag = Flag().convert(node.value) if isinstance(node.value, str) else None
        return self.kind.read(node, name, diagnostics) if flag is None else flag

    def schema(self) -> Schema:
        return {"anyOf": [Flag().schema(), self.kind.schema()]}


class NumberOr(Kind):
    """A kind of text for which a number may stand. Its digits are read as that text."""

    def __init__(self, kind: Kind):
        self.kind = kind

    def read(self, node: Node, name: str, diagnostics: Diagnostics) -> Any:
        return self.kind.read(node, name, diagnostics)

    def schema(self) -> Schema:
        return {"anyOf": [{"type": "integer", "minimum": 1}, self.kind.schema()]}


class Named(Kind):
    """A map whose keys the user chooses."""

    def __init__(self, kind: Kind, example: str):
        self.kind = kind
        self.example = example

    def read(self, node: Node, name: str, diagnostics: Diagnostics) -> dict[str, Any] | None:
        if not isinstance(node.value, dict):
            message = f"`{name}` must be names with values, not {found(node)}."
            diagnostics.problem(node.line, message, f"Write it like `{self.example}`.")
            return None
        values = {
            key: self.kind.read(item, f"{name}.{key}", diagnostics)
            for key, item in node.value.items()
            if Text().read(Node(key, item.line), f"{name}.NAME", diagnostics)
        }
        return {key: value for key, value in values.items() if value is not None}

    def schema(self) -> Schema:
        return {"type": "object", "additionalProperties": self.kind.schema()}


class Key(Struct, frozen=True):
    kind: Kind
    description: str
    required: bool = False
    mistaken_for: str = ""
    """Common wrong names for this key that fuzzy matching would miss."""
    default: str = ""
    """What applies without it, in words for the manual and the schema."""

    def schema(self) -> Schema:
        default = f" Default: {self.default}." if self.default else ""
        return {"description": self.description + default, **self.kind.schema()}


class Fields(Struct, dict=True):
    """The values read from one record."""

    line: int | None = None
    nodes: dict[str, Node] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    invalid: set[str] = field(default_factory=set)
    """Keys that already have a problem. Checks that depend on them would only repeat it."""

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    def has(self, key: str) -> bool:
        return key in self.values or key in self.invalid

    def line_of(self, key: str, entry: str | None = None) -> int | None:
        """The line of a key, or of one entry of its list or map."""
        if key not in self.nodes:
            return self.line
        return self._entry_lines.get((key, entry), self.nodes[key].line)

    @cached_property
    def _entry_lines(self) -> dict[tuple[str, object], int | None]:
        lines: dict[tuple[str, object], int | None] = {}
        for key, node in self.nodes.items():
            if isinstance(node.value, list):
                lines |= {(key, item.value): item.line for item in node.value if isinstance(item.value, str)}
            elif isinstance(node.value, dict):
                lines |= {(key, name): item.line for name, item in node.value.items()}
        return lines


class Record(Kind):
    def __init__(
        self,
        keys: dict[str, Key],
        example: str,
        *,
        short: str | None = None,
        rules: Schema | None = None,
        title: str = "The plan",
    ):
        """A single value in place of the record stands for its key `short`."""
        self.keys = keys
        self.example = example
        self.short = short
        self.rules = rules or {}
        self.title = title

    def read(self, node: Node, name: str, diagnostics: Diagnostics) -> Fields | None:
        if self.short and not self._is_long_form(node):
            value = self.keys[self.short].kind.read(node, name, diagnostics)
            return None if value is None else Fields(node.line, values={self.short: value})
        if not isinstance(node.value, dict):
            message = f"{self._title(name)} must be keys and values, not {found(node)}."
            diagnostics.problem(node.line, message, f"Write it like `{self.example}`.")
            return None
        fields = Fields(node.line, node.value)
        for key, item in node.value.items():
            if key not in self.keys:
                self._unknown(key, item, name, fields, diagnostics)
            elif not item.blank or self.keys[key].required:
                known = len(diagnostics.problems)
                if (
                    value := self.keys[key].kind.read(item, f"{name}.{key}".lstrip("."), diagnostics)
                ) is not None:
                    fields.values[key] = value
                if value is None or len(diagnostics.problems) > known:
                    fields.invalid.add(key)
        for key in self.keys:
            if self.keys[key].required and not fields.has(key):
                diagnostics.problem(
                    node.line, f"{self._title(name)} has no `{key}`.", f"Write it like `{self.example}`."
                )
                fields.invalid.add(key)
        return fields

    def _title(self, name: str) -> str:
        return f"`{name}`" if name else self.title

    @staticmethod
    def _is_long_form(node: Node) -> bool:
        # `echo a: b` without quotes is a map too, but no key has a space in it.
        return isinstance(node.value, dict) and not any(" " in key for key in node.value)

    def _unknown(self, key: str, item: Node, name: str, fields: Fields, diagnostics: Diagnostics) -> None:
        spellings = {
            word: known for known, k in self.keys.items() for word in (known, *k.mistaken_for.split())
        }
        way_out = f"The keys here are {', '.join(self.keys)}. Check the indentation, too."
        if near := nearest(key, spellings):
            fields.invalid.add(spellings[near])
            way_out = f"Did you mean `{spellings[near]}`?"
        if inner := next((k for k in self.keys if key in _keys_of(self.keys[k].kind)), None):
            way_out = f"It belongs under `{inner}`."
        if not key.isprintable():
            way_out = (
                "It has a tab, a non-breaking space or another invisible character in it. Use plain spaces."
            )
        diagnostics.problem(item.line, f"{self._title(name)} has the unknown key {quoted(key)}.", way_out)

    def schema(self) -> Schema:
        schema = {
            "type": "object",
            "properties": {name: key.schema() for name, key in self.keys.items()},
            "required": [name for name, key in self.keys.items() if key.required],
            "additionalProperties": False,
            **self.rules,
        }
        return {"anyOf": [self.keys[self.short].kind.schema(), schema]} if self.short else schema


def _keys_of(kind: Kind) -> dict[str, Key]:
    if isinstance(kind, Many):
        return _keys_of(kind.kind)
    return kind.keys if isinstance(kind, Record) and not kind.short else {}
