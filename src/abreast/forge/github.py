"""GitHub and GitHub Enterprise, through `gh`."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import urlencode

from msgspec import Struct

from abreast.forge import github_queries as queries
from abreast.forge import program
from abreast.forge.api import MAX_PAGES, Fields, JsonApi
from abreast.forge.base import MAX_DETAIL, fit_title
from abreast.forge.github_like import (
    WRITE_PERMISSIONS,
    DatedPost,
    GitHubLike,
    Permission,
    Pull,
    oldest_first,
    owner_of,
)
from abreast.forge.github_queries import Check, CommentNode, Connection, Thread
from abreast.forge.interface import Comment, FailedCheck, ForgeError, PullRequest
from abreast.text import clip, one_line, plain

T = TypeVar("T")

# No change to the code fixes a check that was cancelled, or that waits for a person.
_FAILED = ("ERROR", "FAILURE", "STARTUP_FAILURE", "TIMED_OUT")
_EXIT_NO_LOGIN = 4


class GhApi(JsonApi):
    name = "gh"
    host_variable = "GH_HOST"

    @staticmethod
    def has_login(host: str) -> bool:
        return bool(program.run("gh", ["config", "get", "user", f"--host={host}"]).stdout.strip())

    def _run(self, method: str, path: str, fields: Fields | None, *options: str) -> program.Output:
        if path.endswith("/logs"):
            # A recent gh withholds a log with colours unless it gets this option, which an older one refuses.
            output = super()._run(method, path, fields, *options, "--allow-escape-sequences")
            if "unknown flag" not in output.stderr:
                return output
        return super()._run(method, path, fields, *options)

    def _lacks_login(self, output: program.Output) -> bool:
        return output.code == _EXIT_NO_LOGIN


class _Problem(Struct):
    message: str


class _Answer(Struct):
    data: Any = None
    errors: tuple[_Problem, ...] = ()


class GitHub(GitHubLike):
    def _conversation(self, number: int) -> Iterator[DatedPost]:
        return self._api.each(DatedPost, f"{self._repo}/issues/{number}/comments")

    def _ask_can_write(self, login: str) -> bool:
        found = self._api.get(Permission, f"{self._repo}/collaborators/{login}/permission", absent=(403, 404))
        return found is not None and found.permission in WRITE_PERMISSIONS

    def find(self, branch: str) -> PullRequest | None:
        query = urlencode(
            {"state": "all", "head": self._head(branch), "sort": "created", "direction": "desc"}
        )
        pulls = self._api.each(Pull, f"{self._repo}/pulls?{query}")
        return next((p.as_record() for p in pulls if p.head.ref == branch and self._is_pushed_here(p)), None)

    def open(self, branch: str, *, base: str, title: str, body: str, draft: bool) -> PullRequest:
        fields = {"head": self._head(branch), "base": base, "title": fit_title(title), "body": body}
        if self._push.id != self._upstream.id and owner_of(self._push) == owner_of(self._upstream):
            fields["head_repo"] = self._push.full_name
        return self._api.call(Pull, "POST", f"{self._repo}/pulls", {**fields, "draft": draft}).as_record()

    def comments(self, pull: PullRequest) -> list[Comment]:
        variables = self._variables(number=pull.number)
        found = [
            comment.dated()
            for comment in self._nodes(CommentNode, queries.COMMENTS, variables)
            if comment.is_shown
        ]
        for review in self._nodes(CommentNode, queries.REVIEWS, variables):
            # Those who work from a fork may not ask for permissions, but are told this.
            if review.author_can_push_to_repository:
                self._writers[review.login.lower()] = True
            if review.state in ("COMMENTED", "CHANGES_REQUESTED") and review.is_shown:
                found.append(review.dated())
        for thread in self._nodes(Thread, queries.THREADS, variables):
            if not thread.is_resolved:
                found += self._thread(thread)
        return oldest_first(found)

    def _thread(self, thread: Thread) -> list[tuple[datetime, Comment]]:
        comments = [comment for comment in thread.comments.nodes if comment]
        if (page := thread.comments.page_info).has_next_page:
            comments += self._nodes(
                CommentNode, queries.REPLIES, {"thread": thread.id}, after=page.end_cursor
            )
        line = thread.line or thread.original_line
        return [comment.dated(thread.path, line) for comment in comments if comment.is_shown]

    def failed_checks(self, pull: PullRequest) -> list[FailedCheck]:
        checks = self._nodes(Check, queries.CHECKS, self._variables(commit=pull.head_commit))
        latest = {check.key: check for check in sorted(checks, key=lambda check: check.database_id or 0)}
        return sorted(
            FailedCheck(check.name, self._detail(check), check.url or "")
            for check in latest.values()
            if (check.conclusion or check.state) in _FAILED
        )

    def _detail(self, check: Check) -> str:
        said = clip(plain(check.description), MAX_DETAIL)
        return f"{said}\n{self._end_of_log(check)}".strip()

    def _end_of_log(self, check: Check) -> str:
        if not check.workflow_run:
            return ""
        try:
            log = self._api.send("GET", f"{self._repo}/actions/jobs/{check.database_id}/logs").text
        except ForgeError:  # It has expired, is too long or is not for this account. The check still failed.
            return ""
        # After the last error comes only the job's cleaning up.
        if (error := log.rfind("##[error]")) >= 0:
            log = log[:error] + log[error:].partition("\n")[0]
        lines = re.sub(r"(?m)^\ufeff?\d{4}-[\d-]+T[\d:.]+Z ", "", log[-4 * MAX_DETAIL :])
        return plain(lines)[-MAX_DETAIL:]

    def _variables(self, **more: object) -> dict[str, object]:
        owner, _, name = self._upstream.full_name.partition("/")
        return {"owner": owner, "name": name, **more}

    def _nodes(
        self, shape: type[T], query: str, variables: dict[str, object], after: str | None = None
    ) -> Iterator[T]:
        """From every page of the one list that the query leads to."""
        for _ in range(MAX_PAGES):
            request = {"query": query, "variables": {**variables, "after": after}}
            answer = self._api.call(_Answer, "POST", "graphql", request)
            if answer.errors:
                raise ForgeError(
                    f"{self._api.host} refused a query: {one_line(answer.errors[0].message, 400)}\n"
                    "Check what the account and its token may read, and try again."
                )
            found = answer.data
            while isinstance(found, dict) and len(found) == 1:
                (found,) = found.values()
            if found is None:
                return
            page = self._api.convert(Connection[Any], found)
            yield from (self._api.convert(shape, node) for node in page.nodes if node)
            if not page.page_info.has_next_page:
                return
            after = page.page_info.end_cursor
        raise self._api.too_many_pages()
