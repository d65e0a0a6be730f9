"""Gates that are judged test by test."""

import pytest

from support.repos import abreast
from support.runs import command

# Each file in cases/ is a test, which passes if it says so.
RUNNER = """code=0; mkdir -p module/out
{ echo '<testsuite>'; for case in cases/*; do
  grep -q pass "$case" && body= || { body='<failure/>'; code=1; }
  echo "<testcase name=\\"$case\\">$body</testcase>"
done; echo '</testsuite>'; } > module/out/report.xml; test -e crash && exit 3; exit $code
"""
GATES = [{"run": RUNNER, "junit": "*/out"}]
RENAME = "mv cases/green cases/renamed"


@pytest.fixture(autouse=True)
def tested(project):
    project.commit({"cases/red": "fail", "cases/green": "pass", "cases/other": "pass"})


def test_the_report_says_that_an_old_failure_may_hide_another_until_it_is_fixed(project):
    assert project.run(command("one", "touch one"), gates=GATES).code == 0
    assert "but for 1 test that failed already" in abreast(project.repo, "status").stdout
    fixed = project.run(command("fix", "echo pass > cases/red", "cases"), gates=GATES)
    assert (fixed.code, fixed.report["results"][0]["excused_failures"]) == (0, 0)
