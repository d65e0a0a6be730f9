"""Mocks of GitHub and GitLab on loopback, for the real `gh` and `glab`. Tests that use them are `full`.

The fixtures `github` and `gitlab` are used as `gitea` is (see gitea.py), with the same users and helpers.
Each is a self-hosted server over TLS, whose repositories are bare ones that real pushes reach. Reviews and
checks exist only on `github`. Beyond what Gitea's helpers do:

    github.requests                     every (method, path) of the API so far
    github.refuse("/pulls", 502)        answer so from now on where a path has that pattern; None ends it
    hosted.bare                         the bare repository, for hooks and for looking
    hosted.add_check_run(commit, ...)   a job of GitHub Actions, with its annotations and log
"""

import itertools
import json
import re
import ssl
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import graphql
import pytest

from support.gitea import PROGRAMS, USERS, Pull, install, publish
from support.repos import git

PAGE = 5
"""Far fewer than asked for, so that a short list already has several pages."""
# The part of GitHub's schema that abreast uses.
SCHEMA = """
scalar GitObjectID
type Query { repository(owner: String!, name: String!): Repository, node(id: ID!): Node }
interface Node { id: ID! }
interface Actor { login: String! }
type User implements Actor { login: String! }
type Bot implements Actor { login: String! }
type PageInfo { hasNextPage: Boolean!, endCursor: String }
type Repository { pullRequest(number: Int!): PullRequest, object(oid: GitObjectID): GitObject }
type PullRequest {
  comments(first: Int, after: String): IssueComments!
  reviews(first: Int, after: String): Reviews
  reviewThreads(first: Int, after: String): Threads!
}
type IssueComments { pageInfo: PageInfo!, nodes: [IssueComment] }
type IssueComment { POST }
type Reviews { pageInfo: PageInfo!, nodes: [Review] }
type Review { POST, state: String!, submittedAt: String, authorCanPushToRepository: Boolean! }
type Threads { pageInfo: PageInfo!, nodes: [PullRequestReviewThread] }
type PullRequestReviewThread implements Node {
  id: ID!, isResolved: Boolean!, path: String!, line: Int, originalLine: Int
  comments(first: Int, after: String): ReviewComments!
}
type ReviewComments { pageInfo: PageInfo!, nodes: [ReviewComment] }
type ReviewComment { POST, state: String! }
interface GitObject { oid: GitObjectID! }
type Commit implements GitObject { oid: GitObjectID!, statusCheckRollup: Rollup }
type Rollup { contexts(first: Int, after: String): Contexts! }
type Contexts { pageInfo: PageInfo!, nodes: [Context] }
union Context = CheckRun | StatusContext
type StatusContext { context: String!, state: String!, description: String, targetUrl: String }
type CheckRun {
  name: String!, conclusion: String, databaseId: Int, title: String, summary: String, detailsUrl: String
  annotations(first: Int): Annotations, checkSuite: CheckSuite!
}
type Annotations { nodes: [Annotation] }
type Annotation { annotationLevel: String, path: String!, message: String!, location: Span! }
type Span { start: Position! }
type Position { line: Int! }
type CheckSuite { app: App, workflowRun: WorkflowRun }
type App { slug: String! }
type WorkflowRun { event: String!, workflow: Workflow! }
type Workflow { name: String! }
""".replace("POST", "id: ID!, body: String!, createdAt: String!, isMinimized: Boolean!, author: Actor")


class Refusal(Exception):
    def __init__(self, status, message, **more):
        self.status, self.body = status, {"message": message, **more}


def found(thing):
    if thing is None:
        raise Refusal(404, "Not Found")
    return thing


class Hosted:
    """A repository on a mock, and what people do there. The helpers are described in gitea.py."""

    def __init__(self, site, path, default_branch):
        self.site, self.path, self.url = site, path, f"{site.url}/{path}.git"
        self.id, self.owner, self.default_branch = next(site.ids), path.partition("/")[0], default_branch
        self.bare = site.folder / f"{path}.git"
        self.writers = {self.owner, "developer"}
        self.issues, self.requests, self.checks = {}, {}, {}
        self._numbers = itertools.count(1)
        git(site.folder, "init", "-q", "--bare", "-b", default_branch, self.bare)
        site.repositories[path] = self

    def tip(self, branch):
        return git(self.bare, "for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}") or None

    def fork(self, by="developer"):
        fork = Hosted(self.site, f"{by}/{self.path.rpartition('/')[2]}", self.default_branch)
        git(fork.bare, "fetch", "-q", self.bare, "refs/heads/*:refs/heads/*")
        return fork

    def _add(self, table, **fields):
        number = next(self._numbers)
        table[number] = SimpleNamespace(
            number=number, id=next(self.site.ids), state="open", comments=[], **fields
        )
        return number

    def _post(self, body, by, **more):
        """In the shape of GitHub's GraphQL. `by` is None for a deleted user, and NAME[bot] for an app."""
        number = next(self.site.ids)
        when = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=number)).strftime("%Y-%m-%dT%H:%M:%SZ")
        author = by and {"login": by.removesuffix("[bot]"), "__typename": "Bot" if "[" in by else "User"}
        post = {
            "id": f"node{number}",
            "body": body,
            "createdAt": when,
            "isMinimized": False,
            "author": author,
        }
        return post | {"number": number, "by": by} | more

    def open_issue(self, title, body="", by="maintainer"):
        return self._add(self.issues, title=title, body=body, by=by)

    def close_issue(self, number):
        self.issues[number].state = "closed"

    def issue_is_open(self, number):
        return self.issues[number].state == "open"

    def comment(self, number, body, by="maintainer", **more):
        (self.issues | self.requests)[number].comments.append(self._post(body, by, **more))

    def open_pull(self, branch, base="main", source=None, by="maintainer", title=None, body="", draft=False):
        source = source or self
        if not (source.tip(branch) and self.tip(base)):
            raise self.site.invalid("no such branch")
        for other in self.requests.values():
            if (other.source, other.branch, other.base, other.state) == (source, branch, base, "open"):
                raise self.site.invalid(f"A pull request already exists for {source.owner}:{branch}.")
        fields = {
            "title": title or branch,
            "body": body,
            "by": by,
            "draft": draft,
            "reviews": [],
            "threads": [],
        }
        return self._add(
            self.requests, source=source, branch=branch, base=base, head=source.tip(branch), **fields
        )

    def edit_pull(self, number, base, body):
        pull = found(self.requests.get(number))
        if base and not self.tip(base):
            raise self.site.invalid("no such branch")
        pull.base, pull.body = base or pull.base, body
        return pull

    def head_of(self, pull):
        if pull.state == "open":
            pull.head = pull.source.tip(pull.branch) or pull.head
        return pull.head

    def pulls(self):
        return [
            Pull(p.number, p.title, p.body, p.branch, p.base, p.state, p.draft)
            for p in self.requests.values()
        ]

    def close_pull(self, number):
        self.head_of(self.requests[number])
        self.requests[number].state = "closed"

    def review(self, number, body, verdict="changes", by="maintainer"):
        states = {"changes": "CHANGES_REQUESTED", "comment": "COMMENTED", "approve": "APPROVED"}
        review = self._post(body, by, state=states.get(verdict, verdict.upper()))
        review["submittedAt"] = None if verdict == "pending" else review["createdAt"]
        self.requests[number].reviews.append(review | {"authorCanPushToRepository": by in self.writers})

    def review_comment(self, number, body, path, line=1, by="maintainer", pending=False):
        self.review(number, "", "pending" if pending else "comment", by)
        thread = {"__typename": "PullRequestReviewThread", "id": f"node{next(self.site.ids)}"}
        thread |= {"isResolved": False, "path": path, "line": line, "originalLine": line}
        thread["posts"] = [self._post(body, by, state="PENDING" if pending else "SUBMITTED")]
        thread["comments"] = connection(thread["posts"])
        self.requests[number].threads.append(thread)
        return thread

    def reply(self, thread, body, by="maintainer"):
        thread["posts"].append(self._post(body, by, state="SUBMITTED"))

    def resolve(self, thread):
        thread["isResolved"] = True

    def set_status(self, commit, name, state="failure", description="", url=""):
        status = {"__typename": "StatusContext", "context": name, "state": state.upper()}
        self.checks.setdefault(commit, {})[name] = status | {
            "description": description,
            "targetUrl": url or None,
        }

    def add_check_run(self, commit, name, conclusion="failure", workflow="CI", annotations=(), log=None):
        """`annotations` are (path, line, message). Without a `log`, it has expired."""
        job = next(self.site.ids)
        notes = [
            {
                "annotationLevel": "FAILURE",
                "path": path,
                "message": message,
                "location": {"start": {"line": line}},
            }
            for path, line, message in annotations
        ]
        run = {"event": "pull_request", "workflow": {"name": workflow}}
        self.checks.setdefault(commit, {})[job] = {
            "__typename": "CheckRun",
            "name": name,
            "conclusion": conclusion and conclusion.upper(),
            "databaseId": job,
            "detailsUrl": f"{self.site.url}/{self.path}/actions/runs/1/job/{job}",
            "annotations": {"nodes": notes},
            "checkSuite": {"app": {"slug": "github-actions"}, "workflowRun": run},
        }
        self.site.logs[job] = log

    def squash_merge(self, number, delete_branch=True):
        pull = self.requests[number]
        git(self.bare, "fetch", "-q", pull.source.bare, f"+refs/heads/{pull.branch}:refs/pull/{number}/head")
        tree = git(self.bare, "merge-tree", "--write-tree", pull.base, self.head_of(pull))
        who = ["-c", "user.name=maintainer", "-c", "user.email=maintainer@example.invalid"]
        message = f"{pull.title} (#{number})"
        commit = git(self.bare, *who, "commit-tree", "--no-gpg-sign", "-p", pull.base, "-m", message, tree)
        git(self.bare, "update-ref", f"refs/heads/{pull.base}", commit)
        pull.state = "merged"
        if pull.base == self.default_branch:
            for closed in re.findall(r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? #(\d+)", pull.body):
                self.close_issue(int(closed))
        if delete_branch:
            git(pull.source.bare, "update-ref", "-d", f"refs/heads/{pull.branch}")
            for other in self.requests.values():
                if (other.state, other.base, pull.source) == ("open", pull.branch, self):
                    other.base = pull.base
        return commit


def connection(nodes):
    def resolve(_info, first, after=None):
        assert first <= 100
        start = int(after or 0)
        more = {"hasNextPage": start + PAGE < len(nodes), "endCursor": str(start + PAGE)}
        return {"nodes": nodes[start : start + PAGE], "pageInfo": more}

    return resolve


def page(entries, request):
    number = int(request.query.get("page", 1))
    return list(entries)[(number - 1) * PAGE : number * PAGE]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        site, url = self.server.site, urlsplit(self.path)
        body = self._body()
        if ".git/" in url.path:
            return self._answer(*site.serve_git(self.command, url, self.headers, body))
        try:
            status, answer = site.serve_api(self.command, url, self.headers, body)
        except Refusal as refusal:
            status, answer = refusal.status, refusal.body
        if status == 302:
            return self._answer(status, {"Location": answer}, b"")
        if isinstance(answer, str):
            return self._answer(status, {"Content-Type": "text/plain"}, answer.encode())
        return self._answer(status, {"Content-Type": "application/json"}, json.dumps(answer).encode())

    do_POST = do_PATCH = do_PUT = do_GET

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _answer(self, status, headers, body):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Mock:
    """A server, with its program on the PATH and logged in as `developer`."""

    def __init__(self, folder, home, monkeypatch):
        self.folder, self._home = folder, home
        self.ids = itertools.count(1000)
        self.repositories, self.logs, self.requests, self._refusals = {}, {}, [], {}
        certificate, key = folder / "certificate.pem", folder / "key.pem"
        command = [PROGRAMS / "openssl", "req", "-x509", "-nodes", "-subj", "/CN=mock", "-newkey", "ec"]
        command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket, self._server.site = tls.wrap_socket(self._server.socket, server_side=True), self
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"https://{self.address}"
        # Go sends a request for any host but loopback to the proxy, and the mock is none.
        proxies = {"HTTPS_PROXY": self.url, "HTTP_PROXY": self.url}
        install(self.program, home, monkeypatch, SSL_CERT_FILE=certificate, **proxies, **self.quiet)
        git(home, "config", "--global", f"http.{self.url}.sslCAInfo", certificate)
        self.log_in()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def log_in(self, user="developer", token=None):
        for name, settings in self.settings(user, token or f"fake-{user}").items():
            path = self._home / ".config" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)
            path.write_text(json.dumps(settings))

    def log_out(self):
        for name in self.settings("", ""):
            (self._home / ".config" / name).unlink()

    def host(self, repo, remote="origin", owner="maintainer"):
        hosted = Hosted(self, f"{owner}/{repo.name}-{next(self.ids)}", git(repo, "branch", "--show-current"))
        publish(repo, remote, hosted.url)
        return hosted

    def refuse(self, pattern, status, message="Refused"):
        self._refusals[pattern] = status and Refusal(status, message)

    def serve_git(self, method, url, headers, body):
        """Anyone may fetch and push."""
        env = {
            "PATH": f"{PROGRAMS}:/usr/bin:/bin",
            "GIT_PROJECT_ROOT": self.folder,
            "GIT_HTTP_EXPORT_ALL": "1",
        }
        env |= {"REQUEST_METHOD": method, "PATH_INFO": url.path, "QUERY_STRING": url.query}
        env |= {"CONTENT_TYPE": headers["Content-Type"] or "", "CONTENT_LENGTH": str(len(body))}
        env |= {"HTTP_CONTENT_ENCODING": headers["Content-Encoding"] or "", "REMOTE_USER": "developer"}
        done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
        head, _, answer = done.stdout.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().splitlines())
        fields.pop("Content-Length", None)
        return int(fields.pop("Status", "200").split()[0]), fields, answer

    def serve_api(self, method, url, headers, body):
        self.requests.append((method, url.path))
        for pattern, refusal in self._refusals.items():
            if refusal and re.search(pattern, url.path):
                raise refusal
        user = (headers["Private-Token"] or headers["Authorization"] or "").rpartition("fake-")[2]
        if user not in USERS:
            raise Refusal(401, "Bad credentials")
        if body and "application/json" not in headers["Content-Type"]:
            raise Refusal(415, "Not JSON")
        request = SimpleNamespace(user=user, query=dict(parse_qsl(url.query)), body=json.loads(body or "{}"))
        for route, handle in self.routes().items():
            if match := re.fullmatch(route, f"{method} {url.path}"):
                answer = handle(request, *map(unquote, match.groups()))
                return answer if isinstance(answer, tuple) else (200, answer)
        raise Refusal(404, "Not Found")


class GitHub(Mock):
    program = "gh"

    @property
    def quiet(self):
        return {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false", "DO_NOT_TRACK": "1"}

    def settings(self, user, token):
        login = {"user": user, "oauth_token": token, "users": {user: {"oauth_token": token}}}
        # gh looks for the token without the port.
        return {"gh/config.yml": {"version": "1"}, "gh/hosts.yml": {self.address: login, "127.0.0.1": login}}

    def invalid(self, message):
        errors = [{"resource": "PullRequest", "code": "custom", "message": message}]
        return Refusal(422, "Validation Failed", errors=errors)

    def routes(self):
        def of_repository(handle):
            return lambda request, path, *rest: handle(request, found(self.repositories.get(path)), *rest)

        below = {
            "GET ": lambda _, hosted: {"id": hosted.id, "full_name": hosted.path},
            r"GET /issues/(\d+)": self._issue,
            r"GET /issues/(\d+)/comments": self._issue_comments,
            "GET /collaborators/([^/]+)/permission": self._permission,
            "GET /pulls": self._pulls,
            "POST /pulls": self._open,
            r"PATCH /pulls/(\d+)": self._edit,
            r"GET /actions/jobs/(\d+)/logs": lambda _, hosted, job: (302, f"{self.url}/storage/{job}"),
        }
        routes = {
            route.replace(" ", " /api/v3/repos/([^/]+/[^/]+)"): of_repository(handle)
            for route, handle in below.items()
        }
        return routes | {
            "GET /api/v3/user": lambda request: {"login": request.user},
            "POST /api/graphql": self._graphql,
            r"GET /storage/(\d+)": lambda _, job: found(self.logs.get(int(job))),
        }

    def _issue(self, _, hosted, number):
        issue = found((hosted.issues | hosted.requests).get(int(number)))
        is_pull = issue.number in hosted.requests
        return {
            "id": issue.id,
            "number": issue.number,
            "title": issue.title,
            "body": issue.body or None,
            "state": "open" if issue.state == "open" else "closed",
            "user": issue.by and {"login": issue.by},
            "html_url": f"{self.url}/{hosted.path}/{'pull' if is_pull else 'issues'}/{number}",
        } | ({"pull_request": {"merged_at": None}} if is_pull else {})

    def _issue_comments(self, request, hosted, number):
        return [
            {
                "id": c["number"],
                "body": c["body"],
                "created_at": c["createdAt"],
                "user": c["by"] and {"login": c["by"]},
            }
            for c in page(hosted.issues[int(number)].comments, request)
        ]

    def _permission(self, request, hosted, login):
        if request.user not in hosted.writers:
            raise Refusal(403, "Must have push access to view collaborator permission.")
        if (login := login.lower()) not in USERS:
            raise Refusal(404, f"{login} is not a user")
        return {
            "permission": "admin" if login == hosted.owner else "write" if login in hosted.writers else "read"
        }

    def _pull(self, hosted, pull):
        def branch(repository, name, commit):
            repo = {"id": repository.id, "full_name": repository.path}
            return {"label": f"{repository.owner}:{name}", "ref": name, "sha": commit, "repo": repo}

        return self._issue(None, hosted, pull.number) | {
            "draft": pull.draft,
            "merged_at": "2026-01-02T00:00:00Z" if pull.state == "merged" else None,
            "head": branch(pull.source, pull.branch, hosted.head_of(pull)),
            "base": branch(hosted, pull.base, hosted.tip(pull.base) or "0" * 40),
        }

    def _pulls(self, request, hosted):
        pulls = [self._pull(hosted, pull) for pull in reversed(hosted.requests.values())]
        pulls = [pull for pull in pulls if request.query.get("state", "open") in ("all", pull["state"])]
        return page(
            [pull for pull in pulls if request.query.get("head") in (None, pull["head"]["label"])], request
        )

    def _open(self, request, hosted):
        fields = request.body
        owner, _, branch = fields["head"].rpartition(":")
        source = self.repositories.get(f"{owner}/{hosted.path.partition('/')[2]}")
        text = fields["title"], fields.get("body", ""), fields.get("draft", False)
        number = hosted.open_pull(branch, fields["base"], source, request.user, *text)
        return 201, self._pull(hosted, hosted.requests[number])

    def _edit(self, request, hosted, number):
        return self._pull(
            hosted, hosted.edit_pull(int(number), request.body.get("base"), request.body["body"])
        )

    def _graphql(self, request):
        def repository(_info, owner, name):
            hosted = self.repositories[f"{owner}/{name}"]

            def pull_request(_info, number):
                pull = hosted.requests[number]
                lists = {"comments": pull.comments, "reviews": pull.reviews, "reviewThreads": pull.threads}
                return {field: connection(nodes) for field, nodes in lists.items()}

            def commit(_info, oid):
                checks = list(hosted.checks.get(oid, {}).values())
                return {
                    "__typename": "Commit",
                    "statusCheckRollup": {"contexts": connection(checks)} if checks else None,
                }

            return {"pullRequest": pull_request, "object": commit}

        def node(_info, id):
            pulls = [pull for hosted in self.repositories.values() for pull in hosted.requests.values()]
            return next(thread for pull in pulls for thread in pull.threads if thread["id"] == id)

        root, variables = {"repository": repository, "node": node}, request.body["variables"]
        schema = graphql.build_schema(SCHEMA)
        return graphql.graphql_sync(schema, request.body["query"], root, variable_values=variables).formatted


class GitLab(Mock):
    program = "glab"

    @property
    def quiet(self):
        return {"GLAB_CHECK_UPDATE": "false", "GLAB_SEND_TELEMETRY": "false", "DO_NOT_TRACK": "1"}

    def settings(self, user, token):
        login = {"token": token, "user": user, "api_host": self.address, "api_protocol": "https"}
        return {
            "glab-cli/config.yml": {"check_update": False, "telemetry": False, "hosts": {self.address: login}}
        }

    def invalid(self, message):
        return Refusal(409, [message])

    def routes(self):
        def of_project(handle):
            return lambda request, name, *rest: handle(request, self._project(name), *rest)

        below = {
            "GET ": lambda _, hosted: {"id": hosted.id, "path_with_namespace": hosted.path},
            r"GET /issues/(\d+)": self._issue,
            r"GET /issues/(\d+)/notes": self._notes,
            r"GET /members/all/(\d+)": self._member,
            "GET /merge_requests": self._pulls,
            "POST /merge_requests": self._open,
            r"PUT /merge_requests/(\d+)": self._edit,
        }
        routes = {
            route.replace(" ", " /api/v4/projects/([^/]+)"): of_project(h) for route, h in below.items()
        }
        return routes | {
            "GET /api/v4/user": lambda request: self._user(request.user),
            "GET /api/v4/users": lambda r: [self._user(u) for u in USERS if u == r.query["username"].lower()],
        }

    def _project(self, name):
        return found(next((h for h in self.repositories.values() if name in (h.path, str(h.id))), None))

    def _user(self, name):
        return {"id": USERS.index(name) + 1, "username": name, "web_url": f"{self.url}/{name}"}

    def _member(self, _, hosted, user):
        levels = dict.fromkeys(hosted.writers, 30) | {hosted.owner: 50, "reader": 20}
        return {"access_level": found(levels.get(USERS[int(user) - 1]))}

    def _item(self, hosted, kind, item):
        return {
            "id": item.id,
            "iid": item.number,
            "title": item.title,
            "description": item.body or None,
            "state": "opened" if item.state == "open" else item.state,
            "author": self._user(item.by),
            "web_url": f"{self.url}/{hosted.path}/-/{kind}/{item.number}",
        }

    def _issue(self, _, hosted, number):
        return self._item(hosted, "issues", found(hosted.issues.get(int(number))))

    def _notes(self, request, hosted, number):
        notes = hosted.issues[int(number)].comments
        return [
            {"id": note["number"], "body": note["body"], "author": self._user(note["by"])}
            | {flag: note.get(flag, False) for flag in ("system", "internal")}
            for note in page(notes if request.query.get("sort") == "asc" else notes[::-1], request)
        ]

    def _pull(self, hosted, pull):
        return self._item(hosted, "merge_requests", pull) | {
            "source_project_id": pull.source.id,
            "source_branch": pull.branch,
            "target_branch": pull.base,
            "sha": hosted.head_of(pull),
        }

    def _pulls(self, request, hosted):
        pulls = [p for p in reversed(hosted.requests.values()) if p.branch == request.query["source_branch"]]
        return [self._pull(hosted, pull) for pull in page(pulls, request)]

    def _open(self, request, source):
        fields = request.body
        target = self._project(str(fields.get("target_project_id", source.id)))
        title = fields["title"].removeprefix("Draft: ")
        text = title, fields.get("description", ""), title != fields["title"]
        number = target.open_pull(
            fields["source_branch"], fields["target_branch"], source, request.user, *text
        )
        return 201, self._pull(target, target.requests[number])

    def _edit(self, request, hosted, number):
        pull = hosted.edit_pull(int(number), request.body.get("target_branch"), request.body["description"])
        return self._pull(hosted, pull)


@pytest.fixture
def github(tmp_path_factory, home, monkeypatch):
    with GitHub(tmp_path_factory.mktemp("github"), home, monkeypatch) as mock:
        yield mock


@pytest.fixture
def gitlab(tmp_path_factory, home, monkeypatch):
    with GitLab(tmp_path_factory.mktemp("gitlab"), home, monkeypatch) as mock:
        yield mock
