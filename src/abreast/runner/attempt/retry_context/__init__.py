"""What a fresh agent needs to know of a try that failed, in a fixed amount of room."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from abreast.git.command import git_bytes
from abreast.runner.attempt.retry_context.diff import Diff
from abreast.runner.attempt.retry_context.places import places
from abreast.runner.attempt.retry_context.room import cut, shares
from abreast.text import clip, plain

__all__ = ["diff_of", "retry_context"]

_SECTIONS = {
    "The task": 3,
    "Why the last try failed": 2,
    "The failing output": 3,
    "The diff so far": 4,
    "Files that the output names": 3,
}
"""Each heading, with its part of the room when all want more than there is."""
_LONGEST_FENCE = 12
_FRAMES = sum(len(f"## {heading}\n\n\n\n\n\n") + 2 * _LONGEST_FENCE for heading in _SECTIONS)
_SCANNED_OUTPUT = 400_000
_LINES_AROUND = 12
_LINES_OF_START = 60
_LONGEST_LINE = 300


def retry_context(
    repo: Path, base: str, work: str, *, task: str, why: str, output: str, limit: int = 40_000
) -> str:
    """Markdown of at most `limit` characters. All but the task is fenced, so that it stays data."""
    task, why = plain(task).strip(), plain(cut(why, limit)).strip()
    # A test runner puts its summary last, and a compiler its most telling error first.
    output = plain(cut(output, max(limit, _SCANNED_OUTPUT), head=1 / 3)).strip("\n")
    named = places(repo, work, f"{why}\n{output}")
    slices = [_slices(repo, work, path, lines) for path, lines in named.items()]
    with closing(Diff(repo, base, work, named, limit)) as diff:
        needs = [len(task), len(why), len(output), diff.size, sum(map(len, slices))]
        room = shares(needs, limit - _FRAMES, list(_SECTIONS.values()))
        bodies = [
            cut(task, room[0], head=2 / 3),
            _fenced(cut(why, room[1])),
            _fenced(cut(output, room[2], head=1 / 3)),
            _fenced(cut(diff.text(room[3]), room[3])),
            _fenced("".join(map(cut, slices, shares([len(text) for text in slices], room[4])))),
        ]
    return "\n".join(f"## {title}\n\n{body}\n" for title, body in zip(_SECTIONS, bodies, strict=True) if body)


def diff_of(repo: Path, commits: Sequence[str], limit: int = 20_000) -> str:
    """What these commits changed, one after another, fenced."""
    room, patches = limit // max(1, len(commits)), []
    for commit in commits:
        with closing(Diff(repo, f"{commit}^", commit, (), room)) as diff:
            patches.append(diff.text(room))
    return _fenced("".join(patches))


def _slices(repo: Path, commit: str, path: str, named: list[int]) -> str:
    """Numbered lines around each named one, which is marked. The first to be named comes first."""
    data = git_bytes(repo, "cat-file", "blob", f"{commit}:{path}")
    if b"\0" in data:
        return ""
    lines = data.decode(errors="replace").removesuffix("\n").split("\n")
    spans = [range(max(1, line - _LINES_AROUND), line + _LINES_AROUND + 1) for line in named]
    numbers = dict.fromkeys(n for span in spans or [range(1, _LINES_OF_START + 1)] for n in span)
    shown, previous = [f"==> {path} <=="], None
    for number in (number for number in numbers if number <= len(lines)):
        if previous not in (None, number - 1):
            shown.append("  …")
        shown.append(
            f"{'>' if number in named else ' '}{number:>5}  {clip(lines[number - 1], _LONGEST_LINE)}"
        )
        previous = number
    return plain("\n".join(shown)) + "\n\n" if previous else ""


def _fenced(text: str) -> str:
    """In a fence longer than any run of backticks within, so that nothing in it can close the fence."""
    text = re.sub(f"`{{{_LONGEST_FENCE},}}", "`" * (_LONGEST_FENCE - 1), text).strip("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}" if text.strip() else ""
