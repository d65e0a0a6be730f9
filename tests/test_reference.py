"""The generated pages of docs/reference are up to date, and leave nothing out."""

import re
import runpy
from pathlib import Path
from typing import get_args

import pytest

from abreast.plan import format
from abreast.plan.model import Limits
from abreast.runner.state.reasons import RULES, Reason
from abreast.serve.toolbox import Toolbox

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def pages():
    return {path.name: text for path, text in runpy.run_path(ROOT / "make/reference.py")["pages"]().items()}


def test_the_pages_are_up_to_date_and_have_every_tool_and_reason(pages):
    stale = [name for name, text in pages.items() if (ROOT / "docs/reference" / name).read_text() != text]
    assert stale == [], "run `make reference`"
    assert [
        tool for tool in Toolbox().listed() if f"### `{tool.operation.name}`" not in pages["tools.md"]
    ] == []
    assert sorted(reasons_in(pages["reasons.md"])) == sorted(get_args(Reason))
    outside = pages["reasons.md"].partition("## Something outside")[2].partition("\n## ")[0]
    assert set(reasons_in(outside)) == {reason for reason, rule in RULES.items() if rule.is_external}


def reasons_in(text):
    return re.findall(r"^\| `(\w+)` \|", text, re.MULTILINE)


def test_the_stated_defaults_of_limits_are_the_real_ones():
    for name, key in format.LIMITS.keys.items():
        assert key.kind.convert(key.default.strip("`")) == (getattr(Limits(), name) or None), name


def test_every_public_limit_is_in_the_table_of_limits():
    source = ROOT / "src/abreast"
    declared = {
        ".".join([*file.relative_to(source).with_suffix("").parts, name]).replace(".__init__", "")
        for file in source.rglob("*.py")
        for name in re.findall(r"^(MAX_\w+) =", file.read_text(), re.MULTILINE)
    }
    listed = set(re.findall(r'"([\w.]+)"', (ROOT / "make/reference/limits.md").read_text()))
    assert declared - listed == set(), "add a row to make/reference/limits.md"
