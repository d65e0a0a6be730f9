"""Parses a plan, from YAML, JSON or Python values, into a tree of text, lists and maps with line numbers."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml
from msgspec import Struct

from abreast.plan.files import SAVE_AS_UTF8, NotText, decode
from abreast.plan.problems import Diagnostics, PlanRefused, quoted

MAX_BYTES = 4_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000
MAX_CHARACTERS = 32_000_000

_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}]|[\w.+-]+|\r\n?|\n')
_QUOTE_IT = "Put the whole value in quotes."
_YAML_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_YAML_HINTS = {
    r"^ *\t": "Indent with spaces: YAML does not allow a tab there.",
    r"^[ -]*(\w+:)?[\xa0\u2000-\u200b\u3000]": "Replace the non-breaking or wide space with a plain one.",
    r"^\s*(//|/\*)": "Start a comment with `#`, in JSON too.",
    r"^```": "Remove the Markdown fence around the plan.",
    r"^(<{7}|={7}|>{7})": "Resolve the merge conflict in this file.",
    r"(: |- |[\[,] ?)\*": 'Put quotes around a pattern that starts with `*`, as in "**/*.py".',
    r'"[^"]*\\[^"\\nt]': "Inside double quotes a backslash is an escape: use single quotes.",
    r"\[[^\]]*[{\[?]|: \{item\}": 'Put quotes around a value with brackets or `?`, as in ["src/{a,b}"].',
    r":\s+[`@%]|:\s+[\"'].*[\"']\s*[^\s#,\]}]|:\s[^{]*:(\s|$)": f"{_QUOTE_IT} Or put it below a `|`.",
}


class Node(Struct, frozen=True):
    value: "str | list[Node] | dict[str, Node] | None"
    """Text is as typed: `no` and `4.10` are not yet a flag and a number."""
    line: int | None = None
    blank: bool = False
    """It is empty or `null`, which leaves an optional key unset."""


def parse(data: bytes, diagnostics: Diagnostics) -> Node:
    if len(data) > MAX_BYTES:
        message = f"The plan is larger than {MAX_BYTES // 1_000_000} MB."
        raise diagnostics.fatal(None, message, "Keep long texts in files, and name those in the prompts.")
    try:
        text = decode(data)
    except NotText as error:
        raise diagnostics.fatal(error.line, "The file is not UTF-8 text.", SAVE_AS_UTF8) from None
    if _is_json(text):  # Not all of it is YAML: tabs, long keys and surrogate pairs are not.
        return next(_json_nodes(_json_tokens(text), _SizeLimits(diagnostics), 0))
    return _parse_yaml(text, diagnostics)


def parse_object(data: object, diagnostics: Diagnostics) -> Node:
    """From decoded JSON, or Python values like it."""
    return _object_node(data, _SizeLimits(diagnostics), 0)


class _SizeLimits:
    """Counts what a plan holds with its aliases expanded, and refuses it past the limits."""

    def __init__(self, diagnostics: Diagnostics):
        self.diagnostics = diagnostics
        self.values = 0
        self.characters = 0

    def count(self, line: int | None, depth: int, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if depth > MAX_DEPTH:
            raise _too_deep(line, self.diagnostics)
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values" if self.values > MAX_VALUES else f"{MAX_CHARACTERS:,} characters"
            message = f"The plan holds more than {limit}, counting each use of an alias."
            raise self.diagnostics.fatal(
                line, message, "Use `each` for units that are alike, or split the plan."
            )


def _add_key(members: dict[str, Node], key: Node, value: Node, diagnostics: Diagnostics) -> None:
    """The value takes the line of its key."""
    name = str(key.value)
    if name in members:
        message = f"The key {quoted(name)} is repeated from line {members[name].line}."
        diagnostics.problem(key.line, message, "Keep one. If a new unit starts here, put `- ` before it.")
    else:
        members[name] = Node(value.value, key.line, value.blank)


def _too_deep(line: int | None, diagnostics: Diagnostics) -> PlanRefused:
    message = f"The plan is nested more than {MAX_DEPTH} levels deep."
    return diagnostics.fatal(line, message, "No key needs that. Look for a stray bracket.")


def _object_node(data: object, limits: _SizeLimits, depth: int) -> Node:
    limits.count(None, depth, 1, len(data) if isinstance(data, str) else 0)
    if data is None:
        return Node(None, blank=True)
    if isinstance(data, Mapping):
        return Node({str(key): _object_node(value, limits, depth + 1) for key, value in data.items()})
    if isinstance(data, list | tuple):
        return Node([_object_node(value, limits, depth + 1) for value in data])
    return Node(str(data).lower() if isinstance(data, bool) else str(data))


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _json_tokens(text: str) -> Iterator[tuple[str, int]]:
    """Each token of valid JSON but commas and colons, with its line.

    The `json` module gives no lines, hides repeated keys and reads 4.10 as 4.1.
    """
    line = 1
    for found in _JSON_TOKEN.finditer(text):
        if found[0].isspace():
            line += 1
        else:
            yield found[0], line


def _json_nodes(tokens: Iterator[tuple[str, int]], limits: _SizeLimits, depth: int) -> Iterator[Node]:
    """The values up to the next closing bracket. An object's are its keys and values in turn."""
    for token, line in tokens:
        if token in ("]", "}"):
            return
        text = json.loads(token) if token[0] == '"' else token
        limits.count(line, depth, 1, len(text))
        if token == "[":
            yield Node(list(_json_nodes(tokens, limits, depth + 1)), line)
        elif token == "{":
            members: dict[str, Node] = {}
            children = _json_nodes(tokens, limits, depth + 1)
            for key, value in zip(children, children, strict=True):
                _add_key(members, key, value, limits.diagnostics)
            yield Node(members, line)
        else:
            yield Node(None, line, blank=True) if token == "null" else Node(text, line)


def _parse_yaml(text: str, diagnostics: Diagnostics) -> Node:
    lines = re.split(r"\r\n|[\r\n\x85\u2028\u2029]", text)
    if control := re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text):
        message = f"The file has the control character U+{ord(control[0]):04X}."
        way_out = SAVE_AS_UTF8 if control[0] == "\0" else "Remove it."
        raise diagnostics.fatal(text.count("\n", 0, control.start()) + 1, message, way_out)
    try:
        return _YamlBuilder(yaml.parse(text, _YAML_LOADER), lines, diagnostics).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, lines, diagnostics) from None


def _height(node: Node) -> int:
    if not isinstance(node.value, list | dict):
        return 0
    children = node.value.values() if isinstance(node.value, dict) else node.value
    return max((1 + _height(child) for child in children), default=0)


def _hint(line: str) -> str | None:
    return next((hint for regex, hint in _YAML_HINTS.items() if re.search(regex, line[:500])), None)


def _syntax_error(error: yaml.MarkedYAMLError, lines: list[str], diagnostics: Diagnostics) -> PlanRefused:
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark] or [0]
    # The parser learns only from the next line that a key has no colon.
    at = min(marks[-1] if "simple key" in str(error.context) else marks[0], len(lines) - 1)
    if "nesting depth" in str(error.problem):
        return _too_deep(at + 1, diagnostics)
    started = f" ({error.context}, from line {marks[-1] + 1})" if error.context and marks[-1] != at else ""
    # A line that fails to be a key reads as text, and the parser fails only on the next.
    above = lines[at - 1] if at else ""
    if "mapping values" in str(error.problem) and ": " not in f"{above} " and _hint(above):
        at -= 1
    # A comment above a JSON plan starts a text that runs on for several lines.
    if lines[0].startswith(("//", "/*")):
        at = 0
    way_out = _hint(lines[at]) or "Check the indentation, quotes and brackets on this line and the one above."
    return diagnostics.fatal(at + 1, f"This is not valid YAML or JSON: {error.problem}{started}.", way_out)


class _YamlBuilder:
    """Works from the parser's events, so that values stay as typed and limits apply early."""

    def __init__(self, events: Iterator[Any], lines: list[str], diagnostics: Diagnostics):
        self.events = events
        self.lines = lines
        self.diagnostics = diagnostics
        self.limits = _SizeLimits(diagnostics)
        self.anchors: dict[str, tuple[Node, int, int]] = {}

    def document(self) -> Node:
        starts = (event for event in self.events if isinstance(event, yaml.NodeEvent))
        documents = (node for event in starts if not (node := self.node(event, 0)).blank)
        first = next(documents, Node(None, 1, blank=True))
        if second := next(documents, None):
            self.diagnostics.problem(
                second.line, "The file holds a second plan.", "Remove the `---` above this line."
            )
        return first

    def node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self.alias(str(event.anchor), line, depth)
        values, characters = self.limits.values, self.limits.characters
        self.limits.count(line, depth, 1, len(getattr(event, "value", "")))
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self.diagnostics.problem(line, "YAML takes a `!` at the start of a value for a tag.", _QUOTE_IT)
        if isinstance(event, yaml.ScalarEvent):
            node = self.scalar(event, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(list(self.children(depth)), line)
        else:
            node = Node(self.mapping(depth), line)
        if event.anchor:
            self.anchors[event.anchor] = (
                node,
                self.limits.values - values,
                self.limits.characters - characters,
            )
        return node

    def alias(self, name: str, line: int, depth: int) -> Node:
        if name not in self.anchors:
            message = f"YAML takes {quoted('*' + name)} for an alias, and no anchor above has that name."
            raise self.diagnostics.fatal(line, message, "If it is a pattern, put it in quotes.")
        node, values, characters = self.anchors[name]
        self.limits.count(line, depth + _height(node), values, characters)
        return node

    def scalar(self, event: Any, line: int) -> Node:
        if event.style or event.tag:
            return Node(event.value, line)
        if event.value in ("", "~", "null", "Null", "NULL"):
            return Node(event.value or None, line, blank=True)
        end = event.end_mark
        if re.match(r" #\w", self.lines[end.line][end.column : end.column + 3]):
            self.diagnostics.note(
                "YAML drops ` #` and what follows as a comment. To keep it, use quotes.", end.line + 1
            )
        return Node(event.value, line)

    def children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield self.node(event, depth + 1)

    def mapping(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        inherited: dict[str, Node] = {}
        children = self.children(depth)
        for key, value in zip(children, children, strict=True):
            if not isinstance(key.value, str):
                self.diagnostics.problem(key.line, "A key must be a plain name.", _QUOTE_IT)
            elif key.value == "<<":
                self.inherit(inherited, value)
            else:
                _add_key(own, key, value, self.diagnostics)
        return inherited | own

    def inherit(self, inherited: dict[str, Node], sources: Node) -> None:
        for source in sources.value if isinstance(sources.value, list) else [sources]:
            if isinstance(source.value, dict):
                inherited.update({key: node for key, node in source.value.items() if key not in inherited})
            else:
                self.diagnostics.problem(
                    source.line, "`<<` merges only keys.", "Give it the alias of a unit."
                )
