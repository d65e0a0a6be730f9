import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from abreast.agents.protocol import AgentSettings
from abreast.agents.result import Usage
from abreast.plan.model import Base, Plan, Unit
from abreast.runner.state import runs
from abreast.runner.state.records import (
    Attempt,
    Check,
    Choice,
    Comparison,
    Contest,
    Failure,
    RepoRecord,
    RunRecord,
    RunState,
    UnitRecord,
)
from abreast.store import open_store
from abreast.views.stats import tally
from support.repos import abreast
from support.runs import command, unit

AGENTS = {"x": AgentSettings("x", tiers={"write": "big"}), "y": AgentSettings("y")}


def attempt(kind="first", reason=None, *, cost=1.0, checks=()):
    failure, usage = reason and Failure(reason, ""), Usage(cost_usd=cost)
    return Attempt(
        kind=kind, folder="", started_at=0, ended_at=1000, usage=usage, failure=failure, checks=checks
    )


def work(label, *attempts, merged=False, contest=None, by_hand=False, **keys):
    planned = Unit(**{"label": label, "repo": "/r", "prompt": "p", "agent": "x", "writes": ("a",), **keys})
    commits = ("c",) * merged
    return planned, UnitRecord(
        label=label, attempts=attempts, commits=commits, contest=contest, by_hand=by_hand
    )


def run(*pairs):
    repos = {planned.repo: RepoRecord(repo=planned.repo, branch="b", tip="t") for planned, _ in pairs}
    bases = tuple(Base(repo, "t", "main") for repo in repos)
    plan = Plan(bases=bases, units=tuple(planned for planned, _ in pairs), agents=AGENTS)
    return RunState(plan, RunRecord(id="r", folder="", created_at=0), repos, {r.label: r for _, r in pairs})


def test_work_that_did_not_merge_counts_in_the_cost_of_a_merge():
    first = run(
        work("a", attempt(), merged=True),
        work("b", attempt(reason="scope"), attempt("fix", "tests_changed")),
        work("audit", attempt(cost=10), writes=()),
        work("waiting"),
        work("command", attempt(), prompt=None, run="true", merged=True),
    )
    second = run(
        work("a", attempt(reason="gate"), attempt("fix"), merged=True), work("b", attempt(), model="m")
    )

    big, other = tally([first, second])

    assert (big.agent, big.model, big.units, big.merges, big.first_try_merges) == ("x", "big", 4, 2, 1)
    assert (big.held_test_changes, big.scope_faults) == (1, 1)
    assert (big.cost_usd, big.cost_per_merge_usd, big.time_per_merge_ms) == (15, 2.5, 2500)
    assert (other.model, other.cost_per_merge_usd, other.time_per_merge_ms) == ("m", None, None)


@pytest.mark.parametrize(
    ("attempts", "by_hand", "expected"),
    [
        ([attempt(reason="conflict"), attempt("conflict")], False, 1),
        ([attempt(reason="usage_limit"), attempt("continue"), attempt("lock")], False, 1),
        ([attempt(), attempt("revise", "gate"), attempt("fix")], True, 1),
        ([attempt(reason="tests_changed")], False, 0),
        ([attempt(reason="timeout"), attempt("retry")], False, 0),
        ([attempt(reason="stopped")], True, 0),
    ],
)
def test_only_its_own_faults_cost_an_agent_its_first_try(attempts, by_hand, expected):
    [row] = tally([run(work("a", *attempts, merged=True, by_hand=by_hand))])
    assert row.first_try_merges == expected


@pytest.mark.parametrize(
    ("said", "reason", "is_false"),
    [
        ("12 passed", "gate", True),
        ("test result: ok. 3 passed; 0 failed", "gate", True),
        ("Tests run: 3, Failures: 0, Errors: 0", "gate", True),
        ("", "gate", True),
        ("1 failed, 11 passed", "gate", False),
        ("Tests run: 3, Failures: 0, Errors: 2", "gate", False),
        ("Done in 0.2s", "gate", False),
        (None, "gate", False),
        ("12 passed", "clash", False),
    ],
)
def test_a_false_claim_is_a_pass_that_abreast_did_not_see(said, reason, is_false):
    checks = (Check("lint", True, "fine", "", "good"), Check("test", False, "Done in 1.5s", "", said))
    assert tally([run(work("a", attempt(reason=reason, checks=checks)))])[0].false_claims == is_false


@pytest.mark.parametrize(("picked", "merges"), [(None, [0, 1]), (1, [1, 0])])
def test_a_candidate_counts_for_its_agent_and_its_unit_does_not(picked, merges):
    contest = Contest(Comparison(), Choice(2, ""), picked)
    state = run(
        work("a", attempt(cost=None), merged=True, best_of=("x", "y"), contest=contest),
        work("a.1", attempt(), candidate_of="a"),
        work("a.2", attempt(), candidate_of="a", agent="y"),
    )

    rows = tally([state])

    assert [(row.agent, row.units, row.cost_usd) for row in rows] == [("x", 1, 1), ("y", 1, 1)]
    assert [row.merges for row in rows] == [row.first_try_merges for row in rows] == merges


def test_what_a_winner_needed_after_the_choice_counts_for_its_agent():
    def made_in(folder, *arguments, **keys):
        return replace(attempt(*arguments, **keys), folder=folder)

    first = made_in("a.2/1", cost=None), made_in("a/2", "fix", "scope", cost=3)
    picked = made_in("a.1/1", cost=None), made_in("a/4", "revise", cost=5)
    contest = Contest(Comparison(), Choice(2, ""), 1)
    state = run(
        work("a", *first, *picked, merged=True, best_of=("x", "y"), contest=contest),
        work("a.1", made_in("a.1/1"), candidate_of="a"),
        work("a.2", made_in("a.2/1"), candidate_of="a", agent="y"),
    )

    assert [(row.agent, row.cost_usd, row.scope_faults) for row in tally([state])] == [
        ("x", 6, 0),
        ("y", 4, 1),
    ]


def test_other_repositories_of_a_run_do_not_count():
    state = run(work("a", attempt()), work("b", attempt(), repo="/other", agent="y"))
    assert [row.agent for row in tally([state], "/other")] == ["y"]


def test_the_first_releases_store_counts(tmp_path):
    location = shutil.copy(Path(__file__).parents[1] / "compatibility/stores/0.1.0.db", tmp_path)
    with open_store(str(location)) as store:
        with store.read() as tx:
            ids = [row[0] for row in tx.all("SELECT id FROM runs")]
        states = [runs.load(store, run_id) for run_id in ids]

    found = {row.agent: (row.units, row.first_try_merges, row.false_claims) for row in tally(states)}

    assert found == {"agent-good": (1, 1, 0), "agent-bad": (1, 0, 1), "agent-stuck": (1, 0, 0)}


@pytest.mark.full
def test_the_command_reads_real_runs(project):
    assert "No agent has worked here" in abreast(project.repo, "stats").stderr
    project.commit({"tests/test_old.sh": "test ! -e d"})
    fixed = unit("a", 'if [ "$TRY" = 1 ]; then touch a bad; else rm bad; fi', "**")
    held = unit("d", "touch d; echo true > tests/test_old.sh", "**")
    gates = ["test ! -e bad || ! echo 1 failed", "sh tests/test_old.sh"]
    keys = {"gates": gates, "overlap": "merge", "keep_going": True, "limits": {"fixes": 1}}
    project.run(fixed, unit("b", "touch b"), unit("c", "touch z"), held, command("e", "touch e"), **keys)
    project.abreast("resume", "--accept", "d")

    found = json.loads(abreast(project.repo, "stats", "--json").stdout)

    keys = ("merges", "first_try_merges", "false_claims", "held_test_changes", "scope_faults")
    assert {row["agent"]: [row[key] for key in keys] for row in found["agents"]} == {
        "agent-a": [1, 0, 1, 0, 0],
        "agent-b": [1, 1, 0, 0, 0],
        "agent-c": [0, 0, 0, 0, 2],
        "agent-d": [1, 0, 0, 1, 0],
    }
    lines = abreast(project.repo, "stats").stdout.splitlines()
    assert " ".join(lines[2].split()[:9]) == "agent-b default 1 1 1 0 0 0 -" and lines[-1] == "From 1 run."
