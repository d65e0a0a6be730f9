"""Every tool through `abreast mcp` and the official client, and every example that agents are shown."""

import json
import re

import anyio

from abreast import templates
from abreast.bus.tools import FAMILY
from support.bus import POSTGRES_IN_FULL, TOOLS
from support.servers import official_client

CONTRACT = {"clone_id": "ann", "mode": "write", "task": "t", "scope": {"allowed_paths": ["src"]}}
CALLS = [
    ("register", {"mode": "write", "worktree": ".", "metadata": {"cast_id": "c1"}}, "clone", "register"),
    ("heartbeat", {"state": "WORKING"}, "clone", "heartbeat"),
    ("task_contract.write", {"contract": CONTRACT}, "stored", "contract_write"),
    ("task_contract.read", {}, "stored", None),
    ("ack_contract", {"interpretation": "Only src."}, "ack", "contract_ack"),
    ("claim_work", {"item": "x", "timeout_ms": "600000"}, "claim", "claim"),
    ("lock", {"path": "src/a.py"}, "lease", "lock"),
    ("renew_lock", {"path": "src/a.py"}, "lease", "renew_lock"),
    ("board", {}, "cast_id clones locks claims", None),
    ("broadcast", {"event_type": "blocker", "payload": '{"text": "t"}'}, "", "broadcast"),
    ("read_broadcasts", {"cast_id": "c1"}, "events", None),
    ("message", {"from_clone_id": "bob", "to_clone_id": "ann", "payload": {}}, "", "message"),
    ("contract_refresh", {"payload": {"rule": "r"}}, "", "contract_refresh"),
    ("inbox", {"wait_seconds": 60}, "events", None),
    ("drift_report", {"score": 0.5, "evidence": "e"}, "", "drift_report"),
    ("unlock", {"path": "src/a.py"}, "", "unlock"),
    ("release_work", {"item": "x"}, "", "release"),
    ("suicide_intent", {"reason": "done"}, "clone", "suicide_intent"),
    ("report_death", {}, "clone", "death"),
]


@POSTGRES_IN_FULL
def test_the_official_client_exercises_every_tool(store_location, shared_repo):
    async def session():
        async with official_client("--store", store_location, folder=shared_repo) as client:
            listed = {
                tool.name for tool in (await client.list_tools()).tools if tool.name.startswith("manta.")
            }
            assert listed == {f"manta.{tool}" for tool, *_ in CALLS}
            for tool, arguments, keys, event in CALLS:
                caller = {"clone_id": "ann"} if "clone_id" in TOOLS[tool].input.__struct_fields__ else {}
                result = await client.call_tool(f"manta.{tool}", {**caller, **arguments})
                body = result.structured_content
                assert not result.is_error, body
                assert json.loads(result.content[0].text) == body
                assert body.pop("event", {}).get("type") == event
                assert list(body) == keys.split()
            refusal = await client.call_tool("manta.lock", {"clone_id": "ann", "path": "src/a.py"})
            assert (refusal.is_error, refusal.structured_content["error"]) == (True, "state_error")

    anyio.run(session)


def test_every_example_in_the_skill_runs(bus):
    bus.supervise("ann", ["src/export"])
    examples = re.findall(r"^manta\.(\S+) (.*)$", templates.render("bus.md"), re.MULTILINE)
    assert len(examples) >= 10
    for tool, arguments in examples:
        bus.bound("ann").ok(tool, **json.loads(arguments))


def test_the_skill_and_the_server_teach_the_same_rules():
    assert FAMILY.instructions in templates.render("bus.md")
