"""Candidates from start to landing. How their tests are judged is in checks/test_cross_testing.py."""

import json
import shlex

import pytest

from support.repos import abreast
from support.runs import unit

GATE = 'for check in tests/*.sh; do sh "$check" || exit 1; done'
RIGHT = "echo 'echo $(($1 * 2))' > double.sh"
HARD_CODED = "echo 'echo 4' > double.sh"
RED = "echo false > tests/red.sh"


def tests_that(given, expected):
    return f"echo '[ \"$(sh double.sh {given})\" = {expected} ]' > tests/with-{given}.sh"


tests_that.__test__ = False


def candidates(*scripts, **keys):
    cases = "".join(f"*.{number}) {script};;\n" for number, script in enumerate(scripts, 1))
    script = f"case $ABREAST_UNIT in\n{cases}*) {keys.pop('later', ':')};; esac"
    return unit("double", script, ["double.sh", "tests/**"], best_of=len(scripts), **keys)


@pytest.fixture
def run(project):
    project.commit({"double.sh": "echo 0\n", "tests/old.sh": "true\n"})
    return lambda *units, **keys: project.run(*units, **{"gates": [GATE], **keys})


def test_the_candidate_that_passes_its_rivals_tests_merges_and_another_can_be_picked(project, run):
    ended = run(candidates(f"{HARD_CODED}; {tests_that(2, 4)}", f"{RIGHT}; {tests_that(5, 10)}", RED))
    assert ended.fates == {"double": "done", "double.1": "done", "double.2": "done", "double.3": "gate"}
    assert (ended.code, ended.report["blockers"]) == (0, [])
    assert project.files(ended.branch) == {"double.sh", "tests/old.sh", "tests/with-5.sh"}
    contest = ended.units["double"]["contest"]
    assert (contest["winner"], contest["disputed"]) == (2, False)
    outcomes = {(trial["author"], trial["code"]): trial["outcome"] for trial in contest["trials"]}
    assert outcomes == {(1, 2): "passed", (2, 1): "failed"}
    assert "double.2" not in project.note("double.1.prompt1")

    assert "has not passed its checks" in abreast(project.repo, "pick", "double", "3").stderr
    ended = project.abreast("pick", "double", "1")
    assert (ended.outcome, ended.units["double"]["contest"]["picked"]) == ("ready", 1)
    assert project.files(ended.branch) == {"double.sh", "tests/old.sh", "tests/with-2.sh"}
    assert abreast(project.repo, "land").returncode == 0
    assert "has landed" in abreast(project.repo, "pick", "double", "2").stderr
    abreast(project.repo, "clean")
    left = project.git("branch", "--list", "--format=%(refname:short)", "abreast/*").split()
    assert left == [f"{ended.branch}-double.2", f"{ended.branch}-double.3"]


@pytest.mark.full
def test_a_disagreement_merges_the_best_and_ends_in_review_until_a_person_picks(project, run):
    ended = run(candidates(f"{RIGHT}; {tests_that(3, 6)}", f"echo 'echo 7' > double.sh; {tests_that(3, 7)}"))
    assert (ended.code, ended.outcome, ended.fates["double"]) == (3, "review", "done")
    assert abreast(project.repo, "land").returncode
    shown = abreast(project.repo, "report").stdout
    assert "No candidate passed all" in shown
    assert "failed" in shown
    tip, winner = project.git("rev-parse", ended.branch), ended.units["double"]["contest"]["winner"]
    assert project.abreast("pick", "double", str(winner)).outcome == "ready"
    assert project.git("rev-parse", ended.branch) == tip


@pytest.mark.full
def test_with_no_survivor_the_unit_fails_with_each_reason_and_an_answer_reaches_them(project, run):
    asks = f'grep -q Twice "$NOTES/$ABREAST_UNIT.prompt$TRY" || give_up decision "How often?"; {RIGHT}'
    after = unit("after", "echo a > after", needs=["double"])
    ended = run(candidates(RED, asks), after)
    assert (ended.code, ended.fates["double"], ended.fates["after"]) == (1, "no_candidate", "waiting")
    [blocker] = ended.report["blockers"]
    assert "double.1 (gate), double.2 (blocker)" in blocker["why"]
    assert "How often?" in blocker["details"][1]
    ended = project.abreast("resume", "--answer", "double=Twice")
    assert (ended.outcome, ended.units["double"]["contest"]["winner"]) == ("ready", 2)
    assert "after" in project.files(ended.branch)


@pytest.mark.full
@pytest.mark.parametrize("overlap", ["refuse", "lock"])
def test_candidates_work_at_once_and_each_takes_a_writers_place(project, run, overlap):
    lock = shlex.quote(json.dumps({"path": "double.sh"}))
    both = (
        f'abreast call manta.lock {lock} > "$NOTES/$ABREAST_UNIT.lock" && touch "$NOTES/$ABREAST_UNIT.locked"'
    )
    first = (
        f'{both}; await double.2.lock; test -e "$NOTES/double.3.roles" && touch "$NOTES/too-many"; {RIGHT}'
    )
    second = f"{both}; await double.1.lock; await double.3.roles; {RIGHT}"
    ended = run(candidates(first, second, RIGHT), limits={"writers": 2}, overlap=overlap)
    assert ended.outcome == "ready"
    assert {path.name for path in project.notes.glob("*.locked")} == {"double.1.locked", "double.2.locked"}
    assert not (project.notes / "too-many").exists()


@pytest.mark.full
def test_a_candidate_that_does_nothing_does_not_win_by_its_small_diff(run):
    assert run(candidates(":", RIGHT)).units["double"]["contest"]["winner"] == 2


@pytest.mark.full
@pytest.mark.parametrize("verifiers", [1, 3])
def test_a_pick_keeps_a_revision_and_verifies_what_needs_the_unit_again(project, run, verifiers):
    user = unit("user", "echo u > user", needs=["double"], gates=['[ "$(sh double.sh 9)" = 18 ]'])
    tries = candidates(f"{RIGHT}; {tests_that(5, 10)}", HARD_CODED, later="echo '# revised' >> double.sh")
    run(tries, user, limits={"verifiers": verifiers})
    assert project.abreast("revise", "double", "Add a comment.").outcome == "ready"
    ended = project.abreast("pick", "double", "2")
    assert (ended.fates["double"], ended.fates["user"]) == ("done", "gate")
    assert project.files(ended.branch) == {"double.sh", "tests/old.sh"}
    [kept] = project.git(
        "branch", "--list", "--format=%(refname:short)", "*+kept-*double*", "*double+kept-*"
    ).split()
    assert "# revised" in project.read(kept, "double.sh")


@pytest.mark.full
def test_a_held_candidate_can_be_accepted_and_picked_after_a_rival_has_merged(project, run):
    project.commit({"tests/old.sh": '[ "$(sh double.sh 1)" = 0 ]\n'})
    ended = run(candidates("echo 'echo 0 # same' > double.sh", f"{RIGHT}; echo true > tests/old.sh"))
    assert (ended.outcome, ended.fates["double.2"]) == ("ready", "tests_changed")
    assert project.abreast("resume", "--accept", "double.2").fates["double.2"] == "done"
    ended = project.abreast("pick", "double", "2")
    assert (ended.outcome, project.read(ended.branch, "tests/old.sh")) == ("ready", "true")


@pytest.mark.full
def test_the_reviewer_breaks_a_tie_and_the_winner_is_not_reviewed_twice(project, run):
    nit = {"subject": "a nit", "verdict": "yes", "severity": "low"}
    result = shlex.quote(json.dumps({"status": "done", "summary": "Read it", "findings": [nit]}))
    critic = project.agent("critic", f'[ "$ABREAST_UNIT" = double.1 ] && say {result}')
    tries = candidates(RIGHT, f"{RIGHT}; echo '# longer' >> double.sh")
    ended = run(tries, review={"agent": "critic"}, agents={"critic": critic})
    assert (ended.outcome, ended.units["double"]["contest"]["winner"]) == ("ready", 2)
    assert [project.roles(label) for label in ("double", "double.2")] == [[], ["work", "review"]]


@pytest.mark.full
def test_stopping_the_unit_stops_its_candidates_and_a_retry_goes_on_with_them(project):
    project.commit({"double.sh": "echo 0\n", "tests/old.sh": "true\n"})
    slow = f'[ $TRY = 1 ] && {{ {RIGHT}; touch "$NOTES/$ABREAST_UNIT.wrote"; await never; }}'
    runner = project.start("run", project.plan(candidates(slow, slow), gates=[GATE]))
    for number in (1, 2):
        project.await_note(f"double.{number}.roles")
    abreast(project.repo, "stop", "--unit", "double")
    ended = project.finish(runner)
    assert set(ended.fates.values()) == {"stopped"}
    assert [blocker["unit"] for blocker in ended.report["blockers"]] == ["double"]
    assert project.abreast("resume", "--retry", "double").fates["double"] == "done"
