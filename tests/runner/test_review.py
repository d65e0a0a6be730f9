"""A reviewer reads green work. Shell scripts play the agents and the reviewer."""

import json
import shlex

import pytest

from abreast.agents.result import Blocker, Finding, Outcome, Result
from abreast.runner.engine import reviewer
from abreast.runner.state.records import Changeset, UnitRecord
from support.runs import unit

GATE = "! grep -rq red --include='*.txt' ."


def says(*findings):
    return f"say {shlex.quote(json.dumps({'status': 'done', 'summary': 'Read it', 'findings': findings}))}"


def found(severity, subject="the answer is hard-coded", **more):
    return {"subject": subject, "verdict": "yes", "severity": severity, "detail": "Compute  it.", **more}


def plan(project, critic, *units, **keys):
    keys = {"gates": [GATE], "limits": {"fixes": 1}, "review": {"agent": "critic"}, **keys}
    return project.plan(*units, agents={"critic": project.agent("critic", critic)}, **keys)


def run(project, critic, *units, **keys):
    return project.abreast("run", plan(project, critic, *units, **keys))


def test_a_severe_finding_is_fixed_and_reviewed_again_and_a_lesser_one_is_reported(project):
    critic = (
        f"grep -q 42 a.txt && {says(found('high', path='a.txt', line=1))}; {says(found('Low', 'a name'))}"
    )
    worker = 'if [ "$ABREAST_ROLE" = fix ]; then echo computed > a.txt; else echo 42 > a.txt; fi'
    (project.root / "rules.md").write_text("No magic numbers.")
    ended = run(project, critic, unit("a", worker, "a.txt"), review={"agent": "critic", "rules": "rules.md"})

    assert (ended.outcome, project.roles("a")) == ("ready", ["work", "review", "fix", "review"])
    assert project.read(ended.branch, "a.txt") == "computed"
    for shown in ("The task of a.", "+42", GATE, "No magic numbers."):
        assert shown in project.note("a.prompt2")
    assert "high: the answer is hard-coded (a.txt:1)\n  Compute  it." in project.note("a.prompt3")
    assert "the answer is hard-coded" in project.note("a.prompt4")
    [finding] = ended.units["a"]["review"]["findings"]
    assert (finding["subject"], finding["severity"]) == ("a name", "low")


def test_work_that_is_rejected_twice_merges_only_once_a_person_accepts_it(project):
    ended = run(project, says(found("critical")), unit("a", "echo $TRY > a.txt", "a.txt"))
    assert (ended.code, ended.fates, project.files(ended.branch)) == (1, {"a": "rejected"}, set())
    assert "abreast resume --accept a" in ended.report["blockers"][0]["commands"]
    assert project.abreast("resume").fates == {"a": "rejected"}

    ended = project.abreast("resume", "--accept", "a")
    assert (ended.outcome, project.files(ended.branch)) == ("ready", {"a.txt"})
    assert project.roles("a") == ["work", "review", "fix", "review"]
    assert ended.units["a"]["look_at"] == ["Accepted by you despite rejected."]


@pytest.mark.full
def test_red_work_gets_no_reviewer_and_what_a_reviewer_writes_is_thrown_away(project):
    units = unit("a", "echo red > a.txt", "a.txt"), unit("b", "echo fine > b.txt", "b.txt")
    ended = run(project, f"echo mine > b.txt; {says()}", *units, limits={"fixes": 0})
    assert (ended.fates, project.roles("a")) == ({"a": "gate", "b": "done"}, ["work"])
    assert project.read(ended.branch, "b.txt") == "fine"


def with_a_sibling_merged_during_the_review(project, **keys):
    sibling = unit("b", "await a.prompt2; echo b > b.txt", "b.txt", review=False)
    path = plan(project, f"await go; {says()}", unit("a", "echo a > a.txt", "a.txt"), sibling, **keys)
    runner = project.start("run", path)
    project.await_note("a.prompt2")
    project.reach(a="running", b="done")
    (project.notes / "go").touch()
    return project.finish(runner)


@pytest.mark.full
@pytest.mark.parametrize("verifiers", [1, 3])
def test_others_merge_while_a_reviewer_reads(project, verifiers):
    ended = with_a_sibling_merged_during_the_review(project, limits={"verifiers": verifiers})
    assert (ended.outcome, project.files(ended.branch)) == ("ready", {"a.txt", "b.txt"})


@pytest.mark.full
def test_approved_work_is_verified_again_with_what_merged_meanwhile(project):
    gates = ["! test -e a.txt -a -e b.txt"]
    ended = with_a_sibling_merged_during_the_review(project, gates=gates, limits={"fixes": 0})
    assert ended.fates == {"a": "clash", "b": "done"}


@pytest.mark.full
def test_a_reviewer_that_crashes_holds_the_unit_and_a_retry_starts_only_another_reviewer(project):
    ended = run(project, f"[ $TRY = 2 ] && exit 3; {says()}", unit("a", "echo a > a.txt", "a.txt"))
    assert (ended.fates, project.files(ended.branch)) == ({"a": "unreviewed"}, set())
    assert project.abreast("resume", "--retry", "a").outcome == "ready"
    assert project.roles("a") == ["work", "review", "review"]


@pytest.mark.full
def test_the_reviewers_word_on_changed_tests_informs_the_person_but_merges_nothing(project):
    project.commit({"value": "1", "tests/check.sh": "grep -q 1 value\n"})
    word = {
        "subject": "test changes were called for",
        "verdict": "yes",
        "detail": "The task names the new value.",
    }
    worker = "echo 2 > value; echo 'grep -q 2 value' > tests/check.sh"
    ended = run(project, says(word), unit("a", worker, "**"), gates=["sh tests/check.sh"])
    assert ended.fates == {"a": "tests_changed"}
    assert "tests/check.sh" in project.note("a.prompt2").partition("existing tests")[2]
    assert "the task called for its changes to tests" in ended.report["blockers"][0]["details"][-1]
    assert project.abreast("resume", "--accept", "a").outcome == "ready"
    assert project.roles("a") == ["work", "review"]


@pytest.mark.full
def test_a_review_that_a_kill_cut_short_is_made_again_and_a_hand_edit_gets_its_own(project):
    critic = f"[ $TRY = 2 ] && await never; grep -q hand a.txt && {says()}; {says(found('high'))}"
    runner = project.start(
        "run", plan(project, critic, unit("a", "echo a > a.txt", "a.txt"), limits={"fixes": 0})
    )
    project.await_note("a.prompt2")
    runner.kill()
    runner.wait()
    ended = project.abreast("resume")
    assert ended.fates == {"a": "rejected"}
    (project.root / ended.units["a"]["worktree"] / "a.txt").write_text("hand\n")
    ended = project.abreast("resume")
    assert (project.read(ended.branch, "a.txt"), project.roles("a")) == ("hand", ["work", *["review"] * 3])


@pytest.mark.full
def test_a_drop_does_not_have_approved_work_reviewed_again(project):
    units = [unit(label, f"echo $TRY > {label}.txt", f"{label}.txt") for label in "ab"]
    run(project, says(), *units)
    assert project.abreast("revise", "b", "Again.").outcome == "ready"
    ended = project.abreast("drop", "a")
    assert (project.files(ended.branch), project.roles("b")) == (
        {"b.txt"},
        ["work", "review", "fix", "review"],
    )


@pytest.mark.parametrize(
    "outcome",
    [
        Outcome(failure="agent_error", detail="it exited with 3"),
        Outcome(failure="timeout"),
        Outcome(failure="agent_error", ended_in_prose=True),
        Outcome(Result("blocked", "No", blocker=Blocker("access", "I can't read it"))),
        Outcome(Result("done", "Fine", findings=(Finding("a hole", "yes", severity="showstopper"),))),
        Outcome(Result("done", "Fine", findings=(Finding("a hole", "yes"),))),
    ],
)
def test_nonsense_is_no_approval(outcome):
    record = UnitRecord(label="a", changeset=Changeset(work="abc"))
    assert reviewer.read(outcome, record, "critic", "log").reason == "unreviewed"


def test_a_severe_finding_is_kept_among_many():
    findings = [Finding(f"nit {number}", "yes", severity="low") for number in range(500)]
    result = Result("done", "Read it", findings=(*findings, Finding("a hole", "yes", severity=" HIGH")))
    review = reviewer.read(Outcome(result), UnitRecord(label="a"), "critic", "log")
    assert [finding.subject for finding in review.severe] == ["a hole"]
