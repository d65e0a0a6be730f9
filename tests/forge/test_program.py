"""A forge's program that is missing, hangs, is too old or says something else."""

import os

import psutil
import pytest

from abreast.forge import ForgeError, program
from abreast.forge.gitea import Gitea, TeaApi, logins
from abreast.forge.github import GhApi
from abreast.forge.gitlab import GitLab, GlabApi
from support.repos import wait_until


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def write(name, text):
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)

    return write


def test_a_missing_program_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ForgeError, match="`gh` is not on the PATH"):
        program.run("gh", [])


@pytest.mark.full
def test_a_program_that_hangs_is_ended_with_its_children(script, tmp_path, monkeypatch):
    script("gh", f"sleep 600 & echo $! > {tmp_path}/pid; wait")
    monkeypatch.setattr(program, "TIMEOUT_SECONDS", 2)
    with pytest.raises(ForgeError, match="gave no answer in 2 s"):
        program.run("gh", [])

    def has_ended():
        try:
            return psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_ended)


def test_endless_output_is_refused(script, monkeypatch):
    script("gh", "exec yes")
    monkeypatch.setattr(program, "MAX_BYTES", 1_000_000)
    with pytest.raises(ForgeError, match="more than 1 MB"):
        program.run("gh", [])


def test_an_old_tea_is_named(script):
    script("tea", "echo \"No help topic for '$1'\" >&2; exit 3")
    for call in (logins, Gitea(TeaApi("forge.test", "login"), "o/r", "o/r").require_login):
        with pytest.raises(ForgeError, match=r"tea 0\.12 or later"):
            call()


def test_an_old_gh_still_gives_a_log(script):
    refuse = 'case "$*" in *--allow-escape*) echo "unknown flag" >&2; exit 1;; esac'
    script("gh", f"{refuse}; printf 'HTTP/2.0 200 OK\\nA: b\\r\\n\\r\\nThe log'")
    assert GhApi("forge.test").send("GET", "repos/o/r/actions/jobs/1/logs").text == "The log"


@pytest.mark.parametrize("body", ["<html>Sign in</html>", "[]", '{"username": 1}'])
def test_an_answer_of_another_shape_is_an_error(script, body):
    script("glab", f"printf 'HTTP/1.1 200 OK\\n\\r\\n%s' '{body}'")
    with pytest.raises(ForgeError, match="does not understand"):
        GitLab(GlabApi("forge.test"), "o/r", "o/r").require_login()


def test_a_gitlab_below_a_path_of_its_own(script, tmp_path):
    body = '{"id": 1, "username": "developer", "web_url": "https://forge.test/lab/developer"}'
    script("glab", f"echo \"$*\" > {tmp_path}/asked; printf 'HTTP/1.1 200 OK\\n\\r\\n%s' '{body}'")
    GitLab(GlabApi("forge.test"), "lab/o/r", "lab/o/r").require_login()
    assert (tmp_path / "asked").read_text().endswith(" projects/o%2Fr\n")
