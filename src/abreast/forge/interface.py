"""What abreast needs from a forge. All text in these records was written by others, and is only data."""

from typing import Literal, NamedTuple, Protocol

from abreast.errors import AbreastError


class ForgeError(AbreastError):
    """Names the cause and the way out. The call can be repeated."""

    code = "forge_error"


class Comment(NamedTuple):
    id: str
    """Stable, and unique among the comments of an issue or pull request."""
    author: str
    body: str
    path: str | None = None
    line: int | None = None


class Issue(NamedTuple):
    number: int
    title: str
    body: str
    author: str
    url: str
    is_open: bool
    comments: tuple[Comment, ...]


class PullRequest(NamedTuple):
    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    base: str
    head_commit: str
    body: str


class FailedCheck(NamedTuple):
    name: str
    detail: str
    """What the check says of its failure, shortened."""
    url: str


class Forge(Protocol):
    """One repository's issues and pull requests. Every method may raise ForgeError."""

    def require_login(self) -> None:
        """Fails unless the program is installed, is logged in, and sees the repository."""

    def issue(self, number: int) -> Issue:
        """A pull request's number is refused."""

    def can_write(self, login: str) -> bool:
        """Whether they may push. True of the logged-in user, and False where the forge won't tell."""

    def find(self, branch: str) -> PullRequest | None:
        """The newest, in any state, from that branch of the repository that gets the pushes."""

    def open(self, branch: str, *, base: str, title: str, body: str, draft: bool) -> PullRequest: ...

    def update(self, pull: PullRequest, *, base: str, body: str) -> None: ...

    def comments(self, pull: PullRequest) -> list[Comment]:
        """Oldest first, by anyone: unresolved threads, reviews that say something, and the conversation."""

    def failed_checks(self, pull: PullRequest) -> list[FailedCheck]:
        """The checks and statuses whose latest result on `head_commit` is a failure."""
