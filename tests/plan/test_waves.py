"""Which units overlap, and the order in which they run."""

import itertools
import random
import re
import tracemalloc

import pytest

from abreast.globs.overlap import shared_path
from abreast.globs.scope import Scope
from abreast.plan.from_tasks import plan_from_prompts
from abreast.plan.load import PlanRefused, plan_from_object
from abreast.plan.model import Base, Limits, Plan, Unit
from abreast.plan.scopes import overlaps
from abreast.plan.waves import needless_wait, waves
from support.repos import make_repo


def planned(repo, *units, **settings):
    named = [{"label": label, "run": "ls", **unit} for label, unit in zip("abcdefgh", units, strict=False)]
    return plan_from_object({"units": named, "limits": {"units": 8}, **settings}, repo)


@pytest.mark.parametrize(
    ("one", "other", "says"),
    [
        ("src", "src/new/**", "`src/new/x`.*\n.*Narrow `writes`, add `needs`.*`overlap`"),
        ("**/*.py", "lib", "`lib/x.py`"),
        ("**/*.py", "conf.old", "`conf.old/x.py`"),
        ("**/*.py", "sites.d", "`sites.d/x.py`"),
        ("new.js", "new.js/a", "`new.js/a`"),
        ("Makefile", "Makefile/a", "`Makefile/a`"),
        ("./README.md", "README.md", "`README.md`"),
        ("**/Cargo.toml", "*", "registration file.*scaffold unit"),
        ("package-lock.json", "*.json", "lock file.*`regenerate`"),
    ],
)
def test_an_overlap_is_refused_with_a_path_and_the_way_out(repo, one, other, says):
    with pytest.raises(PlanRefused, match=says):
        planned(repo, {"writes": one}, {"writes": other})


@pytest.mark.parametrize("file", ["Makefile", "README.md", "docs/*/index.md"])
def test_nothing_lies_below_a_file(repo, file):
    plan = planned(repo, {"writes": file}, {"writes": "**/*.py"}, overlap="serialize")
    assert waves(plan) == [["a", "b"]]


def test_a_plan_runs_in_waves_and_stops_unless_it_says_otherwise_but_prompts_roll_on(repo):
    plans = [
        planned(repo, {}),
        planned(repo, {}, schedule="rolling"),
        planned(repo, {}, keep_going=True),
        plan_from_prompts(["Go"], agent_command="cat", folder=repo),
    ]
    expected = [("waves", False), ("rolling", False), ("waves", True), ("rolling", True)]
    assert [(plan.schedule, plan.keep_going) for plan in plans] == expected
    with pytest.raises(PlanRefused, match="rolling"):
        planned(repo, {}, schedule="roling")


@pytest.mark.parametrize(
    ("units", "settings", "wait"),
    [
        ([{}, {}], {}, None),
        ([{}, {"needs": "a"}, {"needs": "a"}, {"needs": ["b", "c"]}], {}, None),
        ([{}, {}, {"needs": "a"}], {}, ("c", "b")),
        ([{"writes": name} for name in "abc"], {"limits": {"writers": 2}}, ("c", "a")),
        ([{"writes": name} for name in "abc"], {"limits": {"writers": 1}}, None),
        ([{"writes": "a"}, {}, {"writes": "c"}], {"limits": {"writers": 1}}, ("c", "b")),
        ([{"writes": "src"}] * 4, {"overlap": "serialize"}, None),
        ([{"writes": "src"}] * 4, {"overlap": "merge"}, ("d", "a")),
    ],
)
def test_a_wait_that_rolling_would_save(repo, units, settings, wait):
    plan = planned(repo, *units, **settings)
    assert needless_wait(plan, waves(plan)) == wait


def test_units_may_overlap_if_one_needs_the_other_even_through_a_third(repo):
    plan = planned(repo, {"writes": "src", "needs": "b"}, {"needs": "c"}, {"writes": "src"})
    assert waves(plan) == [["c"], ["b"], ["a"]]
    assert overlaps(plan) == {"a": {"c"}, "b": set(), "c": {"a"}}


def test_a_regenerated_file_and_another_repository_are_no_overlap(repo):
    make_repo(repo.parent / "other")
    units = [
        {"writes": ["uv.lock", "a"]},
        {"writes": ["./uv.lock", "b"]},
        {"writes": "**", "repo": "../other"},
    ]
    assert waves(planned(repo, *units, regenerate={"uv.lock": "uv lock"})) == [["a", "b", "c"]]


def test_each_overlapping_pair_is_listed(repo):
    with pytest.raises(PlanRefused, match="3 problems"):
        planned(repo, {"writes": "src"}, {"writes": "src"}, {"writes": "**"}, {})


@pytest.mark.parametrize(
    ("overlap", "expected"),
    [("serialize", ["ac", "b", "d"]), ("merge", ["abc", "d"]), ("lock", ["abc", "d"])],
)
def test_what_each_overlap_setting_does(repo, overlap, expected):
    scopes = [["x"], ["x", "y"], ["z"], ["y"]]
    plan = planned(repo, *({"writes": scope} for scope in scopes), overlap=overlap)
    assert ["".join(wave) for wave in waves(plan)] == expected


def test_readers_do_not_count_against_writers(repo):
    plan = planned(repo, *({"writes": name} for name in "1234"), {}, {"needs": "a"})
    assert waves(plan) == [["a", "b", "c", "e"], ["d", "f"]]


def serialized(units, writers):
    bases = (Base("/repo", "0" * 40, "main"),)
    return Plan(bases=bases, units=tuple(units), overlap="serialize", limits=Limits(writers=writers))


def test_random_plans_keep_every_rule_and_waste_no_place(full):
    chance = random.Random(2)
    patterns = ["a", "a/b", "a/c", "b/*", "*/b", "c", "d", "e/**/*.x", "e/**/*.y", "**/f"]
    for _ in range(5000 if full else 100):
        units = []
        for number in range(chance.randint(1, 10)):
            needs = tuple(unit.label for unit in units if chance.random() < 0.15)
            writes = tuple(chance.sample(patterns, chance.randint(0, 2)))
            units.append(Unit(label=str(number), repo="/repo", writes=writes, needs=needs))
        chance.shuffle(units)
        plan = serialized(units, chance.randint(1, 4))
        found = waves(plan)
        assert sorted(itertools.chain(*found)) == sorted(unit.label for unit in units)
        at = {label: index for index, wave in enumerate(found) for label in wave}
        writers = [sum(bool(u.writes) for u in units if u.label in wave) for wave in found]
        assert max(writers) <= plan.limits.writers
        for unit in units:
            mine = Scope(unit.writes).globs
            rivals = [u.label for u in units if u is not unit and shared_path(mine, Scope(u.writes).globs)]
            assert overlaps(plan)[unit.label] == set(rivals)
            here = at[unit.label]
            assert all(at[need] < here for need in unit.needs)
            assert all(at[rival] != here for rival in rivals)
            earliest = max((at[label] + 1 for label in (*unit.needs, *rivals) if at[label] < here), default=0)
            assert all(unit.writes and writers[i] == plan.limits.writers for i in range(earliest, here))


@pytest.mark.parametrize(("shared", "expected"), [((), 334), (("Cargo.toml",), 1000)])
def test_a_thousand_units(shared, expected):
    units = [Unit(label=str(n), repo="/repo", writes=(f"src/{n}/**", *shared)) for n in range(1000)]
    assert len(waves(serialized(units, 3))) == expected


def test_random_plans_are_refused_for_exactly_the_pairs_that_no_need_orders(repo, full):
    chance = random.Random(3)
    for _ in range(300 if full else 25):
        units, ancestors = [], {}
        for label in "abcdefgh":
            needs = [other for other in ancestors if chance.random() < 0.4]
            ancestors[label] = set(needs).union(*(ancestors[need] for need in needs))
            units.append({"label": label, "needs": needs, "writes": chance.choice(["x/*", "x/*", "y/*"])})
        expected = {
            frozenset([one["label"], other["label"]])
            for one, other in itertools.combinations(units, 2)
            if one["writes"] == other["writes"] and one["label"] not in ancestors[other["label"]]
        }
        chance.shuffle(units)
        try:
            planned(repo, *units)
            refused = []
        except PlanRefused as refusal:
            refused = re.findall(r"`(.)` and `(.)` may both write", refusal.message)
        assert (set(map(frozenset, refused)), len(refused)) == (expected, len(expected))


def test_units_that_all_overlap_are_not_stored_in_pairs():
    units = [Unit(label=str(n), repo="/repo", writes=(f"src/{n}", "**")) for n in range(1000)]
    tracemalloc.start()
    try:
        assert len(waves(serialized(units, 3))) == 1000
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5_000_000  # A million pairs take 8 MB as bare pointers.


def test_units_that_overlap_already_may_have_any_number_of_wildcards():
    units = [Unit(label=str(n), repo="/repo", writes=("**", f"**/*a{n}*")) for n in range(800)]
    assert len(overlaps(serialized(units, 3))["0"]) == 799
