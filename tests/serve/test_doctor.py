"""`abreast doctor`. No real agent CLI is on its PATH."""

import http.server
import os
import shutil
import threading
import time
from types import SimpleNamespace

import mcp.client.stdio  # noqa: F401  It keeps the stderr that it first sees, which must not be a test's.
import pytest

from abreast import agents
from abreast.primitives import admin
from abreast.primitives.api.http_transport import base_url
from abreast.store import clock, open_store, user_location
from support.postgres import free_port
from support.repos import make_repo, write_files
from support.servers import TOKEN, run_command


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """The only folder on the PATH. It has git."""
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    monkeypatch.chdir(make_repo(tmp_path / "repo", {"abreast/__init__.py": "raise SystemExit(9)"}))
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("NO_PROXY", "*")
    return folder


def install(programs, name, output):
    (programs / name).unlink(missing_ok=True)
    write_files(programs, {name: f"#!/bin/sh\necho '{output}'\n"})
    (programs / name).chmod(0o755)


def verdicts(output):
    return [(line[6:16].strip(), line[:4].strip()) for line in output.splitlines()]


def set_the_clock_ahead(days):
    with open_store(user_location(), lambda: 0) as store, store.write() as tx:
        wall = time.time_ns() // 10**6
        clock.save(tx, clock.Reading(wall, wall + days * 86_400_000, 0))


def test_a_working_machine_passes_with_notes_on_what_could_be_better(programs):
    install(programs, "claude", "99.0.0")
    install(programs, "codex", "codex-cli 0.1.0")
    set_the_clock_ahead(days=10)
    os.chmod(user_location(), 0o644)
    code, output = run_command("doctor")
    assert verdicts(output) == [
        ("git", "ok"),
        ("store", "ok"),
        ("store", "note"),
        ("store", "note"),
        ("run store", "ok"),
        ("activation", "ok"),
        ("sandbox", "note"),
        ("claude", "ok"),
        ("codex", "note"),
        ("gemini", "note"),
        ("opencode", "note"),
    ], output
    assert code == 0
    for advice in ("chmod 600", "10 days", "--reset-clock", "0.1.0 is too old", "npm install"):
        assert advice in output


@pytest.mark.full
def test_a_login_that_is_likely_to_fail_is_noted(programs, home, monkeypatch):
    install(programs, "claude", "99.0.0")
    install(programs, "gemini", "99.0.0")
    write_files(home, {".gemini/settings.json": '{"security": {"auth": {"selectedType": "oauth-personal"}}}'})
    monkeypatch.setattr("abreast.agents.claude.sys", SimpleNamespace(platform="darwin"))
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "CLAUDE_", "GEMINI_"))]:
        monkeypatch.delenv(name)

    code, output = run_command("doctor")

    assert code == 0 and "claude setup-token" in output and "GEMINI_API_KEY" in output
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "fake")
    assert agents.login_advice("claude") == []


def test_every_failure_is_reported_and_not_only_the_first(programs, tmp_path, monkeypatch):
    install(programs, "git", "git version 2.9.5")
    monkeypatch.setenv("ABREAST_STORE", str(tmp_path))
    code, output = run_command("doctor")
    assert (code, verdicts(output)[:3]) == (1, [("git", "FAIL"), ("store", "FAIL"), ("activation", "FAIL")])
    assert "Install 2.38 or later" in output and f"Cannot use the store {tmp_path}" in output


def test_only_a_clock_that_is_ahead_is_reset():
    set_the_clock_ahead(days=10)
    assert run_command("doctor", "--reset-clock")[1].count("the clock was reset") == 1
    assert run_command("doctor", "--reset-clock")[1].count("the clock is right") == 2


@pytest.mark.parametrize("path", ["", "/", "/mcp?source=doctor"])
def test_a_server_passes_by_any_form_of_its_url(guarded, path, monkeypatch):
    monkeypatch.setenv("ABREAST_TOKEN", TOKEN + "\n")
    code, output = run_command("doctor", "--url", guarded.url + path)
    assert (code, verdicts(output)) == (0, [("activation", "ok")])


def fails_with(url, advice):
    code, output = run_command("doctor", "--url", url)
    assert code == 1 and advice in output, output


def test_what_is_wrong_with_a_server_is_named(server, guarded, served_store):
    fails_with(guarded.url, "ABREAST_TOKEN")
    fails_with(f"http://127.0.0.1:{free_port()}", "that `abreast serve` is running")
    for url in ("localhost:8642", f"http://127.0.0.1:{server.port + 2**16}"):
        fails_with(url, "is not a server's URL")
    admin.set_paused(served_store, "penny-lock", True)
    try:
        fails_with(server.url, "paused penny-lock")
    finally:
        admin.set_paused(served_store, "penny-lock", False)


def test_another_kind_of_server_is_named_as_such():
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as other:
        threading.Thread(target=other.handle_request, daemon=True).start()
        fails_with(f"http://127.0.0.1:{other.server_port}", "is not `abreast serve`")


def test_a_url_that_the_resolver_would_crash_on_is_no_address():
    assert base_url("http://a..b") is base_url(f"http://{'a' * 64}") is base_url("ftp://localhost") is None
    assert base_url(" http://localhost:8642/mcp/?key=1 ") == "http://localhost:8642"
