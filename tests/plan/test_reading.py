"""Plans as people type and save them."""

import json

import pytest
import yaml

from abreast.plan.load import PlanRefused, load_plan, plan_from_object
from abreast.plan.model import Gate, Limits
from support.plans import AGENT, load, only_problem, problems

pytestmark = pytest.mark.usefixtures("shared_repo")

CLEAN = (
    AGENT
    + """goal: Café 🚀
gates: [make test]
units:
  - label: a
    prompt: |
      One.
      Two.
    writes: [src]
"""
)
UNIT = "units: {label: a, run: ls}\n"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.rstrip(),
        f"---\n{CLEAN}---\n",
        CLEAN.replace("[src]", "src").replace("[make test]", "make test"),
        CLEAN.replace("label: a", "label:\ta  "),
        CLEAN + "    needs:\n    model: null\n",
        json.dumps(yaml.safe_load(CLEAN)),
        "\t" + json.dumps(yaml.safe_load(CLEAN) | {"base": None}, indent="\t", ensure_ascii=False) + "\n\t\n",
    ],
    ids=range(10),
)
def test_the_way_a_plan_is_saved_changes_nothing(saved):
    assert load(saved.encode()) == load(CLEAN)


def test_an_object_gives_the_same_plan_as_a_file(shared_repo):
    assert plan_from_object(yaml.safe_load(CLEAN), shared_repo) == load(CLEAN)


def test_json_strings_keep_every_character():
    goal = 'a\\ud83d\\ude00 "/\x7f\x85\u2028 🚀'
    for escaped in (True, False):
        text = json.dumps({"goal": goal, "units": {"label": "a", "run": "ls"}}, ensure_ascii=escaped)
        assert load(text.encode()).goal == goal


def test_json_has_lines_and_exact_numbers_however_it_is_laid_out():
    unit = '"units"\n:\r\n{"label": 4.10, "run": true, "needs": null'
    assert [(u.label, u.run, u.needs) for u in load(f"{{{unit}}}}}").units] == [("4.10", "true", ())]
    line, message = only_problem(f'{{{unit},\n"run": "[ls]"}}}}')
    assert (line, "repeated from line 3" in message) == (4, True)


def test_values_stay_as_typed():
    plan = load(
        AGENT + "gates: [true, 007, {run: no, flaky: yes}]\n"
        "units: [{label: no, model: 4.10, prompt: 2026-01-02, each: [null, 1e3], writes: '{item}'}]"
    )
    assert plan.gates == (Gate("true"), Gate("007"), Gate("no", flaky=True))
    assert [(u.label, u.model, u.prompt, u.writes) for u in plan.units] == [
        ("no-null", "4.10", "2026-01-02", ("null",)),
        ("no-1e3", "4.10", "2026-01-02", ("1e3",)),
    ]


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("90s", 90), ("30m", 1800), ("1h30m", 5400), ("1.5h", 5400), ("45 minutes", 2700), ("600", 600)],
)
def test_times(typed, seconds):
    assert load(f"limits: {{timeout: {typed}, usd: $2.50}}\n{UNIT}").limits == Limits(
        timeout=seconds, usd=2.5
    )


def test_anchors_and_merges():
    plan = load("""
        units:
          - &first {label: a, run: ls, timeout: 5m, gates: &gates [x, y]}
          - {<<: *first, label: b, run: pwd, setup: *gates}
    """)
    assert [(u.label, u.run, u.timeout, u.setup) for u in plan.units] == [
        ("a", "ls", 300, ()),
        ("b", "pwd", 300, ("x", "y")),
    ]


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("\twrites: src", "Indent with spaces"),
        ("\xa0\xa0\xa0\xa0writes: src", "non-breaking"),
        ("    writes: **/*.py", "quotes around a pattern"),
        ("    writes: *py", "put it in quotes"),
        ("    writes: [src/{a,b}]", '["src/{a,b}"]'),
        ("    repo: {item}", "in quotes"),
        ("    gates: fix: this", "in quotes"),
        ("    gates: [echo a: b]", "in quotes"),
        ("    gates: ! grep TODO src", "tag"),
        ('    gates: "grep \\d"', "single quotes"),
        ('    gates: "a\\0b"', "U+0000"),
        ("    gates: a\x1bb", "U+001B"),
        ("    gates: ['']", "not empty"),
        ("    wirtes: src", "Did you mean `writes`?"),
        ("    Writes: src", "Did you mean `writes`?"),
        ("    depends-on: b", "Did you mean `needs`?"),
        ("    run: pwd", "repeated from line 3"),
        ("    tier: critik", "Did you mean `critic`?"),
        ("    timeout: 0", "`30m`"),
        ("    timeout: 5ms", "`30m`"),
        ("    in_place: maybe", "true or false"),
        ("    writes: ../up", "root of the repository"),
        ("    each: []", "is empty"),
        ("    each: [x, x]", "repeats `x`"),
        ("    proves: test -f a", "read-only"),
        ("writers: 4", "belongs under `limits`"),
        ("writes: src", "belongs under `units`"),
        ("limits: 10", "{units: 10"),
        ("limits: {writers: 0}", "from 1"),
        ("limits: {usd: '1,50'}", "no comma"),
        ("limits: {usd: .nan}", "above zero"),
        ("gates: {junit: out.xml}", "has no `run`"),
        ("```", "Markdown fence"),
        ("=======", "merge conflict"),
        ('regenerate: {"a\\0": make}', "U+0000"),
        ("// why", "with `#`"),
        ("goal:\xa0Tidy up", "non-breaking"),
        ('agent: "codex\\u200b"', "`codex\\u200b`"),
        ("--- {goal: b}", "second plan"),
    ],
)
def test_a_mistake_is_named_once_with_its_line_and_way_out(line, says):
    found, message = only_problem(f"units:\n  - label: a\n    run: ls\n{line}\n".encode())
    assert says in message
    assert found == 4


def test_numbers_as_programs_write_them():
    plan = load(
        '{"agent": "mine", "agents": {"mine": {"command": "cat"}}, "limits": {"usd": 1.25E+1},'
        ' "units": [{"label": "a", "prompt": "Do it.", "writes": "src", "best_of": 2.0}]}'
    )
    assert (plan.limits.usd, plan.units[0].best_of) == (12.5, ("mine", "mine"))


def test_another_encoding_is_refused_at_its_line():
    line, message = only_problem(f"{UNIT}goal: Café".encode("cp1252"))
    assert (line, "not UTF-8" in message) == (2, True)


@pytest.mark.parametrize("text", ["", "# nothing\n", "- label: a", "just words", "goal: a", "units: []"])
def test_a_file_without_units_shows_how_to_write_one(text):
    assert "label" in only_problem(text)[1]


@pytest.mark.parametrize(("path", "cause"), [("missing.yaml", "No such file"), ("src", "Is a directory")])
def test_a_path_that_is_no_file(path, cause):
    with pytest.raises(PlanRefused, match=f"{path}: .*{cause}"):
        load_plan(path)


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("goal: Fix issue #12", "as a comment"),
        ("limits: {timeout: 30}", "is 30 seconds"),
        ("copy: a, b", "is one path"),
        ("copy: src\\auth", "backslash"),
        ("protect: '!docs'", "excludes nothing"),
    ],
)
def test_what_is_legal_but_seldom_meant_gets_a_note(line, note):
    (found,) = load(UNIT + line).notes
    assert found.startswith("Line 2: ")
    assert note in found


def test_every_problem_is_listed_at_once():
    found = problems("""
        gate: make test
        base: mian
        agent: claud
        limits: {units: 3}
        units:
          - label: a b
            promt: Do it.
            writes: src
          - {label: b, run: ls, writes: src/new}
          - {label: c, run: ls, needs: [d, nobody]}
          - {label: d, run: ls, needs: c, repo: ../nowhere}
    """)
    assert [problem.line for problem in found] == [1, 2, 3, 4, 6, 7, 9, 10, 10, 11]
    assert all(problem.file == "plan.yaml" and problem.way_out for problem in found)


def test_a_line_that_fails_to_be_a_key_is_blamed_and_not_the_next():
    line, message = only_problem(f"goal:\xa0Tidy up\n{UNIT}")
    assert (line, "non-breaking" in message) == (1, True)


def test_a_problem_in_an_object_names_its_key_and_holds_no_escape(shared_repo):
    with pytest.raises(PlanRefused, match=r"`units\[0\]` has the unknown key `.x1b.31mred`") as refusal:
        plan_from_object({"units": [{"label": "a", "run": "ls", "\x1b[31mred": 1}]}, shared_repo)
    assert "\x1b" not in refusal.value.message


def _laughs():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "\n".join(["a0: &a0 [x]", *levels])


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: "#" * 4_000_001, "4 MB"),
        (lambda: "[" * 1_000_000, "20 levels"),
        (_laughs, "200,000 values"),
        (lambda: f"goal: &a {'x' * 1_000_000}\nquestions: [{'*a, ' * 40}]", "32,000,000 characters"),
        (lambda: f"units: {{label: a, run: ls, each: {list(range(5001))}}}", "5,000 units"),
        (lambda: f"units: {{label: a, prompt: {'x' * 10**6}, each: {list(range(40))}}}", "32,000,000"),
        (lambda: f"{UNIT}copy: '{'{a,b}' * 11}'", "1,024 patterns"),
        (lambda: f"{UNIT}copy: [&a '{'{a,b}' * 10}', {'*a, ' * 100}]", "100,000 patterns"),
        (lambda: f"{UNIT}gates: {'x' * 30_001}", "30,000 characters"),
    ],
)
def test_past_a_limit_the_plan_is_refused_with_that_limit(make, limit):
    assert limit in only_problem(make())[1]


def test_an_object_that_holds_itself_is_refused(shared_repo):
    data = {}
    data["units"] = [data]
    with pytest.raises(PlanRefused, match="20 levels"):
        plan_from_object(data, shared_repo)


def test_the_list_of_problems_has_an_end():
    with pytest.raises(PlanRefused, match="at least 100 problems"):
        load("".join(f"key{number}: x\n" for number in range(5000)))
