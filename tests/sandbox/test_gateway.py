"""The bus and the primitives through a run's gateway."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from abreast import connect, rpc, sandbox
from abreast.bus import supervision
from abreast.errors import AbreastError, InvalidInput, StoreUnavailable
from abreast.gateway import Gateway
from abreast.store import open_store
from support.bus import POSTGRES_IN_FULL, hook_input, run_hook
from support.repos import abreast, make_repo, wait_until

on_sqlite = pytest.mark.parametrize("store_location", ["sqlite"], indirect=True)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo")


@pytest.fixture
def bus(store_location, repo, monkeypatch):
    monkeypatch.setenv("ABREAST_STORE", store_location)
    with open_store(store_location) as store:
        for name in ("one", "two"):
            options = {"repo": repo, "worktree": repo, "task": "Work", "writes": [name]}
            supervision.register(store, run_id="run", agent_id=name, **options)
        yield store


@pytest.fixture
def gateway(bus):
    with Gateway(bus) as serving:
        yield serving


@pytest.fixture
def env(gateway):
    return gateway.environment({**os.environ, "ABREAST_CLONE": "one"}, "one")


def edit(repo, path, env, event="PreToolUse"):
    return run_hook("claude", hook_input("Write", {"file_path": str(repo / path)}, repo, event), **env)


def waiters(bus):
    with bus.read() as tx:
        return tx.one("SELECT COUNT(*) FROM lab_waiters")[0]


def test_the_hook_guards_edits_and_brings_news(env, repo, bus):
    allowed, denied = edit(repo, "one/a", env), edit(repo, "two/a", env)
    abreast(repo, "message", "one", "Keep the old endpoint.")

    assert (allowed.returncode, allowed.stdout) == (0, b"")
    assert b"outside your scope" in denied.stdout
    assert supervision.status(bus, "one").denied_paths == ["two/a"]
    assert b"Keep the old endpoint." in edit(repo, "one/a", env, "PostToolUse").stdout
    assert not any(bus.location in value for value in env.values())


@POSTGRES_IN_FULL
@pytest.mark.full
def test_commands_answer_as_they_do_on_the_store(env, repo):
    assert (
        abreast(repo, "call", "manta.claim_work", "item=docs", "timeout_ms=600000", env=env).returncode == 0
    )
    assert abreast(repo, "message", "two", "Hello", env=env).stdout == "Sent to two.\n"
    assert "docs" in abreast(repo, "board", env=env).stdout

    direct = {**os.environ, "ABREAST_CLONE": "one"}
    for command in (
        ["contract", "one"],
        ["contract", "one", "--writes", "**"],
        ["contract", "nobody"],
        ["refresh", "Stop"],
        ["lineage", "docs", "--json"],
        ["postmortem", "one"],
        ["call", "manta.lock", "path=two/a"],
        ["call", "lab.describe_tool", "slug=penny-lock"],
    ):
        inside, outside = (abreast(repo, *command, env=each) for each in (env, direct))
        assert (inside.returncode, inside.stdout, inside.stderr) == (
            outside.returncode,
            outside.stdout,
            outside.stderr,
        )


@POSTGRES_IN_FULL
def test_a_lock_is_the_same_inside_and_outside(gateway, repo, bus):
    env = gateway.environment({name: os.environ[name] for name in ("HOME", "PATH")}, None)
    with connect() as client, client.lock("deploy"):
        assert abreast(repo, "with", "lock:deploy", "-n", "-E", "9", "--", "true", env=env).returncode == 9
        waiting = subprocess.Popen(["abreast", "with", "lock:deploy", "--", "true"], env=env)
        wait_until(lambda: waiters(bus))
    assert waiting.wait() == 0


@on_sqlite
def test_a_caller_that_dies_gives_up_its_place(env, bus):
    with connect() as client, client.lock("deploy"):
        with subprocess.Popen(["abreast", "with", "lock:deploy", "--", "true"], env=env) as waiting:
            wait_until(lambda: waiters(bus))
            waiting.kill()
        wait_until(lambda: not waiters(bus))


@on_sqlite
@pytest.mark.full
def test_a_wait_outlasts_the_limit_on_silence_and_can_be_cancelled(env, monkeypatch):
    monkeypatch.setattr(rpc, "SILENCE_SECONDS", 2.5)
    for seconds, cancelled in ((3, False), (25, True)):
        request = ("manta", "one", "manta.inbox", {"wait_seconds": seconds})
        assert rpc.call(env["ABREAST_BUS"], *request, cancelled=cancelled.__bool__) == [{"events": []}, False]


@on_sqlite
def test_closing_the_gateway_ends_its_waits(bus):
    with connect() as client, client.lock("deploy"), ThreadPoolExecutor() as threads:
        before = set(threading.enumerate())
        with Gateway(bus) as gateway:
            inside = connect(gateway.environment({}, None)["ABREAST_BUS"])
            waiting = threads.submit(inside.lock("deploy").__enter__)
            wait_until(lambda: waiters(bus))
            inside.close()
        assert not waiters(bus)
        assert isinstance(waiting.exception(), AbreastError)
    wait_until(lambda: set(threading.enumerate()) <= before)


@on_sqlite
def test_a_unit_is_neither_main_nor_its_sibling_and_cannot_open_the_store(env, gateway, repo):
    as_main = {name: value for name, value in env.items() if name != "ABREAST_CLONE"}

    assert "Only main" in abreast(repo, "contract", "one", "--writes", "**", env=as_main).stderr
    assert "cannot act as two" in abreast(repo, "call", "manta.board", "--clone", "two", env=env).stdout
    assert edit(repo, "two/a", {**env, "ABREAST_CLONE": "two"}).returncode == 2
    assert "not on the bus" in abreast(repo, "refresh", "x", env=gateway.environment(as_main, None)).stderr
    assert "needs the store itself" in abreast(repo, "admin", "pause", "penny-lock", env=env).stderr


@on_sqlite
def test_in_a_sandbox_the_gateway_is_the_only_way_to_write_the_store(env, bus, repo, tmp_path, sandboxed):
    policy = sandbox.Policy(mode="auto", folder=str(repo), read_only=(str(tmp_path),))

    direct = sandboxed(policy, f"abreast message two Direct --store {bus.location}", **env)
    through = sandboxed(policy, "abreast message two Through", **env)

    assert (direct.code, through.code) == (1, 0)
    assert "Cannot use the store" in direct.output
    with bus.read() as tx:
        assert tx.one("SELECT COUNT(*) FROM events WHERE type = 'message'") == (1,)


@on_sqlite
def test_bad_requests_are_refused_without_a_traceback(env, capfd):
    location = env["ABREAST_BUS"]
    for where, request, reason in (
        (location.replace("://", "://0"), ("show_board", None), "did not give out the token"),
        (location, ("abreast", "one", "abreast.land", {}), "offers no"),
        (location, ("manta", "one", "abreast.land", {}), "No tool"),
        (location, ("show_board",), "could not do that"),
        (location, ("before_edit", "one", 3, "."), "Expected `array`"),
    ):
        with pytest.raises(AbreastError, match=reason):
            rpc.call(where, *request)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("rest", ["", "127.0.0.1:1", "token@:1", "token@host", "token@host:99999"])
def test_a_bad_address_is_refused(rest):
    with pytest.raises(InvalidInput, match="ABREAST_BUS"):
        rpc.parse(f"abreast://{rest}")


OWNER = """
import json, os, sys
from abreast.gateway import Gateway
from abreast.store import open_store
with Gateway(open_store(os.environ["ABREAST_STORE"])) as gateway:
    print(json.dumps(gateway.environment({"ABREAST_CLONE": "one"}, "one")), flush=True)
    sys.stdin.read()
"""


@on_sqlite
def test_nothing_is_allowed_once_the_owner_has_hung_or_died(bus, repo, monkeypatch):
    monkeypatch.setattr(rpc, "SILENCE_SECONDS", 0.3)
    with subprocess.Popen(
        [sys.executable, "-c", OWNER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        try:
            env = json.loads(owner.stdout.readline())
            assert edit(repo, "one/a", env).returncode == 0
            psutil.Process(owner.pid).suspend()
            with pytest.raises(StoreUnavailable, match="gave no answer"):
                rpc.call(env["ABREAST_BUS"], "show_board", None)
        finally:
            owner.kill()

    denied = edit(repo, "one/a", env)
    assert denied.returncode == 2
    assert b"The run may have ended" in denied.stderr
