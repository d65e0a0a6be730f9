"""Each law once, on a real Gitea with `tea`, and on mocks of GitHub and GitLab with `gh` and `glab`."""

import pytest

from abreast.forge import FailedCheck, ForgeError, connect
from abreast.forge import gitea as gitea_module
from abreast.git.remotes import Remotes
from support.gitea import USERS
from support.repos import commit, git, make_repo, wait_until

pytestmark = pytest.mark.full

ORIGIN = Remotes("origin", "origin")
AWKWARD = '@/etc/hostname, {owner} :id $(touch x) `y` "q" \\n <b>é✓</b>\n\nHTTP/1.1 404 No\n\n-f=1\n'


def only(*sites):
    return pytest.mark.parametrize("site", sites, indirect=True)


@pytest.fixture(params=["gitea", "github", "gitlab"])
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "project")


@pytest.fixture
def hosted(site, repo):
    return site.host(repo)


@pytest.fixture
def forge(hosted, repo):
    return connect(repo, ORIGIN)


def push(repo, branch, remote="origin", start="main"):
    git(repo, "switch", "-qC", branch, start)
    tip = commit(repo, {"a.py": f"# {branch} on {start}\n" + "pass\n" * 20})
    git(repo, "push", "-qf", remote, branch)
    return tip


def open_pull(forge, branch="work", **options):
    return forge.open(branch, **{"base": "main", "title": "Add a", "body": "Body", "draft": False, **options})


@pytest.fixture
def pull(forge, repo):
    push(repo, "work")
    return open_pull(forge)


def test_an_issue_comes_with_all_its_comments(forge, hosted):
    number = hosted.open_issue("Add a", AWKWARD, by="outsider")
    said = [(USERS[n % 4], f"Comment {n}") for n in range(7)]
    for author, body in said:
        hosted.comment(number, body, by=author)
    issue = forge.issue(number)
    assert issue[:4] == (number, "Add a", AWKWARD, "outsider")
    assert issue.is_open and issue.url.endswith(f"/issues/{number}")
    assert [(comment.author, comment.body) for comment in issue.comments] == said
    assert len({comment.id for comment in issue.comments}) == 7

    hosted.close_issue(empty := hosted.open_issue("Nothing more"))
    issue = forge.issue(empty)
    assert (issue.body, issue.is_open, issue.comments) == ("", False, ())


def test_what_is_no_issue_is_refused(site, forge, pull):
    with pytest.raises(ForgeError, match="has no issue 99"):
        forge.issue(99)
    # GitLab numbers the two apart.
    with pytest.raises(ForgeError, match="has no issue" if site.program == "glab" else "is a pull request"):
        forge.issue(pull.number)


@pytest.mark.parametrize("user", ["developer", "maintainer"])
def test_only_writers_can_write(site, hosted, repo, user):
    site.log_in(user)
    forge = connect(repo, ORIGIN)
    logins = [*USERS, "Maintainer", "gone", "maintainer[bot]", "../../user", ""]
    assert list(filter(forge.can_write, logins)) == ["maintainer", "developer", "Maintainer"]


def test_the_user_counts_as_a_writer(site, hosted, repo):
    site.log_in("outsider")
    forge = connect(repo, ORIGIN)
    assert forge.can_write("outsider") and not forge.can_write("reader")


def test_a_pull_request_is_opened_found_and_updated(forge, hosted, repo):
    forge.require_login()
    branch = "abreast/é+a,b#1"
    assert forge.find(branch) is None
    push(repo, "other")
    tip = push(repo, branch, start="other")
    pull = open_pull(forge, branch, title="@a, 1\n--draft", body=AWKWARD)
    assert pull[2:] == ("open", "main", tip, AWKWARD)
    assert pull.url.endswith(f"/{pull.number}") and forge.find(branch) == pull
    assert hosted.pulls() == [(pull.number, "@a, 1 --draft", AWKWARD, branch, "main", "open", False)]

    with pytest.raises(ForgeError, match="already exists"):
        open_pull(forge, branch)
    forge.update(pull, base="other", body="123")
    assert forge.find(branch) == pull._replace(base="other", body="123")
    tip = push(repo, branch)
    wait_until(lambda: forge.find(branch).head_commit == tip)


def test_a_draft_with_a_long_title(forge, hosted, repo):
    push(repo, "work")
    open_pull(forge, title="x" * 300, body="", draft=True)
    (pull,) = hosted.pulls()
    assert (pull.draft, pull.title, pull.body) == (True, "x" * 239 + "…", "")


def test_the_newest_is_found_in_any_state(forge, hosted, repo, pull):
    hosted.close_pull(pull.number)
    assert forge.find("work") == pull._replace(state="closed")
    second = open_pull(forge, body=f"Closes #{(issue := hosted.open_issue('Add a'))}")
    assert forge.find("work") == second
    merged = hosted.squash_merge(second.number)
    assert git(repo, "ls-remote", "--heads", "origin").split() == [merged, "refs/heads/main"]
    assert forge.find("work") == second._replace(state="merged")
    wait_until(lambda: not hosted.issue_is_open(issue))

    push(repo, "work", start="work")
    assert forge.find("work") == second._replace(state="merged")


def test_a_fork_is_told_from_a_strangers(forge, hosted, repo):
    theirs, mine = hosted.fork(by="outsider"), hosted.fork()
    git(repo, "remote", "add", "mine", mine.url)
    tip = push(repo, "work", "mine")
    from_fork = connect(repo, Remotes("origin", "mine"))
    pull = open_pull(from_fork)
    push(repo, "work", theirs.url, start="work")
    hosted.open_pull("work", source=theirs, by="outsider")
    assert len(hosted.pulls()) == 2
    assert forge.find("work") is None
    assert from_fork.find("work") == pull and pull.head_commit == tip


@only("gitea", "github")
def test_comments_are_those_that_still_ask_for_something(forge, hosted, pull):
    number = pull.number
    hosted.comment(number, "In the conversation", by="outsider")
    settled = hosted.review_comment(number, "Settled", "a.py", 2)
    hosted.reply(settled, "A reply to what is settled")
    hosted.resolve(settled)
    hosted.review(number, "Dismissed", "dismissed", by="reader")
    hosted.review(number, "Looks good", "approve", by="outsider")
    hosted.review(number, "Needs a test")
    thread = hosted.review_comment(number, AWKWARD, "a.py", 3)
    hosted.reply(thread, "Agreed", by="reader")
    hosted.review_comment(number, "A draft", "a.py", 4, by="developer", pending=True)
    comments = forge.comments(pull)
    assert [comment[1:] for comment in comments] == [
        ("outsider", "In the conversation", None, None),
        ("maintainer", "Needs a test", None, None),
        ("maintainer", AWKWARD, "a.py", 3),
        ("reader", "Agreed", "a.py", 3),
    ]
    assert len({comment.id for comment in comments}) == 4 and forge.comments(pull) == comments


@only("gitea", "github")
def test_comments_come_from_all_pages(forge, hosted, pull):
    assert forge.comments(pull) == []
    for n in range(6):
        hosted.comment(pull.number, f"Comment {n}")
        hosted.review(pull.number, f"Review {n}", "comment")
        thread = hosted.review_comment(pull.number, f"Thread {n}", "a.py", n + 1)
    for n in range(6):
        hosted.reply(thread, f"Reply {n}")
    bodies = [comment.body for comment in forge.comments(pull)]
    assert len(bodies) == 24
    for kind in ("Comment", "Review", "Thread", "Reply"):
        assert [body for body in bodies if body.startswith(kind)] == [f"{kind} {n}" for n in range(6)]


@only("gitea", "github")
def test_only_the_latest_status_counts(forge, hosted, repo, pull):
    assert forge.failed_checks(pull) == []
    hosted.set_status(git(repo, "rev-parse", "main"), "of another commit")
    histories = {f"fine {n}": ["success"] for n in range(5)}
    histories = {"a": ["success", "failure"], **histories, "z": ["error"]}
    for name, states in {
        **histories,
        "mended": ["failure", "success"],
        "again": ["failure", "pending"],
    }.items():
        for state in states:
            hosted.set_status(pull.head_commit, name, state, f"It is {state}", "https://ci.invalid/1")
    assert forge.failed_checks(pull) == [
        FailedCheck("a", "It is failure", "https://ci.invalid/1"),
        FailedCheck("z", "It is error", "https://ci.invalid/1"),
    ]


def test_a_missing_or_expired_login_says_how_to_log_in(site, hosted, repo):
    command = "tea login add" if site.program == "tea" else f"{site.program} auth login --hostname 127.0.0.1"
    site.log_in(token="expired")
    with pytest.raises(ForgeError, match=f"not logged in.*{command}"):
        connect(repo, ORIGIN).require_login()
    site.log_out()
    with pytest.raises(ForgeError, match=f"(?s)none of gh, tea and glab is logged in.*{command}"):
        connect(repo, ORIGIN)
    git(repo, "config", "abreast.forge", site.program)
    with pytest.raises(ForgeError, match=f"not logged in.*{command}"):
        connect(repo, ORIGIN).require_login()


def test_a_wrong_url_is_named_without_its_password(hosted, repo):
    url = hosted.url.replace("//", "//developer:hunter2@").replace(".git", "-gone.git")
    git(repo, "remote", "set-url", "origin", url)
    with pytest.raises(ForgeError, match=f"has no repository {hosted.path}-gone") as caught:
        connect(repo, ORIGIN).require_login()
    assert "hunter2" not in str(caught.value)


def test_the_users_environment_does_not_change_the_answer(hosted, repo, monkeypatch):
    for name in ("GH_FORCE_TTY", "CLICOLOR_FORCE"):
        monkeypatch.setenv(name, "1")
    for name in ("GH_HOST", "GITLAB_HOST"):
        monkeypatch.setenv(name, "other.invalid")
    assert connect(repo, ORIGIN).issue(hosted.open_issue("Add a")).title == "Add a"


@only("github", "gitlab")
@pytest.mark.parametrize("refusal", [(502, "Bad gateway"), (403, "API rate limit exceeded")])
def test_a_failing_server_is_not_taken_for_a_no(site, forge, refusal):
    site.refuse("/permission|/members", *refusal)
    with pytest.raises(ForgeError, match=f"(?s){refusal[1]}.*Try again later"):
        forge.can_write("maintainer")
    site.refuse("/permission|/members", None)
    assert forge.can_write("maintainer")
    site.requests.clear()
    assert forge.can_write("maintainer") and site.requests == []


@only("github", "gitlab")
def test_a_server_that_has_gone_is_not_taken_for_a_no(site, forge):
    forge.require_login()
    site.__exit__()
    with pytest.raises(ForgeError, match=r"(?s)got no answer from.*refused.*Check the network"):
        forge.can_write("maintainer")


@only("gitea")
@pytest.mark.parametrize("user", ["developer", "maintainer"])
def test_gitea_tells_a_team_that_writes_from_one_that_reads(site, repo, user):
    api, name = site.server.api, f"team-of-{user}"
    api("POST", "orgs", {"username": name})
    hosted = site.host(repo, organization=name)
    hosted.api("DELETE", "collaborators/developer")
    for access, members in {"write": ["developer", "outsider"], "read": ["reader"]}.items():
        units = dict.fromkeys(["repo.code", "repo.issues", "repo.pulls"], access) | {"repo.wiki": "read"}
        team = api("POST", f"orgs/{name}/teams", {"name": access, "units_map": units})["id"]
        api("PUT", f"teams/{team}/repos/{hosted.path}")
        for member in members:
            api("PUT", f"teams/{team}/members/{member}")
    site.log_in(user)
    assert list(filter(connect(repo, ORIGIN).can_write, USERS)) == ["maintainer", "developer", "outsider"]


@only("gitea")
def test_gitea_finds_an_old_pull_request_and_a_renamed_repository(
    site, forge, hosted, repo, pull, monkeypatch
):
    hosted.close_pull(pull.number)
    git(repo, "push", "-q", "origin", *(f"work:refs/heads/b{n}" for n in range(7)))
    first, *_ = [hosted.open_pull(f"b{n}") for n in range(7)]
    assert forge.find("work").number == pull.number
    monkeypatch.setattr(gitea_module, "RECENT_PULLS", 2)
    assert (forge.find("work").number, forge.find("b0").number, forge.find("none")) == (
        pull.number,
        first,
        None,
    )

    site.server.api("PATCH", f"repos/{hosted.path}", {"name": hosted.path.partition("/")[2] + "-renamed"})
    assert "-renamed/pulls/" in open_pull(connect(repo, ORIGIN)).url


@only("github")
def test_github_gives_a_failed_jobs_annotations_and_the_end_of_its_log(forge, hosted, pull):
    lines = [*["Installing"] * 5000, "\x1b[31mFAILED test_a\x1b[0m", "##[error]Exit code 1.", "Cleaning up"]
    log = "".join(f"2026-01-01T00:00:00.1234567Z {line}\r\n" for line in lines)
    head = pull.head_commit
    hosted.add_check_run(head, "test", annotations=[("a.py", 3, "Wrong")], log=log)
    hosted.add_check_run(head, "test", "success", workflow="Docs")
    hosted.add_check_run(head, "mended")
    hosted.add_check_run(head, "mended", "success")
    hosted.add_check_run(head, "cancelled", "cancelled")
    hosted.add_check_run(head, "running", None)
    hosted.add_check_run(head, "slow", "timed_out")
    slow, test = forge.failed_checks(pull)
    assert (slow.name, slow.detail, test.name) == ("slow", "", "test")
    assert test.detail.startswith("a.py:3: Wrong\n") and len(test.detail) < 4100
    assert test.detail.endswith("Installing\nFAILED test_a\n##[error]Exit code 1.")


@only("github")
def test_github_marks_apps_and_deleted_users_and_drops_hidden_comments(forge, hosted, pull):
    hosted.comment(pull.number, "From an app", by="maintainer[bot]")
    hosted.comment(pull.number, "From nobody", by=None)
    hosted.comment(pull.number, "Hidden", isMinimized=True)
    hosted.review_comment(pull.number, "On a line that has changed", "a.py", 7, by="reader")["line"] = None
    comments = forge.comments(pull)
    assert [comment.author for comment in comments] == ["maintainer[bot]", "(deleted user)", "reader"]
    assert comments[2].line == 7 and not any(forge.can_write(comment.author) for comment in comments)
    with pytest.raises(ForgeError, match="refused a query"):
        forge.comments(pull._replace(number=99))


@only("github")
def test_github_tells_someone_without_write_access_which_reviewers_have_it(site, hosted, repo, pull):
    hosted.review_comment(pull.number, "Rename this", "a.py")
    hosted.review(pull.number, "And that", by="reader")
    site.log_in("outsider")
    forge = connect(repo, ORIGIN)
    assert [forge.can_write(comment.author) for comment in forge.comments(pull)] == [True, False]


@only("gitlab")
def test_gitlab_runs_no_quick_action_and_says_what_it_does_not_read(forge, hosted, repo):
    push(repo, "work")
    pull = open_pull(forge, body="/merge\n/usr/bin/env\r\n/assign @outsider")
    assert pull.body == "\\/merge\n/usr/bin/env\n\\/assign @outsider"
    forge.update(pull, base="main", body="Done\n/clo\rse")
    assert hosted.pulls()[0].body == "Done\n\\/close"
    for read in (forge.comments, forge.failed_checks):
        with pytest.raises(ForgeError, match="does not read reviews or pipelines on GitLab"):
            read(pull)


@only("gitlab")
def test_gitlab_has_subgroups_and_notes_that_are_no_comments(site, repo):
    hosted = site.host(repo, owner="maintainer/sub/group")
    number = hosted.open_issue("Add a")
    for flag in ("system", "internal", "plain"):
        hosted.comment(number, flag, **{flag: True})
    assert [comment.body for comment in connect(repo, ORIGIN).issue(number).comments] == ["plain"]
