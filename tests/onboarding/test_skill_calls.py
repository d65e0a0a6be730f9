"""The example calls of the parallel-work skill, made in order through the official MCP client."""

import json
import re

import anyio
import msgspec
import pytest

from abreast import templates
from abreast.serve.run_tools import FAMILY
from support.repos import git, make_repo
from support.servers import official_client

# It writes its page, but `usage` first needs the answer that the skill's example gives.
AGENT = """
if [ $ABREAST_UNIT = usage ] && ! grep -q 'deprecated commands'; then
  echo '{"status": "blocked", "summary": "Unsure", "blocker": {"kind": "decision", "claim": "Which?"}}'
else
  mkdir -p docs && echo Text >> docs/$ABREAST_UNIT.md
  echo '{"status": "done", "summary": "Wrote it", "evidence": [{"command": "git diff --check"}]}'
fi > "$ABREAST_RESULT"
"""


@pytest.fixture
def examples():
    """The arguments that the skill shows for each tool."""
    return dict(re.findall(r"^```\nabreast\.(\w+) (.*?)\n```", templates.render("parallel.md"), re.M | re.S))


def test_every_tool_has_an_example_that_fits_its_input(examples):
    assert {f"abreast.{tool}" for tool in examples} == {operation.name for operation in FAMILY.operations}
    for operation in FAMILY.operations:
        typed = examples[operation.name.removeprefix("abreast.")].replace("RUN", '"1"').replace("PLAN", "{}")
        assert isinstance(msgspec.json.decode(typed, type=operation.input), operation.input)


@pytest.mark.full
def test_every_example_call_runs(tmp_path, examples):
    repo = make_repo(tmp_path / "project")
    plan = json.loads(examples["check"])["plan"] | {"agents": {"claude": {"command": AGENT}}}
    examples["check"] = '{"plan": PLAN}'

    async def follow_the_skill():
        async with official_client(folder=repo) as client:

            async def call(tool, run=None):
                typed = examples[tool].replace("RUN", json.dumps(run)).replace("PLAN", json.dumps(plan))
                reply = await client.call_tool(f"abreast.{tool}", json.loads(typed))
                assert not reply.is_error, reply.content
                return reply.structured_content

            async def collect(run):
                while (report := await call("collect", run))["outcome"] == "running":
                    pass
                return report

            assert (await call("check"))["waves"] == [["install", "usage"]]
            run = (await call("dispatch"))["run"]
            assert (await collect(run))["outcome"] == "blocked"
            await call("resume", run)
            assert (await collect(run))["outcome"] == "ready"
            for tool in ("add", "revise", "drop"):
                await call(tool, run)
                assert (await collect(run))["outcome"] == "ready"
            return await call("stop", run)

    (result,) = anyio.run(follow_the_skill)["results"]
    assert git(repo, "diff", "--name-only", "main", result["commit"]).split() == [
        "docs/install.md",
        "docs/usage.md",
    ]
