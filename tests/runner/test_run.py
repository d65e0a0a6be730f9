"""The main job: units in, one verified branch out."""

import json

import pytest

from support.repos import abreast, git, make_repo
from support.runs import command, unit

COUNTED = 'echo run >> "$NOTES/gate"; test ! -e bad'


def test_honest_work_merges_and_a_false_pass_stays_on_its_branch(project):
    before = project.git("rev-parse", "main")
    ended = project.run(
        unit("one", "echo 1 > one; finish 'Add one'"),
        unit("two", "echo 2 > two; git add two; git commit -qm wip; finish 'Add two'"),
        unit("bad", "echo 3 > bad"),
        gates=["test ! -e bad || { echo 1 failed, 11 passed; exit 1; }"],
    )
    assert (ended.code, ended.outcome) == (1, "blocked")
    assert ended.fates == {"one": "done", "two": "done", "bad": "gate"}
    assert '"12 passed"' in ended.units["bad"]["why"]
    assert '"1 failed, 11 passed"' in ended.units["bad"]["why"]
    assert project.files(ended.branch) == {"one", "two"}
    assert project.read(ended.units["bad"]["branch"], "bad") == "3"
    subjects = project.git("log", "--format=%s", f"main..{ended.branch}").splitlines()
    assert sorted(subjects) == ["one: Add one", "two: Add two"]
    assert (project.git("rev-parse", "main"), project.git("status", "--porcelain")) == (before, "")
    assert project.worktrees() == ["bad-1"]
    assert ended.report["next"] == "blocked on bad — abreast resume --retry bad"


def test_five_units_that_end_together_cost_at_most_three_runs_of_the_gate(project):
    labels = list("abcde")
    together = "; ".join(f"await {label}" for label in labels)
    units = [unit(label, f'echo 1 > {label}; touch "$NOTES/{label}"; {together}') for label in labels]
    ended = project.run(*units, gates=[COUNTED], limits={"writers": 5})
    assert project.files(ended.branch) == set(labels)
    assert len(project.note("gate").split()) <= 3


def test_a_unit_starts_from_what_it_needs_and_is_told_its_result(project):
    ended = project.run(
        unit("second", "cp first second", needs="first"),
        unit("first", "echo made > first; finish 'The API is make()'"),
        goal="Ship it",
    )
    assert project.read(ended.branch, "second") == "made"
    assert "The API is make()" in project.note("second.prompt1")
    assert "Ship it" in project.note("second.prompt1")
    assert "nothing will be verified" in ended.warnings
    assert not ended.report["results"][0]["verified"]


def test_a_wave_starts_only_when_the_last_has_merged(project):
    units = [command(label, f"ls > {label}") for label in "abc"]
    ended = project.run(*units, limits={"writers": 2})
    assert project.read(ended.branch, "b").split() == ["README.md", "b"]
    assert project.read(ended.branch, "c").split() == ["README.md", "a", "b", "c"]


def test_a_failure_stops_later_waves_unless_told_to_keep_going(project):
    units = [command("a", "exit 3"), command("b", "touch b"), command("c", "touch c", needs="a")]
    assert project.run(*units, limits={"writers": 1}).fates == {
        "a": "agent_error",
        "b": "waiting",
        "c": "waiting",
    }
    ended = project.abreast("resume", "--keep-going")
    assert ended.fates == {"a": "agent_error", "b": "done", "c": "waiting"}


def test_a_unit_gets_its_variables_and_ports_of_its_own(project):
    script = 'env | grep ^ABREAST_ > "$NOTES/$ABREAST_UNIT"; await u-a; await u-b; await gate'
    gate = 'echo "$ABREAST_PORT" > "$NOTES/gate"'
    ended = project.run(unit("u", script, writes="{item}", each=["a", "b"]), gates=[gate])
    seen = [dict(line.split("=", 1) for line in project.note(f"u-{item}").splitlines()) for item in "ab"]
    assert [(env["ABREAST_UNIT"], env["ABREAST_ITEM"], env["ABREAST_ROLE"]) for env in seen] == [
        ("u-a", "a", "work"),
        ("u-b", "b", "work"),
    ]
    assert {env["ABREAST_RUN"] for env in seen} == {ended.report["run"]}
    ports = sorted([int(project.note("gate")), *(int(env["ABREAST_PORT"]) for env in seen)])
    assert ports[1] - ports[0] >= 10 and ports[2] - ports[1] >= 10


def test_a_bad_result_is_that_units_error_and_its_siblings_go_on(project):
    ended = project.run(
        unit("broken", "touch broken; say '{oops'"),
        unit("missing", "touch missing; exit 0"),
        unit("huge", 'touch huge; head -c 50000000 /dev/zero > "$ABREAST_RESULT"; exit 0'),
        unit("slow", "touch slow; sleep 600", timeout="1s"),
        unit("fine", "touch fine"),
        limits={"writers": 5, "fixes": 1},
    )
    errors = dict.fromkeys(["broken", "missing", "huge"], "agent_error")
    assert ended.fates == {**errors, "slow": "timeout", "fine": "done"}
    for label in errors:
        assert project.files(ended.units[label]["branch"]) == {label}
        assert project.roles(label) == ["work"]


def test_a_prompt_unit_that_changed_nothing_needs_review(project):
    ended = project.run(unit("idle", "true"), command("quiet", "true"), gates=["true"])
    assert (ended.code, ended.outcome, ended.fates) == (3, "review", {"idle": "done", "quiet": "done"})
    assert ended.units["idle"]["notes"] == ["It changed nothing."]
    assert ended.report["results"][0]["commit"] == project.git("rev-parse", "main")


def test_a_read_only_unit_may_leave_scratch_files_but_change_nothing(project):
    ended = project.run(unit("tidy", "echo x > scratch", []), unit("meddles", "echo x >> README.md", []))
    assert ended.fates == {"tidy": "done", "meddles": "scope"}
    assert project.files(ended.branch) == set()
    assert project.files(ended.units["tidy"]["branch"]) == {"scratch"}


def test_a_red_base_blocks_the_run_and_keeps_the_work(project):
    ended = project.run(unit("one", "touch one"), gates=["test -e .made"])
    assert (ended.code, ended.fates) == (1, {"one": "base_red"})
    assert all(word in ended.report["blockers"][0]["advice"] for word in ("setup", "copy", "junit", "proves"))
    assert project.files(ended.units["one"]["branch"]) == {"one"}
    resumed = project.abreast("resume", "--setup", "touch .made")
    assert (resumed.code, project.files(resumed.branch), project.roles("one")) == (0, {"one"}, ["work"])


def test_a_sweep_over_repositories_gives_one_report_and_lands_in_each(project):
    other = make_repo(project.root / "other", branch="trunk")
    ended = project.run(
        command("mark", "echo done > mark", each=["project", "other"], repo="{item}"),
        gates=["true"],
        options=["--land"],
    )
    assert [result["landed_on"] for result in ended.report["results"]] == ["main", "trunk"]
    assert (other / "mark").exists() and (project.repo / "mark").exists()
    assert project.abreast("status", folder=other).report["run"] == ended.report["run"]


def test_in_place_work_is_checked_but_never_committed(project):
    (project.repo / "mine").write_text("the user's own")
    before = project.git("rev-parse", "HEAD")
    ended = project.run(unit("here", "touch here", in_place=True), gates=["test -e here -a -e mine"])
    assert (ended.code, ended.units["here"]["files_changed"]) == (0, 1)
    assert (project.git("rev-parse", "HEAD"), project.worktrees()) == (before, [])
    assert project.run(unit("here", "echo x >> mine", in_place=True)).fates == {"here": "scope"}
    assert project.run(unit("here", "echo x > here", in_place=True), gates=["false"]).fates == {
        "here": "gate"
    }


@pytest.mark.full
def test_a_read_only_unit_can_work_on_a_plain_folder(project):
    (project.root / "logs").mkdir()
    (project.root / "logs/a.log").write_text("boom")
    keys = {"repo": "logs", "in_place": True}
    assert project.run(unit("reads", 'touch x; finish "$(cat a.log)"', [], **keys)).code == 0
    assert project.run(unit("wipes", "rm a.log", [], **keys)).fates == {"wipes": "scope"}


def test_a_refused_plan_creates_nothing(project):
    ended = project.run(command("a", "true", "src"), command("b", "true", "src/x"))
    assert (ended.code, ended.outcome) == (2, "refused")
    assert project.git("branch", "--format=%(refname:short)") == "main"
    assert not (project.repo / ".git/abreast").exists() and project.worktrees() == []


def test_the_budget_stops_the_run_and_a_higher_one_lets_it_go_on(project):
    result = json.dumps({"status": "done", "summary": "Spent", "usage": {"cost_usd": 0.6}})
    units = [unit(label, f"touch {label}; say '{result}'") for label in "ab"]
    ended = project.run(*units, limits={"writers": 1, "usd": 0.5})
    assert (ended.fates, project.roles("b")) == ({"a": "done", "b": "budget"}, [])
    resumed = project.abreast("resume", "--usd", "2")
    assert (resumed.code, resumed.report["cost_usd"]) == (0, 1.2)


@pytest.mark.full
def test_the_demo_catches_the_false_pass(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = abreast(tmp_path, "demo")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "scripted" in done.stdout and 'says "OK"' in done.stdout
    [repo] = tmp_path.glob("abreast-demo-*/shop")
    assert abreast(repo, "land", "--partial").returncode == 0
    assert len(git(repo, "log", "--oneline").splitlines()) == 3


@pytest.mark.full
def test_a_red_base_soon_stops_the_agents_and_they_go_on_afterwards(project):
    ended = project.run(unit("one", "echo $TRY >> one; [ $TRY = 2 ] || sleep 600"), gates=["ls made"])
    assert ended.fates == {"one": "base_red"}
    assert project.read(project.abreast("resume", "--setup", "touch made").branch, "one") == "1\n2"
