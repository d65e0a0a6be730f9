"""A store that a release wrote opens whole. `make store-fixture` writes that of this release."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import msgspec
import pytest

from abreast import operations
from abreast.plan.model import Plan
from abreast.runner.execution.commands import CommandResult
from abreast.runner.state.ledger import encoded
from abreast.runner.state.records import RepoRecord, RunRecord, UnitRecord
from abreast.runner.state.runs import decode_unit
from abreast.serve.toolbox import Toolbox
from abreast.store import events, open_store
from support.servers import invocation, run_command

STORES = Path(__file__).with_name("stores")
RECORDS = {
    "SELECT plan FROM runs": Plan,
    "SELECT record FROM runs": RunRecord,
    "SELECT record FROM run_repos": RepoRecord,
    "SELECT record FROM run_units": UnitRecord,
    "SELECT record FROM gate_results": CommandResult,
}
# What another caller changes in each recorded call, and the answer that shows what the store still holds.
REMEMBERED = {
    "penny-lock": ({"owner": "other"}, {"acquired": False}),
    "global-seen-stamp": ({}, {"seen_before": True}),
    "exactly-once-baton": ({"operation": "consume"}, {"consumed": True}),
    "negative-cache-ticket": ({"operation": "check"}, {"cached": True, "failure_code": "UNREACHABLE"}),
    "swarm-semaphore": ({"holder": "other"}, {"in_use": 2}),
    "swarm-rate-gate": ({"operation_key": "other"}, {"remaining_tokens": 8}),
    "barrier-bell": ({"participant": "other"}, {"arrivals": 2}),
    "freshness-lease": ({"holder": "other"}, {"acquired": False}),
}


class Release:
    """A copy of a release's store, on a clock that stands where that release stopped."""

    def __init__(self, store, recorded):
        self.store = store
        self.recorded = recorded

    def calls(self, tool):
        return [
            (each["arguments"], each["answer"]) for each in self.recorded["calls"] if each["tool"] == tool
        ]

    def call(self, name, **arguments):
        tool = Toolbox().find(name)
        return operations.call(tool.family, tool.operation, operations.Context(self.store), arguments).body

    def printed(self, *arguments):
        return json.loads(run_command(*arguments, "--json")[1])


def lasting(fields):
    """Without the report's advice, which a release may reword, and the time that each call moves."""
    return {key: value for key, value in fields.items() if key not in ("next", "last_heartbeat_at")}


@pytest.fixture(params=sorted(path.stem for path in STORES.glob("*.db")))
def release(request, tmp_path, clock, monkeypatch):
    location = str(shutil.copy(STORES / f"{request.param}.db", tmp_path))
    monkeypatch.setenv("ABREAST_STORE", location)
    monkeypatch.chdir(tmp_path)
    with open_store(location, clock) as store:
        with store.read() as tx:
            (clock.now,) = tx.one("SELECT MAX(ts) FROM events")
        yield Release(store, json.loads((STORES / f"{request.param}.json").read_text(), object_hook=lasting))


def as_far_as(old, new):
    """`new` without the fields that have been added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


def test_this_release_has_left_a_store():
    assert (STORES / f"{version('abreast')}.db").exists(), "Run `make store-fixture`, and commit its files."


@pytest.mark.parametrize("query", RECORDS)
def test_every_record_decodes_and_loses_nothing(release, query):
    with release.store.read() as tx:
        rows = tx.all(query)
    assert rows
    for (text,) in rows:
        kind = RECORDS[query]
        again = encoded(decode_unit(text) if kind is UnitRecord else msgspec.json.decode(text, type=kind))
        assert as_far_as(json.loads(text), json.loads(again)) == json.loads(text)


def test_the_report_and_the_postmortem_are_as_recorded(release):
    report, postmortem = release.recorded["report"], release.recorded["postmortem"]
    assert {"done", "failed", "blocked"} <= {unit["status"] for unit in report["units"]}
    assert as_far_as(report, release.printed("report", report["run"])) == report
    assert as_far_as(postmortem, release.printed("postmortem", "--cast", report["run"])) == postmortem


def test_the_bus_goes_on_where_it_was(release):
    with release.store.read() as tx:
        last_event = events.select(tx, "id > 0")[-1].id
    for tool in ("manta.board", "manta.task_contract.read", "manta.read_broadcasts"):
        ((arguments, answer),) = release.calls(tool)
        assert as_far_as(answer, release.call(tool, **arguments)) == answer
    unread = release.call("manta.inbox", clone_id="reader")["events"]
    assert [event["type"] for event in unread] == ["contract_refresh", "broadcast", "message"]
    assert (
        release.call("manta.claim_work", clone_id="reader", item="export", timeout_ms=1)["error"]
        == "conflict"
    )
    assert release.call("manta.lock", clone_id="reader", path="src")["error"] == "locked"
    assert release.call("manta.lock", clone_id="writer", path="src/keys/a")["error"] == "out_of_scope"
    assert (
        int(release.call("manta.release_work", clone_id="writer", item="export")["event"]["id"]) > last_event
    )
    steps = [step["what"] for step in release.printed("lineage", "export")["steps"]]
    assert steps == ["claimed", "freed", "claimed", "released"]


def test_every_primitive_replays_and_remembers(release):
    calls = release.calls("lab.invoke_tool")
    assert {arguments["slug"] for arguments, _ in calls} == set(REMEMBERED)
    for arguments, answer in calls:
        replayed = {**answer, "idempotency_replayed": True}
        assert as_far_as(replayed, release.call("lab.invoke_tool", **arguments)) == replayed
        changes, shown = REMEMBERED[arguments["slug"]]
        baton = {key: value for key, value in answer["result"].items() if key == "baton"}
        other = invocation(arguments["slug"], {**arguments["input"], **changes, **baton})
        assert as_far_as(shown, release.call("lab.invoke_tool", **other)["result"]) == shown


def test_a_capability_request_is_still_there(release):
    ((arguments, answer),) = release.calls("lab.request_capability")
    found = release.call("lab.get_capability_request", request_id=answer["request_id"])
    assert found["request"]["problem"] == arguments["problem"]


def test_fences_keep_rising_once_everything_has_expired(release, clock):
    grants = [call for call in release.calls("lab.invoke_tool") if "fence" in call[1]["result"]]
    assert len(grants) == 3
    clock.advance(30 * 86_400)
    for arguments, answer in grants:
        again = release.call("lab.invoke_tool", **invocation(arguments["slug"], arguments["input"]))
        assert again["result"]["fence"] > answer["result"]["fence"]
