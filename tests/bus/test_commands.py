"""`join`, and the commands with which a person watches and steers the bus."""

import json
import os
import subprocess
import threading

import pytest
from click.testing import CliRunner

from abreast import cli
from abreast.bus import alerts, joining, locks, supervision
from abreast.errors import AbreastError
from abreast.store import open_store, repository_location
from support.bus import Bus, hook_input, run_hook
from support.repos import abreast, git, wait_until


@pytest.fixture
def bus(repo, monkeypatch):
    monkeypatch.chdir(repo)
    with open_store(repository_location()) as store:
        yield Bus(store, repo)


def run(*arguments):
    result = CliRunner().invoke(cli.abreast, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def join(repo):
    """Joins with an agent that says its process id, and lives until its input ends."""
    started = []

    def start(*arguments):
        command = ["abreast", "join", *arguments, "--", "sh", "-c", "echo $$; read _; exit 7"]
        started.append(subprocess.Popen(command, cwd=repo, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert int(started[-1].stdout.readline())
        return started[-1]

    yield start
    for process in started:
        process.stdin.close()
        process.wait()
        process.stdout.close()


def edit_as(name, repo, path):
    done = run_hook("claude", hook_input("Write", {"file_path": path}, repo), ABREAST_CLONE=name)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def test_joined_agents_keep_apart_for_as_long_as_they_live(bus, repo, join):
    ann = join("ann", "--writes", "docs", str(repo / "src"))
    join("bob")
    assert edit_as("ann", repo, "src/a.py") == ""
    assert "outside your scope (docs, src)" in edit_as("ann", repo, "README.md")
    assert "locked by ann" in edit_as("bob", repo, "src/a.py")
    twin = abreast(repo, "join", "ann", "--worktree", "--", "true")
    assert (twin.returncode, "another name" in twin.stderr) == (1, True)
    assert not (repo.parent / ".worktrees").exists()
    ann.stdin.close()
    assert ann.wait() == 7
    assert [event.payload for event in bus.logged("death")] == [{"reason": "exited with 7"}]
    assert edit_as("bob", repo, "src/a.py") == ""


@pytest.mark.parametrize(("ending", "logged"), [("terminate", "death"), ("kill", "reaped")])
def test_ending_a_join_ends_its_agent_and_frees_its_claims(bus, join, ending, logged):
    ann = join("ann")
    bus.ok("claim_work", "ann", item="x", timeout_ms=3_600_000)
    getattr(ann, ending)()
    ann.wait()
    # The agent has this pipe too, so it ends only when the agent has.
    assert ann.stdout.read() == b""
    bus.ok("claim_work", "bob", item="x", timeout_ms=1)
    assert [event.type for event in bus.logged("death", "reaped")] == [logged]


def test_join_renews_through_an_outage(bus, repo, monkeypatch):
    failed, renew = threading.Event(), supervision.renew

    def fails_once(store, names):
        if not failed.is_set():
            failed.set()
            raise store.unavailable("an outage")
        renew(store, names)

    def renewed_at():
        return bus.ok("board", "bob")["locks"][0]["last_heartbeat_at"]

    monkeypatch.setattr(locks, "RENEW_SECONDS", 0.01)
    monkeypatch.setattr(supervision, "renew", fails_once)
    with joining.joined(bus.store, "ann", repo, repo, "t", ["**"]):
        taken_at = bus.ok("lock", "ann", path="a")["lease"]["acquired_at"]
        wait_until(lambda: renewed_at() > taken_at)
    assert failed.is_set()


def test_a_worktree_keeps_the_agents_work_and_is_used_again(repo):
    folder = repo.parent / ".worktrees/ann-1"
    for _ in range(2):
        done = abreast(
            repo / "src", "join", "ann", "--worktree", "--", "sh", "-c", "echo $ABREAST_CLONE >> by"
        )
        assert (done.returncode, str(folder) in done.stderr) == (0, True)
    assert (folder / "by").read_text() == "ann\nann\n"
    assert git(folder, "branch", "--show-current") == "abreast/join/ann"
    assert git(repo, "status", "--porcelain") == ""


def test_join_refuses_bad_input_before_it_does_anything(bus, monkeypatch):
    monkeypatch.chdir("src")
    for arguments, words in [
        (["a b", "--", "true"], "`NAME` must be"),
        (["ann", "--", "no-such-agent"], "no such program"),
        (["ann", "--writes", "../up", "--", "true"], "from the root"),
        (["ann", "--writes", "a.py", "--", "true"], "Write src/a.py"),
        (["ann", "--writes", os.sep, "--", "true"], "is outside"),
        (["ann", "claude"], "after `--`"),
        (["ann", "src", "--", "true"], "after `--`"),
    ]:
        result = CliRunner().invoke(cli.abreast, ["join", *arguments])
        said = result.exception.message if isinstance(result.exception, AbreastError) else result.stderr
        assert words in said
    assert not bus.logged("register")


def test_the_board_lineage_and_postmortem_show_agents_text_as_text(bus):
    assert "Nobody is on the bus" in run("board")
    assert "No agent" in run("postmortem")
    bus.supervise("ann", ["src"])
    item = "[red]x\x1b[2J\ny"
    bus.ok("claim_work", "ann", item=item, timeout_ms=3_600_000)
    bus.ok("lock", "ann", path="src/\x1b]0;title\x07a.py")
    bus.ok("broadcast", "ann", event_type="blocker", payload={"text": "No API.\x1b[2J"})
    assert bus.edit("ann", "README.md")
    shown = [run("board"), run("lineage", item), run("postmortem")]
    assert all("\x1b" not in text and "[red]x y" in text for text in shown)
    assert all(words in shown[0] for words in ("src/a.py", "fragility 2", "No API."))
    assert "is held by ann" in shown[1]
    assert "README.md (out_of_scope)" in shown[2]
    assert json.loads(run("board", "--json"))["claims"][0]["name"] == item


def test_a_run_is_named_by_its_start_or_end(bus):
    for name, run_id in (("ann", "0101-abc"), ("bob", "0101-xyz"), ("cat", "0101")):
        bus.supervise(name, run_id=run_id)
    for command in ("board", "postmortem"):
        for typed, name in (("abc", "ann"), ("0101-x", "bob"), ("0101", "cat")):
            shown = json.loads(run(command, "--cast", typed, "--json"))["clones"]
            assert [agent["clone_id"] for agent in shown] == [name]
        for typed, cause in (("01", "could be 0101, 0101-abc, 0101-xyz"), ("other", "no run other")):
            with pytest.raises(AbreastError, match=cause):
                run(command, "--cast", typed)


def test_a_tilde_that_the_shell_left_in_the_stores_name_is_the_home_folder(repo, home):
    assert abreast(repo, "board", "--store=~/bus.db").returncode == 0
    assert (home / "bus.db").exists()


def test_the_person_answers_as_main(bus):
    ann = supervision.agent_id_of("run", "auth")
    bus.supervise(ann, ["src"])
    run("message", "auth", "Keep", "it.")
    run("refresh", '{ "rule": 1 }')
    assert bus.unread(ann) == [{"text": "Keep it."}, {"rule": 1}]
    assert alerts.of_run(bus.store, "run") == []

    run("contract", "auth", "--writes", "docs", "--forbid", "docs/x", "--max-files", "1")
    shown = json.loads(run("contract", "auth", "--max-files", "-1", "--json"))["stored"]["contract"]
    assert shown["scope"] == {
        "allowed_paths": ["docs"],
        "forbidden_paths": ["docs/x"],
        "max_files_changed": None,
    }
    assert all(words in run("contract", "auth") for words in ("A task.", "none yet"))
    assert "ack" in bus.edit(ann, "docs/a.md").message
    with pytest.raises(AbreastError, match="abreast contract"):
        run("refresh", '{"task": "x"}')
    refused = CliRunner().invoke(cli.abreast, ["message", "nobody", "x", "--json"])
    assert f"On the bus now: {ann}" in json.loads(refused.stdout)["error"]


def test_an_agent_cannot_answer_as_main(bus, monkeypatch):
    bus.supervise("ann", ["src"])
    monkeypatch.setenv("ABREAST_CLONE", "ann")
    for arguments in (["contract", "ann", "--writes", "**"], ["refresh", "x"]):
        with pytest.raises(AbreastError, match="Only main"):
            run(*arguments)
    run("message", "main", "x")
    assert [alert.agent_id for alert in alerts.of_run(bus.store, "run")] == ["ann"]


def test_a_unit_that_is_killed_leaves_no_lock_or_claim_and_that_is_logged(bus, repo):
    claim = "abreast call manta.claim_work item=x timeout_ms=3600000"
    agent = f"{claim}; abreast call manta.lock path=src; kill -9 $$"
    plan = {"agents": {"mine": {"command": agent}}, "agent": "mine"}
    plan["units"] = [{"label": "auth", "prompt": "A task.", "writes": ["src"]}]
    done = abreast(repo, "run", "-", input=json.dumps(plan))
    assert done.returncode == 1, done.stderr
    assert bus.locks() == {}
    (found,) = json.loads(run("postmortem", "auth", "--json"))["clones"]
    assert [entry["type"] for entry in found["timeline"][-5:]] == [
        "claim",
        "lock",
        "unlock",
        "release",
        "death",
    ]
    assert "x is free" in run("lineage", "x")
