"""Branches that were made elsewhere: `abreast verify`, and units with `branch`."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from abreast.git import merging
from abreast.plan.model import Plan, Unit
from abreast.runner.state.records import Changeset, RunRecord, RunState, UnitRecord
from abreast.runner.state.refusals import with_dependants
from support.repos import abreast, git, wait_until, write_files
from support.runs import Project, command, unit
from support.servers import Server

full = pytest.mark.full
GATE = "sh tests/test_all.sh"
TESTS = """echo Testing
! grep -qs broken *.txt && cmp answer.txt tests/expected && ! test -e oil.txt -a -e water.txt
"""
BASE = {
    "abreast.yaml": f"gates: [{GATE}]\n",
    "tests/test_all.sh": TESTS,
    "tests/expected": "1\n",
    "answer.txt": "1\n",
}
NEW_ANSWER = {"answer.txt": "2\n", "tests/expected": "2\n"}


@pytest.fixture
def team(project):
    project.commit(BASE)
    return project


def branch(project, name, files=None, start="main"):
    """One more commit by `outsider`. The checkout ends on main."""
    project.git("switch", "-q", *([name] if project.git("branch", "--list", name) else ["-c", name, start]))
    write_files(project.repo, files or {f"{name}.txt": "fine\n"})
    project.git("add", "-A")
    project.git("commit", "-qm", f"Work on {name}", "--author", "outsider <outsider@example.invalid>")
    project.git("switch", "-q", "main")
    return project.git("rev-parse", name)


def merge_into(project, name, *arguments):
    project.git("switch", "-q", name)
    project.git("merge", "-q", "--no-edit", *arguments)
    project.git("switch", "-q", "main")


def has(project, revision, commit):
    return commit in project.git("rev-list", revision).split()


def second_parents(project, revision, since="main"):
    """Of the first-parent line, oldest first."""
    listed = project.git("log", "--reverse", "--first-parent", "--format=%P", f"{since}..{revision}")
    return [line.partition(" ")[2] for line in listed.splitlines()]


def follow(project, ended):
    """Run the command that the report offers."""
    return project.abreast(*ended.report["blockers"][0]["command"].split()[1:])


def changed(project, label):
    return json.loads(abreast(project.repo, "show", label, "--json").stdout)["changed"]


def test_branches_land_with_their_own_commits_and_a_red_one_stays_out(team):
    behind = branch(team, "behind")
    base = team.commit({"later.txt": "fine\n"})
    red = branch(team, "red", {"red.txt": "broken\n"})
    branch(team, "two")
    two = branch(team, "two", {"more.txt": "fine\n"})

    ended = team.abreast("verify", "behind", "red", "two", "--land", "--partial")

    assert (ended.code, ended.fates) == (1, {"behind": "done", "red": "gate", "two": "done"})
    assert [ended.units[label]["summary"] for label in ("behind", "two")] == [
        "Work on behind",
        "2 commits of two",
    ]
    assert ended.units["behind"]["files_changed"] == 1
    assert second_parents(team, "main", base) == [behind, two]
    assert not has(team, "main", red)
    assert team.git("log", "--no-merges", "--format=%an", f"{base}..main").split() == ["outsider"] * 3
    assert team.files("main") == {*BASE, "behind.txt", "later.txt", "two.txt", "more.txt"}
    assert team.git("rev-parse", "behind", "red", "two").split() == [behind, red, two]


def test_a_changed_test_is_held_and_accepting_it_takes_only_the_commit_that_was_shown(team):
    shown = branch(team, "answer", NEW_ANSWER)
    held = team.abreast("verify", "answer")
    assert (held.code, held.fates) == (1, {"answer": "tests_changed"})

    branch(team, "answer", {"tests/test_all.sh": "true\n"})
    accepted = team.abreast("resume", "--accept", "answer")
    assert (accepted.code, second_parents(team, accepted.branch)) == (0, [shown])


def test_several_merge_bases_count_as_one(team):
    one, other = branch(team, "one"), branch(team, "other")
    branch(team, "left")
    branch(team, "right")
    for name in ("left", "right"):
        merge_into(team, name, one, other)
    fork = merging.fork(team.repo, "left", "right")
    assert team.files(fork) == {*BASE, "one.txt", "other.txt"}


@full
def test_test_changes_can_be_allowed(team):
    branch(team, "answer", NEW_ANSWER)
    ended = team.abreast("verify", "answer", "--allow-test-changes")
    assert ended.code == 0
    assert "tests/expected" in ended.units["answer"]["look_at"][0]


@full
def test_the_gates_see_what_is_committed_and_set_up_but_nothing_of_the_checkout(team):
    team.commit({"abreast.yaml": f"setup: touch built\ngates: [{GATE}, test -e built]\n"})
    branch(team, "good")
    branch(team, "red", {"red.txt": "broken\n"})
    team.git("switch", "-q", "red")
    mess = {"red.txt": "mended\n", "stray.txt": "broken\n", "abreast.yaml": "gates: ['false']\n"}
    write_files(team.repo, mess)
    assert team.abreast("verify", "good", "red").fates == {"good": "done", "red": "gate"}
    assert team.abreast("verify", "good", "--setup", "touch other", "--gate", "test -e other").code == 0
    assert {name: (team.repo / name).read_text() for name in mess} == mess
    assert not (team.repo / "built").exists()


@full
def test_no_agent_starts_though_the_settings_name_one_and_allow_fixes(team):
    agents = {"mine": team.agent("mine", "")}
    settings = {"gates": [GATE], "agent": "mine", "agents": agents, "limits": {"fixes": 2}, "review": True}
    team.commit({"abreast.yaml": json.dumps(settings)})
    branch(team, "red", {"red.txt": "broken\n"})
    for name in ("first", "second"):
        branch(team, name, {"shared.txt": f"{name}\n"})
    ended = team.abreast("verify", "red", "first", "second")
    assert ended.fates == {"red": "gate", "first": "done", "second": "conflict"}
    assert list(team.notes.iterdir()) == []


@full
def test_a_branchs_change_to_the_settings_is_listed(team):
    branch(team, "lax", {"abreast.yaml": "gates: ['true']\n"})
    [line] = team.abreast("verify", "lax").units["lax"]["look_at"]
    assert "abreast.yaml" in line


@full
def test_refusals_exit_with_2(team):
    branch(team, "work")
    for *arguments, said in (
        ("wrok", "Did you mean `work`"),
        ("work", "--base", "nowhere", "nowhere"),
        ("work", "--into", "other", "go with --land"),
    ):
        done = abreast(team.repo, "verify", *arguments)
        assert (done.returncode, said in done.stdout + done.stderr) == (2, True), done.stdout + done.stderr


@full
def test_an_interrupted_verification_lands_nothing_and_resumes(team):
    work = branch(team, "work")
    waits = 'test ! -e work.txt || { echo yes > "$NOTES/began"; test -e "$NOTES/go" || sleep 600; }'
    process = team.start("verify", "work", "--land", "--partial", "--sandbox", "off", "--gate", waits)
    team.await_note("began")
    process.send_signal(signal.SIGINT)
    assert (team.finish(process).code, has(team, "main", work)) == (130, False)
    (team.notes / "go").touch()
    assert second_parents(team, team.abreast("resume").branch) == [work]


@full
def test_a_branch_may_mend_a_red_base(team):
    team.commit({"answer.txt": "2\n"})
    branch(team, "other")
    mend = branch(team, "mend", {"answer.txt": "1\n"})
    assert team.abreast("verify", "other").fates == {"other": "base_red"}

    ended = team.abreast("verify", "mend", "other", "--land")
    assert (ended.code, has(team, "main", mend), ended.report["results"][0]["verified"]) == (0, True, True)
    assert "Merging mend makes it pass" in ended.warnings


@full
def test_a_red_base_is_not_mended_by_changing_its_tests(team):
    team.commit({"answer.txt": "2\n"})
    branch(team, "lax", {"tests/expected": "2\n"})
    held = team.abreast("verify", "lax")
    assert (held.fates, held.report["results"][0]["verified"]) == ({"lax": "tests_changed"}, False)
    assert team.abreast("resume", "--accept", "lax").code == 0


@full
def test_a_test_that_the_mend_of_a_red_base_weakened_still_guards_later_branches(team):
    team.commit({"answer.txt": "2\n"})
    branch(team, "mend", {"answer.txt": "1\n", "tests/test_all.sh": "cmp answer.txt tests/expected\n"})
    branch(team, "red", {"red.txt": "broken\n"})
    assert team.abreast("verify", "mend", "red").fates == {"mend": "done", "red": "tests_changed"}


@full
def test_clean_leaves_the_users_branches_and_the_diff(team):
    work = branch(team, "work")
    assert team.abreast("verify", "work", "--land").code == 0
    assert abreast(team.repo, "clean").returncode == 0
    assert team.git("branch", "--format=%(refname:short)").split() == ["main", "work"]
    assert team.git("rev-parse", "work") == work
    assert "+fine" in abreast(team.repo, "diff", "work").stdout


@full
def test_a_branch_that_has_merged_the_base_is_measured_from_there(team):
    branch(team, "work")
    team.commit(NEW_ANSWER)
    merge_into(team, "work", "main")
    team.commit({"later.txt": "fine\n"})
    assert team.abreast("verify", "work").code == 0
    assert changed(team, "work") == ["work.txt"]


@full
def test_a_merge_that_throws_away_the_bases_new_test_is_held(team):
    branch(team, "work")
    team.commit(NEW_ANSWER)
    merge_into(team, "work", "-s", "ours", "main")
    assert team.abreast("verify", "work").fates == {"work": "tests_changed"}


@full
def test_what_a_branch_undoes_of_two_that_it_merged_stays_undone(team):
    one, other = branch(team, "one"), branch(team, "other")
    branch(team, "both")
    merge_into(team, "both", one, other)
    branch(team, "both", {"one.txt": "changed\n", "other.txt": "changed\n"})
    ended = team.abreast("verify", "one", "other", "both")
    assert ended.code == 0
    assert team.git("diff", ended.branch, "both") == ""


@full
@pytest.mark.parametrize("order", [("lower", "upper"), ("upper", "lower")])
def test_stacked_branches_merge_from_the_bottom(team, order):
    lower = branch(team, "lower")
    upper = branch(team, "upper", {"lower.txt": "better\n", "upper.txt": "fine\n"}, start="lower")
    ended = team.abreast("verify", *order)
    assert (ended.code, second_parents(team, ended.branch)) == (0, [lower, upper])
    assert ended.units["upper"]["summary"] == "Work on upper"

    assert "--cascade" in team.abreast("drop", "lower").report["error"]
    assert second_parents(team, team.abreast("drop", "upper").branch) == [lower]


@full
@pytest.mark.parametrize(
    ("files", "reason"), [({"x.txt": "broken\n"}, "gate"), (NEW_ANSWER, "tests_changed")]
)
def test_a_branch_does_not_bring_in_a_bad_one_below_it(team, files, reason):
    branch(team, "lower", files)
    branch(team, "upper", start="lower")
    ended = team.abreast("verify", "upper", "lower")
    assert ended.fates == {"lower": reason, "upper": reason}
    assert second_parents(team, ended.branch) == []
    if reason == "tests_changed":
        assert team.abreast("resume", "--accept", "lower", "--retry", "upper").code == 0
        assert changed(team, "upper") == ["upper.txt"]


@full
def test_a_branch_may_mend_the_one_below_it(team):
    branch(team, "lower", {"x.txt": "broken\n"})
    upper = branch(team, "upper", {"x.txt": "mended\n"}, start="lower")
    ended = team.abreast("verify", "lower", "upper")
    assert ended.fates == {"lower": "gate", "upper": "done"}
    assert "upper is stacked on lower" in ended.warnings
    assert (follow(team, ended).code, second_parents(team, ended.branch)) == (0, [upper])

    # Without the mend, the lower one is judged again.
    assert team.abreast("drop", "upper").fates == {"lower": "gate", "upper": "dropped"}
    assert second_parents(team, ended.branch) == []


@full
def test_a_branch_in_the_base_or_named_twice_adds_nothing(team):
    branch(team, "old")
    merge_into(team, "main", "--no-ff", "old")
    work = branch(team, "work")
    team.git("tag", "same", "work")
    ended = team.abreast("verify", "old", "work", "same", "--base", "main")
    assert (ended.code, second_parents(team, ended.branch)) == (0, [work])
    assert "old is in the base already" in ended.warnings


@full
def test_conflicts_say_with_what_and_their_advice_works(team):
    branch(team, "stale", {"README.md": "stale\n"})
    team.commit({"README.md": "new\n"})
    for name in ("first", "second"):
        branch(team, name, {"shared.txt": f"{name}\n"})
    ended = team.abreast("verify", "first", "second", "stale")
    assert ended.fates == {"first": "done", "second": "conflict", "stale": "conflict"}
    assert ended.units["stale"]["why"] == "it conflicts with the base in README.md"
    for label, other in (("stale", "main"), ("second", ended.branch)):
        assert f"Merge {other} into {label}" in ended.units[label]["advice"]
        merge_into(team, label, "-X", "ours", other)

    again = team.abreast("resume", "--retry", "stale", "--retry", "second")
    assert again.code == 0
    assert [team.read(again.branch, name) for name in ("README.md", "shared.txt")] == ["stale", "second"]
    assert "--cascade" in team.abreast("drop", "first").report["error"]


@full
def test_a_clash_is_with_siblings_and_not_with_the_base(team):
    branch(team, "water")
    branch(team, "oil")
    assert team.abreast("verify", "oil", "water").fates == {"oil": "done", "water": "clash"}

    merge_into(team, "main", "oil")
    branch(team, "other")
    ended = team.abreast("verify", "other", "water")
    assert ended.fates == {"other": "done", "water": "gate"}
    assert "behind the base" in ended.units["water"]["advice"]


@full
def test_a_checked_out_branch_does_not_set_its_own_rules(team):
    team.commit({".gitignore": ".env\n"})
    (team.repo / ".env").write_text("private\n")
    branch(team, "lax", {"abreast.yaml": "gates: ['true']\n", "x.txt": "broken\n"})
    attributes = "* -diff merge=ours\ntests/** export-ignore\n"
    branch(team, "hidden", {".gitattributes": attributes, **NEW_ANSWER})
    branch(team, "nosy", {".worktreeinclude": ".env\n"})
    for name, fate, options in (
        ("lax", "gate", ()),
        ("hidden", "tests_changed", ()),
        ("nosy", "done", ("--gate", "! test -e .env")),
    ):
        team.git("switch", "-q", name)
        assert team.abreast("verify", name, "--base", "main", *options).fates == {name: fate}

    team.git("switch", "-qc", "next")
    team.commit({".worktreeinclude": ""})
    assert team.abreast("verify", "next", "--base", "nosy", "--gate", "test -e .env").code == 0


@full
def test_a_retry_takes_the_new_commit_and_forgets_what_was_rewritten(team):
    bad = branch(team, "work", {"work.txt": "broken\n"})
    ended = team.abreast("verify", "work")
    team.git("branch", "-D", "work")
    gone = follow(team, ended)
    assert (gone.code, gone.units["work"]["why"]) == (1, "work no longer exists")
    assert has(team, ended.units["work"]["branch"], bad)

    good = branch(team, "work")
    assert team.abreast("resume").code == 1
    mended = follow(team, gone)
    assert (mended.code, mended.units["work"]["summary"]) == (0, "Work on work")
    assert second_parents(team, mended.branch) == [good]
    assert not has(team, mended.branch, bad)


@full
def test_a_retry_keeps_what_someone_committed_to_the_runs_copy(team):
    branch(team, "work", {"work.txt": "broken\n"})
    ended = team.abreast("verify", "work")
    mine = branch(team, ended.units["work"]["branch"], {"mine.txt": "fine\n"})
    branch(team, "work")
    again = follow(team, ended)
    assert again.code == 0
    assert team.git("branch", "--contains", mine).strip() in again.warnings


@full
def test_a_drop_keeps_the_others_commits_though_one_was_merged_by_hand(team):
    base = team.git("rev-parse", "main")
    one, two, three = (branch(team, name) for name in ("one", "two", "three"))
    ended = team.abreast("verify", "one", "two", "three")
    merge_into(team, "main", "two")

    assert "has landed" in team.abreast("drop", "two").report["error"]
    assert team.abreast("drop", "one").code == 0
    assert second_parents(team, ended.branch, base) == [two, three]
    assert team.abreast("land").code == 0
    assert (has(team, "main", one), has(team, "main", three)) == (False, True)
    assert team.files("main") == {*BASE, "two.txt", "three.txt"}

    assert team.abreast("resume", "--retry", "one").code == 0
    assert second_parents(team, ended.branch, base) == [two, three, one]


@full
def test_what_needs_an_agent_is_refused_with_the_way_out(team):
    branch(team, "good")
    branch(team, "red", {"red.txt": "broken\n"})
    team.abreast("verify", "good", "red")
    for *arguments, way in (
        ("revise", "good", "More.", "abreast verify good"),
        ("resume", "--retry", "good", "abreast verify good"),
        ("revise", "red", "More.", "abreast resume --retry red"),
        ("resume", "--answer", "red=Yes", "abreast resume --retry red"),
        ("resume", "--accept", "red", "fix red and use --retry red"),
        ("open", "red", "abreast resume --retry red"),
    ):
        done = abreast(team.repo, *arguments)
        assert (done.returncode, way in done.stderr) == (2, True), done.stderr


@full
def test_units_build_on_a_branch_and_its_scope_is_checked(team):
    api = branch(team, "api")
    branch(team, "wide")
    ended = team.run(
        {"label": "api", "branch": "api"},
        {"label": "wide", "branch": "wide", "writes": "docs"},
        unit("user", "cp api.txt user", needs="api"),
        command("after", "cp user after", needs="user"),
        gates=[GATE],
        overlap="merge",
        keep_going=True,
    )
    assert ended.fates == {"api": "done", "wide": "scope", "user": "done", "after": "done"}
    assert second_parents(team, ended.branch)[0] == api
    assert team.read(ended.branch, "after") == "fine"
    assert "merges the branch api" in team.note("user.prompt1")


@full
def test_every_view_shows_a_branch(team):
    branch(team, "work", {"work.txt": "broken\n"})
    run = team.abreast("verify", "work").report["run"]
    for *arguments, expected in (
        ("show", "work", "Verify and merge work."),
        ("logs", "work", "Testing"),
        ("diff", "work", "+broken"),
        ("status", "--retry work"),
        ("report", "--format", "markdown", "work"),
        ("report", "--format", "html", "work.txt"),
    ):
        done = abreast(team.repo, *arguments)
        assert (expected in done.stdout, done.stderr) == (True, ""), done.stdout
    with Server(team.repo / ".git/abreast/store.db", folder=team.repo) as server:
        for page in ("", "/units/work", "/units/work/prompt", "/units/work/diff", "/units/work/logs"):
            answer = server.http.get(f"/runs/{run}{page}")
            assert (answer.status_code, "claude" in answer.text) == (200, False)


@full
def test_killed_at_every_step_boundary_it_resumes_to_the_same_history(tmp_path, monkeypatch):
    def die_at(folder, boundary):
        project = Project(tmp_path / folder)
        monkeypatch.setenv("NOTES", str(project.notes))
        project.commit(BASE)
        good = [branch(project, "lower"), branch(project, "upper", start="lower")]
        branch(project, "red", {"red.txt": "broken\n"})
        arguments = [project.root / "boundaries", boundary, "verify", "upper", "red", "lower"]
        dying = [sys.executable, Path(__file__).with_name("dying_runner.py"), *arguments]
        code = subprocess.run(dying, cwd=project.repo, capture_output=True).returncode
        wait_until(lambda: not project.processes())
        if abreast(project.repo, "runs", "--json").stdout.count("outcome"):
            branch(project, "lower", {"late.txt": "fine\n"})
            ended = project.abreast("resume")
            assert ended.fates == {"upper": "done", "red": "gate", "lower": "done"}, boundary
            assert second_parents(project, ended.branch) == good, boundary
            return code
        return None

    assert die_at("undisturbed", "never") == 1
    boundaries = (tmp_path / "undisturbed/boundaries").read_text().splitlines()
    killed = [die_at(str(number), boundary) for number, boundary in enumerate(boundaries)].count(-9)
    print(f"killed at {killed} of {len(boundaries)} boundaries")
    assert killed >= 0.8 * len(boundaries)


@full
def test_join_points_to_verify(team):
    def join(script):
        return abreast(team.repo, "join", "mine", "--worktree", "--", "sh", "-c", script).stderr

    assert "not committed" in join("echo fine > mine.txt")
    said = join("git add -A && git commit -qm Mine")
    assert "not committed" not in said
    assert team.abreast(*said.rpartition(": abreast ")[2].split(), "--land").code == 0
    assert git(team.repo, "show", "main:mine.txt") == "fine"


@full
@pytest.mark.parametrize(("name", "hints"), [("docs/CHANGELOG.md", 1), ("history.py", 0)])
def test_repeated_conflicts_in_a_changelog_get_a_hint_that_works(team, name, hints):
    team.commit({name: "# Changes\n"})
    labels = ["a", "b", "c", "d"]
    for label in labels:
        branch(team, label, {name: f"# Changes\n- {label}\n"})
    assert "merge=union" not in team.abreast("verify", "a", "b").warnings
    warnings = team.abreast("verify", *labels).warnings
    assert warnings.count("merge=union") == hints
    if hints:
        team.commit({".gitattributes": warnings.split("`")[1] + "\n"})
        ended = team.abreast("verify", *labels)
        assert (ended.code, team.read(ended.branch, name)) == (0, "# Changes\n- a\n- b\n- c\n- d")


@full
def test_agents_conflicts_in_a_changelog_get_the_hint_too(team):
    script = 'echo "$ABREAST_UNIT" > NEWS; touch "$NOTES/$ABREAST_UNIT"; await a; await b; await c'
    ended = team.run(*(unit(label, script, "NEWS") for label in "abc"), gates=[GATE], overlap="merge")
    assert (ended.code, ended.warnings.count("`NEWS merge=union`")) == (0, 1)


def test_a_drop_finds_a_whole_stack_that_was_named_from_the_top():
    below = {"top": ("middle",), "middle": ("lower",), "lower": (), "aside": ()}
    plan = Plan(bases=(), units=tuple(Unit(label=label, repo="/repo", branch=label) for label in below))
    units = {label: UnitRecord(label=label, changeset=Changeset(stacked_on=below[label])) for label in below}
    state = RunState(plan, RunRecord(id="run", folder="", created_at=0, machine=""), {}, units)
    assert with_dependants(state, "lower") == ["lower", "middle", "top"]
