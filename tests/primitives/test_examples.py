"""Every example in the docs and in the coordination skill runs."""

import inspect
import json
import re
import subprocess
from pathlib import Path

import pytest

from abreast import Client, templates
from abreast.primitives.catalog import TOOLS, output_schema
from abreast.primitives.tools import FAMILY
from support.primitives import OPERATIONS

DOCS = Path(__file__).parents[2] / "docs"
SKILL = templates.render("coordination.md")


def page(name):
    return SKILL if name == "skill" else (DOCS / name).read_text()


def blocks(text, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert found
    return "".join(found)


@pytest.mark.parametrize("name", ["locks.md", "reference/bus.md"])
def test_the_python_examples_run(name):
    names = {}
    exec(blocks(page(name), "python"), names)
    names["client"].close()


@pytest.mark.parametrize("name", ["locks.md", "reference/bus.md", "skill"])
def test_the_shell_examples_run(name, tmp_path):
    script = blocks(page(name), "sh")
    for users_own in re.findall(r"-- \./(\w+\.sh)", script):
        (tmp_path / users_own).write_text("#!/bin/sh\n")
        (tmp_path / users_own).chmod(0o755)
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_skills_calls_run_and_win(file_lab):
    calls = [json.loads(line) for line in blocks(SKILL, "json").splitlines()]
    found, described, taken, freed, charged = (file_lab.call(c["tool"], **c["arguments"]) for c in calls)
    assert found["tools"][0]["slug"] == described["tool"]["slug"] == calls[2]["arguments"]["slug"]
    assert taken["result"]["acquired"] and freed["result"]["released"] and charged["result"]["allowed"]


def test_the_skill_holds_the_servers_instructions_and_names_only_what_exists():
    assert FAMILY.instructions.strip() in SKILL
    assert len(FAMILY.instructions) < 1_000, "hosts cut a server's instructions short"
    assert set(re.findall(r"`(lab\.\w+)`", SKILL)) <= set(OPERATIONS)
    table = dict(re.findall(r"\| `([\w-]+)` \| `(\w+)` is", SKILL))
    assert set(table) == set(TOOLS)
    assert all(field in output_schema(slug)["properties"] for slug, field in table.items())


def test_the_docs_cover_every_tool_and_method():
    introduction, rules = page("locks.md"), page("reference/bus.md")
    assert [
        slug for slug in TOOLS if f"| `{slug}` |" not in introduction or f"| `{slug}` |" not in rules
    ] == []
    methods = [name for name, _ in inspect.getmembers(Client) if not name.startswith("_")]
    assert [name for name in methods if f"`{name}(" not in rules] == []
    shown = set(re.findall(r"client\.(\w+)", blocks(introduction, "python")))
    assert set(methods) - shown == {"close", "invoke"}
