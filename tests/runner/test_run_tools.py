"""A main agent drives a run over MCP, through the official client."""

import json
import os
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp import Client, StdioServerParameters

from support.runs import command, unit


@asynccontextmanager
async def connected(project):
    server = StdioServerParameters(command="abreast", args=["mcp"], cwd=project.repo, env=dict(os.environ))
    async with Client(server) as client:

        async def call(tool, **arguments):
            return (await client.call_tool(f"abreast.{tool}", arguments)).structured_content

        yield call


@pytest.mark.full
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


def test_a_main_agent_steers_a_run_that_waits_for_it(project):
    half = 'echo half > slow; echo on > "$NOTES/on"; sleep 600'
    plan = json.loads(project.plan(unit("slow", half), unit("one", "echo $TRY > one")).read_text())

    async def drive():
        async with connected(project) as call:

            async def reach(**wanted):
                while True:
                    news = await call("collect", wait_seconds=1)
                    if (
                        wanted.items()
                        <= {u["label"]: u["reason"] or u["status"] for u in news["units"]}.items()
                    ):
                        return news

            await call("dispatch", plan=plan, wait=True)
            await reach(one="done")
            project.await_note("on")
            await call("stop", unit="sl")
            assert (await reach(slow="stopped"))["next"].startswith("waits for you")
            assert "NUL" in (await call("revise", label="one", feedback="\0"))["message"]
            await call("revise", label="one", feedback="--help")
            await call("add", plan={"units": [command("two", "cp one two", needs="one")]})
            await reach(two="done")
            assert "needed by two" in (await call("drop", label="one"))["message"]
            await call("drop", label="two")
            await call("resume", verify=["slow"])
            while (news := await call("collect"))["outcome"] == "running":
                pass
            return news

    result = anyio.run(drive)["results"][0]["commit"]
    assert (project.files(result), project.read(result, "one")) == ({"slow", "one"}, "2")
    assert "- --help" in project.note("one.prompt2")


def test_a_unit_cannot_start_runs(project):
    script = (
        """abreast call abreast.check '{"plan": {"units": [{"label": "x", "run": "true"}]}}' || touch one"""
    )
    assert project.files(project.run(unit("one", script)).branch) == {"one"}
