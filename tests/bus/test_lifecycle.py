"""Identity, registration and reaping, and the limits on arguments."""

import json
import os
import subprocess

from abreast.bus import wire
from support.bus import Bus


def test_register_answers_with_the_agent_and_its_event(bus, clock):
    result = bus.register("ann", run_id="c1", parent_pid=os.getpid())
    assert result["clone"] == {
        "clone_id": "ann",
        "mode": "write",
        "parent_pid": os.getpid(),
        "worktree": str(bus.repo),
        "metadata": {"cast_id": "c1"},
        "registered_at": clock.now,
        "last_heartbeat_at": clock.now,
        "state": "STARTING",
        "progress": None,
        "death_reason": None,
    }
    assert list(result["event"]) == ["id", "ts", "type", "clone_id", "payload"]
    assert (result["event"]["type"], result["event"]["clone_id"]) == ("register", "ann")


def test_event_ids_sort_as_text_in_commit_order(bus):
    ids = [bus.ok("heartbeat", "ann", state="WORKING")["event"]["id"] for _ in range(12)]
    assert ids == sorted(set(ids))


def test_a_live_id_is_a_conflict_and_a_dead_one_may_register_again(bus):
    bus.register("ann")
    bus.refused("conflict", "register", "ann", mode="m", worktree="/w")
    assert bus.ok("suicide_intent", "ann", reason="done")["clone"]["state"] == "WINDING_DOWN"
    assert bus.ok("report_death", "ann")["clone"]["state"] == "DEAD"
    assert "manta.register" in bus.refused("state_error", "lock", "ann", path="a")["message"]
    bus.refused("state_error", "heartbeat", "ann", state="WORKING")
    reborn = bus.register("ann")["clone"]
    assert (reborn["state"], reborn["death_reason"]) == ("STARTING", None)


def test_a_first_call_registers_and_the_agent_may_then_register_once(bus):
    bus.ok("lock", "ann", path="a")
    assert bus.register("ann", run_id="c1")["clone"]["metadata"] == {"cast_id": "c1"}
    assert bus.locks() == {"a": "ann"}
    bus.refused("conflict", "register", "ann", mode="m", worktree="/w")


def test_a_supervised_agent_may_register_once_but_cannot_leave_its_run_or_worktree(bus):
    bus.supervise("ann", ["src"])
    agent = bus.register("ann", run_id="other", worktree="/")["clone"]
    assert (agent["metadata"], agent["worktree"]) == ({"cast_id": "run"}, str(bus.repo))
    bus.refused("conflict", "register", "ann", mode="m", worktree="/w")
    assert bus.edit("ann", "README.md")
    bus.ok("report_death", "ann")
    assert bus.register("ann", worktree="/")["clone"]["worktree"] == str(bus.repo)
    assert bus.status("ann").fragility == 2


def test_a_server_started_as_an_agent_is_that_agent_only(bus):
    ann = bus.bound("ann")
    assert ann.ok("lock", path="a")["lease"]["owner_clone_id"] == "ann"
    ann.ok("lock", "ann", path="a")
    ann.refused("forbidden", "unlock", "bob", path="a")
    ann.refused("forbidden", "register", "bob", mode="m", worktree="/w")
    ann.refused("forbidden", "message", from_clone_id="bob", to_clone_id="ann", payload={})
    ann.refused("forbidden", "contract_refresh", payload={})
    contract = {"clone_id": "ann", "mode": "m", "task": "t", "scope": {"allowed_paths": ["**"]}}
    ann.refused("forbidden", "task_contract.write", contract=contract)
    assert [event.actor for event in bus.logged("register")] == ["ann"]


def test_a_heartbeat_sets_state_and_progress_but_never_death(bus, clock):
    bus.register("ann")
    clock.advance(3)
    agent = bus.ok("heartbeat", "ann", state="BLOCKED", progress="half")["clone"]
    assert (agent["state"], agent["progress"], agent["last_heartbeat_at"]) == ("BLOCKED", "half", clock.now)
    assert "report_death" in bus.refused("state_error", "heartbeat", "ann", state="DEAD")["message"]


def test_death_frees_locks_and_claims_and_logs_that(bus):
    bus.ok("lock", "ann", path="a")
    bus.ok("claim_work", "ann", item="x", timeout_ms=60_000)
    bus.ok("report_death", "ann", last_gasp_report_path="/tmp/report.md")
    assert [event.type for event in bus.logged("unlock", "release", "death")] == [
        "unlock",
        "release",
        "death",
    ]
    bus.ok("lock", "bob", path="a")
    bus.ok("claim_work", "bob", item="x", timeout_ms=60_000)


def test_only_its_own_successful_calls_keep_an_unseen_agent_alive(bus, clock):
    bus.register("quiet", "refused", "busy")
    bus.ok("claim_work", "quiet", item="x", timeout_ms=3_600_000)
    clock.advance(599)
    bus.ok("message", from_clone_id="busy", to_clone_id="quiet", payload={})
    bus.contract("quiet", ["src"], ack=False)
    bus.refused("conflict", "claim_work", "refused", item="x", timeout_ms=1)
    assert not bus.logged("reaped")
    clock.advance(1)
    bus.ok("claim_work", "busy", item="x", timeout_ms=1)
    assert {e.actor: e.payload["reason"] for e in bus.logged("reaped")} == {
        "quiet": "silent",
        "refused": "silent",
    }


def test_an_agent_lives_exactly_as_long_as_its_parent(bus, clock):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as parent:
        bus.register("ann", parent_pid=parent.pid)
        clock.advance(3600)
        bus.ok("lock", "ann", path="a")
        parent.kill()
        # Dead, but not yet waited for: a zombie counts as gone.
        os.waitid(os.P_PID, parent.pid, os.WEXITED | os.WNOWAIT)
        bus.ok("lock", "bob", path="a")
    assert [(e.type, e.payload) for e in bus.logged("lock_reap", "reaped")] == [
        ("lock_reap", {"path": "a", "former_owner": "ann"}),
        ("reaped", {"reason": "parent_gone"}),
    ]


def test_a_reused_process_id_does_not_keep_an_agent_alive(bus):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as parent:
        bus.register("ann", parent_pid=os.getpid())
        with bus.store.write() as tx:
            tx.execute("UPDATE bus_clones SET parent_pid = ?", parent.pid)
        bus.refused("state_error", "heartbeat", "ann", state="WORKING")


def test_from_another_machine_a_process_id_means_nothing(bus, clock):
    remote = Bus(bus.store, bus.repo, local=False)
    remote.register("far", parent_pid=os.getpid(), worktree="/on/another/machine")
    assert remote.ok("lock", "far", path="/on/another/machine/src/a.py")["lease"]["path"] == "src/a.py"
    bus.refused("locked", "lock", "near", path="src")
    clock.advance(600)
    remote.refused("state_error", "heartbeat", "far", state="WORKING")


def test_numbers_and_objects_may_come_as_text(bus, clock):
    assert bus.register("ann", metadata='{"cast_id": "c1"}', parent_pid=str(os.getpid()))["clone"]["metadata"]
    assert (
        bus.ok("claim_work", "ann", item="x", timeout_ms="600000")["claim"]["expires_at"]
        == clock.now + 600_000
    )
    sent = bus.ok("broadcast", "ann", event_type="blocker", payload='{"n": 1}')
    assert sent["event"]["payload"]["body"] == {"n": 1}
    assert bus.ok("drift_report", "ann", score="0.5", evidence="e")["event"]["payload"]["score"] == 0.5
    scope = json.dumps({"allowed_paths": ["src"], "max_files_changed": "2"})
    contract = json.dumps({"clone_id": "ann", "mode": "m", "task": "t", "scope": scope})
    stored = bus.ok("task_contract.write", contract=contract)["stored"]
    assert stored["contract"]["scope"]["max_files_changed"] == 2


def nested(depth):
    return {"in": nested(depth - 1)} if depth > 1 else {}


def test_bad_arguments_are_refused_by_name_and_change_nothing(bus):
    def contract(**scope):
        return {"contract": {"clone_id": "ann", "mode": "m", "task": "t", "scope": scope}}

    for field, tool, arguments in [
        ("clone_id", "lock", {"clone_id": None, "path": "a"}),
        ("clone_id", "lock", {"clone_id": "a b", "path": "a"}),
        ("clone_id", "lock", {"clone_id": "a\n", "path": "a"}),
        ("clone_id", "lock", {"clone_id": "a" * 65, "path": "a"}),
        ("from_clone_id", "message", {"to_clone_id": "b", "payload": {}}),
        ("path", "lock", {}),
        ("path", "lock", {"path": ""}),
        ("path", "lock", {"path": "a\0b"}),
        ("path", "lock", {"path": "é" * 513}),
        ("path", "lock", {"path": "../outside"}),
        ("path", "unlock", {"path": "/etc/hosts"}),
        ("WAITING_FOR_TASK", "heartbeat", {"state": "SLEEPING"}),
        ("timeout_ms", "claim_work", {"item": "x", "timeout_ms": 0}),
        ("timeout_ms", "claim_work", {"item": "x", "timeout_ms": "soon"}),
        ("timeout_ms", "claim_work", {"item": "x", "timeout_ms": 2**62}),
        ("item", "claim_work", {"item": "x" * 257, "timeout_ms": 1}),
        ("score", "drift_report", {"score": 1.1, "evidence": "e"}),
        ("score", "drift_report", {"score": "nan", "evidence": "e"}),
        ("payload", "broadcast", {"event_type": "blocker", "payload": "words"}),
        ("payload", "broadcast", {"event_type": "blocker", "payload": {"t": "x" * wire.MAX_PAYLOAD_BYTES}}),
        ("payload", "broadcast", {"event_type": "blocker", "payload": nested(wire.MAX_DEPTH + 1)}),
        ("since_id", "read_broadcasts", {"since_id": "latest"}),
        ("since_id", "read_broadcasts", {"since_id": "\n"}),
        ("wait_seconds", "inbox", {"wait_seconds": 301}),
        ("cast_id", "register", {"mode": "m", "worktree": "/w", "metadata": {"cast_id": 7}}),
        ("allowed_paths", "task_contract.write", contract()),
        ("../up", "task_contract.write", contract(allowed_paths=["../up"])),
        ("forbiden_paths", "task_contract.write", contract(allowed_paths=["**"], forbiden_paths=["src"])),
        ("max_files_changed", "task_contract.write", contract(allowed_paths=[], max_files_changed=-1)),
    ]:
        refusal = bus.refused("validation_error", tool, **{"clone_id": "ann", **arguments})
        assert field in refusal["message"], refusal
    assert not bus.logged("register", "contract_write")
    bus.ok("broadcast", "ann", event_type="blocker", payload=nested(wire.MAX_DEPTH))


def test_a_store_that_fails_is_a_refusal_in_the_same_shape(bus):
    bus.store.close()
    assert "closed" in bus.refused("state_error", "lock", "ann", path="a")["message"]
