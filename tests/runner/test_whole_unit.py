"""A fix or a revision describes only its own change. Commits and reports describe the whole unit."""

import json

import pytest

from abreast.agents.result import Evidence, Result
from abreast.plan.model import Unit
from abreast.runner.checks.static import names, with_agent_claims
from abreast.runner.state.records import Attempt, Failure, UnitRecord, Verdict
from support.runs import command, unit

FIXED = """if [ $TRY = 1 ]; then
  echo bad > export
  say "{\\"status\\": \\"done\\", \\"summary\\": \\"Add CSV export\\", \\"evidence\\": $EVIDENCE,
    \\"answer\\": \\"Call export_csv\\"}"
fi
echo good > export; finish "Fix a lint error\""""


def test_a_fix_does_not_replace_the_summary_or_the_answer(project):
    units = unit("export", FIXED), unit("user", "touch user", needs="export")
    ended = project.run(*units, gates=["! grep -qs bad export"], limits={"fixes": 1})
    message = project.git("log", "-1", "--format=%B", f"{ended.branch}^").splitlines()
    assert message[:3] == ["export: Add CSV export", "", "Then: Fix a lint error"]
    assert ended.units["export"]["summary"] == "Add CSV export; then: Fix a lint error"
    assert "Add CSV export" in project.note("user.prompt1")
    assert "Call export_csv" in project.note("user.prompt1")


@pytest.mark.full
def test_a_revision_has_its_own_commit_and_one_that_is_given_up_leaves_the_old_version(project):
    script = 'echo $TRY > one; finish "Version $TRY"'
    project.run(unit("one", script), gates=["! grep -qs 3 one"])
    revised = project.abreast("revise", "one", "Again")
    assert project.git("log", "--format=%s", f"main..{revised.branch}") == "one: Version 2\none: Version 1"
    assert project.abreast("revise", "one", "And again").fates == {"one": "gate"}
    ended = project.abreast("resume", "--skip", "one")
    assert (ended.code, project.read(ended.branch, "one")) == (0, "2")
    assert ended.units["one"]["summary"] == "Version 1; then: Version 2"
    assert "given up" in str(ended.report) and "old version stays" in str(ended.report)


@pytest.mark.full
def test_a_command_that_starts_over_is_described_by_its_last_run(project):
    project.run(
        command("one", 'cat "$NOTES/word" > one; echo "wrote $(cat one)"'), gates=["test ! -e one -o -s one"]
    )
    (project.notes / "word").write_text("this")
    assert project.abreast("resume", "--retry", "one").units["one"]["summary"] == "wrote this"


@pytest.mark.parametrize("text", ["Kept a.py.", "kept `./a.py`, as it was", "a.py: ours", "(a.py)"])
def test_a_conflict_is_named_by_its_whole_path(text):
    assert names(text, "a.py")


@pytest.mark.parametrize("text", ["data.py", "src/a.py", "a.py.bak", "a.pyi", "my-a.py", "a.py/x"])
def test_a_longer_path_does_not_name_a_conflict(text):
    assert not names(text, "a.py")


def test_a_long_label_gives_way_to_the_summary(project):
    label, summary = "rename-keys-typedmethodkey", "Rename keys.typedmethodkey to typed_method_key"
    ended = project.run(
        unit(label, f"touch one; say '{json.dumps({'status': 'done', 'summary': summary})}'", "one")
    )
    assert project.git("log", "-1", "--format=%s", ended.branch) == summary


def test_another_duration_is_no_false_claim():
    said = Result("done", "Tried.", evidence=(Evidence("pytest", "1 failed in 0.92s"),))
    record = UnitRecord(label="one", attempts=(Attempt(kind="first", folder="", started_at=0, result=said),))
    failure = Failure("gate", '`pytest` ends "1 failed in 0.73s"', command="pytest")
    assert with_agent_claims(Unit(label="one", repo=""), record, Verdict(failure=failure)).failure == failure
