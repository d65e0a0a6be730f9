"""Reads valid JSON token by token, since `json` gives no lines, hides repeated keys and rounds 4.10."""

import json
import re
from collections.abc import Iterator

from abreast.plan.problems import Review
from abreast.plan.tree import Budget, Node, add_key

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}]|[\w.+-]+|\r\n?|\n')


def read_json(text: str, review: Review) -> Node:
    return next(_nodes(_tokens(text), Budget(review), 0))


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    """Each with its line. Commas and colons are left out: in valid JSON they say nothing."""
    line = 1
    for found in _TOKEN.finditer(text):
        if found[0].isspace():
            line += 1
        else:
            yield found[0], line


def _nodes(tokens: Iterator[tuple[str, int]], budget: Budget, depth: int) -> Iterator[Node]:
    """The values up to the next closing bracket. An object's are its keys and values in turn."""
    for token, line in tokens:
        if token in ("]", "}"):
            return
        text = json.loads(token) if token[0] == '"' else token
        budget.spend(line, depth, 1, len(text))
        if token == "[":
            yield Node(list(_nodes(tokens, budget, depth + 1)), line)
        elif token == "{":
            members: dict[str, Node] = {}
            children = _nodes(tokens, budget, depth + 1)
            for key, value in zip(children, children, strict=True):
                add_key(members, key, value, budget.review)
            yield Node(members, line)
        else:
            yield Node(None, line, blank=True) if token == "null" else Node(text, line)
