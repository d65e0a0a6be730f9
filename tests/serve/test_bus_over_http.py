"""What a server can see of the agents that call it."""

import subprocess
import uuid

import pytest

from support.repos import make_repo


def call(server, tool, **arguments):
    answer = server.rpc("tools/call", {"name": f"manta.{tool}", "arguments": arguments}).json()
    return answer["result"]["structuredContent"]


def register(server, **given):
    return call(server, "register", clone_id=uuid.uuid4().hex, mode="write", **given)["clone"]["clone_id"]


@pytest.mark.parametrize(("name", "error"), [("server", "state_error"), ("guarded", None)])
def test_an_agent_ends_with_its_parent_only_where_callers_are_on_this_machine(request, name, error, tmp_path):
    server = request.getfixturevalue(name)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as parent:
        agent = register(server, worktree=str(tmp_path), parent_pid=parent.pid)
    assert call(server, "heartbeat", clone_id=agent, state="WORKING").get("error") == error


def test_locks_belong_to_the_callers_repository_and_not_the_servers(server, tmp_path):
    one, other = (str(make_repo(tmp_path / name)) for name in ("one", "other"))
    locks = [call(server, "lock", clone_id=register(server, worktree=w), path="a") for w in (one, other, one)]
    assert [lock.get("error") for lock in locks] == [None, None, "locked"]
