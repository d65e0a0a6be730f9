"""A main agent drives a run over MCP, through the official client."""

import json
import os
from contextlib import asynccontextmanager

import anyio
from mcp import Client, StdioServerParameters

from support.runs import unit


@asynccontextmanager
async def connected(project):
    server = StdioServerParameters(command="abreast", args=["mcp"], cwd=project.repo, env=dict(os.environ))
    async with Client(server) as client:

        async def call(tool, **arguments):
            return (await client.call_tool(f"abreast.{tool}", arguments)).structured_content

        yield call


def test_a_run_outlives_its_connection_and_is_collected_resumed_and_stopped(project):
    asks = (
        "await go; [ $TRY = 1 ] && give_up decision 'Which?'; touch asks; echo up > \"$NOTES/up\"; sleep 600"
    )
    plan = json.loads(
        project.plan(unit("quick", "touch quick"), unit("asks", asks), gates=["true"]).read_text()
    )

    async def drive():
        async with connected(project) as call:
            assert (await call("check", plan=plan))["waves"]
            assert "units" in (await call("dispatch", plan={"unit": []}))["message"]
            run = (await call("dispatch", plan=plan))["run"]
            news = await call("collect", run=run, wait_seconds=100)
            assert (news["outcome"], [u["status"] for u in news["units"]]) == ("running", ["done", "running"])
            assert "in use" in (await call("resume", run=run))["message"]
        (project.notes / "go").touch()
        async with connected(project) as call:
            while (news := await call("collect", run=run, wait_seconds=100))["outcome"] == "running":
                pass
            assert news["blockers"][0]["unit"] == "asks"
            assert await call("resume", run=run, answer={"as": "That one"}) == {"run": run}
            project.await_note("up")
            return await call("stop", run=run)

    stopped = anyio.run(drive)
    assert (stopped["outcome"], project.files(stopped["units"][1]["branch"])) == ("interrupted", {"asks"})
    assert "That one" in project.note("asks.prompt2")


def test_a_unit_cannot_start_runs(project):
    script = (
        """abreast call abreast.check '{"plan": {"units": [{"label": "x", "run": "true"}]}}' || touch one"""
    )
    assert project.files(project.run(unit("one", script)).branch) == {"one"}
