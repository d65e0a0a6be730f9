"""What abreast puts in a unit's context, as each real CLI sends it to the model."""

import json

import anyio
import pytest

from abreast import templates
from support.agents import EVERY_CLI
from support.model import bus, finish
from support.repos import abreast, make_repo
from support.servers import official_client

MOST_CHARACTERS = 4500


def definitions(node):
    """Those of abreast's tools, wherever the request has them."""
    if isinstance(node, dict) and "abreast" in str(node.get("name")):
        return [node]
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
    return [found for child in children for found in definitions(child)]


@pytest.mark.parametrize("name", EVERY_CLI)
@pytest.mark.full
def test_a_unit_gets_few_tools_and_reaches_the_rest(name, model, cli_env, tmp_path):
    repo = make_repo(tmp_path / "repo")
    script = model.script(
        bus("call_tool", name="manta.task_contract.read", arguments={}),
        bus("call_tool", name="lab.search_tools", arguments={"intent": "let one worker own a task"}),
        bus("call_tool"),
        finish(),
    )
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"agent": name, "units": [{"label": "one", "prompt": script.prompt}]}))

    ran = abreast(repo, "run", plan, env=cli_env)

    assert ran.returncode == 0, ran.stdout + ran.stderr
    first = script.requests[0].text
    ours = json.dumps(definitions(json.loads(first)))
    # Codex defers all MCP tools by itself.
    assert name == "codex" or ("broadcast" in ours and "call_tool" in ours)
    assert len(ours) + len(templates.render("unit-tools.md")) < MOST_CHARACTERS
    assert "claim_work" not in first and "idempotency" not in first
    contract, search, listing = script.results[:3]
    assert "allowed_paths" in contract and "penny-lock" in search and "manta.claim_work" in listing
    # The snapshots of prompts are put together in this way.
    shown = json.loads(abreast(repo, "check", plan, "--json", "--prompts", env=cli_env).stdout)
    ending = templates.render(
        "result-format.md", file=None, tool="StructuredOutput" if name == "claude" else None
    )
    prompt = f"{shown['units'][0]['prompt'].rstrip()}\n\n{ending.rstrip()}"
    assert json.dumps(prompt)[1:-1] in first


@pytest.mark.full
def test_every_tool_answers_a_unit_by_its_name_and_through_call_tool(tmp_path):
    repo = make_repo(tmp_path / "repo")
    claim = {"item": "x", "timeout_ms": 60_000}

    async def session():
        async with official_client(folder=repo, ABREAST_CLONE="a", ABREAST_UNIT="a") as client:

            async def call(**given):
                result = await client.call_tool("call_tool", given)
                return result.is_error, result.structured_content

            listed = [tool.name for tool in (await client.list_tools()).tools]
            assert listed == ["manta.broadcast", "call_tool"]
            assert not (await client.call_tool("manta.claim_work", claim)).is_error
            failed, body = await call(name="manta_release_work", arguments='{"item": "x"}')
            assert (failed, body["event"]["type"]) == (False, "release")
            for given, said in [
                ({"name": "manta.bord"}, "Did you mean manta.board?"),
                ({"name": "abreast.dispatch"}, "No tool is named"),
                ({"name": "manta.lock"}, "path"),
                ({"tool": "manta.board"}, "The fields are: name, arguments"),
                ({"name": "manta.contract_refresh", "arguments": {"payload": {}}}, "main"),
            ]:
                failed, body = await call(**given)
                assert failed and said in body["message"], body
            reachable = [tool["name"] for tool in (await call())[1]["tools"]]
        async with official_client(folder=repo, ABREAST_CLONE="a") as client:
            assert reachable == [tool.name for tool in (await client.list_tools()).tools]

    anyio.run(session)
