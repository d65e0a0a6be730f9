"""Turns issues into tasks. What people wrote in them reaches a prompt or a terminal only as a quotation."""

import json
import re
from collections.abc import Callable, Iterable, Sequence, Set
from typing import NamedTuple
from urllib.parse import urlsplit

from abreast.errors import InvalidInput
from abreast.forge import Comment, Forge, Issue, connect
from abreast.git import refs, remotes
from abreast.plan import model
from abreast.plan.from_tasks import repo_for_tasks
from abreast.pulls.quoting import quotation, visible
from abreast.pulls.trust import write_access
from abreast.templates import render
from abreast.text import clip, count, one_line

MAX_ISSUES = 200
"""For one command. Each takes several requests."""
MAX_TEXT = 30_000
"""Characters of an issue's text, and of its comments together."""
MAX_COMMENT = 10_000

_REFERENCE = re.compile(
    r"(?:#?|(?P<repo>[\w.-]+(?:/[\w.-]+)+)#|(?P<url>https?://[^\s/?#\[\]]+/[^\s?#]+/issues/))"
    r"(?P<number>[1-9][0-9]{0,8})(?(url)/?(?:[?#]\S*)?)",
    re.ASCII,
)


class Reference(NamedTuple):
    """An issue, as the user named it."""

    typed: str
    number: int
    repo: str | None = None
    url: str | None = None

    @classmethod
    def parse(cls, typed: str) -> "Reference":
        if not (found := _REFERENCE.fullmatch(typed.strip())):
            raise InvalidInput(
                f"`--issue {one_line(typed)}` names no issue. Give its number, as in `--issue 12`, or its"
                " URL. Repeat the option for each issue."
            )
        return cls(typed, int(found["number"]), found["repo"], found["url"] and typed.strip())

    def matches(self, issue: Issue) -> bool:
        """A URL is only compared with the issue's own. Nothing is fetched from it."""
        host, path = _host_and_path(issue.url)
        if self.repo:
            return re.sub(r"(/-)?/issues/\d+$", "", path).endswith(f"/{self.repo.lower()}")
        return not self.url or _host_and_path(self.url) == (host, path)


def tracker_of(run: model.Plan | None) -> Forge:
    """The forge of the repository that the tasks will work in."""
    if not (repo := repo_for_tasks(run)):
        raise InvalidInput(
            "--issue reads a repository's issues, and this folder is in none. Go to a checkout."
        )
    branches = {base.repo: base.branch for base in run.bases} if run else {}
    return connect(repo, remotes.of_branch(repo, branches.get(str(repo)) or refs.current_branch(repo)))


def tasks_from_issues(
    forge: Forge,
    references: Sequence[Reference],
    *,
    trusted: Iterable[str],
    taken: Set[int] = frozenset(),
    say: Callable[[str], None],
    confirm: Callable[[str], bool] | None,
) -> list[model.Task]:
    """One for each open issue that is not `taken`.

    `confirm` shows a text to the user and asks for a yes. It is None where nobody can be asked.
    """
    may_write = write_access(forge, trusted)
    tasks = []
    for issue in _fetch(forge, references):
        if issue.number in taken:
            say(f"Skipped issue #{issue.number}: the run has it already.")
            continue
        if not issue.is_open:
            say(f"Skipped issue #{issue.number}: it is closed. Reopen it to have it worked on.")
            continue
        title, body = one_line(visible(issue.title), 300), visible(issue.body)
        if len(body) > MAX_TEXT:
            say(f"Issue #{issue.number} is long: its agent gets only the first {MAX_TEXT:,} characters.")
        text = quotation(f"{title}\n\n{clip(body, MAX_TEXT)}")
        if not may_write(issue.author) and not _is_accepted(issue, text, confirm):
            say(f"Skipped issue #{issue.number}.")
            continue
        say(f"Took issue #{issue.number}: {one_line(title, 80)}")
        comments = [
            (_printable_login(each.author), quotation(each.body)) for each in _comments(issue, may_write, say)
        ]
        prompt = render(
            "task-from-issue.md",
            number=issue.number,
            title=json.dumps(title, ensure_ascii=False),
            author=_printable_login(issue.author),
            text=text,
            comments=comments,
        )
        tasks.append(model.Task(prompt.strip(), title, model.Issue(issue.number, title)))
    return tasks


def _fetch(forge: Forge, references: Sequence[Reference]) -> list[Issue]:
    """All of them, before anybody is asked about the first."""
    if len({reference.number for reference in references}) > MAX_ISSUES:
        raise InvalidInput(
            f"There are more than {MAX_ISSUES} issues. Give the rest later, with `abreast add`."
        )
    issues: dict[int, Issue] = {}
    for reference in references:
        issue = issues[reference.number] = issues.get(reference.number) or forge.issue(reference.number)
        if not reference.matches(issue):
            raise InvalidInput(
                f"`{one_line(reference.typed)}` is not in this repository, whose issue #{issue.number} is"
                f" {one_line(issue.url)}. Run abreast in a checkout of the issue's repository."
            )
    return list(issues.values())


def _host_and_path(url: str) -> tuple[str, str]:
    parts = urlsplit(url.lower())
    return parts.netloc.removeprefix("www."), parts.path.rstrip("/")


def _is_accepted(issue: Issue, text: str, confirm: Callable[[str], bool] | None) -> bool:
    author = _printable_login(issue.author)
    who = f"Issue #{issue.number} is by {author}, who has no write access to this repository."
    if confirm is None:
        raise InvalidInput(
            f"{who} Nothing was started. Run this at a terminal, where abreast shows you the issue and asks."
            f" If you trust what they write, add `--trust {author}`."
        )
    return confirm(
        f"{who}\nThis is its text as an agent would get it, with what a web page hides:\n\n{text}\n"
    )


def _comments(issue: Issue, may_write: Callable[[str], bool], say: Callable[[str], None]) -> list[Comment]:
    """Those by people with write access; of a long thread, the latest."""
    written = [comment for comment in issue.comments if comment.body.strip()]
    allowed = [comment for comment in written if may_write(comment.author)]
    if outside := len(written) - len(allowed):
        say(
            f"  Left out {count(outside, 'comment')} by people without write access."
            " `--trust LOGIN` includes a person's."
        )
    kept: list[Comment] = []
    room = MAX_TEXT
    for comment in reversed(allowed):
        body = clip(visible(comment.body), MAX_COMMENT)
        if (room := room - len(body) - len(comment.author)) < 0:
            say(f"  Left out the {count(len(allowed) - len(kept), 'oldest comment')}, as the thread is long.")
            break
        kept.append(comment._replace(body=body))
    return kept[::-1]


def _printable_login(author: str) -> str:
    return re.sub(r"[^\w.\[\]/-]", "?", author[:100]) or "a deleted account"
