"""Calls the bus as a client does, and the hook as a CLI does."""

import json
import os
import subprocess
from functools import partial

import pytest

from abreast import operations
from abreast.bus import Refusal, guard, supervision
from abreast.bus.tools import FAMILY
from abreast.store import events

TOOLS = {operation.name.removeprefix("manta."): operation for operation in FAMILY.operations}
# For a costly test whose SQL the cheaper ones run on PostgreSQL already.
POSTGRES_IN_FULL = pytest.mark.parametrize(
    "store_location", ["sqlite", pytest.param("postgres", marks=pytest.mark.full)], indirect=True
)


class Bus:
    def __init__(self, store, repo=None, **context):
        self.store = store
        self.repo = repo
        self.context = operations.Context(store, **context)

    def bound(self, agent_id):
        return Bus(self.store, self.repo, agent_id=agent_id)

    def reply(self, tool, agent_id=None, **arguments):
        named = {"clone_id": agent_id} if agent_id else {}
        return operations.call(FAMILY, TOOLS[tool], self.context, {**named, **arguments})

    def ok(self, tool, agent_id=None, **arguments):
        body, failed = self.reply(tool, agent_id, **arguments)
        assert not failed, body
        return body

    def refused(self, code, tool, agent_id=None, **arguments):
        body, failed = self.reply(tool, agent_id, **arguments)
        assert failed, body
        assert list(body) == ["error", "message", "details"]
        assert body["error"] == code, body
        return body

    def register(self, *names, run_id=None, **arguments):
        given = {
            "mode": "write",
            "worktree": str(self.repo),
            "metadata": {"cast_id": run_id} if run_id else {},
        }
        return [self.ok("register", name, **{**given, **arguments}) for name in names][-1]

    def contract(self, name, allowed, *, ack=True, **scope):
        contract = {
            "clone_id": name,
            "mode": "write",
            "task": "t",
            "scope": {"allowed_paths": allowed, **scope},
        }
        written = self.ok("task_contract.write", contract=contract)
        if ack:
            self.ok("ack_contract", name, interpretation="Understood.")
        return written

    def supervise(self, name, writes=("**",), **options):
        given = {"run_id": "run", "repo": self.repo, "worktree": self.repo, "task": "A task.", **options}
        return supervision.register(self.store, agent_id=name, writes=writes, **given)

    def edit(self, name, *paths):
        """None if the edit is allowed, or else the refusal."""
        try:
            guard.before_edit(self.store, name, [str(self.repo / path) for path in paths], str(self.repo))
        except Refusal as refusal:
            return refusal
        return None

    def status(self, name):
        return supervision.status(self.store, name)

    def logged(self, *types):
        with self.store.read() as tx:
            return [event for event in events.select(tx, "source = 'bus'") if event.type in types]

    def locks(self):
        with self.store.read() as tx:
            return dict(tx.all("SELECT name, holder FROM leases WHERE kind = 'bus.lock'"))

    def unread(self, name):
        return [event["payload"].get("body", event["type"]) for event in self.ok("inbox", name)["events"]]


def hook_input(tool, arguments, folder, event="PreToolUse"):
    given = {"hook_event_name": event, "cwd": str(folder), "tool_name": tool, "tool_input": arguments}
    return json.dumps(given).encode()


def run_hook(agent, given, program=("abreast-hook",), **env):
    run = partial(subprocess.run, capture_output=True, input=given, env={**os.environ, **env})
    return run([*program, agent])
