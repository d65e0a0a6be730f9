"""Reads YAML from the parser's events, so that values stay as typed and limits act early."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from abreast.plan.problems import SAVE_AS_UTF8, PlanRefused, Review, quoted
from abreast.plan.tree import Budget, Node, add_key, too_deep

_QUOTE_IT = "Put the whole value in quotes."
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_HINTS = {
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


def read_yaml(text: str, review: Review) -> Node:
    lines = re.split(r"\r\n|[\r\n\x85\u2028\u2029]", text)
    if control := re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text):
        message = f"The file has the control character U+{ord(control[0]):04X}."
        way_out = SAVE_AS_UTF8 if control[0] == "\0" else "Remove it."
        raise review.fatal(text.count("\n", 0, control.start()) + 1, message, way_out)
    try:
        return _Builder(yaml.parse(text, _LOADER), lines, review).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, lines, review) from None


def _hint(line: str) -> str | None:
    return next((hint for sign, hint in _HINTS.items() if re.search(sign, line[:500])), None)


def _syntax_error(error: yaml.MarkedYAMLError, lines: list[str], review: Review) -> PlanRefused:
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark] or [0]
    # The parser learns only from the next line that a key has no colon.
    at = min(marks[-1] if "simple key" in str(error.context) else marks[0], len(lines) - 1)
    if "nesting depth" in str(error.problem):
        return too_deep(at + 1, review)
    started = f" ({error.context}, from line {marks[-1] + 1})" if error.context and marks[-1] != at else ""
    # A line that fails to be a key reads as text, and the parser stumbles only on the next.
    above = lines[at - 1] if at else ""
    if "mapping values" in str(error.problem) and ": " not in f"{above} " and _hint(above):
        at -= 1
    # A comment above a JSON plan starts a text that runs on for several lines.
    if lines[0].startswith(("//", "/*")):
        at = 0
    way_out = _hint(lines[at]) or "Check the indentation, quotes and brackets on this line and the one above."
    return review.fatal(at + 1, f"This is not valid YAML or JSON: {error.problem}{started}.", way_out)


class _Builder:
    def __init__(self, events: Iterator[Any], lines: list[str], review: Review):
        self.events = events
        self.lines = lines
        self.review = review
        self.budget = Budget(review)
        self.anchors: dict[str, tuple[Node, int, int]] = {}

    def document(self) -> Node:
        starts = (event for event in self.events if isinstance(event, yaml.NodeEvent))
        documents = (node for event in starts if not (node := self.node(event, 0)).blank)
        first = next(documents, Node(None, 1, blank=True))
        if second := next(documents, None):
            self.review.problem(
                second.line, "The file holds a second plan.", "Remove the `---` above this line."
            )
        return first

    def node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self.alias(str(event.anchor), line, depth)
        values, characters = self.budget.values, self.budget.characters
        self.budget.spend(line, depth, 1, len(getattr(event, "value", "")))
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self.review.problem(line, "YAML takes a `!` at the start of a value for a tag.", _QUOTE_IT)
        if isinstance(event, yaml.ScalarEvent):
            node = self.scalar(event, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(list(self.children(depth)), line)
        else:
            node = Node(self.mapping(depth), line)
        if event.anchor:
            self.anchors[event.anchor] = (
                node,
                self.budget.values - values,
                self.budget.characters - characters,
            )
        return node

    def alias(self, name: str, line: int, depth: int) -> Node:
        if name not in self.anchors:
            message = f"YAML takes {quoted('*' + name)} for an alias, and no anchor above has that name."
            raise self.review.fatal(line, message, "If it is a pattern, put it in quotes.")
        node, values, characters = self.anchors[name]
        self.budget.spend(line, depth, values, characters)
        return node

    def scalar(self, event: Any, line: int) -> Node:
        if event.style or event.tag:
            return Node(event.value, line)
        if event.value in ("", "~", "null", "Null", "NULL"):
            return Node(event.value or None, line, blank=True)
        end = event.end_mark
        if re.match(r" #\w", self.lines[end.line][end.column : end.column + 3]):
            self.review.note(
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
                self.review.problem(key.line, "A key must be a plain name.", _QUOTE_IT)
            elif key.value == "<<":
                self.inherit(inherited, value)
            else:
                add_key(own, key, value, self.review)
        return inherited | own

    def inherit(self, inherited: dict[str, Node], sources: Node) -> None:
        for source in sources.value if isinstance(sources.value, list) else [sources]:
            if isinstance(source.value, dict):
                inherited.update({key: node for key, node in source.value.items() if key not in inherited})
            else:
                self.review.problem(source.line, "`<<` merges only keys.", "Give it the alias of a unit.")
