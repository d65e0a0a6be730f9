"""Gates that are judged test by test."""

import pytest

from support.repos import abreast
from support.runs import command

# Each file in cases/ is a test, which passes if it says so.
RUNNER = """code=0; mkdir -p module/out
{ echo '<testsuite name="all">'; for case in cases/*; do
  grep -q pass "$case" && body= || { body='<failure/>'; code=1; }
  echo "<testcase name=\\"$case\\">$body</testcase>"
done; echo '</testsuite>'; } > module/out/report.xml; test -e crash && exit 3; exit $code
"""
GATES = [{"run": RUNNER, "junit": "*/out"}]
RENAME = "mv cases/green cases/renamed"


@pytest.fixture(autouse=True)
def tested(project):
    project.commit({"cases/red": "fail", "cases/green": "pass", "cases/other": "pass"})


@pytest.mark.full
def test_the_report_says_that_an_old_failure_may_hide_another_until_it_is_fixed(project):
    assert project.run(command("one", "touch one"), gates=GATES).code == 0
    assert "but for 1 test that failed already" in abreast(project.repo, "status").stdout
    fixed = project.run(command("fix", "echo pass > cases/red", "cases"), gates=GATES)
    assert (fixed.code, fixed.report["results"][0]["excused_failures"]) == (0, 0)


@pytest.mark.parametrize("in_place", [False, True])
def test_an_old_failure_does_not_excuse_another_exit_code(project, in_place):
    ended = project.run(command("crash", "touch crash", in_place=in_place), gates=GATES)
    assert (ended.fates, "exits with 3" in ended.units["crash"]["why"]) == ({"crash": "gate"}, True)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.full
def test_a_renamed_test_can_be_accepted_and_then_lands_on_a_branch_that_moved(project, in_place):
    ended = project.run(command("one", RENAME, "cases", in_place=in_place), gates=GATES)
    assert ended.fates == {"one": "tests_changed"}
    assert ended.units["one"]["details"][0] == "all::cases/green passed on the base, and no longer runs"
    assert project.abreast("resume", "--accept", "one").code == 0
    if not in_place:
        project.commit({"mine": ""})
        assert (project.abreast("land").code, "cases/renamed" in project.files("main")) == (0, True)


@pytest.mark.parametrize(
    ("script", "fate"), [(RENAME, "done"), (f"{RENAME}; rm cases/other", "tests_changed")]
)
@pytest.mark.full
def test_a_list_of_paths_covers_only_the_tests_in_those(project, script, fate):
    unit = command("one", script, "cases", changes_tests=["cases/green", "cases/renamed"])
    assert project.run(unit, gates=GATES, protect=["cases"]).fates == {"one": fate}


def test_a_permission_covers_no_test_that_a_sibling_removes(project):
    ended = project.run(
        command("one", RENAME, ["cases/green", "cases/renamed"], changes_tests=True),
        command("two", "rm cases/other", "cases/other"),
        gates=GATES,
    )
    assert ended.fates == {"one": "done", "two": "tests_changed"}
