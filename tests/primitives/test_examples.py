"""Every example in the docs and in the coordination skill runs."""

import inspect
import json
import re
import subprocess
from pathlib import Path

import pytest

from abreast import Client, templates
from abreast.cli.with_ import command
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


@pytest.mark.parametrize("name", ["primitives.md", "python.md"])
def test_the_python_examples_run(name):
    names = {}
    exec(blocks(page(name), "python"), names)
    names["client"].close()


@pytest.mark.parametrize("name", ["primitives.md", "with.md", "skill"])
def test_the_shell_examples_run(name, tmp_path):
    done = subprocess.run(
        ["sh", "-ec", blocks(page(name), "sh")], cwd=tmp_path, capture_output=True, text=True
    )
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


def test_the_docs_cover_every_tool_method_and_option():
    sections = dict(re.findall(r"^### (\S+)\n(.*?)(?=^##)", page("primitives.md"), re.DOTALL | re.MULTILINE))
    assert all(blocks(sections[slug], "python") for slug in TOOLS)
    methods = [name for name, _ in inspect.getmembers(Client) if not name.startswith("_")]
    assert [name for name in methods if f"`{name}(" not in page("python.md")] == []
    flags = [flag for option in command.params for flag in option.opts if flag.startswith("-")]
    assert [flag for flag in flags if f"`{flag}" not in page("with.md")] == []
