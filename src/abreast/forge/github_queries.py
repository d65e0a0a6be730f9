"""GraphQL queries and their answers, for what GitHub's REST API does not tell, such as what is resolved."""

from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct, field

from abreast.forge.github_like import DELETED_USER
from abreast.forge.interface import Comment

T = TypeVar("T")

_PAGE = "pageInfo { hasNextPage endCursor }"
_COMMENT = "id body createdAt isMinimized author { login kind: __typename }"


def _page(name: str, nodes: str) -> str:
    return f"{name}(first: 100, after: $after) {{ {_PAGE} nodes {{ {nodes} }} }}"


def _of_repository(variable: str, selection: str) -> str:
    return (
        f"query($owner: String!, $name: String!, {variable}, $after: String)"
        f" {{ repository(owner: $owner, name: $name) {{ {selection} }} }}"
    )


def _of_pull(name: str, nodes: str) -> str:
    return _of_repository("$number: Int!", f"pullRequest(number: $number) {{ {_page(name, nodes)} }}")


COMMENTS = _of_pull("comments", _COMMENT)
REVIEWS = _of_pull("reviews", f"{_COMMENT} state submittedAt authorCanPushToRepository")
THREADS = _of_pull(
    "reviewThreads",
    f"id isResolved path line originalLine comments(first: 20) {{ {_PAGE} nodes {{ {_COMMENT} state }} }}",
)
REPLIES = (
    "query($thread: ID!, $after: String) { node(id: $thread) { ... on PullRequestReviewThread {"
    f" {_page('comments', f'{_COMMENT} state')} }} }} }}"
)
_CHECK = """
... on StatusContext { name: context state summary: description url: targetUrl }
... on CheckRun {
  name conclusion databaseId title summary url: detailsUrl
  annotations(first: 20) { nodes { annotationLevel path message location { start { line } } } }
  checkSuite { app { slug } workflowRun { event workflow { name } } }
}"""
CHECKS = _of_repository(
    "$commit: GitObjectID!",
    f"object(oid: $commit) {{ ... on Commit {{ statusCheckRollup {{ {_page('contexts', _CHECK)} }} }} }}",
)


class _Node(Struct, rename="camel"):
    pass


class _PageInfo(_Node):
    has_next_page: bool = False
    end_cursor: str | None = None


class Connection(_Node, Generic[T]):
    nodes: list[T | None]
    page_info: _PageInfo = field(default_factory=_PageInfo)


class _Author(_Node):
    login: str
    kind: str


class CommentNode(_Node):
    """A comment or a review."""

    id: str
    body: str
    created_at: datetime
    is_minimized: bool
    author: _Author | None
    state: str = ""
    submitted_at: datetime | None = None
    author_can_push_to_repository: bool = False

    @property
    def login(self) -> str:
        if not self.author:
            return DELETED_USER
        # As the REST API names it. Without the mark, an app could pass for the user of that name.
        return self.author.login + ("[bot]" if self.author.kind == "Bot" else "")

    @property
    def is_shown(self) -> bool:
        return not self.is_minimized and self.state != "PENDING"

    def dated(self, path: str | None = None, line: int | None = None) -> tuple[datetime, Comment]:
        return self.submitted_at or self.created_at, Comment(self.id, self.login, self.body, path, line)


class Thread(_Node):
    id: str
    is_resolved: bool
    path: str
    line: int | None
    original_line: int | None
    comments: Connection[CommentNode]


class _Position(_Node):
    line: int


class _Span(_Node):
    start: _Position


class _Annotation(_Node):
    annotation_level: str | None
    path: str
    message: str
    location: _Span


class _App(_Node):
    slug: str


class _Workflow(_Node):
    name: str


class _WorkflowRun(_Node):
    event: str
    workflow: _Workflow


class _Suite(_Node):
    app: _App | None
    workflow_run: _WorkflowRun | None


class Check(_Node):
    """A check run or a commit status."""

    name: str
    url: str | None
    summary: str | None
    title: str | None = None
    state: str | None = None
    conclusion: str | None = None
    database_id: int | None = None
    annotations: Connection[_Annotation] | None = None
    check_suite: _Suite | None = None

    @property
    def workflow_run(self) -> _WorkflowRun | None:
        return self.check_suite.workflow_run if self.check_suite else None

    @property
    def key(self) -> tuple[str, str]:
        """The same for each run of one check. Two workflows may each have a job of one name."""
        return self.name, repr(self.check_suite)

    @property
    def description(self) -> str:
        notes = [
            f"{note.path}:{note.location.start.line}: {note.message}"
            for note in (self.annotations.nodes if self.annotations else ())
            if note and note.annotation_level == "FAILURE"
        ]
        return "\n".join(filter(None, [self.title, *notes, self.summary]))
