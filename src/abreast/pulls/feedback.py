"""Turns the review comments and failed checks of a run's pull requests into revisions."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast import forge, templates
from abreast.errors import InvalidInput
from abreast.git import trees
from abreast.git.command import ask
from abreast.pulls.description import labels_in
from abreast.pulls.quoting import visible
from abreast.pulls.trust import write_access
from abreast.runner.commands import start, upstream
from abreast.runner.engine import loop, recovery, requests
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.messages import UNIT_TRAILER
from abreast.runner.report import report
from abreast.runner.report.outcome import doubts_of
from abreast.runner.state.events import PullChanged, Resumed, Revised
from abreast.runner.state.records import PullRecord, RunState
from abreast.text import clip, count, one_line, some

MAX_ITEMS = 50
"""For one revision. The rest waits for the next."""
MAX_CHARACTERS = 4_000
_MAX_SOURCE = 500


class Item(NamedTuple):
    """A comment, or a failed check."""

    key: str
    """It changes when a comment is edited, or a check fails on another commit."""
    source: str
    text: str
    path: str | None = None
    line: int | None = None


class Feedback(NamedTuple):
    repo: str
    pull: PullRecord
    by_unit: dict[str, list[Item]]
    unassigned: list[Item]
    """On work that has no agent, or whose agent can't take feedback now."""
    left_out: list[str]
    """For each comment by someone without write access, its author."""


def read(run: OwnedRun, trusted: Collection[str]) -> list[Feedback]:
    """All that is new on the open pull requests. Nothing is changed."""
    recovery.recover(run)
    opened = [repo for repo in run.state.repos.values() if any(p.url for p in repo.pulls.values())]
    if not opened:
        raise InvalidInput(f"Run {run.id} has no pull request. Open one with `abreast pr`.")
    found = []
    for repo in opened:
        host = forge.connect(Path(repo.repo), upstream.remotes_of(run, repo.repo))
        host.require_login()
        for pull in repo.pulls.values():
            if pull.url and (on_forge := host.find(pull.branch)) and on_forge.state == "open":
                items, left_out = items_on(host, on_forge, trusted)
                new = [item for item in items if item.key not in pull.feedback_taken]
                found.append(_assigned(run.state, repo.repo, pull, new, left_out))
    return found


def lines(feedback: Feedback) -> Iterator[str]:
    """For a terminal."""
    groups = {f"For {label}": items for label, items in feedback.by_unit.items()}
    groups["For you, since no agent can take it now"] = feedback.unassigned
    yield one_line(feedback.pull.url or "", 500) + (":" if any(groups.values()) else ": nothing new")
    for title, items in groups.items():
        for item in items:
            yield f"  {title}: {one_line(item.source, _MAX_SOURCE)}"
            yield from (f"    | {line}" for line in item.text.splitlines())
    if authors := [one_line(author) for author in dict.fromkeys(feedback.left_out)]:
        yield (
            f"  Left out: {count(len(feedback.left_out), 'comment')} by {some(authors)}, without write"
            " access. To include someone's, add --trust LOGIN."
        )


def work_on(run: OwnedRun, found: Sequence[Feedback]) -> None:
    """Revises units until the run ends. Revisions that an earlier try left unfinished go on too."""
    if any(feedback.by_unit for feedback in found) or report(run.state).outcome == "interrupted":
        start.preflight(run.plan)
        run.record(Resumed())
        for feedback in found:
            _revise(run, feedback)
        loop.drive(run)


def is_ready_but_for_idle_revisions(state: RunState) -> bool:
    """An agent may rightly change nothing for a comment, and that must not hold back the other revisions."""
    final = report(state)
    return final.outcome == "review" and not doubts_of(state, final.contradictions, of_revisions=False)


def _revise(run: OwnedRun, feedback: Feedback) -> None:
    """Each revision is stored together with the note that its items are taken, so none is used twice."""
    for label, items in feedback.by_unit.items():
        quoted = [
            (
                json.dumps(one_line(i.source, _MAX_SOURCE), ensure_ascii=False),
                json.dumps(i.text, ensure_ascii=False),
            )
            for i in items
        ]
        request = Revised(label, templates.render("review-feedback.md", items=quoted))
        requests.check(run.state, request, is_live=False)
        pull = run.state.repos[feedback.repo].pulls[feedback.pull.branch]
        taken = replace(pull, feedback_taken=(*pull.feedback_taken, *(item.key for item in items)))
        requests.apply(run, request, PullChanged(feedback.repo, taken))


def items_on(
    host: forge.Forge, pull: forge.PullRequest, trusted: Collection[str]
) -> tuple[list[Item], list[str]]:
    """Its comments and failed checks, and the author of each comment that is left out."""
    may_write, items, left_out = write_access(host, trusted), [], []
    for comment in host.comments(pull):
        if not may_write(comment.author):
            left_out.append(comment.author)
        elif text := clip(visible(comment.body).strip(), MAX_CHARACTERS):
            place = ":".join(str(part) for part in (comment.path, comment.line) if part)
            source = f"a comment by {comment.author}" + (f" on {place}" if place else "")
            items.append(Item(_key(comment.id, text), source, text, comment.path, comment.line))
    for check in host.failed_checks(pull):
        text = _start_and_end(visible(f"{check.url}\n{check.detail}").strip())
        items.append(Item(_key(check.name, pull.head_commit), f"the failed check {check.name}", text))
    return items, left_out


def _start_and_end(text: str) -> str:
    """A check's own summary comes first, and its log has the error last."""
    if len(text) <= MAX_CHARACTERS:
        return text
    half = MAX_CHARACTERS // 2
    return clip(text, half) + text[-half:]


def _key(*facts: str) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _assigned(
    state: RunState, repo: str, pull: PullRecord, items: list[Item], left_out: list[str]
) -> Feedback:
    labels = [pull.unit] if pull.unit else labels_in(state, repo, pull) or list(state.repos[repo].merged)
    paths = {
        label: {
            path for commit in state.units[label].commits for path in trees.changed_by(Path(repo), commit)
        }
        for label in labels
    }
    by_unit: dict[str, list[Item]] = defaultdict(list)
    unassigned = []
    for item in items:
        label = _responsible_unit(state, repo, pull, paths, item)
        if (
            label
            and state.plan.unit(label).prompt
            and state.units[label].phase == "done"
            and len(by_unit[label]) < MAX_ITEMS
        ):
            by_unit[label].append(item)
        else:
            unassigned.append(item)
    return Feedback(repo, pull, dict(by_unit), unassigned, left_out)


def _responsible_unit(
    state: RunState, repo: str, pull: PullRecord, paths: dict[str, set[str]], item: Item
) -> str | None:
    """The unit that should act on it. `fitness` has the criteria by weight, and the latest wins a tie."""
    words = set(re.findall(r"[\w./-]*\w", item.text))
    author = _author_of_line(Path(repo), pull, item)

    def fitness(label: str) -> tuple[bool, ...]:
        unit, is_named = state.plan.unit(label), label in words or bool(paths[label] & words)
        return label == author, item.path in paths[label], bool(unit.prompt), is_named, "**" in unit.writes

    return max(reversed(paths), key=fitness, default=None)


def _author_of_line(repo: Path, pull: PullRecord, item: Item) -> str | None:
    if not (item.path and item.line) or "\0" in item.path:
        return None
    span = (f"-L{item.line},{item.line}", f"{pull.start}..{pull.head}", "--", item.path)
    blamed = ask(repo, "blame", "--porcelain", "--first-parent", *span) or ""
    if not blamed or "\nboundary\n" in blamed:
        return None
    format = f"--format=%(trailers:key={UNIT_TRAILER},valueonly)"
    return (ask(repo, "log", "-1", format, blamed.split()[0]) or "").strip()
