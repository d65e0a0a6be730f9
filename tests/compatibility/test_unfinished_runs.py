"""A run that the released version left blocked or killed, in each phase, is finished by this one.

Both versions are driven through their command lines, and only the stored JSON is read. Each plan has the
unit `one`, which is left unfinished, and `two`, which needs it.
"""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from support.repos import wait_until
from support.runs import executable, unit

# They need the repository's history, which a shallow clone or an archive lacks.
pytestmark = pytest.mark.full

RELEASE = "df7274dcc714242e79ac0ad8d210125c5c09404b"
"""0.1.0."""
ROOT = Path(__file__).parents[2]

# The first to get here waits to be killed with the runner. Git outlives the runner, so it is let go.
HOLD = 'if mkdir "$NOTES/held" 2>/dev/null; then sleep 600; fi'
HOLD_GIT = 'if mkdir "$NOTES/held" 2>/dev/null; then until [ -e "$NOTES/go" ]; do sleep 0.05; done; fi'
WRITE = "echo $TRY >> one"
GATE = "! grep -qs broken one"


@pytest.fixture(scope="session")
def released_source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE, "src"], capture_output=True)
    if archive.returncode:
        pytest.fail(
            f"These tests run the released version, commit {RELEASE[:7]}, so they need this repository's"
            " history. In a shallow clone, run `git fetch --unshallow`."
            f" Git said: {archive.stderr.decode()}",
            pytrace=False,
        )
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    env = {**os.environ, "PYTHONPATH": str(folder / "src")}
    found = subprocess.check_output([sys.executable, "-c", "import abreast; print(abreast)"], env=env)
    assert str(folder) in found.decode(), "the installed version hides the released one"
    return folder / "src"


class Released:
    def __init__(self, project, source):
        self.project, self.source = project, source

    def start(self, *arguments):
        with (self.project.root / "released.log").open("a") as log:
            runner = subprocess.Popen(
                [sys.executable, "-m", "abreast", *arguments],
                cwd=self.project.repo,
                env={**os.environ, "PYTHONPATH": str(self.source)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.project.started.append(runner)
        return runner

    def log(self):
        return (self.project.root / "released.log").read_text()

    def run(self, *arguments, code):
        assert self.start(*arguments).wait() == code, self.log()

    def kill_at(self, phase, *arguments):
        """Once something is held, and `one` is in this phase."""
        runner = self.start(*arguments)

        def is_there():
            assert runner.poll() is None, self.log()
            return (self.project.notes / "held").exists() and self.unit("one")["phase"] == phase

        wait_until(is_there)
        runner.kill()
        runner.wait()
        (self.project.notes / "go").touch()
        wait_until(lambda: not self.project.processes())
        assert (self.unit("one")["phase"], self.records("runs")[0]["ended_at"]) == (phase, None)

    def records(self, table):
        with closing(sqlite3.connect(self.project.repo / ".git/abreast/store.db")) as store:
            return [json.loads(record) for (record,) in store.execute(f"SELECT record FROM {table}")]

    def unit(self, label):
        return next(record for record in self.records("run_units") if record["label"] == label)

    def fate(self, label):
        record = self.unit(label)
        return record["phase"], record["trouble"] and record["trouble"]["reason"]


@pytest.fixture
def released(project, released_source):
    yield Released(project, released_source)
    (project.notes / "go").touch()


def plan(project, script=WRITE, gate=GATE, writes="one", **keys):
    two = unit("two", "cp one two", needs="one")
    return project.plan(unit("one", script, writes), two, gates=[gate], **keys)


def assert_finished(project, ended, *, one, roles, two=None, commits=2):
    """`one` and `two` are the files' lines, and `roles` is every start of the first unit's agent."""
    assert (ended.code, ended.fates) == (0, {"one": "done", "two": "done"}), ended.report
    assert [project.read(ended.branch, name).split() for name in ("one", "two")] == [one, two or one]
    assert (project.roles("one"), project.roles("two")) == (roles, ["work"])
    assert len(project.git("rev-list", f"main..{ended.branch}").split()) == commits
    assert "moved" not in ended.warnings
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_killed_while_preparing(project, released):
    released.kill_at("preparing", "run", plan(project, setup=[f'[ -z "$ABREAST_UNIT" ] || {{ {HOLD}; }}']))
    assert_finished(project, project.abreast("resume"), one=["1"], roles=["work"])


def test_killed_while_one_works_and_one_waits(project, released):
    released.kill_at("working", "run", plan(project, f"{WRITE}; {HOLD}"))
    assert released.fate("two") == ("waiting", None)
    assert_finished(project, project.abreast("resume"), one=["1", "2"], roles=["work", "work"])


def test_killed_while_saving(project, released):
    project.commit({".gitattributes": "one filter=hold\n"})
    project.git("config", "filter.hold.clean", f"{HOLD_GIT}; cat")
    released.kill_at("saving", "run", plan(project))
    assert_finished(project, project.abreast("resume"), one=["1"], roles=["work"])


def test_killed_while_probing(project, released):
    script = f"""case $ABREAST_ROLE in
        work) {WRITE}; give_up technical 'no API';;
        probe) {HOLD};;
        *) {WRITE};;
    esac"""
    released.kill_at("probing", "run", plan(project, script))
    ended = project.abreast("resume")
    assert_finished(project, ended, one=["1", "4"], roles=["work", "probe", "probe", "fix"])


def test_killed_while_queued_behind_the_check_of_the_base(project, released):
    released.kill_at("queued", "run", plan(project, gate=f"{HOLD}; {GATE}"))
    assert_finished(project, project.abreast("resume"), one=["1"], roles=["work"])


def test_killed_while_verifying(project, released):
    gate = f'[ ! -e one ] || {{ {HOLD}; ls >> "$NOTES/verified"; }}'
    released.kill_at("verifying", "run", plan(project, gate=gate))
    assert_finished(project, project.abreast("resume"), one=["1"], roles=["work"])
    assert project.note("verified").split().count("one") == 2, "once alone, and once with `two`"


def test_killed_between_moving_the_branch_and_recording_it(project, released):
    executable(
        project.repo / ".git/hooks/reference-transaction",
        f"""read old new ref
        case "$1 $ref" in *-one) ;; "committed refs/heads/abreast/"*)
            if git cat-file -e "$new:one" 2>/dev/null; then {HOLD_GIT}; fi;;
        esac""",
    )
    released.kill_at("verifying", "run", plan(project))
    (repo,) = released.records("run_repos")
    moved_to = project.git("rev-parse", repo["branch"])
    assert repo["publishing"]["commit"] == moved_to != repo["tip"]
    ended = project.abreast("resume")
    assert_finished(project, ended, one=["1"], roles=["work"])
    assert project.git("rev-parse", f"{ended.branch}^") == moved_to


BREAKS_ONCE = "if [ $TRY = 1 ]; then echo broken; else sed s/broken/fixed/ one; fi > new; mv new one"


def test_failed(project, released):
    released.run("run", plan(project, BREAKS_ONCE), code=1)
    assert released.fate("one") == ("failed", "gate")
    undecided = project.abreast("resume")
    assert (undecided.code, undecided.fates["one"], project.roles("one")) == (1, "gate", ["work"])
    ended = project.abreast("resume", "--retry", "one")
    assert_finished(project, ended, one=["fixed"], roles=["work", "fix"])


def test_blocked(project, released):
    released.run("run", plan(project, f"{WRITE}; [ $TRY = 2 ] || give_up decision 'Which colour?'"), code=1)
    assert released.fate("one") == ("blocked", "blocker")
    ended = project.abreast("resume", "--answer", "one=Use teal")
    assert_finished(project, ended, one=["1", "2"], roles=["work", "work"])
    assert "Use teal" in project.note("one.prompt2")


def test_skipped_with_a_dependant(project, released):
    released.run("run", plan(project, BREAKS_ONCE), code=1)
    released.start("resume", "--skip", "one").wait()
    assert released.fate("one") == released.fate("two") == ("skipped", "skipped")
    ended = project.abreast("resume", "--retry", "one")
    assert_finished(project, ended, one=["fixed"], roles=["work", "work"])


def test_killed_in_the_middle_of_a_revision(project, released):
    released.run("run", plan(project, f"{WRITE}; [ $TRY = 1 ] || {{ {HOLD}; }}"), code=0)
    released.kill_at("working", "revise", "one", "Add a line")
    assert (released.unit("one")["errand"], len(released.unit("one")["commits"])) == ("revise", 1)
    ended = project.abreast("resume")
    assert_finished(project, ended, one=["1", "2", "3"], two=["1"], roles=["work", "fix", "fix"], commits=3)
    assert "Add a line" in project.note("one.prompt3")


def accept_a_changed_test(project, released, revision):
    project.commit({"one": "0\n", "tests/test_one.sh": "grep -qx 0 one\n"})
    script = f"""if [ $TRY = 1 ]; then echo 1 > one; echo 'grep -qx 1 one' > tests/test_one.sh
        else {revision}; fi"""
    released.run("run", plan(project, script, "sh tests/test_one.sh", ["one", "tests"]), code=1)
    assert released.fate("one") == ("blocked", "tests_changed")
    released.run("resume", "--accept", "one", code=0)
    assert (released.fate("one"), released.unit("one")["accepted"]) == (("done", None), ["tests_changed"])


def test_accepted_despite_a_changed_test_and_then_revised(project, released):
    accept_a_changed_test(project, released, WRITE)
    ended = project.abreast("revise", "one", "Add a line")
    assert_finished(project, ended, one=["1", "2"], two=["1"], roles=["work", "fix"], commits=3)


def test_what_was_accepted_does_not_cover_a_revision_that_changes_the_test_again(project, released):
    accept_a_changed_test(project, released, f"echo 2 > one; echo true > tests/test_one.sh; {HOLD}")
    released.kill_at("working", "revise", "one", "Make it 2")
    held = project.abreast("resume")
    assert (held.code, held.fates["one"], project.read(held.branch, "one")) == (1, "tests_changed", "1")
    ended = project.abreast("resume", "--accept", "one")
    assert_finished(project, ended, one=["2"], two=["1"], roles=["work", "fix", "fix"], commits=3)
