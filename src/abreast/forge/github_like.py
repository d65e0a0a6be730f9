"""The part of GitHub's REST API that Gitea has too."""

from abc import abstractmethod
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from abreast.forge.base import Account, BaseForge, Repository
from abreast.forge.interface import Comment, ForgeError, Issue, PullRequest

DELETED_USER = "(deleted user)"
WRITE_PERMISSIONS = ("write", "admin", "owner")


class Post(Struct, kw_only=True):
    """An issue, a comment or a review."""

    id: int
    user: Account | None = None
    body: str | None = None
    original_author: str = ""

    @property
    def author(self) -> str:
        # Gitea gives what was migrated to the account that did so, which did not write it.
        if self.original_author:
            return f"{self.original_author} (migrated)"
        return self.user.name if self.user else DELETED_USER

    def as_comment(self, kind: str = "comment", path: str | None = None, line: int | None = None) -> Comment:
        return Comment(f"{kind}-{self.id}", self.author, self.body or "", path, line)


class DatedPost(Post, kw_only=True):
    created_at: datetime


class _Issue(Post, kw_only=True):
    title: str
    state: str
    html_url: str
    pull_request: object = None


class Branch(Struct):
    ref: str
    label: str | None
    sha: str
    repo: Repository | None = None


class Pull(Struct):
    number: int
    html_url: str
    state: str
    base: Branch
    head: Branch
    body: str | None = None
    merged_at: str | None = None

    def as_record(self) -> PullRequest:
        return PullRequest(
            self.number,
            self.html_url,
            "merged" if self.merged_at else "open" if self.state == "open" else "closed",
            self.base.ref,
            self.head.sha,
            self.body or "",
        )


class Permission(Struct):
    permission: str


class GitHubLike(BaseForge):
    @abstractmethod
    def _conversation(self, number: int) -> Iterable[DatedPost]: ...

    def _endpoint(self, path: str) -> str:
        return f"repos/{path}"

    @property
    def _repo(self) -> str:
        return self._endpoint(self._upstream.full_name)

    def issue(self, number: int) -> Issue:
        found = self._api.get(_Issue, f"{self._repo}/issues/{number}", absent=(404, 410))
        if not found:
            raise self._no_issue(number)
        if found.pull_request is not None:
            raise ForgeError(f"{found.html_url} is a pull request, not an issue. Check the number.")
        if not found.html_url.lower().endswith(f"/{self._upstream.full_name}/issues/{number}".lower()):
            raise ForgeError(f"Issue {number} has moved to {found.html_url}. Work on it in that repository.")
        comments = tuple(post.as_comment() for post in self._conversation(number))
        is_open = found.state == "open"
        return Issue(number, found.title, found.body or "", found.author, found.html_url, is_open, comments)

    def update(self, pull: PullRequest, *, base: str, body: str) -> None:
        fields = {"body": body} if base == pull.base else {"body": body, "base": base}
        self._api.send("PATCH", f"{self._repo}/pulls/{pull.number}", fields)

    def _head(self, branch: str) -> str:
        return f"{owner_of(self._push)}:{branch}"

    def _is_pushed_here(self, pull: Pull) -> bool:
        return pull.head.repo is not None and pull.head.repo.id == self._push.id


def owner_of(repository: Repository) -> str:
    return repository.full_name.partition("/")[0]


def oldest_first(comments: Iterable[tuple[datetime, Comment]]) -> list[Comment]:
    """Without the empty ones. Those of one second stay in their order."""
    return [comment for _, comment in sorted(comments, key=lambda entry: entry[0]) if comment.body.strip()]
