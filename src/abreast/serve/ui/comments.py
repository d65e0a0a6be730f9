"""Comments on lines of a diff: whose line it is, and how they are put to an agent."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from abreast.git.command import ask
from abreast.runner.state import runs
from abreast.text import clip, one_line

_QUOTED = 300


class Place(Struct, kw_only=True):
    path: Annotated[str, Meta(pattern="^[^\0]+$")]
    side: Literal["old", "new"]
    line: Annotated[int, Meta(ge=1)]
    commit: Annotated[str, Meta(pattern="^[0-9a-f]{0,64}$")]
    """The new side of the diff. Empty for work that was not saved yet."""


class Comment(Place):
    code: str
    text: str


class Line(Place):
    run: str
    repo: str


def feedback(text: str, comments: Sequence[Comment]) -> str:
    """The agent starts from a later commit, where the numbers may differ, so each line is quoted too."""
    written = sorted((each for each in comments if each.text.strip()), key=lambda c: (c.path, c.line))
    return "\n\n".join(filter(None, [text.strip(), *map(_as_text, written)]))


def _as_text(comment: Comment) -> str:
    line = f"{'line' if comment.side == 'new' else 'old line'} {comment.line}"
    version = f" in the diff up to {comment.commit[:10]}" if comment.commit else ""
    code = clip(" ".join(comment.code.splitlines()), _QUOTED)
    return f"On {one_line(comment.path, 500)}, {line}{version}:\n> {code}\n{comment.text.strip()}"


def author(line: Line) -> str | None:
    """The unit that wrote a line of the run's diff, or else the last that changed its file."""
    with runs.opened(line.run) as (store, run_id):
        state = runs.load(store, run_id)
    if line.repo not in state.repos or not line.commit:
        return None
    repo, span = Path(line.repo), f"{state.plan.base(line.repo).commit}..{line.commit}"
    labels = {commit: record.label for record in state.units.values() for commit in record.commits}
    blame = ("blame", "--no-textconv", "--porcelain", f"-L{line.line},+1")
    last_change = ("rev-list", "-1")
    for command in [blame, last_change] if line.side == "new" else [last_change]:
        said = (ask(repo, *command, "--first-parent", span, "--", line.path) or "").split()
        if said and said[0] in labels:
            return labels[said[0]]
    return None
