"""The runner's side of the bus, and the post-mortem."""

import json
import subprocess
import sys

import msgspec
import pytest

from abreast.bus import Refusal, board, supervision, wire
from abreast.bus.postmortem import postmortems
from support.repos import commit

RUNNER = """
import sys
from abreast.bus import supervision
from abreast.store import open_store

store = open_store(sys.argv[1], lambda: int(sys.argv[2]))
unit = {"repo": ".", "worktree": ".", "task": "t", "writes": ["**"], "overlap": "lock"}
supervision.register(store, run_id=sys.argv[3], agent_id="ann", **unit)
print("registered", flush=True)
input()
"""


@pytest.fixture
def other_runner(bus, clock):
    started = []

    def start(cast_id):
        command = [sys.executable, "-c", RUNNER, bus.store.location, str(clock.now), cast_id]
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert started[-1].stdout.readline() == b"registered\n"
        return started[-1]

    yield start
    for runner in started:
        runner.kill()
        runner.communicate()


def test_agent_ids_are_valid_and_unique():
    labels = ["a", "b-c", "c", "é", "è", "a.b", "a_b", "x" * 200, "x" * 201]
    ids = {supervision.agent_id_of(run, label) for run in ("a", "a-b") for label in labels}
    assert len({wire.check_agent_id("id", each) for each in ids}) == 2 * len(labels)


def test_a_label_names_its_latest_unit_and_no_other_agent(bus, clock):
    def named(name):
        with bus.store.read() as tx:
            return board.agent_named(tx, name).id

    for run in ("first", "second"):
        clock.advance(1)
        for label in ("auth", "auth-ui", "api.v2"):
            bus.supervise(supervision.agent_id_of(run, label), run_id=run)
    clock.advance(1)
    bus.supervise("auth-controller", run_id="default")
    assert [named("auth"), named("api.v2")] == [
        supervision.agent_id_of("second", n) for n in ("auth", "api.v2")
    ]
    assert [each.cast_id for each in postmortems(bus.store, "auth", "first")] == ["first"]
    with pytest.raises(Refusal, match="no agent aut"):
        named("aut")

    bus.supervise("auth", run_id="default")
    assert named("auth") == "auth"
    supervision.unregister(bus.store, "auth", "left")
    assert named("auth") == supervision.agent_id_of("second", "auth")


def test_a_fix_attempt_starts_afresh_and_is_told_what_was_claimed(bus):
    assert bus.supervise("ann", ["src"], siblings=["bob"], deadline_ms=5) == []
    contract = bus.ok("task_contract.read", "ann")["stored"]["contract"]
    assert (contract["sibling_clones"], contract["deadline_ms"]) == (["bob"], 5)
    assert bus.unread("ann") == []
    bus.ok("claim_work", "ann", item="x", timeout_ms=60_000)
    assert not bus.edit("ann", "src/a.py")
    assert bus.edit("ann", "README.md")
    supervision.end_attempt(bus.store, "ann", ["src/a.py"])
    assert bus.locks() == {}
    assert [event.payload["reason"] for event in bus.logged("unlock", "release")] == ["ended", "ended"]
    assert bus.supervise("ann", ["src"]) == ["x"]
    assert bus.status("ann")[:2] == (3, [])


def test_a_silent_agent_keeps_its_locks_while_main_renews(bus, clock):
    bus.supervise("ann")
    assert not bus.edit("ann", "a")
    for _ in range(5):
        clock.advance(14)
        supervision.renew(bus.store, ["ann", "never-registered"])
        bus.refused("locked", "lock", "bob", path="a")
    assert not bus.logged("renew_lock", "lock_reap")


def test_after_the_laptop_sleeps_an_agent_keeps_its_locks_or_learns_that_it_lost_them(bus, clock):
    bus.supervise("ann")
    bus.supervise("bob")
    assert not bus.edit("ann", "a")
    clock.advance(8 * 3600)
    supervision.renew(bus.store, ["ann", "bob"])
    assert (bus.locks(), bus.unread("ann")) == ({"a": "ann"}, [])
    clock.advance(8 * 3600)
    assert not bus.edit("bob", "a")
    supervision.renew(bus.store, ["ann", "bob"])
    assert (bus.locks(), bus.unread("ann")) == ({"a": "bob"}, ["lock_reap"])


def test_unregistering_frees_everything_logs_that_and_is_safe_to_repeat(bus):
    bus.supervise("ann", overlap="lock")
    assert not bus.edit("ann", "a")
    bus.ok("claim_work", "ann", item="x", timeout_ms=60_000)
    for name in ("ann", "ann", "never-registered"):
        supervision.unregister(bus.store, name, "stopped")
        supervision.end_attempt(bus.store, name, ["a"])
        supervision.renew(bus.store, [name])
    assert bus.locks() == {}
    assert [event.type for event in bus.logged("unlock", "release", "death")] == [
        "unlock",
        "release",
        "death",
    ]
    assert bus.status("never-registered") == (3, [], [], 0, None)


def test_under_overlap_lock_a_changed_path_stays_locked_whatever_the_agent_does(bus, repo):
    bus.supervise("ann", overlap="lock")
    assert not bus.edit("ann", "by-hook")
    for path in ("src", "README.md", "unchanged"):
        bus.ok("lock", "ann", path=path)
    commit(repo, {"README.md": "Changed and committed."})
    (repo / "src/new.py").touch()
    for path in ("by-hook", "src", "README.md", "unchanged"):
        bus.ok("unlock", "ann", path=path)
    assert sorted(bus.locks()) == ["README.md", "by-hook", "src/new.py"]
    bus.ok("report_death", "ann")
    assert len(bus.locks()) == 3


def test_under_overlap_lock_what_an_attempt_changed_is_held_until_it_is_unregistered(bus, clock):
    bus.supervise("ann", overlap="lock", also_allowed=["uv.lock"])
    bus.supervise("bob", overlap="lock")
    assert not bus.edit("ann", "changed", "undone")
    assert not bus.edit("bob", "taken")
    supervision.end_attempt(bus.store, "ann", ["changed", "by-shell", "taken", "uv.lock"])
    held = {"changed": "ann", "by-shell": "ann", "taken": "bob"}
    assert bus.locks() == held
    bus.supervise("ann", overlap="lock")
    clock.advance(3600)
    bus.ok("board", "ann")
    supervision.renew(bus.store, ["bob", "ann"])
    assert bus.locks() == held
    supervision.unregister(bus.store, "ann", "merged")
    assert not bus.edit("bob", "changed")


def test_a_resumed_runner_takes_over_from_a_killed_one(bus, other_runner):
    runner = other_runner("run")
    bus.ok("claim_work", "ann", item="x", timeout_ms=60_000)
    assert not bus.edit("ann", "a")
    runner.kill()
    runner.wait()
    (found,) = postmortems(bus.store, "ann")
    assert (found.state, found.cause_of_death) == ("STALE", "parent_gone")
    supervision.end_attempt(bus.store, "ann", ["a"])
    assert bus.locks() == {"a": "ann"}
    assert bus.supervise("ann", overlap="lock") == ["x"]
    assert not bus.edit("ann", "a", "b")


def test_a_name_that_another_live_process_has_cannot_be_taken(bus, other_runner):
    other_runner("default")
    with pytest.raises(Refusal, match="another name"):
        bus.supervise("ann", run_id="default")


def test_the_postmortem_tells_what_happened_and_holds_no_free_text(bus, clock):
    secret = "FREE-TEXT"
    bus.supervise("ann", ["src"], task=secret)
    bus.supervise("bob", ["docs"])
    assert not bus.edit("ann", "src/a.py")
    assert bus.edit("ann", "README.md")
    clock.advance(15)
    for _ in range(2):
        bus.ok("heartbeat", "ann", state="WORKING", progress=secret)
        bus.ok("contract_refresh", payload={"text": secret})
    bus.ok("ack_contract", "ann", interpretation=secret)
    bus.ok("broadcast", "ann", event_type="blocker", payload={"path": secret})
    bus.ok("message", from_clone_id="ann", to_clone_id="bob", payload={"text": secret})
    bus.ok("drift_report", "ann", score=0.7, evidence=secret)
    bus.ok("suicide_intent", "ann", reason=secret)
    bus.ok("report_death", "ann", last_gasp_report_path=secret)

    ann, bob = postmortems(bus.store, run_id="run")
    assert (ann.cause_of_death, ann.fragility, ann.drift, ann.reaped_locks) == (
        "reported",
        2,
        [0.7],
        ["src/a.py"],
    )
    assert [(edit.path, edit.reason) for edit in ann.blocked_edits] == [("README.md", "out_of_scope")]
    assert (ann.missed_acks, bob.missed_acks) == (1, 2)
    assert [entry.type for entry in ann.timeline[-3:]] == ["drift_report", "suicide_intent", "death"]
    assert (bob.timeline[-1].type, bob.timeline[-1].times) == ("ack_due", 2)
    assert secret not in json.dumps(msgspec.to_builtins([ann, bob]))
    assert postmortems(bus.store) == [bob, ann], "the latest to end comes last"
