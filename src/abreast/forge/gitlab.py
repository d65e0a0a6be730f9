"""GitLab, through `glab`. Reviews and pipelines are not read."""

import re
from urllib.parse import quote, urlencode

from msgspec import Struct

from abreast.forge import program
from abreast.forge.address import parse
from abreast.forge.api import JsonApi
from abreast.forge.base import Account, BaseForge, fit_title
from abreast.forge.interface import Comment, FailedCheck, ForgeError, Issue, PullRequest

_DEVELOPER = 30
_NO_REVIEWS = (
    "abreast does not read reviews or pipelines on GitLab."
    " Pass on what they ask for with `abreast revise`, then run `abreast pr` again."
)


class GlabApi(JsonApi):
    name = "glab"
    host_variable = "GITLAB_HOST"

    @staticmethod
    def has_login(host: str) -> bool:
        # It contacts only a host that it has settings for. A login that fails there is still a login.
        output = program.run("glab", ["auth", "status", f"--hostname={host}"])
        return output.code == 0 or "API call failed" in output.stderr

    def _lacks_login(self, output: program.Output) -> bool:
        return "Unauthenticated" in output.stderr


class _MergeRequest(Struct):
    iid: int
    web_url: str
    state: str
    source_project_id: int | None
    target_branch: str
    sha: str | None
    description: str | None

    def as_record(self) -> PullRequest:
        return PullRequest(
            self.iid,
            self.web_url,
            "merged" if self.state == "merged" else "closed" if self.state == "closed" else "open",
            self.target_branch,
            self.sha or "",
            self.description or "",
        )


class _Issue(Struct):
    title: str
    description: str | None
    state: str
    web_url: str
    author: Account


class _Note(Struct):
    id: int
    body: str
    author: Account
    system: bool
    internal: bool = False


class _User(Struct):
    id: int


class _Member(Struct):
    access_level: int


class GitLab(BaseForge):
    def _endpoint(self, path: str) -> str:
        # A server may be below a path of its own. A user's page is directly below that.
        if page := parse(self._me.web_url):
            path = path.removeprefix(page.path.rpartition("/")[0] + "/")
        return f"projects/{quote(path, safe='')}"

    @property
    def _project(self) -> str:
        return f"projects/{self._upstream.id}"

    def issue(self, number: int) -> Issue:
        if not (found := self._api.get(_Issue, f"{self._project}/issues/{number}")):
            raise self._no_issue(number)
        notes = self._api.each(_Note, f"{self._project}/issues/{number}/notes?order_by=created_at&sort=asc")
        comments = tuple(
            Comment(f"comment-{note.id}", note.author.name, note.body)
            for note in notes
            if not note.system and not note.internal
        )
        body, is_open = found.description or "", found.state == "opened"
        return Issue(number, found.title, body, found.author.name, found.web_url, is_open, comments)

    def _ask_can_write(self, login: str) -> bool:
        if not (users := self._api.get(list[_User], f"users?username={login}", absent=(403,))):
            return False
        member = self._api.get(_Member, f"{self._project}/members/all/{users[0].id}", absent=(403, 404))
        return member is not None and member.access_level >= _DEVELOPER

    def find(self, branch: str) -> PullRequest | None:
        query = urlencode({"state": "all", "source_branch": branch, "order_by": "created_at", "sort": "desc"})
        push = self._push.id
        requests = self._api.each(_MergeRequest, f"{self._project}/merge_requests?{query}")
        return next((found.as_record() for found in requests if found.source_project_id == push), None)

    def open(self, branch: str, *, base: str, title: str, body: str, draft: bool) -> PullRequest:
        fields = {
            "source_branch": branch,
            "target_project_id": self._upstream.id,
            "target_branch": base,
            "title": ("Draft: " if draft else "") + fit_title(title),
            "description": _without_quick_actions(body),
        }
        path = f"projects/{self._push.id}/merge_requests"
        return self._api.call(_MergeRequest, "POST", path, fields).as_record()

    def update(self, pull: PullRequest, *, base: str, body: str) -> None:
        fields = {"target_branch": base, "description": _without_quick_actions(body)}
        self._api.send("PUT", f"{self._project}/merge_requests/{pull.number}", fields)

    def comments(self, pull: PullRequest) -> list[Comment]:
        raise ForgeError(_NO_REVIEWS)

    def failed_checks(self, pull: PullRequest) -> list[FailedCheck]:
        raise ForgeError(_NO_REVIEWS)


def _without_quick_actions(text: str) -> str:
    """GitLab would carry out a line such as `/merge`, in the user's name. It ignores carriage returns."""
    return re.sub(r"(?m)^([ \t]*)(/\w+)(?=\s|$)", r"\1\\\2", text.replace("\r", ""))
