"""Seeded fuzzing: whatever comes in, the answer is a plan or a refusal, and never a crash."""

import contextlib
import copy
import itertools
import json
import random

import jsonschema
import msgspec
import pytest
import yaml

from abreast.globs import BadPattern, Scope
from abreast.globs.overlap import shared_path
from abreast.plan import format, labels
from abreast.plan.load import PlanRefused, plan_from_object, plan_from_text
from abreast.plan.model import Plan
from abreast.plan.outline import outline
from abreast.plan.waves import waves
from abreast.text import plain
from abreast.views.text.outline import as_text

SEED_PLAN = """\
goal: Try everything
base: main
agent: mine
agents: {mine: {command: cat, tiers: {write: m}}}
gates: [make, {run: x, junit: out.xml, flaky: true}]
regenerate: {uv.lock: uv lock}
copy: [.env]
overlap: serialize
limits: {units: 9, writers: 2, timeout: 1h, usd: 2.5}
units:
  - &first
    label: a
    prompt: |
      Do {item}.
    each: [x, y]
    writes: ["src/{item}/**", "{a,b}/*.py"]
  - {<<: *first, label: b, needs: a, repo: .}
  - {label: c, run: ls, needs: [a-x], tier: critic}
"""
SPLICES = [
    *"{}[]:,-?*&!|>'\"#%@`\\\t\n\r \0\x85\u2028\ufeff~.",
    "\n---\n",
    "<<: ",
    "*first",
    "? ",
    "null",
    "%YAML",
]
VALUES = [
    None,
    True,
    0,
    -1,
    1e308,
    "",
    " ",
    "a",
    "..",
    "~",
    "~x",
    "/",
    "{item}",
    "**",
    "\0",
    "\ud800",
    "é" * 300,
]
VALUES += ["a-x", "mine", "-", "a\nb", "\x1b[2J", [], {}, [[]], [None], ["a", "a"], {"a": None}, {"": "a"}]
VALUES += [{"\ud800": "a"}, {"\0": {"command": "cat"}}, {"\ud800": {"command": "cat"}}]


def is_accepted(load, *arguments):
    try:
        plan = load(*arguments)
    except PlanRefused as refusal:
        assert refusal.problems and all(problem.message and problem.way_out for problem in refusal.problems)
        assert plain(refusal.message) == refusal.message
        return False
    assert msgspec.json.decode(msgspec.json.encode(plan), type=Plan) == plan
    assert sorted(label for wave in waves(plan) for label in wave) == sorted({u.label for u in plan.units})
    assert all(labels.is_valid(unit.label) and bool(unit.prompt) != bool(unit.run) for unit in plan.units)
    assert "The plan can run" in as_text(outline(plan))
    return True


@pytest.mark.timeout(900)
def test_damaged_files(repo, full):
    verdicts = set()
    for seed in range(1500 if full else 50):
        chance = random.Random(seed)
        text = chance.choice([SEED_PLAN, SEED_PLAN, json.dumps(yaml.safe_load(SEED_PLAN), indent=1)])
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(["", *SPLICES]) + text[at + chance.choice([0, 0, 1, 9]) :]
        print("seed", seed)
        verdicts.add(is_accepted(plan_from_text, text.encode(), "plan.yaml", repo))
    assert verdicts == {True, False}


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def every_place(plan):
    """Where the plan has a value, and where it could have one."""
    unit = plan["units"][-1]
    unset = [(plan, key) for key in format.PLAN.keys if key not in plan]
    return [*places(plan), *unset, *((unit, key) for key in format.UNIT.keys if key not in unit)]


@pytest.mark.timeout(900)
def test_any_value_under_any_key(repo, full):
    schema = jsonschema.Draft7Validator(json.loads(format.schema_text()))
    clean = json.dumps(yaml.safe_load(SEED_PLAN))
    cases = list(itertools.product(range(len(every_place(json.loads(clean)))), VALUES))
    verdicts = set()
    for place, value in cases if full else random.Random(4).sample(cases, 30):
        data = json.loads(clean)
        holder, key = every_place(data)[place]
        holder[key] = copy.deepcopy(value)
        print(place, ascii(key), ascii(value))
        accepted = is_accepted(plan_from_object, data, repo)
        verdicts.add(accepted)
        # The loader takes an unset key, and a number in quotes, where an editor may object.
        if accepted and holder[key] not in (None, [None]) and "null" not in json.dumps(data):
            schema.validate(data)
    assert verdicts == {True, False}


@pytest.mark.parametrize("alphabet", ["ab/*?{},.", "a/*{},\\$[]()^+|-!\n é"])
def test_any_pattern_is_refused_or_covers_the_example_that_it_is_given(alphabet, full):
    chance = random.Random(3)
    scopes = []
    for _ in range(100_000 if full else 2000):
        with contextlib.suppress(BadPattern):
            scopes.append(Scope(["".join(chance.choices(alphabet, k=chance.randint(0, 10)))]))
    for one, other in itertools.pairwise(scopes):
        assert one.covers(shared_path(one.globs, one.globs)), one.patterns
        if (path := shared_path(one.globs, other.globs)) is not None:
            assert one.covers(path) and other.covers(path), (one.patterns, other.patterns, path)
