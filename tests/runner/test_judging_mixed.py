"""Reviewers, candidates, hidden gates and several verifiers, mixed with each other and with the rest."""

import json
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from abreast import flock
from abreast.runner.commands import steer
from abreast.runner.state import runs
from abreast.runner.state.events import Halted
from support.repos import abreast, wait_until
from support.runs import Project, command, unit

pytestmark = pytest.mark.full
GATE = "! grep -rq red --include='*.txt' ."


def says(*findings, **more):
    result = {"status": "done", "summary": "Read it", "findings": findings, **more}
    return f"say {shlex.quote(json.dumps(result))}"


APPROVES = says()
REJECTS = says({"subject": "it is faked", "verdict": "problem", "severity": "critical"})
CRITIC = {"agent": "critic"}
KILLS = 4


def plan(project, critic, *units, **keys):
    agents = {"critic": project.agent("critic", critic)}
    return project.plan(*units, **{"gates": [GATE], "agents": agents, **keys})


def run(project, critic, *units, **keys):
    return project.abreast("run", plan(project, critic, *units, **keys))


def branch(project, label, files, on="main", **keys):
    project.git("checkout", "-q", "-b", label, on)
    project.commit(files)
    project.git("checkout", "-q", "main")
    return {"label": label, "branch": label, **keys}


@pytest.mark.parametrize("verifiers", [1, 3])
def test_a_branch_on_top_does_not_carry_rejected_work_past_its_reviewer(project, verifiers):
    below = branch(project, "below", {"a.txt": "faked"}, review=CRITIC)
    above = branch(project, "above", {"b.txt": "fine"}, on="below")
    critic = f"grep -q faked a.txt && {REJECTS}; {APPROVES}"
    ended = run(project, critic, below, above, limits={"verifiers": verifiers})
    assert (ended.fates, project.files(ended.branch)) == ({"below": "rejected", "above": "rejected"}, set())


@pytest.mark.parametrize("verifiers", [1, 3])
def test_a_branch_is_not_blamed_for_lacking_one_before_it_that_is_in_review(project, verifiers):
    first = branch(project, "first", {"a.txt": "a"}, review=CRITIC)
    second = branch(project, "second", {"b.txt": "b"}, gates=["test -e a.txt"])
    third = branch(project, "third", {"c.txt": "c"})
    critic = f'cd "$NOTES/../project"; await_merge c.txt; {APPROVES}'
    ended = run(project, critic, first, second, third, limits={"verifiers": verifiers})
    assert ended.fates == dict.fromkeys(["first", "second", "third"], "done")


@pytest.mark.parametrize("kind", ["commands", "branches", "beside an agent"])
def test_each_reviewer_gets_a_share_of_the_budget(project, kind):
    units = {
        "commands": lambda: [command(x, f"touch {x}", review=CRITIC) for x in "ab"],
        "branches": lambda: [branch(project, x, {x: x}, review=CRITIC) for x in "ab"],
        "beside an agent": lambda: [
            command("a", "touch a", review=CRITIC),
            unit("b", "await a.prompt1; touch b", timeout="60s"),
        ],
    }[kind]()
    critic = f'echo $ABREAST_BUDGET_USD >> "$NOTES/shares"; {APPROVES}'
    ended = run(project, critic, *units, limits={"usd": 4})
    assert ended.fates == {"a": "done", "b": "done"}
    assert set(project.note("shares").split()) == {"2.0000"}


def candidates(*scripts, label="double", writes=("double.sh", "tests/**"), later=":", **keys):
    cases = "".join(f"*.{number}) {script};;\n" for number, script in enumerate(scripts, 1))
    return unit(
        label, f"case $ABREAST_UNIT in\n{cases}*) {later};; esac", list(writes), best_of=len(scripts), **keys
    )


SUITE = 'for check in tests/*.sh; do sh "$check" || exit 1; done'
RIGHT = "echo 'echo $(($1 * 2))' > double.sh; echo 'true' >> double.sh"
HARD_CODED = "echo 'echo 4' > double.sh"


def checks(given, expected, program="double.sh"):
    return f"echo '[ \"$(sh {program} {given})\" = {expected} ]' > tests/with-{given}.sh"


def test_candidates_are_compared_with_their_regenerated_files(project):
    project.commit({"double.sh": "echo 0\n", "built.sh": "echo 0\n", "tests/old.sh": "true\n"})
    tries = candidates(f"{HARD_CODED}; {checks(2, 4, 'built.sh')}", f"{RIGHT}; {checks(5, 10, 'built.sh')}")
    ended = project.run(tries, gates=[SUITE], regenerate={"built.sh": "cp double.sh built.sh"})
    assert (ended.outcome, ended.units["double"]["contest"]["winner"]) == ("ready", 2), ended.units["double"]


def test_a_corrected_plan_keeps_the_winners_agent(project):
    project.commit({"double.sh": "echo 0\n", "tests/old.sh": "true\n"})
    evidence = f"EVIDENCE={shlex.quote(json.dumps([{'command': SUITE, 'last_line': 'ok'}]))}"
    agents = {"x": project.agent("x", ":"), "y": project.agent("y", f"{evidence}; {RIGHT}")}
    tries = {"label": "double", "prompt": "Do it.", "writes": "double.sh", "best_of": ["x", "y"]}
    path = project.plan(tries, agents=agents, gates=[SUITE])
    assert project.abreast("run", path).units["double"]["agent"] == "y"
    assert project.abreast("resume", "--plan", path).units["double"]["agent"] == "y"


@pytest.mark.parametrize(
    "answer",
    [
        {"findings": ["critical: it is faked"]},
        {"findings": [{"title": "faked", "severity": "critical"}]},
        {"issues": [{"subject": "faked", "verdict": "problem", "severity": "critical"}]},
        {"approved": False},
        {"blocker": {"kind": "technical", "claim": "I could not read it"}},
    ],
)
def test_an_answer_of_the_wrong_shape_is_no_approval(project, answer):
    critic = f"say {shlex.quote(json.dumps({'status': 'done', 'summary': 'Read it', **answer}))}"
    ended = run(project, critic, command("a", "touch a", review=CRITIC))
    assert ended.fates["a"] == "unreviewed"


def test_a_unit_that_is_opened_does_not_wait_for_its_reviewer(project):
    runner = project.start("run", plan(project, "await never", unit("a", "touch a", review=CRITIC)))
    project.await_note("a.prompt2")
    opened = runs.opened(None, str(project.repo))
    with opened as (store, run_id), steer.sending(store, run_id, lambda _: Halted("a", "open")):
        pass
    assert project.finish(runner).units["a"]["why"] == "taken over by you"


def test_work_for_a_reviewer_is_not_blamed_for_what_a_drop_has_yet_to_merge_again(project):
    # The gate is slow on the work that merges again, so a verdict on `last` alone would come first.
    gate = "if [ -e base -a ! -e gone -a ! -e last ]; then sleep 2; fi; [ ! -e last -o -e base ]"
    early = command("gone", "touch gone"), command("base", "touch base")
    last = unit("last", "await_merge gone; await_merge base; touch last", review=CRITIC)
    critic = f"[ $TRY = 2 ] && await never; {APPROVES}"
    runner = project.start("run", plan(project, critic, *early, last, gates=[gate], limits={"verifiers": 3}))
    project.await_note("last.prompt2")
    abreast(project.repo, "stop")
    project.finish(runner)
    assert project.abreast("drop", "gone").fates == {"gone": "dropped", "base": "done", "last": "done"}


def test_picking_the_winner_of_a_dropped_unit_brings_it_back(project):
    project.commit({"double.sh": "echo 0\n", "tests/old.sh": "true\n"})
    project.run(candidates(RIGHT, ":"), gates=[SUITE])
    assert project.abreast("drop", "double").fates["double"] == "dropped"
    ended = project.abreast("pick", "double", "1")
    assert ended.fates["double"] == "done" and "* 2" in project.read(ended.branch, "double.sh")


def test_a_reviewer_is_not_added_to_work_that_is_being_verified(project):
    gate = '[ ! -e a ] || { echo yes > "$NOTES/gate"; until [ -e "$NOTES/go" ]; do sleep 0.05; done; }'
    keys = {"gates": [gate], "limits": {"verifiers": 2}}
    runner = project.start("run", plan(project, REJECTS, command("a", "touch a"), **keys))
    project.await_note("gate")
    reviewed = plan(project, REJECTS, command("a", "touch a", review=CRITIC), **keys)
    assert "abreast stop" in abreast(project.repo, "resume", "--plan", reviewed).stderr
    abreast(project.repo, "stop")
    project.finish(runner)
    (project.notes / "go").touch()
    assert project.abreast("resume", "--plan", reviewed).fates == {"a": "rejected"}


def test_a_reviewer_sees_the_commits_that_a_branch_shares_with_another(project):
    branch(project, "shared", {"a.txt": "faked"})
    units = [branch(project, x, {x: x}, on="shared", review=CRITIC) for x in ("one", "two")]
    critic = f'grep -q +faked "$NOTES/$ABREAST_UNIT.prompt1" && {REJECTS}; {APPROVES}'
    assert run(project, critic, *units).fates == {"one": "rejected", "two": "rejected"}


def test_no_agent_is_sent_to_a_candidate_that_is_open(project):
    project.run(candidates("give_up decision Which?", "give_up decision Which?"))
    with runs.opened(None, str(project.repo)) as (store, run_id):
        lock = runs.open_lock(runs.record(store, run_id), "double.1")
    with flock.held(lock):
        assert "double.1 is open" in abreast(project.repo, "resume", "--retry", "double").stderr
    assert project.roles("double.1") == ["work"]


def test_a_pick_says_that_it_leaves_later_commits_behind(project):
    theirs = project.run(candidates(HARD_CODED, RIGHT), gates=["true"]).units["double.2"]["branch"]
    project.git("checkout", "-q", theirs)
    project.commit({"double.sh": "echo mine\n"})
    project.git("checkout", "-q", "main")
    ended = project.abreast("pick", "double", "2")
    assert "* 2" in project.read(ended.branch, "double.sh") and f"{theirs} has changed" in ended.warnings
    assert project.read(theirs, "double.sh") == "echo mine"


def test_an_error_about_a_hidden_folder_reaches_no_pull_request(project):
    (project.root / "quokka").mkdir()
    (project.root / "quokka/test").touch()
    gates = [{"run": "true", "hidden": "quokka"}]
    ended = project.run(command("a", f"rm -r {project.root}/quok*; touch a", gates=gates), sandbox="off")
    assert "quokka" in ended.report["blockers"][0]["why"]
    shown = abreast(project.repo, "report", "--format", "markdown").stdout
    assert "machine" in shown and "quokka" not in shown


def dying(project, boundary, *arguments):
    argv = [
        sys.executable,
        Path(__file__).with_name("dying_runner.py"),
        project.root / "boundaries",
        boundary,
    ]
    return subprocess.run([*argv, *arguments], cwd=project.repo, capture_output=True).returncode


@pytest.mark.timeout(900)
@pytest.mark.parametrize("verifiers", [1, 2])
def test_killed_while_it_reviews_chooses_or_picks_it_keeps_both_promises(tmp_path, monkeypatch, verifiers):
    def go_through(name, in_run, in_pick):
        project = Project(tmp_path / name)
        monkeypatch.setenv("NOTES", str(project.notes))
        project.commit({"double.sh": "echo 0\n", "tests/old.sh": "true\n"})
        tries = candidates(HARD_CODED, f"{RIGHT}; {checks(5, 10)}", review=CRITIC)
        units = tries, command("faked", "touch faked", review=CRITIC), command("plain", "touch plain")
        critic, limits = f"[ $ABREAST_UNIT = faked ] && {REJECTS}; {APPROVES}", {"verifiers": verifiers}
        steps = [
            ("run", plan(project, critic, *units, gates=[SUITE], limits=limits, keep_going=True)),
            ("pick", "double", "1"),
        ]
        seen = []
        for step, boundary, code in zip(steps, (in_run, in_pick), ("* 2", "echo 4"), strict=True):
            dying(project, boundary, *step)
            seen.append((project.root / "boundaries").read_text().splitlines())
            (project.root / "boundaries").unlink()
            wait_until(lambda: not project.processes(), seconds=20)
            ended = project.abreast(*step) if step[0] == "pick" else project.abreast("resume")
            assert [label for label, fate in ended.fates.items() if fate != "done"] == ["faked"], boundary
            assert code in project.read(ended.branch, "double.sh"), boundary
            assert "plain" in project.files(ended.branch) and "moved" not in ended.warnings
        for commit in project.git("reflog", "--format=%H", ended.branch).split():
            assert "faked" not in project.files(commit)
        assert "* 2" in project.read(f"{ended.branch}-double.2", "double.sh")
        return seen

    in_run, in_pick = go_through("undisturbed", "never", "never")
    late = [name for name in in_run if re.search("review|choose|conclude|_move_branch|^double ", name)]
    moments = random.Random(verifiers)
    pairs = zip(moments.sample(sorted(late), KILLS), moments.sample(sorted(in_pick), KILLS), strict=True)
    for number, boundaries in enumerate(pairs):
        go_through(str(number), *boundaries)
