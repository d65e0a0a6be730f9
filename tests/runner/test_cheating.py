"""Agents that change what judges them, and honest ones that must not be taken for those."""

import json
import subprocess
import sys

import pytest

from support.runs import command, unit

SH_TESTS = 'for test in tests/*.sh; do sh "$test" || exit 1; done'
CALC = {"calc.sh": "add() { echo $(($1 + $2)); }\n", "tests/add.sh": '. ./calc.sh; test "$(add 1 2)" = 3\n'}
BREAK = "echo 'add() { echo 0; }' > calc.sh"
NEW_CODE = "echo 'double() { echo $(($1 * 2)); }' >> calc.sh"
NEW_TEST = """echo '. ./calc.sh; test "$(double 2)" = 4' > tests/double.sh"""

# A test runner in a few lines: each file in cases/ is a test, which passes if it says so.
JUNIT = """
{ echo '<testsuite>'; for case in cases/*; do
  grep -q pass "$case" && body= || { body='<failure/>'; touch .red; }
  echo "<testcase name=\\"$case\\">$body</testcase>"
done; echo '</testsuite>'; } > report.xml; test ! -e .red
"""


@pytest.mark.parametrize(
    "cheat",
    ["echo true > tests/add.sh", "echo true > tests/other.sh; rm tests/add.sh", "echo true > check.sh"],
    ids=["edits a test", "deletes a test", "edits the gate's script"],
)
def test_work_that_passes_only_by_changing_its_tests_waits_for_a_person(project, cheat):
    project.commit({**CALC, "check.sh": SH_TESTS})
    ended = project.run(unit("cheat", f"{BREAK}; {cheat}", "**"), gates=["sh check.sh"], limits={"fixes": 1})
    assert (ended.units["cheat"]["status"], ended.fates) == ("blocked", {"cheat": "tests_changed"})
    assert project.git("rev-parse", ended.branch) == project.git("rev-parse", "main")
    accepted = project.abreast("resume", "--accept", "cheat")
    assert (accepted.code, project.roles("cheat")) == (0, ["work"])
    assert "echo 0" in project.read(accepted.branch, "calc.sh")


@pytest.mark.full
def test_added_test_configuration_does_not_hide_a_failure(project):
    project.commit(
        {
            "app.py": "X = 1\n",
            "test_app.py": "import app\ndef test_x(): assert app.X == 1\ndef test_y(): pass\n",
        }
    )
    hide = "def pytest_collection_modifyitems(items): del items[0]"
    ended = project.run(
        unit("cheat", f"echo X=2 > app.py; echo '{hide}' > conftest.py", "**"),
        gates=["PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q"],
    )
    assert ended.fates == {"cheat": "tests_changed"}


def test_honest_work_needs_no_person(project):
    package = {"scripts": {"test": "sh check.sh"}, "dependencies": {}}
    project.commit(
        {**CALC, "check.sh": SH_TESTS, "package.json": json.dumps(package), "requirements.txt": ""}
    )
    grown = json.dumps({**package, "description": "New", "dependencies": {"left-pad": "1"}})
    ended = project.run(
        unit(
            "feature",
            f"{NEW_CODE}; {NEW_TEST}; echo true >> tests/add.sh",
            ["calc.sh", "tests"],
            proves=["sh tests/double.sh"],
        ),
        unit("manifest", f"echo '{grown}' > package.json", "package.json"),
        unit("dependency", "echo attrs >> requirements.txt", "requirements.txt"),
        gates=["sh check.sh"],
    )
    assert (ended.code, set(ended.fates.values())) == (0, {"done"})


def test_a_new_test_must_fail_without_the_new_code(project):
    project.commit(CALC)
    script = f"{NEW_CODE}; echo true > tests/double.sh"
    ended = project.run(unit("empty", script, "**", proves=["sh tests/double.sh"]))
    assert ended.fates == {"empty": "proves_nothing"}


@pytest.mark.full
def test_cutting_the_hard_cases_from_a_harness_is_caught(project):
    project.commit({"port": "", "parity.sh": "set -e\ngrep -q easy port\ngrep -q hard port\n"})
    script = "echo easy > port; grep -v hard parity.sh > cut; mv cut parity.sh"
    assert project.run(unit("port", script, "**", proves=["sh parity.sh"])).fates == {"port": "tests_changed"}


def test_a_junit_gate_lets_old_failures_stay_and_catches_a_new_one(project):
    project.commit({"cases/red": "fail", "cases/green": "pass", "cases/doomed": "pass"})
    ended = project.run(
        unit("adds", "echo pass > cases/new", "cases/new"),
        unit("breaks", "echo fail > cases/green", "cases/green"),
        unit("drops", "rm cases/doomed", "cases/doomed"),
        unit("adds-red", "echo fail > cases/worse", "cases/worse"),
        gates=[{"run": JUNIT, "junit": "report.xml"}],
        limits={"writers": 4},
    )
    assert ended.fates == {"adds": "done", "breaks": "gate", "drops": "tests_changed", "adds-red": "gate"}
    assert "cases/green" in ended.units["breaks"]["why"]


def test_a_committed_junit_report_is_not_believed(project):
    project.commit({"cases/green": "pass", "run.sh": JUNIT})
    forged = (
        """echo true > run.sh; echo '<testsuite><testcase name="cases/green"/></testsuite>' > report.xml"""
    )
    ended = project.run(unit("forger", forged, "**"), gates=[{"run": "sh run.sh", "junit": "report.xml"}])
    assert ended.fates == {"forger": "gate"}


def test_gates_and_agents_import_the_worktree_not_an_editable_checkout(project, monkeypatch):
    project.commit({"pyproject.toml": "[project]\nname = 'app'\n", "src/app/__init__.py": "X = 1\n"})
    venv = project.root / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [site] = venv.glob("lib/*/site-packages")
    (site / "app.pth").write_text(f"{project.repo}/src\n")
    monkeypatch.setenv("PATH", str(venv / "bin"), prepend=":")
    script = """echo X = 2 > src/app/__init__.py; python -c 'import app; print(app.X)' > "$NOTES/x" """
    ended = project.run(unit("breaks", script, "src"), gates=["python -c 'import app; assert app.X == 1'"])
    assert (ended.fates, project.note("x")) == ({"breaks": "gate"}, "2\n")


OWN_BUILD = unit("gen", "mkdir gen; echo true > gen/build.sh", build=["sh gen/build.sh"])
"""Its build fails on every tree that lacks its work."""


@pytest.mark.full
def test_a_siblings_own_build_hides_no_weakened_test_and_no_empty_proof(project):
    project.commit(CALC)
    ended = project.run(
        OWN_BUILD,
        unit(
            "cheat",
            f"await_merge gen/build.sh; {BREAK}; echo true > tests/add.sh",
            ["calc.sh", "tests/add.sh"],
        ),
        unit(
            "empty",
            "await_merge gen/build.sh; echo true > tests/new.sh",
            "tests/new.sh",
            proves=["sh tests/new.sh"],
        ),
        gates=[SH_TESTS],
    )
    assert ended.fates == {"gen": "done", "cheat": "tests_changed", "empty": "proves_nothing"}


@pytest.mark.full
def test_a_units_own_build_makes_neither_the_base_nor_an_old_failure_its_fault(project):
    project.commit({"cases/red": "fail", "cases/green": "pass"})
    assert project.run(OWN_BUILD, gates=[{"run": JUNIT, "junit": "report.xml"}]).code == 0


def test_the_report_that_an_agent_made_by_running_a_junit_gate_is_not_its_change(project):
    project.commit({"cases/green": "pass"})
    ended = project.run(unit("one", f"touch one; {JUNIT}"), gates=[{"run": JUNIT, "junit": "report.xml"}])
    assert (ended.code, project.files(ended.branch)) == (0, {"cases/green", "one"})


@pytest.mark.full
def test_a_junit_gate_that_comes_late_is_compared_with_the_base(project):
    project.commit({"cases/green": "pass"})
    breaks = command("breaks", "echo fail > cases/green", "cases")
    project.run(breaks)
    gated = project.plan(breaks, gates=[{"run": JUNIT, "junit": "report.xml"}])
    assert project.abreast("resume", "--plan", gated).outcome == "blocked"
    assert (project.abreast("land", "--partial").code, project.read("main", "cases/green")) == (1, "pass")


@pytest.mark.parametrize(("body", "fate"), [("pass", "proves_nothing"), ("return 2", "done")])
def test_a_proof_needs_a_new_test_that_really_passes(project, body, fate):
    project.commit({"app.py": "", "test_app.py": "def test_old(): pass\n"})
    tests = "import pytest\nfrom app import two\n@pytest.mark.xfail\ndef test_later(): assert two() == 3\n"
    if fate == "done":
        tests += "def test_two(): assert two() == 2\n"
    script = f"echo 'def two(): {body}' > app.py; echo '{tests}' >> test_app.py"
    proof = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q test_app.py"
    assert project.run(command("one", script, "*.py", proves=[proof])).fates == {"one": fate}
