"""Commit messages: that of a unit's commit on the run's branch, and the same under a team's template."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from abreast.git.command import git, git_bytes
from abreast.plan import commit_template
from abreast.plan.model import Unit
from abreast.runner.state.records import RunState
from abreast.text import clip, one_line, plain

RUN_TRAILER, UNIT_TRAILER = "Abreast-Run", "Abreast-Unit"
_WIDTH = 72
_MAX_COMMITS, _MAX_CHARACTERS = 200, 10_000
_TRAILER = re.compile(r"(?:[A-Za-z][\w-]*|BREAKING CHANGE): \S.*(?:\n[ \t].*)*")
_REFERENCE = re.compile(r"[A-Za-z][\w -]* [\w./-]*#\d+.*")
_TYPES = "build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test"
_CONVENTIONAL = re.compile(rf"(?:{_TYPES})(?:\([^()\n]*\))?!?: ")
_SAVED = "Save the work of "
MERGED_IN = "What it has merged in"
_OURS = (_SAVED, MERGED_IN)
"""How the messages start of the commits that abreast adds to a unit's own."""


class Message(NamedTuple):
    subject: str
    body: str = ""
    trailers: tuple[str, ...] = ()

    def __str__(self) -> str:
        return _paragraphs([self.subject, self.body, "\n".join(dict.fromkeys(self.trailers))]) + "\n"


def parse(text: str) -> Message:
    """`Fixes #12` among the trailers moves to the body, since git would take them all for prose."""
    subject, _, rest = text.strip().partition("\n")
    body, _, last = rest.strip("\n").rpartition("\n\n")
    entries = re.split(r"\n(?![ \t])", last)
    if not all(_TRAILER.fullmatch(entry) or _REFERENCE.fullmatch(entry) for entry in entries):
        return Message(subject, rest.strip("\n"))
    references = "\n".join(entry for entry in entries if not _TRAILER.fullmatch(entry))
    return Message(subject, _paragraphs([body, references]), tuple(filter(_TRAILER.fullmatch, entries)))


def of_saved_work(label: str) -> str:
    return f"{_SAVED}{label}\n\nAs it was left, not verified.\n"


def of_unit(state: RunState, unit: Unit) -> str:
    record = state.units[unit.label]
    ours = (f"{RUN_TRAILER}: {state.run.id}", f"{UNIT_TRAILER}: {unit.label}")
    if unit.branch:
        return str(Message(f"Merge {one_line(unit.branch)}", "", ours))
    own = _own_messages(state, unit)
    summary, *later = [one_line(summary, 1000) for summary in record.summaries] or ["finished by hand"]
    # A subject with a type was written to the project's rules.
    summary = next(filter(_CONVENTIONAL.match, [summary, *(each.subject for each in own)]), summary)
    # A label that was made from the task's first words is long, and the trailer has it too.
    labelled = f"{unit.label}: {summary}"
    subject = summary if len(labelled) > _WIDTH or _CONVENTIONAL.match(summary) else labelled
    theirs = [part for each in own for part in (each.subject, each.body) if part != summary]
    paragraphs = [
        _wrapped(summary if len(subject) > _WIDTH else ""),
        clip(_paragraphs(dict.fromkeys(theirs)), _MAX_CHARACTERS),
        *(_wrapped(f"Then: {fix}") for fix in later if fix != summary),
        _wrapped(clip(plain(_what_was_asked(state, unit)).strip(), 1000)),
    ]
    trailers = [line for each in own for line in each.trailers if not line.lower().startswith("abreast-")]
    return str(Message(clip(subject, _WIDTH), _paragraphs(paragraphs), (*trailers, *ours)))


def combined(label: str, messages: Sequence[Message]) -> Message:
    """For one commit in place of a unit's first and its revisions."""
    first, *revisions = messages
    later = [part for each in revisions for part in (f"Then: {_summary(label, each)}", each.body)]
    trailers = tuple(line for each in messages for line in each.trailers)
    return Message(first.subject, _paragraphs(dict.fromkeys([first.body, *later])), trailers)


def under_template(template: str, label: str, message: Message) -> Message:
    """The body stays even if the template has no place for it, and a subject never gets two types."""
    if "{body}" not in template:
        subject, _, rest = template.partition("\n")
        template = _paragraphs([subject, "{body}", rest])
    summary = _summary(label, message)
    if _CONVENTIONAL.match(summary):
        template = re.sub(r"^[^\s:]+: (?=.*\{summary\})", "", template)
    filled = commit_template.fill(template, label=label, summary=summary, body=message.body)
    made = parse(re.sub(r"\n{3,}", "\n\n", filled))
    # What looks like a trailer at the end of the body, as `Task: …` does, is not one.
    if template.rstrip().endswith("{body}"):
        made = Message(made.subject, filled.strip().partition("\n")[2])
    return made._replace(trailers=(*made.trailers, *message.trailers))


def _summary(label: str, message: Message) -> str:
    return message.subject.removeprefix(f"{label}: ")


def _what_was_asked(state: RunState, unit: Unit) -> str:
    """No text of an issue or a comment, since a forge obeys words such as `closes #3` and `[skip ci]`."""
    record = state.units[unit.label]
    if record.commits and record.guidance:
        return "Review: " + record.guidance[-1].strip().partition("\n\n")[0]
    if unit.issue:
        return f"Closes #{unit.issue.number}"
    return f"Task: {unit.title or unit.prompt}" if unit.prompt else f"Command: {unit.run}"


def _own_messages(state: RunState, unit: Unit) -> list[Message]:
    """Of the commits that its agent or the person made on the way to its present work, oldest first."""
    record, repo, result = state.units[unit.label], Path(unit.repo), state.repos[unit.repo]
    known = filter(None, [record.changeset.base, record.merged_work, *result.former_tips])
    options = ("-z", "--topo-order", "--ignore-missing", "--encoding=UTF-8", "--format=%H %T %P%n%B")
    span = (f"--max-count={_MAX_COMMITS}", record.changeset.work or result.tip, "--not", *known, "--")
    listed = git_bytes(repo, "log", *options, *span).decode(errors="replace").split("\0")[:-1]
    commits = [(head.split(), text) for head, _, text in (entry.partition("\n") for entry in listed)]
    if all(text.startswith(_OURS) for _, text in commits):
        return []
    # A commit with the tree of one on the run's branch is a fresh start. Messages before it are out of date.
    line = ("--first-parent", f"--max-count={len(result.merged) + _MAX_COMMITS}", "--format=%T", result.tip)
    starts, reached, found = set(git(repo, "log", *line, "--").split()), {record.changeset.work}, []
    for (commit, tree, *parents), text in commits:
        if commit in reached and tree not in starts:
            reached.update(parents)
            if len(parents) == 1 and text.strip() and not text.startswith(_OURS):
                found.append(parse(plain(text)))
    return found[::-1]


def _wrapped(text: str) -> str:
    return "\n".join(textwrap.fill(line, _WIDTH) for line in text.splitlines())


def _paragraphs(parts: Iterable[str]) -> str:
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())
