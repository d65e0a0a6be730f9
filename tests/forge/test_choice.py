"""From a remote's URL to a program. No test here contacts a server."""

import json

import pytest

from abreast.forge import ForgeError, connect, program
from abreast.forge.address import parse
from abreast.forge.choice import Site, choose
from abreast.git.remotes import Remotes
from support.repos import git


@pytest.mark.parametrize(
    ("url", "host", "path"),
    [
        ("https://github.com/o/r.git", "github.com", "o/r"),
        ("https://GitHub.com:443/o/r/", "github.com", "o/r"),
        ("https://user:p%40ss@forge.test:8443/sub/o/r.git/", "forge.test:8443", "sub/o/r"),
        ("https://user:p@ss@forge.test/o/r?token=x", "forge.test", "o/r"),
        ("http://[::1]:3000/o/r", "[::1]:3000", "o/r"),
        ("ssh://git@forge.test:2222/o/r.git", "forge.test", "o/r"),
        ("git+ssh://forge.test/o/r.js", "forge.test", "o/r.js"),
        ("git://forge.test/o/r", "forge.test", "o/r"),
        ("git@gitlab.com:group/sub/r.git", "gitlab.com", "group/sub/r"),
        ("git@forge.test:/o/r", "forge.test", "o/r"),
        ("git@[::1]:o/r", "[::1]", "o/r"),
        ("work:1/r", "work", "1/r"),
    ],
)
def test_a_url_gives_host_and_path(url, host, path):
    address = parse(url)
    assert (address.host, address.path) == (host, path)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "/srv/r.git",
        "../r",
        "./a:b",
        "file:///srv/r.git",
        "ext::program argument",
        "-oProxyCommand=x:o/r",
        "https://forge.test:port/o/r",
        "https://user:12/34@forge.test/o/r",
        "https://forge.test/o/{repo}",
        "https://[broken/o/r",
    ],
)
def test_what_names_no_server_has_no_address(url):
    assert parse(url) is None


@pytest.fixture
def programs(monkeypatch):
    """What is installed, each with the hosts that it has logins for. For ssh, its aliases."""
    installed = {"gh": [], "tea": [], "glab": [], "ssh": {}}

    def run(name, arguments, **_):
        assert arguments[0] != "api"
        host = arguments[-1].rpartition("=")[2]
        if name == "tea":
            return program.Output(0, json.dumps(installed["tea"]), "")
        if name == "ssh":
            return program.Output(0, f"user git\nhostname {installed['ssh'].get(host, host)}\n", "")
        return program.Output(0, "developer\n", "") if host in installed[name] else program.Output(1, "", "")

    monkeypatch.setattr(program, "run", run)
    monkeypatch.setattr(program, "is_installed", installed.__contains__)
    monkeypatch.delenv("GH_HOST", raising=False)
    monkeypatch.delenv("GITLAB_HOST", raising=False)
    return installed


@pytest.mark.parametrize(
    ("url", "site"),
    [
        ("https://github.com/o/r", ("gh", "github.com")),
        ("ssh://git@ssh.github.com:443/o/r", ("gh", "github.com")),
        ("git@team.ghe.com:o/r", ("gh", "team.ghe.com")),
        ("git@gitlab.com:o/r", ("glab", "gitlab.com")),
        ("git@work:o/r", ("gh", "github.com")),
        ("git@hub.test:o/r", ("gh", "hub.test")),
        ("https://lab.test:8443/o/r", ("glab", "lab.test:8443")),
        ("git@ci.test:o/r", ("glab", "ci.test:81", "http://ci.test:81")),
        ("https://codeberg.org/o/r", ("tea", "codeberg.org", "berg")),
        ("https://tea.test:3000/git/o/r", ("tea", "tea.test:3000", "default")),
        ("https://tea.test:3000/other/o/r", ("tea", "tea.test:3000", "other")),
        ("ssh://git@ssh.tea.test:2222/o/r", ("tea", "tea.test:3000", "other")),
    ],
)
def test_the_program_is_known_by_the_host_or_by_a_login(programs, monkeypatch, url, site):
    programs |= {"gh": ["hub.test"], "glab": ["lab.test:8443"], "ssh": {"work": "github.com"}}
    programs["tea"] = [
        {"name": "berg", "url": "https://codeberg.org"},
        {"name": "first", "url": "https://tea.test:3000/git", "default": "false"},
        {"name": "default", "url": "https://tea.test:3000/git/", "default": "true"},
        {"name": "other", "url": "https://tea.test:3000/other", "ssh_host": "ssh.tea.test:2222"},
    ]
    monkeypatch.setenv("GITLAB_HOST", "http://ci.test:81")
    assert choose(parse(url)) == Site(*site)


@pytest.mark.parametrize("host", ["github.com.test", "notgithub.com", "github.com:8443", "tea.test:3001"])
def test_a_host_without_a_login_gets_no_program(programs, host):
    programs["tea"] = [{"name": "tea", "url": "https://tea.test:3000"}]
    del programs["glab"]
    with pytest.raises(ForgeError, match=f"(?s)which forge {host} is.*install glab, then"):
        choose(parse(f"https://{host}/o/r"))


def test_the_setting_settles_it(programs):
    programs["gh"] = programs["glab"] = ["both.test"]
    with pytest.raises(ForgeError, match=r"gh and glab each have a login.*git config abreast\.forge"):
        choose(parse("git@both.test:o/r"))
    assert choose(parse("git@both.test:o/r"), "glab") == Site("glab", "both.test")
    assert choose(parse("git@none.test:o/r"), "gh") == Site("gh", "none.test")


def test_a_missing_program_or_login_is_named(programs):
    del programs["gh"]
    with pytest.raises(ForgeError, match=r"through `gh`, which is not on the PATH"):
        choose(parse("https://github.com/o/r"))
    with pytest.raises(ForgeError, match=r"not logged in to codeberg\.org\. Log in: tea login add"):
        choose(parse("git@codeberg.org:o/r"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"remote.origin.url": "../r.git"}, "origin is a local path"),
        ({"remote.origin.url": "https://u:hunter2@github.com/r"}, "should end in OWNER/NAME"),
        (
            {"remote.origin.url": "hub:o/r", "url.https://u:hunter2@x.test/.insteadOf": "hub:"},
            "forge x.test is",
        ),
        ({"remote.origin.url": "hub:o/r", "abreast.forge": "hub"}, "Choose one of gh, tea and glab"),
        ({"remote.origin.url": "git@github.com:o/r", "remote.origin.pushurl": "nowhere"}, "local path"),
        ({"remote.origin.url": "git@github.com:o/r", "remote.origin.pushurl": "x.test:o/r"}, "cross servers"),
    ],
)
def test_a_remote_that_cannot_have_a_pull_request_says_why(programs, tmp_path, settings, message):
    git(tmp_path, "init", "-q")
    for setting in settings.items():
        git(tmp_path, "config", *setting)
    with pytest.raises(ForgeError, match=message) as caught:
        connect(tmp_path, Remotes("origin", "origin")).find("work")
    assert "hunter2" not in str(caught.value)
