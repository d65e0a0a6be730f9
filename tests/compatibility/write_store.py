"""Has this release write a store, and keeps it with what it answered. Run it with `make store-fixture`."""

import json
import os
import re
import shutil
import socket
import sys
from importlib.metadata import version
from pathlib import Path

import anyio
import apsw

from abreast.primitives import catalog
from support.repos import abreast
from support.runs import Project, unit
from support.servers import invocation, official_client

# The store keeps paths, so they must be the same for everyone.
FOLDER = Path("/tmp/abreast-fixture")
STORE = FOLDER / "store.db"
KEPT = Path(__file__).with_name("stores") / version("abreast")

SCOPE = {"allowed_paths": ["src"], "forbidden_paths": ["src/keys"], "max_files_changed": 5}
CONTRACT = {"clone_id": "writer", "mode": "write", "task": "Export.", "scope": SCOPE, "approach_hint": "CSV"}
REGISTER = {"mode": "write", "worktree": ".", "metadata": {"cast_id": "cast-1"}}
BUS_CALLS = [
    *((name, "register", REGISTER) for name in ("writer", "reader", "leaver")),
    ("leaver", "claim_work", {"item": "export", "timeout_ms": 600_000}),
    ("leaver", "report_death", {}),
    (None, "task_contract.write", {"contract": CONTRACT}),
    (None, "contract_refresh", {"payload": {"rule": "Add no dependencies."}}),
    ("writer", "ack_contract", {"interpretation": "Only src."}),
    ("writer", "claim_work", {"item": "export", "timeout_ms": 600_000}),
    ("writer", "broadcast", {"event_type": "blocker", "payload": {"text": "No API."}}),
    (None, "message", {"from_clone_id": "writer", "to_clone_id": "reader", "payload": {"plan": "B"}}),
    ("writer", "drift_report", {"score": 0.5, "evidence": "Renamed a helper."}),
    ("writer", "heartbeat", {"state": "WORKING", "progress": "half"}),
    ("writer", "lock", {"path": "src/export.py"}),
    ("writer", "task_contract.read", {}),
    ("reader", "read_broadcasts", {}),
    ("reader", "board", {}),
]


def run_units():
    project = Project(FOLDER)
    ended = project.run(
        unit("good", "abreast call manta.claim_work item=good timeout_ms=600000; echo yes > good"),
        unit("bad", "echo no > bad"),
        unit("stuck", 'give_up decision "Which format?"'),
        unit("later", "echo yes > later", needs=["stuck"]),
        gates=["test ! -e bad"],
        goal="Leave a store behind.",
    )
    assert [each["status"] for each in ended.units.values()] == ["done", "failed", "blocked", "waiting"]
    return project.repo, ended.report["run"]


async def call_tools(repo):
    """Each call with its answer. The bus comes last, since its lock lapses soon."""
    examples = [invocation(slug, catalog.describe(slug)["example"]) for slug in catalog.TOOLS]
    calls = [("lab.invoke_tool", example) for example in examples]
    calls.append(("lab.request_capability", {"problem": "Elect a leader."}))
    for clone, tool, given in BUS_CALLS:
        calls.append((f"manta.{tool}", {"clone_id": clone, **given} if clone else given))
    answered = []
    async with official_client(folder=repo) as client:
        for tool, arguments in calls:
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            answered.append({"tool": tool, "arguments": arguments, "answer": result.structured_content})
    return answered


def printed(repo, *arguments):
    return json.loads(abreast(repo, *arguments, "--json").stdout)


def without_this_machine():
    """The store as one file. A run and its clones are marked with their host's name, so that is blanked."""
    database = apsw.Connection(str(STORE))
    database.execute("UPDATE runs SET record = json_set(record, '$.machine', '')")
    database.execute("UPDATE bus_clones SET parent_mark = ''; VACUUM INTO ?", (str(FOLDER / "whole.db"),))
    database.close()
    return (FOLDER / "whole.db").read_bytes()


def main():
    private = [str(Path.home()), socket.gethostname(), str(Path(__file__).parents[2]), sys.prefix]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.clear()
    os.environ.update(PATH=path, HOME=str(FOLDER), NOTES=str(FOLDER / "notes"), ABREAST_STORE=str(STORE))
    FOLDER.mkdir()
    try:
        repo, run = run_units()
        answers = {"report": printed(repo, "report", run), "calls": anyio.run(call_tools, repo)}
        answers["postmortem"] = printed(repo, "postmortem", "--cast", run)
        files = {".db": without_this_machine(), ".json": json.dumps(answers, indent=1).encode() + b"\n"}
    finally:
        shutil.rmtree(FOLDER)
    text = b" ".join(files.values()).decode(errors="replace")
    leaks = [name for name in private if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)]
    assert not leaks, f"The fixture would name this machine: {leaks}"
    for suffix, content in files.items():
        Path(f"{KEPT}{suffix}").write_bytes(content)


if __name__ == "__main__":
    main()
