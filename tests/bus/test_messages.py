"""Broadcasts, messages, contracts, refreshes and drift."""

import threading
from concurrent.futures import ThreadPoolExecutor

from abreast.bus import alerts, guard, inbox
from support.bus import POSTGRES_IN_FULL, Bus


def say(bus, name, event_type="breakthrough", **payload):
    return bus.ok("broadcast", name, event_type=event_type, payload=payload)["event"]


def test_a_broadcast_reaches_the_others_of_its_run_once_and_in_order(bus):
    bus.register("ann", "bob", run_id="c1")
    bus.register("cat", run_id="c2")
    sent = say(bus, "ann", n=1)["payload"]
    assert sent == {"clone_id": "ann", "event_type": "breakthrough", "body": {"n": 1}, "cast_id": "c1"}
    bus.ok("message", from_clone_id="ann", to_clone_id="bob", payload={"n": 2})
    bus.ok("contract_refresh", payload={"n": 3})
    assert bus.unread("bob") == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert bus.unread("bob") == []
    assert bus.unread("ann") == bus.unread("cat") == [{"n": 3}]


def test_status_is_no_broadcast(bus):
    refusal = bus.refused("validation_error", "broadcast", "ann", event_type="status", payload={})
    assert "local log" in refusal["message"]


def test_broadcasts_can_be_read_again_from_a_time_or_an_id(bus, clock):
    bus.register("ann", "bob", run_id="c1")
    bus.register("cat", run_id="c2")
    first, second = say(bus, "ann", n=1), say(bus, "ann", n=2)
    clock.advance(1)
    third = say(bus, "ann", n=3)
    say(bus, "bob", n=4)
    say(bus, "cat", n=5)

    def read(**since):
        return bus.ok("read_broadcasts", "bob", cast_id="c1", **since)["events"]

    assert read() == [first, second, third]
    assert read(since_ts=first["ts"]) == [third]
    assert read(since_id=first["id"]) == [second, third]
    assert bus.bound("cat").ok("read_broadcasts")["events"] == []
    bus.bound("cat").refused("forbidden", "read_broadcasts", cast_id="c1")


def test_a_new_agent_gets_its_runs_broadcasts_but_not_those_of_agents_long_gone(bus, clock):
    bus.register("ann", run_id="c1")
    for name in ("ann", "old"):
        say(bus, name, by=name)
        bus.ok("report_death", name)
    clock.advance(1)
    say(bus, "present", by="present")
    bus.register("bob", run_id="c1")
    assert bus.unread("bob") == [{"by": "ann"}]
    assert bus.unread("newcomer") == [{"by": "present"}]


def test_a_long_inbox_comes_in_batches_and_loses_nothing(bus, monkeypatch):
    monkeypatch.setattr(inbox, "BATCH", 2)
    bus.register("ann", "bob")
    for n in range(3):
        say(bus, "ann", n=n)
    assert [bus.unread("bob"), bus.unread("bob")] == [[{"n": 0}, {"n": 1}], [{"n": 2}]]


class WatchedEvent(threading.Event):
    def __init__(self):
        super().__init__()
        self.waited_on = threading.Event()

    def wait(self, timeout=None):
        self.waited_on.set()
        return super().wait(timeout)


def test_a_waiting_inbox_wakes_for_an_event_and_takes_nothing_once_cancelled(bus):
    bus.register("ann", "bob")
    for is_cancelled in (False, True):
        cancelled = WatchedEvent()
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(Bus(bus.store, cancelled=cancelled).ok, "inbox", "bob", wait_seconds=120)
            assert cancelled.waited_on.wait(60)
            if is_cancelled:
                cancelled.set()
                waiting.result()
            sent = say(bus, "ann", n=1)
            assert waiting.result()["events"] == ([] if is_cancelled else [sent])
    assert bus.unread("bob") == [{"n": 1}]
    assert bus.ok("inbox", "bob", wait_seconds=0.01)["events"] == []


def test_a_dependency_is_marked_for_the_sibling_whose_scope_holds_it(bus):
    for name, writes in {"ann": ["src/a"], "bob": ["src/b/**"], "reader": []}.items():
        bus.supervise(name, writes)
    for target in ("src/b/x.py", "./src/b", f"{bus.repo}/src/b/x.py"):
        assert say(bus, "ann", "dependency", to=target)["payload"]["for_clones"] == ["bob"]
    for target in ("src/a/x.py", "../elsewhere", 7, ""):
        assert "for_clones" not in say(bus, "ann", "dependency", to=target)["payload"]


def test_a_message_needs_a_live_recipient(bus):
    bus.register("ann", "bob")
    assert (
        "bob"
        in bus.refused("not_found", "message", from_clone_id="ann", to_clone_id="x", payload={})["message"]
    )
    bus.ok("report_death", "bob")
    bus.refused("state_error", "message", from_clone_id="ann", to_clone_id="bob", payload={})
    bus.bound("ann").ok("message", to_clone_id="main", payload={})


def test_main_can_be_written_to_after_an_agent_of_that_name_has_died(bus, clock):
    bus.supervise("ann")
    bus.ok("message", from_clone_id="main", to_clone_id="ann", payload={})
    clock.advance(600)
    bus.ok("message", from_clone_id="ann", to_clone_id="main", payload={"text": "Which?"})
    assert [alert.text for alert in alerts.of_run(bus.store, "run")] == ["to main: Which?"]


def test_main_sees_blockers_messages_and_high_drift_beside_what_was_measured(bus):
    bus.supervise("ann", ["src"])
    bus.supervise("bob", ["docs"])
    bus.register("cat", run_id="other")
    assert not bus.edit("ann", "src/a.py", "src/b.py")
    assert bus.edit("ann", "README.md")
    say(bus, "ann", text="quiet")
    say(bus, "cat", "blocker", text="another run")
    say(bus, "ann", "blocker", text="no\n\x1b[31mAPI")
    bus.ok("message", from_clone_id="ann", to_clone_id="bob", payload={"plan": "A", "cost": 2})
    for score in (0.3, 0.31):
        bus.ok("drift_report", "ann", score=score, evidence="wandered")
    seen = alerts.of_run(bus.store, "run", 0)
    assert [alert[2:] for alert in seen] == [
        ("ann", "blocker", "no API"),
        ("ann", "message", "to bob: plan: A; cost: 2"),
        ("ann", "drift", "drift 0.31: wandered (abreast saw 1 blocked edit, 2 files changed)"),
    ]
    assert alerts.of_run(bus.store, "run", seen[1].id) == seen[2:]


@POSTGRES_IN_FULL
def test_a_drift_report_is_asked_for_after_each_50_actions_without_one(bus):
    bus.supervise("ann")
    asked = []
    for action in range(1, 161):
        if guard.after_tool(bus.store, "ann", ".").drift_report_due:
            asked.append(action)
        if action == 110:
            bus.ok("drift_report", "ann", score=0, evidence="on task")
    assert asked == [50, 100, 160]


def test_a_changed_contract_clears_its_ack_and_an_identical_one_changes_nothing(bus, clock):
    bus.refused("not_found", "task_contract.read", "ann")
    bus.refused("not_found", "ack_contract", "ann", interpretation="x")
    first = bus.contract("ann", ["src"])
    acked = bus.ok("task_contract.read", "ann")["stored"]
    assert acked == {**first["stored"], "ack": {"interpretation": "Understood.", "acked_at": clock.now}}
    clock.advance(1)
    assert bus.contract("ann", ["src"], forbidden_paths=[], ack=False) == {**first, "stored": acked}
    assert len(bus.logged("contract_write")) == 1
    changed = bus.contract("ann", ["docs"], ack=False)["stored"]
    assert (changed["ack"], changed["written_at"]) == (None, clock.now)


def test_a_contract_with_an_absolute_path_is_refused_since_it_would_match_nothing(bus):
    scope = {"allowed_paths": ["**"], "forbidden_paths": [str(bus.repo / ".env")]}
    contract = {"clone_id": "ann", "mode": "write", "task": "t", "scope": scope}
    assert "root" in bus.refused("validation_error", "task_contract.write", contract=contract)["message"]


def test_after_a_refresh_every_live_agent_must_ack_before_it_writes(bus):
    bus.supervise("ann", ["src"])
    bus.supervise("bob", ["docs"], run_id="second")
    bus.ok("contract_refresh", payload={"rule": "Add no dependencies."})
    for name, path in (("ann", "src/a.py"), ("bob", "docs/a.md")):
        assert "manta.ack_contract" in bus.edit(name, path).message
        bus.ok("ack_contract", name, interpretation="No dependencies.")
        assert not bus.edit(name, path)
        assert bus.status(name).fragility == 3


def test_a_refresh_must_be_run_agnostic(bus):
    bus.register("ann", run_id="run-1")
    bus.register("gone", run_id="run-2")
    bus.register("plain")
    bus.ok("report_death", "gone")
    specific = [{"a": [{"b": {key: 1}}]} for key in ("cast_id", "scope", "approach_hint", "task")]
    for payload in (*specific, {"note": ["Only run-1."]}, {"run-1": True}):
        refusal = bus.refused("validation_error", "contract_refresh", payload=payload)
        assert "task_contract.write" in refusal["message"]
    assert bus.unread("ann") == []
    bus.ok(
        "contract_refresh",
        payload={"note": "Mind your scope and task by default, as run-2 and run-10 did."},
    )
