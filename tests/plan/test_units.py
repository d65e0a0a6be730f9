"""Defaults, `each`, labels, needs, agents, and the form without a file."""

import shutil

import msgspec
import pytest

from abreast.agents.protocol import AgentSettings
from abreast.plan.from_tasks import plan_from_prompts
from abreast.plan.labels import for_prompts
from abreast.plan.load import PlanRefused, plan_from_object
from abreast.plan.model import Plan
from abreast.plan.waves import waves
from support.plans import AGENT, load, only_problem
from support.repos import commit, git

pytestmark = pytest.mark.usefixtures("shared_repo")


@pytest.fixture
def installed(cli_env, monkeypatch):
    """The real claude and codex, of which a check asks only the version."""
    for name, value in cli_env.items():
        monkeypatch.setenv(name, value)


def test_a_unit_has_its_own_settings_or_else_the_plans():
    plan = load("""
        setup: s
        build: b
        protect: p
        limits: {timeout: 5m}
        units:
          - {label: a, run: ls}
          - {label: b, run: ls, setup: [], build: c, protect: [], timeout: 1h}
    """)
    assert [(u.setup, u.build, u.protect, u.timeout) for u in plan.units] == [
        (("s",), ("b",), ("p",), 300),
        ((), ("c",), (), 3600),
    ]
    assert msgspec.json.decode(msgspec.json.encode(plan), type=Plan) == plan


def test_an_item_is_filled_into_text_but_never_into_a_command():
    plan = load(
        AGENT
        + "units: {label: t, each: '$(x)', prompt: 'Do {item} {n}', writes: 'l/{item}', gates: 'g {item}'}"
    )
    (unit,) = plan.units
    assert (unit.item, unit.prompt, unit.writes) == ("$(x)", "Do $(x) {n}", ("l/$(x)",))
    assert unit.gates[0].run == "g {item}"
    assert any("$ABREAST_ITEM" in note for note in plan.notes)


@pytest.mark.parametrize(
    ("items", "labels"),
    [
        (["../api", "../worker/", "pt-BR"], ["t-api", "t-worker", "t-pt-BR"]),
        (["a/index.md", "b/index.md", "Café.lock"], ["t-a-index-md", "t-b-index-md", "t-Cafe-lock"]),
        (["日本語", ".", "a", "A"], ["t-1", "t-2", "t-a", "t-A-2"]),
        (["x" * 99 + "1", "x" * 99 + "2"], ["t-" + "x" * 62, "t-" + "x" * 56 + "-2"]),
    ],
)
def test_items_get_readable_labels_that_git_accepts(repo, items, labels):
    plan = plan_from_object({"units": {"label": "t", "run": "ls", "each": items}}, repo)
    assert [unit.label for unit in plan.units] == labels
    for label in labels:
        git(repo, "check-ref-format", "--branch", label)


@pytest.mark.parametrize("label", ["a b", "a/b", "../a", "-a", ".a", "a..b", "a.", "a.lock", "é", "x" * 65])
def test_a_label_that_cannot_name_a_branch_and_a_folder(label):
    assert "cannot name a branch" in only_problem(f"units: {{label: '{label}', run: ls}}")[1]


@pytest.mark.parametrize("second", ["label: a-x", "label: A-X", "label: a, each: x"])
def test_labels_differ_by_more_than_letter_case(second):
    line, message = only_problem(f"units:\n- {{label: a-x, run: ls}}\n- {{{second}, run: ls}}")
    assert (line, "taken by the unit on line 2" in message) == (3, True)


def test_needs_may_name_a_whole_each_or_one_of_its_units():
    plan = load("""
        units:
          - {label: all, run: ls, needs: [t, t-a]}
          - {label: one, run: ls, needs: t-b}
          - {label: t, run: ls, each: [a, b]}
    """)
    assert [unit.needs for unit in plan.units[:2]] == [("t-a", "t-b"), ("t-b",)]


@pytest.mark.parametrize(
    ("needs", "says"),
    [
        ("first", "`first` needs `first`"),
        ("third", "`first` needs `third` needs `second` needs `first`"),
        ("secnod", "Did you mean `second`?"),
        ("'second, third'", "write a list"),
    ],
)
def test_wrong_needs(needs, says):
    line, message = only_problem(f"""
        units:
          - {{label: first, run: ls, needs: {needs}}}
          - {{label: second, run: ls, needs: first}}
          - {{label: third, run: ls, needs: second}}
    """)
    assert (line, says in message) == (2, True), message


@pytest.mark.parametrize(("keys", "says"), [("", "nothing to do"), (", run: ls, prompt: Go", "has both")])
def test_a_unit_has_a_prompt_or_a_command(keys, says):
    assert says in only_problem(f"{AGENT}units: {{label: a{keys}}}")[1]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("true", True),
        ("No", False),
        ("[]", False),
        ("null", False),
        ("src/a.py", ("src/a.py",)),
        ("[on, 'tests/{item}', tests/x]", ("on", "tests/x")),
    ],
)
def test_changes_tests_is_a_flag_or_paths(typed, read):
    plan = load(f"gates: ls\nunits: {{label: a, run: ls, each: x, writes: '**', changes_tests: {typed}}}")
    assert (plan.units[0].changes_tests, plan.notes) == (read, ())
    assert msgspec.json.decode(msgspec.json.encode(plan), type=Plan) == plan


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ("changes_tests: true", "read-only, so it cannot change tests"),
        ("writes: a, changes_tests: ../tests", "has `..` in it"),
        ("writes: a, changes_tests: {tests: true}", "must be text"),
        ("writes: a, allow_test_changes: true", "Did you mean `changes_tests`?"),
    ],
)
def test_wrong_changes_tests(keys, says):
    assert says in only_problem(f"units: {{label: a, run: ls, {keys}}}")[1]


def test_tests_that_a_unit_may_change_but_not_write_get_a_note():
    plan = load("""
        gates: ls
        regenerate: {Makefile: ls}
        units: {label: a, run: ls, writes: src, changes_tests: [conf.old, "**/*_test.go", Makefile]}
    """)
    (note,) = plan.notes
    assert note.startswith("`a` has `conf.old` under `changes_tests`, but may not write there.")


@pytest.mark.parametrize(
    ("keys", "notes"),
    [
        ("writes: [./src/, src/new.py, docs, .]", []),
        ("writes: SRC", ["The base has no `SRC`. Did you mean `src`?"]),
        ("writes: src/a.py.", ["The base has no `src/a.py.`. Did you mean `src/a.py`?"]),
        ("writes: \uff53rc", ["The base has no `\uff53rc`. Did you mean `src`?"]),
        ("writes: '**', changes_tests: ture", ["`changes_tests` names `ture`, which is not in the base."]),
    ],
)
def test_a_mistyped_path_gets_a_note(keys, notes):
    plan = load(f"gates: ls\nunits: {{label: a, run: ls, {keys}}}")
    assert [note.removeprefix("Line 2: ") for note in plan.notes] == notes


def test_a_comment_above_a_json_plan_is_named():
    line, message = only_problem('// mine\n{\n  "units": []\n}')
    assert (line, "Start a comment with `#`" in message) == (1, True)


def test_more_units_than_the_limit_and_the_way_out_works():
    units = "units: {label: a, run: ls, each: [1, 2, 3, 4, 5, 6]}"
    assert "`limits: {units: 6}`" in only_problem(units)[1]
    assert len(load(f"limits: {{units: 6}}\n{units}").units) == 6


@pytest.mark.parametrize(
    ("head", "says"),
    [
        ("agent: codx", "Did you mean `codex`?"),
        ("agents: {claud: {args: -x}}\nagent: claud", "Did you mean `claude`?"),
        ("agents: {mine: {command: no-such-program --yes}}\nagent: mine", "no-such-program"),
        ("agents: {mine: {command: ./my-agent --yes}}\nagent: mine", "not committed"),
    ],
)
def test_an_agent_that_cannot_run(head, says):
    line, message = only_problem(f"{head}\nunits: {{label: a, prompt: Go}}")
    assert (line, says in message) == (1, True), message


@pytest.mark.parametrize("extra", ["", "copy: tools\n", "setup: make tools\n"])
def test_an_agent_in_the_repository_is_committed_copied_or_built(repo, extra):
    if not extra:
        commit(repo, {"tools/agent": ""})
    plan = load(
        extra + "agents: {mine: {command: ./tools/agent}}\nunits: {label: a, prompt: Go, agent: mine}"
    )
    assert plan.agents == {"mine": AgentSettings("mine", "./tools/agent")}


@pytest.mark.usefixtures("installed")
def test_a_missing_program_matters_only_if_something_would_run_it(monkeypatch, tmp_path):
    (tmp_path / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert load("units: {label: a, run: ls}").agents == {"claude": AgentSettings("claude")}
    for plan in ("units: {label: a, prompt: Go}", "judge: true\nunits: {label: a, run: ls}"):
        assert "not installed" in only_problem(plan)[1]


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(
    ("head", "second", "judge"),
    [("", "", True), ("judge: no\n", "", False), ("", ", writes: a", False), (AGENT, "", False)],
)
def test_two_built_in_readers_of_one_repository_get_a_judge(head, second, judge):
    assert load(f"{head}units: [{{label: a, prompt: Go}}, {{label: b, prompt: Go{second}}}]").judge is judge


@pytest.mark.usefixtures("installed")
def test_agent_settings_reach_the_plan_and_an_unused_default_does_not_judge():
    plan = load("""
        agents: {codex: {args: [-c, 80], tiers: {write: 5.50}}}
        units: {label: a, prompt: Go, agent: codex, each: [x, y]}
    """)
    assert plan.agents == {"codex": AgentSettings("codex", None, ("-c", "80"), {"write": "5.50"})}
    assert (plan.agent, plan.judge) == ("codex", True)


@pytest.mark.usefixtures("installed")
def test_prompts_become_units_that_all_start_together(repo):
    prompts = ["add CSV export", "Fix the login timeout", "add CSV export", "修复", "Don't log it", "-"]
    plan = plan_from_prompts(prompts, gates=["true"], setup=[], agent=None, model="4.10", folder=repo / "src")
    labels = ["add-csv-export", "fix-login-timeout", "add-csv-export-2", "unit-4", "dont-log", "unit-6"]
    assert waves(plan) == [labels]
    assert {(u.writes, u.model, u.repo, u.setup) for u in plan.units} == {(("**",), "4.10", str(repo), ())}
    assert plan.overlap == "merge"
    assert not any(unit.changes_tests for unit in plan.units)
    assert plan_from_prompts(["Go"], allow_test_changes=True, folder=repo).units[0].changes_tests is True
    assert "independence of these prompts was not checked" in plan.notes[0]


@pytest.mark.parametrize(
    "labels",
    [
        {"Could you please fix the typing in src/cache/keys.py?": "fix-typing-keys"},
        {"Fix https://example.com/shop/issues/12": "fix-12", "Don\u2019t log it": "dont-log"},
        {"Rename `get_user_profile` to `fetch_user_profile`": "rename-get_user_profile"},
        {"__init__.py needs a docstring": "init__-needs-docstring"},
        {
            "Add unit tests for the parser": "add-unit-tests-parser",
            "Add unit tests for the lexer": "add-unit-tests-lexer",
            "Add unit tests": "add-unit-tests",
        },
    ],
)
def test_labels_tell_what_each_prompt_is_about(labels):
    assert for_prompts(list(labels)) == list(labels.values())


@pytest.mark.usefixtures("installed")
def test_a_node_lock_file_implies_its_install_unless_setup_is_given(repo):
    commit(repo, {"package-lock.json": "{}"})
    implied = plan_from_prompts(["Go"], folder=repo / "src")
    assert implied.units[0].setup == ("npm ci",)
    assert "`npm ci`" in implied.notes[0]
    assert "nothing will be verified" in implied.notes[-1]
    assert plan_from_prompts(["Go"], setup=["make"], folder=repo).units[0].setup == ("make",)
    with pytest.raises(PlanRefused, match="`-p` is empty"):
        plan_from_prompts([" "], folder=repo)
