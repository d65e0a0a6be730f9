"""A person's decisions on a run that has ended."""

from pathlib import Path

import pytest

from support.repos import abreast
from support.runs import command, unit


def test_a_blocker_waits_for_an_answer_and_no_done_unit_runs_again(project):
    asks = "grep -q blue \"$NOTES/asks.prompt$TRY\" || give_up decision 'Which colour?'; touch asks"
    project.run(unit("fine", "touch fine"), unit("asks", asks), unit("last", "touch last", needs="asks"))
    assert project.abreast("resume").fates == {"fine": "done", "asks": "blocker", "last": "waiting"}
    ended = project.abreast("resume", "--answer", "asks=Use blue; x=1")
    assert (ended.code, project.files(ended.branch)) == (0, {"fine", "asks", "last"})
    assert (project.roles("fine"), project.roles("asks")) == (["work"], ["work", "work"])


@pytest.mark.full
def test_a_skipped_unit_takes_those_that_need_it_along_and_can_be_taken_up_again(project):
    project.run(
        unit("bad", "touch bad; [ $TRY = 2 ] || exit 1"),
        unit("needy", "touch needy", needs="bad"),
        unit("free", "touch free"),
        limits={"writers": 1},
    )
    ended = project.abreast("resume", "--skip", "bad")
    assert (ended.code, ended.fates) == (0, {"bad": "skipped", "needy": "skipped", "free": "done"})
    assert project.files(ended.units["bad"]["branch"]) == {"bad"}
    assert project.files(project.abreast("resume", "--retry", "bad").branch) == {"bad", "needy", "free"}


def test_the_persons_edits_in_a_worktree_are_taken_up_and_verified(project):
    ended = project.run(unit("one", "echo wrong > one"), gates=["! grep -s wrong one"])
    file = Path(ended.units["one"]["worktree"], "one")
    file.write_text("still wrong")
    assert project.abreast("resume").fates == {"one": "gate"}
    file.write_text("right")
    resumed = project.abreast("resume")
    assert (resumed.code, project.read(resumed.branch, "one"), project.roles("one")) == (0, "right", ["work"])


@pytest.mark.full
def test_a_command_is_retried_from_a_clean_tree(project):
    project.run(command("one", 'echo line >> one; test -e "$NOTES/ready"'))
    (project.notes / "ready").touch()
    assert project.read(project.abreast("resume", "--retry", "one").branch, "one") == "line"


@pytest.mark.full
def test_a_corrected_plan_checks_the_same_work_again(project):
    assert project.run(unit("one", "touch one more"), gates=["true"]).fates == {"one": "scope"}
    ended = project.abreast("resume", "--plan", project.plan(unit("one", "exit 1", "**"), gates=["true"]))
    assert (ended.code, project.files(ended.branch), project.roles("one")) == (0, {"one", "more"}, ["work"])


@pytest.mark.full
def test_a_corrected_gate_needs_no_new_evidence(project):
    assert project.run(unit("one", "touch one"), gates=["tset"]).fates == {"one": "base_red"}
    assert (project.abreast("resume", "--gate", "true").code, project.roles("one")) == (0, ["work"])


def test_a_new_gate_is_run_on_what_has_merged_before_that_can_land(project):
    (project.repo / "typed").touch()
    project.run(unit("bad", "touch bad"))
    ended = project.abreast("resume", "--gate", "test ! -e bad")
    assert "Uncommitted" in ended.warnings and "nothing will be verified" not in ended.warnings
    assert (ended.outcome, ended.report["results"][0]["verified"]) == ("blocked", False)
    assert project.abreast("land", "--partial").code == 1
    assert project.files("main") == set()


@pytest.mark.full
def test_decisions_that_make_no_sense_are_refused_and_change_nothing(project):
    before = project.run(unit("fine", "touch fine"), command("bad", "touch bad"), gates=["test ! -e bad"])
    refusals = {
        ("--retry", "nobody"): "fine, bad",
        ("--retry", "fine"): "abreast revise",
        ("--accept", "bad"): "never merges",
        ("--skip", "bad", "--retry", "bad"): "two decisions",
        ("--answer", "bad"): "LABEL=TEXT",
        ("--plan", project.plan(command("other", "true"))): "--skip",
    }
    for options, words in refusals.items():
        done = abreast(project.repo, "resume", *options)
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert project.abreast("status").report == before.report


def test_a_revision_builds_on_the_result_under_the_same_checks(project):
    script = "case $TRY in 1) echo 1 > one;; 2) cat two >> one;; *) echo 3 >> two;; esac"
    project.run(unit("one", script, proves=["test -e one"]), unit("two", "echo 2 > two"))
    ended = project.abreast("revise", "one", "Add what two has")
    assert (ended.code, project.read(ended.branch, "one")) == (0, "1\n2")
    assert "Add what two has" in project.note("one.prompt2")
    again = project.abreast("revise", "one", "Now stray")
    assert (again.fates["one"], again.report["results"]) == ("scope", ended.report["results"])
    assert project.abreast("resume", "--skip", "one").code == 0


def test_clean_saves_worktrees_and_deletes_only_what_has_landed(project):
    project.commit({".gitignore": "*.out\n"})
    ended = project.run(
        unit("good", "touch good"), unit("bad", "touch bad x.out; [ $TRY = 2 ] || exit 1"), gates=["true"]
    )
    Path(ended.units["bad"]["worktree"], "bad").write_text("typed later")
    assert abreast(project.repo, "clean").returncode == 0
    assert project.worktrees() == [] and len(project.git("worktree", "list").splitlines()) == 1
    assert project.read(ended.units["bad"]["branch"], "bad") == "typed later"
    assert project.files(ended.units["good"]["branch"]) == {".gitignore", "good"}
    assert list(project.repo.glob(".git/abreast/runs/*/kept/bad/x.out"))

    project.abreast("land", "--partial")
    abreast(project.repo, "clean")
    assert project.git("branch", "--format=%(refname:short)").split() == [
        ended.units["bad"]["branch"],
        "main",
    ]
    resumed = project.abreast("resume", "--retry", "bad")
    assert (resumed.code, project.read(resumed.branch, "bad"), resumed.warnings.count("moved")) == (
        0,
        "typed later",
        0,
    )


@pytest.mark.full
def test_edits_that_clean_has_saved_are_checked_from_the_start(project):
    ended = project.run(command("one", "echo bad > one"), gates=["! grep -s bad one"])
    worktree = Path(ended.units["one"]["worktree"])
    (worktree / "one").write_text("good")
    (worktree / "outside").touch()
    abreast(project.repo, "clean")
    assert project.abreast("resume").fates == {"one": "scope"}


@pytest.mark.full
def test_an_edit_to_work_that_waits_in_the_queue_is_checked_from_the_start(project):
    gate = '[ ! -e one ] || [ -e "$NOTES/in" ] || { echo in > "$NOTES/in"; sleep 600; }'
    runner = project.start("run", project.plan(command("one", "touch one"), gates=[gate]))
    project.await_note("in")
    project.abreast("stop")
    Path(project.finish(runner).units["one"]["worktree"], "outside").touch()
    abreast(project.repo, "clean")
    assert project.abreast("resume").fates == {"one": "scope"}


@pytest.mark.full
def test_an_editors_swap_file_answers_no_blocker(project):
    ended = project.run(unit("one", "touch half; give_up decision Which", "**"))
    Path(ended.units["one"]["worktree"], ".half.swp").touch()
    assert project.abreast("resume").fates == {"one": "blocker"}


@pytest.mark.full
def test_setup_never_runs_twice_in_one_worktree(project):
    project.run(command("one", 'touch one; test -e "$NOTES/ready"'), setup=["mkdir made"])
    (project.notes / "ready").touch()
    assert project.abreast("resume", "--retry", "one").code == 0


@pytest.mark.full
def test_a_landed_unit_can_be_revised_after_git_has_pruned_its_branch(project):
    project.run(unit("one", "[ $TRY = 3 ] || echo $TRY > one"), gates=["true"], options=["--land"])
    abreast(project.repo, "clean")
    project.git("gc", "-q", "--prune=now")
    assert project.read(project.abreast("revise", "one", "More").branch, "one") == "2"
    assert project.abreast("revise", "one", "And more").outcome == "review"


@pytest.mark.full
def test_text_that_is_not_utf8_is_refused_before_anything_changes(project):
    project.run(unit("one", "touch one"))
    assert "UTF-8" in project.abreast("revise", "one", "caf\udce9").report["error"]
    assert project.abreast("status").outcome == "ready"
