"""Gitea and Forgejo, through `tea`."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from itertools import islice
from urllib.parse import quote

import msgspec
from msgspec import Struct

from abreast.forge import program
from abreast.forge.api import Api, Fields
from abreast.forge.base import MAX_DETAIL, Account, fit_title
from abreast.forge.github_like import (
    WRITE_PERMISSIONS,
    DatedPost,
    GitHubLike,
    Permission,
    Post,
    Pull,
    oldest_first,
    owner_of,
)
from abreast.forge.interface import Comment, FailedCheck, ForgeError, PullRequest
from abreast.text import clip, one_line, plain

RECENT_PULLS = 200


class Login(Struct):
    name: str
    url: str
    ssh_host: str = ""
    default: str | bool = False

    @property
    def is_default(self) -> bool:
        return self.default in (True, "true")


def logins() -> list[Login]:
    """The logins of `tea`, the default first. It lists them without their tokens."""
    output = program.run("tea", ["logins", "list", "--output", "json"])
    try:
        found = msgspec.json.decode(output.stdout, type=list[Login])
    except msgspec.DecodeError:
        said = one_line(output.stderr) or "its answer is not the JSON that abreast knows"
        raise ForgeError(f"`tea logins list` failed: {said}. abreast needs tea 0.12 or later.") from None
    return sorted(found, key=lambda login: not login.is_default)


class TeaApi(Api):
    name = "tea"
    page_size = "limit=50"

    def __init__(self, host: str, login: str):
        super().__init__(host)
        self._login = login

    def _run(self, method: str, path: str, fields: Fields | None) -> program.Output:
        arguments = ["api", "--include", f"--login={self._login}", f"--method={method}"]
        # tea takes no JSON. A field from a file is always a string, less its last line feed.
        files = {name: f"{value}\n" for name, value in (fields or {}).items()}
        arguments += [f"--Field={name}=@{name}" for name in files]
        output = program.run("tea", [*arguments, path], files=files)
        if "No help topic" in output.stderr or "flag provided but not defined" in output.stderr:
            raise ForgeError("This `tea` has no `api` command. Install tea 0.12 or later.")
        # The status and headers are on stderr, where notices may come before them.
        head, _, _ = output.stderr[max(0, output.stderr.find("HTTP/")) :].partition("\n\n")
        return output if output.code else output._replace(stdout=f"{head}\n\n{output.stdout}")


class _Review(Post, kw_only=True):
    state: str
    submitted_at: datetime
    dismissed: bool = False
    comments_count: int = 0


class _LineComment(DatedPost, kw_only=True):
    path: str
    position: int = 0
    original_position: int = 0
    resolver: Account | None = None


class _Status(Struct):
    context: str
    status: str
    description: str = ""
    target_url: str = ""


class _Statuses(Struct):
    statuses: list[_Status] | None = None


class _Team(Struct):
    id: int
    permission: str
    units_map: dict[str, str] | None = None

    @property
    def writes(self) -> bool:
        return (self.units_map or {}).get("repo.code", self.permission) in WRITE_PERMISSIONS


class _Role(Struct):
    is_owner: bool


class _Commit(Struct):
    sha: str


class _Ref(Struct):
    object: _Commit


class Gitea(GitHubLike):
    def _conversation(self, number: int) -> list[DatedPost]:
        # This list has no pages.
        return self._api.call(list[DatedPost], "GET", f"{self._repo}/issues/{number}/comments")

    def _ask_can_write(self, login: str) -> bool:
        answer = self._api.send("GET", f"{self._repo}/collaborators/{login}/permission", allow=(403, 404))
        if answer.status == 404:
            return False
        if answer.status != 403 and self._api.decode(Permission, answer.text).permission in WRITE_PERMISSIONS:
            return True
        # Only admins may ask that, and the answer leaves out what a team may do with the code alone.
        if login.lower() not in self._assignees or self._teams is None:
            return False
        if all(team.writes for team in self._teams):
            return True
        role = self._api.get(
            _Role, f"users/{login}/orgs/{owner_of(self._upstream)}/permissions", absent=(403, 404)
        )
        # A team's members are shown only to its members and to the owners.
        return (role is not None and role.is_owner) or any(
            self._api.get(Account, f"teams/{team.id}/members/{login}", absent=(403, 404))
            for team in self._teams
            if team.writes
        )

    @cached_property
    def _assignees(self) -> set[str]:
        """All who may write, and the members of the repository's other teams."""
        found = self._api.get(list[Account], f"{self._repo}/assignees", absent=(403, 404))
        return {account.name.lower() for account in found or ()}

    @cached_property
    def _teams(self) -> list[_Team] | None:
        """None if they are hidden."""
        answer = self._api.send("GET", f"{self._repo}/teams", allow=(403, 404, 405))
        if answer.status == 405:  # Its owner is a person.
            return []
        return self._api.decode(list[_Team], answer.text) if answer.status == 200 else None

    def find(self, branch: str) -> PullRequest | None:
        # Once the branch is deleted, only `label` has its name.
        ours = (p for p in self._candidates() if p.head.label == branch and self._is_pushed_here(p))
        if not (found := next(ours, None)):
            return None
        pull = found.as_record()
        if pull.state == "open":
            return pull
        # Gitea gives the branch's tip, even if that has moved on since.
        refs = self._api.get(list[_Ref], f"{self._repo}/git/refs/pull/{pull.number}/")
        return pull._replace(head_commit=refs[0].object.sha) if refs else pull

    def _candidates(self) -> Iterator[Pull]:
        """Gitea can't search by branch. Of the older pull requests, only the open and the user's are read."""
        everything = self._api.each(Pull, f"{self._repo}/pulls?state=all")
        yield from islice(everything, RECENT_PULLS)
        if next(everything, None):
            yield from self._api.each(Pull, f"{self._repo}/pulls?state=open")
            yield from self._api.each(Pull, f"{self._repo}/pulls?state=closed&poster={quote(self._me.name)}")

    def open(self, branch: str, *, base: str, title: str, body: str, draft: bool) -> PullRequest:
        head = branch if self._push.id == self._upstream.id else self._head(branch)
        title = ("WIP: " if draft else "") + fit_title(title)
        fields = {"head": head, "base": base, "title": title, "body": body}
        return self._api.call(Pull, "POST", f"{self._repo}/pulls", fields).as_record()

    def comments(self, pull: PullRequest) -> list[Comment]:
        found = [(post.created_at, post.as_comment()) for post in self._conversation(pull.number)]
        reviews = f"{self._repo}/pulls/{pull.number}/reviews"
        for review in self._api.each(_Review, reviews):
            if review.state in ("COMMENT", "REQUEST_CHANGES") and not review.dismissed:
                found.append((review.submitted_at, review.as_comment("review")))
            if review.state != "PENDING" and review.comments_count:
                on_lines = self._api.call(list[_LineComment], "GET", f"{reviews}/{review.id}/comments")
                found += [
                    (post.created_at, post.as_comment(path=post.path, line=post.position or None))
                    for post in _unresolved(on_lines)
                ]
        return oldest_first(found)

    def failed_checks(self, pull: PullRequest) -> list[FailedCheck]:
        latest = self._api.pages(
            f"{self._repo}/commits/{pull.head_commit}/status",
            lambda page: self._api.convert(_Statuses, page).statuses,
        )
        return sorted(
            FailedCheck(status.context, clip(plain(status.description), MAX_DETAIL), status.target_url)
            for status in latest
            if status.status in ("failure", "error")
        )


def _unresolved(comments: list[_LineComment]) -> list[_LineComment]:
    """A review's comments on one line are a thread, of which only the first is marked as resolved."""
    threads = defaultdict(list)
    for comment in sorted(comments, key=lambda comment: comment.id):
        threads[comment.path, comment.position, comment.original_position].append(comment)
    return [comment for thread in threads.values() if not thread[0].resolver for comment in thread]
