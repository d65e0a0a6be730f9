"""Saving, together with `revise`, `--skip`, `--retry`, `clean` and edits by hand."""

from pathlib import Path

import pytest

from support.repos import abreast
from support.runs import command, unit

pytestmark = pytest.mark.full


def is_kept_after_landing(project, word):
    assert project.abreast("land").code == 0
    assert abreast(project.repo, "clean").returncode == 0
    return f"+{word}" in project.git("log", "--all", "--patch", "-m", "--format=")


def test_your_commit_on_a_done_units_branch_outlives_a_revision(project):
    ended = project.run(unit("one", "echo $TRY > one", "**"), gates=["true"])
    project.git("switch", "-q", ended.units["one"]["branch"])
    project.commit({"by-hand": "mine\n"})
    project.git("switch", "-q", "main")
    project.abreast("revise", "one", "Again")
    assert is_kept_after_landing(project, "mine")


def test_a_revision_that_was_given_up_outlives_the_next(project):
    script = "echo $TRY > one; [ $TRY = 2 ] && echo draft > draft && exit 1"
    project.run(unit("one", script, "**"), gates=["true"])
    project.abreast("revise", "one", "Again")
    project.abreast("resume", "--skip", "one")
    project.abreast("revise", "one", "Otherwise")
    assert is_kept_after_landing(project, "draft")


def test_your_edit_outlives_a_command_that_starts_over_after_a_crash(project):
    script = '[ -e "$NOTES/on" ] || { pwd > "$NOTES/on"; sleep 600; }; touch one'
    runner = project.start("run", project.plan(command("one", script, "**"), gates=["true"]))
    worktree = Path(project.await_note("on").strip())
    runner.kill()
    runner.communicate()
    (worktree / "by-hand").write_text("mine\n")
    assert project.abreast("resume").code == 0
    assert is_kept_after_landing(project, "mine")


def test_one_retry_starts_an_unclear_unit_that_was_skipped(project):
    project.commit({"newer": ""})
    script = "[ $TRY = 1 ] && git reset -q --hard HEAD~; touch one"
    assert project.run(unit("one", script, "**")).fates == {"one": "unclear"}
    project.abreast("resume", "--skip", "one")
    assert project.abreast("resume", "--retry", "one").fates == {"one": "done"}


def test_giving_up_a_revision_in_place_does_not_claim_that_the_old_version_stays(project):
    project.run(unit("one", "echo v$TRY > one", in_place=True), gates=["! grep -qs v2 one"])
    assert project.abreast("revise", "one", "Again").fates == {"one": "gate"}
    ended = project.abreast("resume", "--skip", "one")
    assert (project.repo / "one").read_text() == "v2\n"
    assert "old version stays" not in ended.warnings and "None" not in ended.warnings
    assert ended.fates != {"one": "done"}


def test_an_attempt_that_a_later_agent_resets_away_outlives_cleaning(project):
    script = (
        '[ $TRY = 1 ] && echo draft > draft && exit 1; git reset -q --hard "abreast/$ABREAST_RUN"; touch one'
    )
    project.run(unit("one", script, "**"), gates=["true"])
    assert "+kept-" in project.abreast("resume", "--retry", "one").warnings
    assert is_kept_after_landing(project, "draft")
