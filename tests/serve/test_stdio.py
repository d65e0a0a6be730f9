"""`abreast mcp`, through the official client and through a pipe. Each test starts one server."""

import json
import subprocess
from pathlib import Path

import anyio
import jsonschema
import pytest
from mcp import MCPError

from abreast.serve.activation import activate
from abreast.store import open_store, user_location
from support.repos import make_repo, wait_until
from support.servers import invocation, lock_input, official_client, waiting

pytestmark = pytest.mark.anyio
HELLO = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}


def answering(client):
    async def call(name, arguments):
        return (await client.call_tool(name, arguments)).structured_content

    return call


async def check_that_a_cancelled_wait_takes_nothing(call):
    lock = lock_input()
    await call("lab.invoke_tool", invocation("penny-lock", lock))
    wait = invocation("penny-lock", {**lock, "owner": "b", "wait_seconds": 600})
    with open_store(user_location()) as store:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(call, "lab.invoke_tool", wait)
            await anyio.to_thread.run_sync(wait_until, lambda: waiting(store))
            assert (await call("lab.list_tools", {}))["ok"]
            tasks.cancel_scope.cancel()
        await anyio.to_thread.run_sync(wait_until, lambda: not waiting(store))
    await call("lab.invoke_tool", invocation("penny-lock", {**lock, "action": "release"}))
    status = await call("lab.invoke_tool", invocation("penny-lock", {**lock, "action": "status"}))
    assert not status["result"]["held"]


async def test_a_main_agent_on_the_newest_revision(tmp_path):
    repo = make_repo(tmp_path / "repo")
    async with official_client(folder=repo) as client:
        call = answering(client)
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert client.protocol_version == "2026-07-28"
        assert {"abreast.dispatch", "lab.invoke_tool", "manta.task_contract.write"} <= set(tools)
        assert "lab.search_tools" in client.instructions and "manta." in client.instructions
        assert len(client.instructions.encode()) <= 2048, "a host may cut the rest off"
        assert not (repo / ".git/abreast").exists()

        await activate(call)
        assert (await call("manta_lock", {"clone_id": "a", "path": "x"}))["lease"]["owner_clone_id"] == "a"
        assert (repo / ".git/abreast/store.db").exists() and Path(user_location()).exists()
        await check_that_a_cancelled_wait_takes_nothing(call)

        for name, tool in tools.items():
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
            assert "$ref" not in json.dumps([tool.input_schema, tool.output_schema])
            if tool.input_schema.get("required"):
                refused = await client.call_tool(name, {})
                assert refused.is_error
                jsonschema.validate(refused.structured_content, tool.output_schema)
        with pytest.raises(MCPError, match=r"Did you mean manta\.lock\?"):
            await call("manta.lok", {})


async def test_an_agent_on_an_old_revision_with_plain_names(tmp_path):
    repo = make_repo(tmp_path / "repo")
    async with official_client("--plain-names", mode="legacy", folder=repo, ABREAST_CLONE="a") as client:
        call = answering(client)
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert client.protocol_version == "2025-11-25"
        assert "manta_task_contract_read" in names and "manta_task_contract_write" not in names
        assert not [name for name in names if "." in name or name.startswith("abreast")]

        await activate(call)
        claimed = await call("manta_claim_work", {"item": "x", "timeout_ms": "600000"})
        assert claimed["claim"]["owner_clone_id"] == "a"
        assert (await call("manta.contract_refresh", {"payload": '{"n": 1}'}))["error"] == "forbidden"
        await check_that_a_cancelled_wait_takes_nothing(call)


def test_a_pipe_gets_every_answer_and_its_end_ends_a_wait(tmp_path):
    def line(id, method, params):
        return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})

    def tool(id, name, arguments):
        return line(id, "tools/call", {"name": name, "arguments": arguments})

    barrier = {"namespace": "n", "key": "k", "action": "status", "wait_seconds": 600}
    lines = [
        line(1, "initialize", HELLO),
        "not JSON",
        tool(2, "lab.search_tools", {"intent": "x" * 2_000_000}),
        tool(3, "lab.search_tools", {"intent": json.loads("[" * 100 + "]" * 100)}),
        tool(4, "lab.invoke_tool", invocation("barrier-bell", barrier)),
        tool(5, "lab.request_capability", {"problem": "Elect a leader."}),
    ]
    done = subprocess.run(
        ["abreast", "mcp"], input="\n".join(lines) + "\n", cwd=tmp_path, capture_output=True, text=True
    )
    results = {answer["id"]: answer["result"] for answer in map(json.loads, done.stdout.splitlines())}
    assert (done.returncode, sorted(results)) == (0, [1, 2, 3, 4, 5])
    assert "1,048,576 bytes" in results[2]["structuredContent"]["error"]["message"]
    assert "64 levels" in results[3]["structuredContent"]["error"]["message"]
    assert results[5]["structuredContent"]["ok"]
    assert "Traceback" not in done.stderr


@pytest.mark.full
def test_a_host_that_has_gone_leaves_no_traceback(tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["abreast", "mcp"], cwd=tmp_path, text=True, **pipes) as server:
        server.stdout.close()
        for id in range(20):
            print(json.dumps({"jsonrpc": "2.0", "id": id, "method": "ping"}), file=server.stdin)
        server.stdin.close()
        assert "Traceback" not in server.stderr.read()
    assert server.returncode == 0
