"""A real Gitea on loopback, and the real `tea`, logged in to it. Tests that use it are `full`.

    def test_something(gitea, tmp_path):
        hosted = gitea.host(make_repo(tmp_path / "project"))  # now its `origin`, with all branches pushed
        number = hosted.open_issue("Add a", "Details.", by="outsider")
        ...
        (pull,) = hosted.pulls()
        thread = hosted.review_comment(pull.number, "Rename this.", path="a.py", line=1)
        hosted.squash_merge(pull.number)

`maintainer` owns each repository, and is who acts unless `by` says otherwise. `developer` may write but
is no admin, and is who `tea` and git are logged in as. `reader` was invited only to read. `outsider` has
nothing but an account. The mocks in forge_mocks.py have the same users and helpers.
"""

import json
import os
import pwd
import re
import shlex
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest

from support.postgres import free_port
from support.repos import git, wait_until

PROGRAMS = Path(__file__).parents[2] / ".tools/forges/bin"
USERS = ("maintainer", "developer", "reader", "outsider")
PASSWORD = "only-for-tests"
# A page holds few entries, so that a short list already has several.
SETTINGS = """\
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[api]
MAX_RESPONSE_ITEMS = 5
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""
# What reaches a forge's program from outside: what abreast sets, and what it has to keep away.
PASSED_ON = ("HOME", "GH_HOST", "GITLAB_HOST", "NO_COLOR", "CLICOLOR_FORCE", "GH_FORCE_TTY")


class Pull(NamedTuple):
    """A pull request as the forge itself has it. `title` is without the mark of a draft."""

    number: int
    title: str
    body: str
    branch: str
    base: str
    state: str
    draft: bool


def install(program, home, monkeypatch, **variables):
    """Put the real program on the PATH, as ~/forge-bin/NAME, behind a script that clears its environment."""
    assert (PROGRAMS / program).exists(), f"{program} is missing: run `make .tools/forges/.installed`"
    script = home / "forge-bin" / program
    script.parent.mkdir(exist_ok=True)
    kept = " ".join(f'${{{name}+"{name}=${name}"}}' for name in PASSED_ON)
    fixed = [f"{name}={value}" for name, value in {"PATH": PROGRAMS, **variables}.items()]
    command = shlex.join([*fixed, str(PROGRAMS / program)])
    script.write_text(f'#!/bin/sh\nexec /usr/bin/env -i {kept} {command} "$@"\n')
    script.chmod(0o755)
    # The developer's own copies of the others must not be asked about their logins.
    for other in {"gh", "glab", "tea"} - set(os.listdir(script.parent)):
        if shutil.which(other):
            (script.parent / other).write_text(f"#!/bin/sh\n{'echo []' if other == 'tea' else 'exit 1'}\n")
            (script.parent / other).chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")
    for name in list(os.environ):
        if name.startswith(("GH_", "GITHUB_TOKEN", "GITLAB_", "GLAB_", "GITEA_")):
            monkeypatch.delenv(name)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1,localhost")


def publish(repo, remote, url):
    git(repo, "remote", "add", remote, url)
    git(repo, "push", "-q", "--all", "--set-upstream", remote)


class GiteaServer:
    def __init__(self):
        assert (PROGRAMS / "gitea").exists(), "Gitea is missing: run `make .tools/forges/.installed`"
        # Not under pytest's folder, which another user cannot enter: Gitea refuses to run as root.
        self.folder = Path(tempfile.mkdtemp(prefix="abreast-gitea-"))
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        settings = self.folder / "app.ini"
        settings.write_text(SETTINGS.format(port=port))
        env = {"PATH": f"{PROGRAMS}:/usr/bin:/bin", "HOME": self.folder, "GITEA_WORK_DIR": self.folder}
        self._options = {"cwd": self.folder, "env": env, "stdin": subprocess.DEVNULL}
        if os.getuid() == 0:
            nobody = pwd.getpwnam("nobody")
            for path in (self.folder, settings):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._command = [PROGRAMS / "gitea", "--config", settings]
        self._http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        self._process = None
        self.tokens = {}

    def start(self):
        self._run("migrate")
        for user in USERS:
            account = ["--username", user, "--password", PASSWORD, "--email", f"{user}@example.invalid"]
            account += ["--must-change-password=false", "--access-token"]
            said = self._run("admin", "user", "create", *account)
            self.tokens[user] = re.search(r"\b[0-9a-f]{40}\b", said)[0]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen([*self._command, "web"], stdout=log, stderr=log, **self._options)
        wait_until(self._answers)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        self._http.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _run(self, *arguments):
        done = subprocess.run([*self._command, *arguments], capture_output=True, text=True, **self._options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        try:
            return self._http.get("/api/healthz").is_success
        except httpx.TransportError:
            return False

    def request(self, method, path, body=None, by="maintainer"):
        headers = {"Authorization": f"token {self.tokens[by]}"}
        return self._http.request(method, f"/api/v1/{path}", json=body, headers=headers)

    def api(self, method, path, body=None, by="maintainer"):
        """The answer to a request that has to succeed."""
        response = self.request(method, path, body, by)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def submit(self, path, form, by):
        """Send a form as a browser would, for what the API does not offer."""
        with httpx.Client(base_url=self.url, trust_env=False, timeout=60) as browser:
            browser.post("/user/login", data={"user_name": by, "password": PASSWORD})
            browser.get("/")
            response = browser.post(path, data={**form, "_csrf": browser.cookies["_csrf"]})
            assert response.is_success, f"{path}: {response.status_code}"


class Gitea:
    """One test's use of the server."""

    program = "tea"

    def __init__(self, server, home):
        self.server, self.url, self._home = server, server.url, home

    def log_in(self, user="developer", token=None):
        """Both `tea` and git. Another `token` is one that the server does not know."""
        login = {"name": "tests", "url": self.url, "token": token or self.server.tokens[user], "user": user}
        (self._home / ".config/tea").mkdir(parents=True, exist_ok=True)
        (self._home / ".config/tea/config.yml").write_text(json.dumps({"logins": [login]}))
        credentials = self.url.replace("//", f"//{user}:{self.server.tokens[user]}@")
        (self._home / ".git-credentials").write_text(credentials + "\n")
        git(self._home, "config", "--global", "credential.helper", "store")

    def log_out(self):
        """Only `tea`: git can still push."""
        (self._home / ".config/tea/config.yml").unlink()

    def host(self, repo, remote="origin", organization=None):
        """Make a repository on the server, add it to `repo` as a remote, and push every branch."""
        options = {"name": f"{repo.name}-{uuid.uuid4().hex[:8]}"}
        options["default_branch"] = git(repo, "branch", "--show-current")
        made = self.server.api(
            "POST", f"orgs/{organization}/repos" if organization else "user/repos", options
        )
        hosted = Hosted(self.server, made["full_name"])
        hosted.api("PUT", "collaborators/developer", {"permission": "write"})
        hosted.api("PUT", "collaborators/reader", {"permission": "read"})
        publish(repo, remote, hosted.url)
        wait_until(lambda: not self.server.api("GET", f"repos/{hosted.path}")["empty"])
        return hosted


class Hosted:
    """A repository on the server, and what people do there."""

    def __init__(self, server, path):
        self.server, self.path, self.url = server, path, f"{server.url}/{path}.git"

    def api(self, method, path, body=None, by="maintainer"):
        return self.server.api(method, f"repos/{self.path}/{path}", body, by)

    def fork(self, by="developer"):
        """A fork of theirs. git may push to it, whoever it belongs to."""
        fork = Hosted(self.server, self.api("POST", "forks", {}, by)["full_name"])
        if by != "developer":
            fork.api("PUT", "collaborators/developer", {"permission": "write"}, by)
        return fork

    def open_issue(self, title, body="", by="maintainer"):
        """Gives its number."""
        return self.api("POST", "issues", {"title": title, "body": body}, by)["number"]

    def close_issue(self, number):
        self.api("PATCH", f"issues/{number}", {"state": "closed"})

    def issue_is_open(self, number):
        return self.api("GET", f"issues/{number}")["state"] == "open"

    def comment(self, number, body, by="maintainer"):
        """In the conversation of an issue or a pull request."""
        self.api("POST", f"issues/{number}/comments", {"body": body}, by)

    def open_pull(self, branch, base="main", source=None, by="maintainer"):
        """One that abreast did not open, from this repository or the fork `source`. Gives its number."""
        head = f"{source.path.partition('/')[0]}:{branch}" if source else branch
        return self.api("POST", "pulls", {"head": head, "base": base, "title": branch}, by)["number"]

    def pulls(self):
        """Every `Pull`, oldest first."""
        found, page = [], 1
        while more := self.api("GET", f"pulls?state=all&page={page}"):
            found, page = found + more, page + 1
        return sorted(
            Pull(
                pull["number"],
                pull["title"].removeprefix("WIP: "),
                pull["body"],
                pull["head"]["label"],
                pull["base"]["ref"],
                "merged" if pull["merged"] else pull["state"],
                pull["draft"],
            )
            for pull in found
        )

    def close_pull(self, number):
        self.api("PATCH", f"pulls/{number}", {"state": "closed"})

    def review(self, number, body, verdict="changes", by="maintainer"):
        """`verdict` is changes, comment, approve, pending, or dismissed (changes, then dismissed)."""
        events = {"comment": "COMMENT", "approve": "APPROVED", "pending": "PENDING"}
        options = {"body": body, "event": events.get(verdict, "REQUEST_CHANGES")}
        review = self.api("POST", f"pulls/{number}/reviews", options, by)
        if verdict == "dismissed":
            self.api("POST", f"pulls/{number}/reviews/{review['id']}/dismissals", {"message": "Outdated"})

    def review_comment(self, number, body, path, line=1, by="maintainer", pending=False):
        """Start a thread on a line of the new code. Gives the thread, for `reply` and `resolve`."""
        options = {"comments": [{"path": path, "new_position": line, "body": body}]}
        options |= {"event": "PENDING", "body": "Not yet sent"} if pending else {"event": "COMMENT"}
        review = self.api("POST", f"pulls/{number}/reviews", options, by)
        comments = self.api("GET", f"pulls/{number}/reviews/{review['id']}/comments", by=by)
        return {"number": number, **max(comments, key=lambda comment: comment["id"])}

    def reply(self, thread, body, by="maintainer"):
        form = {"origin": "timeline", "side": "proposed", "content": body, "single_review": "true"}
        form |= {
            "path": thread["path"],
            "line": thread["position"],
            "reply": thread["pull_request_review_id"],
        }
        self.server.submit(f"/{self.path}/pulls/{thread['number']}/files/reviews/comments", form, by)

    def resolve(self, thread):
        form = {"origin": "timeline", "action": "Resolve", "comment_id": thread["id"]}
        self.server.submit(f"/{self.path}/issues/resolve_conversation", form, "maintainer")

    def set_status(self, commit, name, state="failure", description="", url=""):
        """`state` is failure, error, pending or success."""
        status = {"context": name, "state": state, "description": description, "target_url": url}
        self.api("POST", f"statuses/{commit}", status)

    def squash_merge(self, number, delete_branch=True):
        """Gives the new commit on the base. Nothing is fetched."""

        def merged():
            options = {"Do": "squash", "delete_branch_after_merge": delete_branch}
            response = self.server.request("POST", f"repos/{self.path}/pulls/{number}/merge", options)
            # Gitea refuses while it is still looking for conflicts.
            assert response.is_success or "try again later" in response.text, response.text
            return response.is_success

        wait_until(merged)
        return self.api("GET", f"pulls/{number}")["merge_commit_sha"]


@pytest.fixture(scope="session")
def gitea_server():
    server = GiteaServer()
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture
def gitea(gitea_server, home, monkeypatch):
    """A `Gitea`, with `tea` on the PATH and logged in as `developer`."""
    install("tea", home, monkeypatch)
    site = Gitea(gitea_server, home)
    site.log_in()
    return site
