"""`abreast pr --push-only` against a bare remote: what goes to which branch, and what is refused."""

import pytest

from support.remotes import Remote
from support.repos import abreast, make_repo
from support.runs import command, executable, unit

pytestmark = pytest.mark.full
AGAIN = "echo $TRY > $ABREAST_UNIT"


def push(project, *options):
    return project.abreast("pr", "--push-only", *options)


def test_it_refuses_what_land_refuses(project):
    remote = Remote(project)
    project.run(unit("a", AGAIN), unit("b", "give_up decision which"))
    assert "--partial" in push(project).stderr
    assert "--unverified" in push(project, "--partial").stderr
    branch = project.abreast("status").branch
    project.git("branch", f"{branch}+moved-1", "main")
    assert "Something other than abreast moved" in push(project, "--partial", "--unverified").stderr
    assert not remote.branches()
    project.git("branch", "-D", f"{branch}+moved-1")
    assert push(project, "--partial", "--unverified").code == 0
    assert remote.files(remote.branches()[""]) == {"a"}


def test_a_base_with_unpushed_commits_is_refused_in_any_repository_before_any_push(project):
    remote, other = Remote(project), make_repo(project.root / "second")
    project.git("clone", "-q", "--bare", other, project.root / "second.git")
    project.git("-C", other, "remote", "add", "origin", project.root / "second.git")
    project.git("-C", other, "commit", "-q", "--allow-empty", "-m", "Private")
    project.run(command("a", "echo > a"), command("b", "echo > b", repo=str(other)), gates=["true"])

    refused = push(project)
    assert refused.code == 1 and "1 commit that origin/main lacks" in refused.stderr
    assert not remote.branches()

    project.git("-C", other, "push", "-q", "origin", "main")
    assert [len(result["pull_requests"]) for result in push(project).report["results"]] == [1, 1]


def test_a_revision_extends_the_branch_and_a_drop_replaces_it(project):
    remote = Remote(project)
    project.run(unit("a", AGAIN), unit("b", AGAIN), gates=["true"], commit={"message": "feat: {summary}"})
    assert push(project).report["next"] == "pushed — abreast pr"
    first = remote.git("rev-parse", branch := remote.branches()[""])

    assert project.abreast("revise", "a", "Again").report["next"] == "ready — abreast pr"
    assert remote.git("rev-parse", branch) == first
    push(project)
    assert remote.git("rev-parse", f"{branch}^") == first

    project.abreast("drop", "b")
    assert push(project).code == 0
    assert remote.files(branch) == {"a"}


def test_a_drop_of_the_last_unit_takes_it_off_the_branch(project):
    remote = Remote(project)
    project.run(unit("a", AGAIN), unit("b", AGAIN, needs=["a"]), gates=["true"])
    push(project)
    assert project.abreast("drop", "b").report["next"] == "ready — abreast pr"
    assert "other people's" not in push(project).stderr
    assert remote.files(remote.branches()[""]) == {"a"}


def test_branches_with_several_merge_bases_get_pull_requests_in_their_order(project):
    remote = Remote(project)
    for name, start in {"one": "main", "two": "main", "free": "main", "both": "one"}.items():
        project.git("switch", "-qc", name, start)
        project.commit({name: "x"})
    project.git("merge", "-q", "--no-edit", "two")
    project.commit({"one": "y", "two": "y"})
    project.git("switch", "-q", "main")
    assert project.abreast("verify", "free", "one", "two", "both", "--gate", "true").code == 0

    assert push(project, "--each").code == 0

    two, both = (remote.branches()[label] for label in ("two", "both"))
    assert remote.git("rev-parse", f"{both}^") == remote.git("rev-parse", two)
    assert remote.git("rev-parse", f"{both}^{{tree}}") == project.git("rev-parse", "both^{tree}")


def test_it_never_pushes_over_someone_elses_commits(project):
    remote = Remote(project)
    project.run(unit("a", AGAIN), gates=["true"])
    push(project)
    theirs = remote.commit(branch := remote.branches()[""], {"theirs": "x"})
    assert "other people's commits" in push(project).stderr

    project.abreast("revise", "a", "Again")
    refused = push(project)
    assert refused.code == 1 and "Someone else has pushed" in refused.stderr
    assert remote.git("rev-parse", branch) == theirs


def test_nor_over_one_that_arrives_at_the_last_moment(project):
    remote = Remote(project)
    project.run(unit("a", AGAIN), gates=["true"])
    push(project)
    project.abreast("revise", "a", "Again")
    clone = remote.colleague(branch := remote.branches()[""])
    late = f"cd {clone} && git commit -q --allow-empty -m Late && git push -q origin HEAD"
    executable(project.repo / ".git/hooks/commit-msg", f"unset GIT_DIR GIT_CONFIG_PARAMETERS; {late}")
    assert push(project).code == 1
    assert remote.git("log", "-1", "--format=%s", branch) == "Late"


def test_a_push_that_was_killed_before_it_was_recorded_is_not_taken_for_someone_elses(project):
    remote = Remote(project)
    project.run(unit("a", AGAIN), gates=["true"], commit={"message": "feat: {summary}"})
    executable(hook := remote.path / "hooks/post-receive", 'echo 1 > "$NOTES/received"; sleep 1')
    pushing = project.start("pr", "--push-only")
    project.await_note("received")
    pushing.kill()
    pushing.wait()
    hook.unlink()
    project.abreast("revise", "a", "Again")
    assert push(project).code == 0
    assert remote.git("show", f"{remote.branches()['']}:a") == "2"


def test_each_unit_gets_one_commit_alone_or_on_what_it_needs(project):
    remote = Remote(project)
    project.run(
        unit("a", AGAIN),
        unit("b", AGAIN),
        unit("both", AGAIN, needs=["a", "b"]),
        unit("free", AGAIN),
        unit("quiet", "await_merge free; echo 1 > quiet"),
        gates=["test ! -e quiet || test -e free"],
        schedule="rolling",
        limits={"writers": 5},
    )
    project.abreast("revise", "free", "Again")

    pushed = push(project, "--each")

    assert pushed.code == 0, pushed.stderr
    held = {label: remote.files(branch) for label, branch in remote.branches().items()}
    assert (
        held["free"] == {"free"} and held["quiet"] == {"free", "quiet"} and held["both"] == {"a", "b", "both"}
    )
    assert sorted(map(len, (held["a"], held["b"]))) == [1, 2]
    assert all(len(remote.subjects(remote.branches()[label])) == len(held[label]) for label in held)
    assert remote.git("show", f"{remote.branches()['quiet']}:free") == "2"

    before = remote.git("for-each-ref")
    push(project)
    assert remote.git("for-each-ref") == before


def test_a_pull_request_that_each_replaced_does_not_count_as_merged(project):
    remote = Remote(project)
    project.run(unit("a", AGAIN), gates=["true"])
    push(project)
    assert "no longer part of the result" in push(project, "--each").stderr
    remote.squash(remote.branches()["a"])
    report = push(project).report
    assert [pull["merged"] for pull in report["results"][0]["pull_requests"]] == [False, True]
    assert report["next"] == "merged — abreast clean"


def test_work_that_is_green_only_together_gets_no_pull_request_of_its_own(project):
    remote = Remote(project)
    both = "test -e a -a -e b -o ! -e a -a ! -e b"
    scripts = {"a": "echo > a; touch $NOTES/a; await b", "b": "echo > b; touch $NOTES/b; await a"}
    ran = project.run(*(unit(label, script) for label, script in scripts.items()), gates=[both])
    assert ran.outcome == "ready"
    refused = push(project, "--each")
    assert refused.code == 1 and "Leave out --each" in refused.stderr and not remote.branches()


def test_a_unit_that_only_a_siblings_gate_has_seen_is_not_pushed_alone(project):
    remote = Remote(project)
    project.run(command("a", "echo > a"), command("b", "echo > b", gates=["true"]))
    assert "No gate has seen the work of a on its own" in push(project, "--each").stderr
    assert not remote.branches()


def test_a_unit_whose_changed_test_only_a_sibling_makes_harmless_is_not_pushed_alone(project):
    project.commit({"tests/test_x.sh": "grep -q one x || test -e fallback\n", "x": "one\n"})
    remote = Remote(project)
    rewrite = "await_merge fallback; echo two > x; echo 'grep -q two x' > tests/test_x.sh"
    units = unit("fallback", AGAIN), unit("x", rewrite, writes=["x", "tests"])
    assert project.run(*units, gates=["sh tests/test_x.sh"], schedule="rolling").outcome == "ready"
    push(project, "--each")
    assert "fallback" in remote.files(remote.branches()["x"])


@pytest.mark.parametrize("options", [(), ("--each",)])
def test_work_after_a_squash_merge_goes_to_a_new_branch_on_top_of_that(project, options):
    remote = Remote(project)
    project.run(unit("a", AGAIN), gates=["true"])
    push(project, *options)
    [first] = remote.branches().values()
    remote.squash(first)
    assert push(project).report["next"] == "merged — abreast clean" and not remote.branches()

    project.abreast("revise", "a", "Again")
    assert push(project).code == 0
    [second] = remote.branches().values()
    assert second != first and remote.git("rev-parse", f"{second}^") == remote.git("rev-parse", "main")

    assert "has not landed" in abreast(project.repo, "clean").stdout
    remote.squash(second)
    assert "Kept" not in abreast(project.repo, "clean").stdout
    assert "abreast" not in project.git("for-each-ref")


def test_a_stacked_unit_moves_onto_the_target_when_the_one_below_is_merged(project):
    remote = Remote(project)
    project.run(unit("a", AGAIN), unit("b", AGAIN, needs=["a"]), gates=["true"])
    push(project, "--each")
    remote.squash(remote.branches()["a"])
    assert push(project).code == 0
    assert remote.git("rev-parse", f"{remote.branches()['b']}^") == remote.git("rev-parse", "main")


def test_bad_input_gets_a_way_out(project):
    project.run(command("a", "echo > a"), gates=["true"])
    assert "git remote add" in push(project).stderr
    project.git("remote", "add", "origin", project.root / "missing.git")
    assert "git fetch origin" in push(project).stderr
    project.git("remote", "remove", "origin")
    Remote(project)
    assert "has no branch nope" in push(project, "--into", "nope").stderr
    assert "--push-only" in project.abreast("pr").stderr
    assert "has no pull request" in project.abreast("pr", "--sync").stderr
    assert "{summary}" in abreast(project.repo, "pr", "--message", "{title}").stderr
