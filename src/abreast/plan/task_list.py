"""Reads the open tasks of a Markdown list, as people write it."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from abreast.errors import InvalidInput
from abreast.plan.files import SAVE_AS_UTF8, NotText, decode, read_bytes
from abreast.plan.model import Task
from abreast.templates import render
from abreast.text import count, one_line, plain, some

MAX_BYTES = 1_000_000
MAX_LINES = 10_000
MAX_DEPTH = 10
MAX_TASKS = 200

_SPACES = str.maketrans(dict.fromkeys("\xa0\u2002\u2003\u2007\u2009\u202f\u3000", " "))
_TICKS = "xX☑☒✅✔✓"
_INVISIBLE = "\ufeff\u200b"
_FRONT_MATTER = re.compile(r"\A(---|\+\+\+) *\n(?:#.*\n)*[\w-]+ *[:=](?s:.*?)\n(?:\1|\.\.\.) *$", re.M)
_BOX = r"\[ *(?P<mark>[^\]\s\d]\ufe0f?)? *\](?![(\[])|(?P<symbol>[☐⬜☑☒✅✔✓]\ufe0f?)"
_BULLET = r"[-*+•◦▪\u2013\u2014]|\d{1,3}[.)]"
_ITEM_START = re.compile(
    rf"([ \t>]*+)(?:(?:{_BULLET})[ \t]++(?![-*] )|(?:{_BULLET})?(?=\[[ xX]?\](?![(\[:])|[☐☑☒]))"
)
_STRUCK = re.compile(r"[*_]*(~~.+~~|<(del|s|strike)>)", re.S | re.I)
_DONE_HEADING = re.compile(r"\W*(done|completed?|finished)\W*", re.I)
_DONE_WORD = re.compile(r"^\W*DONE\b|[(\[](?i:done)[)\]]\W*$|\bDONE\W*$|[✅✔✓]\W*$")


class TaskList(NamedTuple):
    tasks: list[Task]
    summary: str
    """What was taken and what was skipped, for the user."""


class _Item(NamedTuple):
    node: SyntaxTreeNode
    line: int
    box: str | None
    """What is in its checkbox, if it has one."""
    text: str
    """Its first paragraph, after the checkbox."""
    under: tuple[str, ...]
    """What it is listed under: headings, the line that leads in, and items without a checkbox."""


def read_task_list(path: str) -> TaskList:
    """From a file, or stdin if `path` is `-`."""
    try:
        data = read_bytes(path, MAX_BYTES)
    except OSError as error:
        raise InvalidInput(
            f"The task list `{one_line(path)}` cannot be read: {error.strerror}. Give the path of a Markdown"
            " file, or `-` for stdin."
        ) from None
    # A pipe, as in `<(grep ...)`, has no name that an agent could use.
    return parse_task_list(data, path if path != "-" and Path(path).is_file() else None)


def parse_task_list(data: bytes, path: str | None) -> TaskList:
    """Raises InvalidInput unless it has an open task."""
    name = one_line(path) if path else "the list"
    lines = _lines(data, name)
    root = _tree(lines, name)
    items = _items(root, ())
    has_boxes = any(item.box is not None for item in items)
    skipped: dict[str, list[int]] = defaultdict(list)
    tasks: dict[Task, None] = {}
    for item in items:
        reason = "without a checkbox" if has_boxes and item.box is None else _reason_to_skip(item)
        if not reason and (task := _task(item, lines, path)) in tasks:
            reason = "repeated"
        if reason:
            skipped[reason].append(item.line)
            continue
        tasks[task] = None
        if len(tasks) > MAX_TASKS:
            raise InvalidInput(
                f"There are more than {MAX_TASKS} open tasks in {name}. Split it, and give one part to a run."
            )
    rest = _skipped(skipped)
    if tasks:
        how = "" if has_boxes else ", which has no checkboxes: one for each item"
        return TaskList(list(tasks), f"Took {count(len(tasks), 'task')} from {name}{how}.{rest}")
    raise InvalidInput(
        f"There is no open task in {name}.{rest} Start a line with `- [ ]` for each task."
        + ("" if skipped else " Lists in code blocks, comments and front matter do not count.")
    )


def _lines(data: bytes, name: str) -> list[str]:
    way_out = "Put the tasks for this run in a file of their own."
    if len(data) > MAX_BYTES:
        raise InvalidInput(f"There is more than {MAX_BYTES // 1_000_000} MB in {name}. {way_out}")
    try:
        text = decode(data)
    except NotText as error:
        raise InvalidInput(f"Line {error.line} of {name} is not UTF-8 text. {SAVE_AS_UTF8}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InvalidInput(f"Line {line} of {name} has a NUL character. Remove it, or save the file as text.")
    lines = re.split(r"\r*\n|\r", text.translate(_SPACES), maxsplit=MAX_LINES + 1)
    if len(lines) > MAX_LINES + (not lines[-1]):
        raise InvalidInput(f"There are more than {MAX_LINES:,} lines in {name}. {way_out}")
    return [plain(line).lstrip(_INVISIBLE).rstrip() for line in lines]


def _tree(lines: Sequence[str], name: str) -> SyntaxTreeNode:
    text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), "\n".join(lines))
    text = "\n".join(_evenly_indented(map(_with_strict_bullet, text.split("\n"))))
    parser = MarkdownIt("commonmark", {"maxNesting": 2 * MAX_DEPTH + 4})
    tokens = parser.disable(["reference", "inline"]).parse(text)
    for token in tokens:
        if token.map and token.level > 2 * MAX_DEPTH + 1:
            raise InvalidInput(
                f"Line {token.map[0] + 1} of {name} is nested more than {MAX_DEPTH} levels deep."
                " Check its indentation."
            )
    return SyntaxTreeNode(tokens)


def _with_strict_bullet(line: str) -> str:
    """Strict Markdown sees no item in `-[ ] a` or `• a`, nor right below `<details>`."""
    if start := _ITEM_START.match(line):
        return f"{start[1]}- {line[start.end() :]}"
    return "" if re.match(r"</?(details|summary|div|p|br|hr|img|h\d)\b", line) else line


def _evenly_indented(lines: Iterable[str]) -> Iterator[str]:
    """Two spaces for each level. Strict Markdown takes an item that is indented by more for text or code."""
    bullets: list[int] = []
    for line in lines:
        text = line.lstrip(" \t")
        column = len(line.removesuffix(text).expandtabs(4))
        is_item = text.startswith("- ")
        while text and bullets and column < bullets[-1] + (2 if is_item else 1):
            bullets.pop()
        yield "  " * min(len(bullets), MAX_DEPTH + 1) + text
        if is_item:
            bullets.append(column)


def _items(parent: SyntaxTreeNode, under: tuple[str, ...]) -> list[_Item]:
    """The outermost items. One without a checkbox gives way to those below it that have one."""
    items: list[_Item] = []
    headings: dict[str, str] = {}
    for before, node in zip([None, *parent.children], parent.children, strict=False):
        here = (*under, *headings.values())
        if before and before.type == "paragraph" and parent.type != "list_item":
            lead_in = before.children[0].content.rpartition("\n")[2]
            touches = before.map and node.map and before.map[1] == node.map[0]
            if touches or re.fullmatch(r".*:\**|\*\*[^*]+\*\*", lead_in):
                here += (_title(lead_in).removesuffix(":"),)
        if node.type == "heading":
            headings = {tag: text for tag, text in headings.items() if tag < node.tag}
            headings[node.tag] = _title(node.children[0].content)
        elif node.type == "list_item":
            item = _item(node, here)
            is_group = item.box is None and not _STRUCK.match(item.text)
            below = _items(node, (*here, _title(item.text).removesuffix(":"))) if is_group else []
            items += below if any(each.box is not None for each in below) else [item]
        elif node.type in ("bullet_list", "ordered_list", "blockquote"):
            items += _items(node, here)
    return items


def _item(node: SyntaxTreeNode, under: tuple[str, ...]) -> _Item:
    first = node.children[0] if node.children else None
    text = first.children[0].content if first and first.type in ("paragraph", "heading") else ""
    box = None
    if found := re.match(rf"(?P<before>~~|\*\*)?(?:{_BOX}):?[ \t]*", text):
        box = (found["mark"] or found["symbol"] or "").strip("☐⬜_\ufe0f")
        text = (found["before"] or "") + text[found.end() :]
    return _Item(node, node.map[0] + 1 if node.map else 0, box, text, tuple(filter(None, under)))


def _reason_to_skip(item: _Item) -> str | None:
    if item.box and item.box not in _TICKS:
        return f"marked `[{one_line(item.box)}]`"
    if item.box:
        return "ticked but with open steps" if _has_step(item, ticked=False) else "ticked"
    if _STRUCK.match(item.text):
        return "struck through"
    is_called_done = _DONE_WORD.search(_title(item.text)) or any(map(_DONE_HEADING.fullmatch, item.under))
    if item.box is None and is_called_done:
        return "done"
    return None if _title(item.text) else "empty"


def _has_step(item: _Item, *, ticked: bool) -> bool:
    steps = [_item(node, ()) for node in item.node.walk(include_self=False) if node.type == "list_item"]
    return any(
        step.box is not None and bool(step.box or _STRUCK.match(step.text)) == ticked for step in steps
    )


def _task(item: _Item, lines: Sequence[str], path: str | None) -> Task:
    first, end = item.node.children[0].map, item.node.map
    assert first and end
    rest = list(lines[first[1] : end[1]])
    line = lines[item.line - 1]
    if quotes := line.removesuffix(line.lstrip(" \t>")).count(">"):
        rest = [re.sub(rf"^([ \t]*>){{1,{quotes}}}", "", line) for line in rest]
    opening = "\n".join(line.strip() for line in item.text.strip().split("\n"))
    details = textwrap.dedent("\n".join(rest))
    prompt = render(
        "task-from-list.md",
        text=f"{opening}\n{details}".strip(),
        has_ticked_steps=_has_step(item, ticked=True),
        under=item.under,
        file=path and one_line(Path(path).name),
    )
    return Task(prompt.strip(), _title(item.text))


def _title(text: str) -> str:
    """On one line, without comments, bold marks or the targets of links."""
    text = re.sub(r"<!--.*?(-->|\Z)|\*\*", "", text[:1000], flags=re.S)
    return one_line(re.sub(r"\[([^\[\]]*)\]\([^()]*\)", r"\1", text))


def _skipped(skipped: dict[str, list[int]]) -> str:
    parts = [
        f"{len(lines):,} {reason}"
        + ("" if reason == "ticked" else f" (line{'s' * (len(lines) > 1)} {some(list(map(str, lines)))})")
        for reason, lines in sorted(skipped.items(), key=lambda each: each[0] != "ticked")
    ]
    return f" Skipped {', '.join(parts)}." if parts else ""
