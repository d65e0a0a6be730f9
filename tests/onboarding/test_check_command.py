"""`abreast check` and `abreast schema`, and the example plans."""

import json
import re
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml

from abreast.plan import format
from abreast.plan.load import plan_from_text
from support.plans import AGENT, snapshot
from support.repos import abreast, make_repo

ROOT = Path(__file__).parents[2]
WAVES = {
    "audit.yaml": [["audit-api", "audit-worker", "audit-web"]],
    "feature-wave.yaml": [["scaffold"], ["csv", "pdf", "xlsx"], ["format"]],
    "port.yaml": [["money"], ["port-discounts", "port-shipping", "port-tax"], ["review"]],
    "translation.yaml": [
        ["translate-de", "translate-es", "translate-fr", "translate-it"],
        ["translate-ja", "translate-no", "translate-pt-BR", "translate-zh-Hans"],
    ],
}
PLAN = f"""{AGENT}goal: "Tidy \\e[2J up"
gates: make test
units:
  - {{label: code, prompt: Rename the exporter., writes: [src, "**/*.py"]}}
  - {{label: docs, run: make docs, writes: "**/*.md", needs: code}}
  - {{label: look, prompt: Look around.}}
"""


@pytest.fixture
def repo(tmp_path):
    files = ["README.md", "docs/a.md", "setup.py", "src/a.py", "src/b.txt", "srcs/c.txt"]
    return make_repo(tmp_path.resolve() / "project", dict.fromkeys(files, ""))


@pytest.fixture(scope="module")
def schema():
    printed = json.loads(format.schema_text())
    jsonschema.Draft7Validator.check_schema(printed)
    return jsonschema.Draft7Validator(printed)


def test_check_shows_what_would_happen_and_changes_nothing(repo, home):
    (repo.parent / ".worktrees/code-1").mkdir(parents=True)
    before = snapshot(repo.parent), snapshot(home)
    done = abreast(repo, "check", "-", "--prompts", input=PLAN)
    assert (done.returncode, done.stderr) == (0, "")
    expected = ["Wave 1", "code", "(3 files today)", f"{repo.parent}/.worktrees/code-2", "look", "read-only"]
    expected += ["Wave 2", "make docs", "(2 files today)", "Rename the exporter.", "3 units in 2 waves"]
    assert re.search(".*".join(map(re.escape, expected)), done.stdout, re.DOTALL), done.stdout
    assert "\x1b" not in done.stdout
    assert (snapshot(repo.parent), snapshot(home)) == before


def test_check_as_json(repo):
    shown = json.loads(abreast(repo, "check", "-", "--json", input=PLAN).stdout)
    assert (shown["ok"], shown["waves"]) == (True, [["code", "look"], ["docs"]])
    assert [(unit["files"], unit["prompt"]) for unit in shown["units"]] == [(3, None), (2, None), (0, None)]


def test_check_says_when_rolling_would_be_faster(repo):
    hint = json.loads(abreast(repo, "check", "-", "--json", input=PLAN).stdout)["hint"]
    assert "`docs` waits for `look`" in hint and "`schedule: rolling`" in hint
    assert hint in abreast(repo, "check", "-", input=PLAN).stdout


def test_a_rolling_plan_is_not_described_as_waves(repo, schema):
    plan = PLAN + "schedule: rolling\nkeep_going: true\n"
    schema.validate(yaml.safe_load(plan))
    text = abreast(repo, "check", "-", input=plan).stdout
    assert re.search("at most 3 writers.*code.*look.*docs.*still start.*3 units, rolling", text, re.DOTALL)
    assert "wave" not in text.lower()
    shown = json.loads(abreast(repo, "check", "-", "--json", input=plan).stdout)
    assert (shown["schedule"], shown["keep_going"], shown["hint"]) == ("rolling", True, None)
    assert shown["waves"] == [["code", "look"], ["docs"]]


def test_a_refused_plan_exits_with_2_as_text_and_as_json(repo):
    (repo / "bad.yaml").write_text("gate: x\nunits: {label: a}\n")
    text, data = abreast(repo, "check", "bad.yaml"), abreast(repo, "check", "bad.yaml", "--json")
    assert (text.returncode, text.stdout, data.returncode, data.stderr) == (2, "", 2, "")
    assert re.findall(r"bad.yaml:(\d+):", text.stderr) == ["1", "2"]
    assert json.loads(data.stdout)["problems"][0] == {
        "file": "bad.yaml",
        "line": 1,
        "message": "The plan has the unknown key `gate`.",
        "way_out": "Did you mean `gates`?",
    }


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.name)
def test_each_example_passes_the_check_and_the_schema(repo, cli_env, schema, example):
    for name in ("api", "worker", "web") if example.name == "audit.yaml" else ():
        make_repo(repo.parent / name)
    shutil.copy(example, repo)
    done = abreast(repo, "check", example.name, "--json", "--prompts", env=cli_env)
    shown = json.loads(done.stdout)
    assert (shown.get("waves"), shown.get("notes")) == (WAVES[example.name], []), done.stdout
    schema.validate(yaml.safe_load(example.read_text()))
    assert example.name in (ROOT / "examples/README.md").read_text()


def test_the_schema_command_prints_the_schema(repo, schema):
    assert json.loads(abreast(repo, "schema").stdout) == schema.schema


@pytest.mark.parametrize(
    "wrong",
    [{"wirtes": "a"}, {"prompt": "too"}, {"tier": "best"}, {"timeout": "soon"}, {"gates": [{"junit": "x"}]}],
)
def test_the_schema_objects_to_mistakes(schema, wrong):
    assert schema.is_valid({"units": [{"label": "a", "run": "ls"}]})
    assert not schema.is_valid({"units": [{"label": "a", "run": "ls", **wrong}]})


def test_the_manuals_first_plan_can_run(repo, cli_env, monkeypatch):
    manual = (ROOT / "docs/plans.md").read_text()
    monkeypatch.chdir(repo)
    monkeypatch.setenv("PATH", cli_env["PATH"])
    first = re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]
    assert len(plan_from_text(first.encode(), "plan.yaml", repo).units) == 3
