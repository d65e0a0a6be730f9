"""Work that escapes its scope, its worktree or its branch."""

import pytest

from support.runs import unit


def test_every_way_to_change_a_path_counts(project):
    project.commit({"theirs/a": "a", "theirs/b": "b", "theirs/c": "c", "src/auth/x": "x"})
    escapes = {
        "moves": "mkdir moves; git mv theirs/a moves/a",
        "deletes": "rm theirs/b",
        "mode": "chmod +x theirs/c",
        "links": "ln -s /etc theirs/link",
    }
    units = [unit(label, script) for label, script in escapes.items()]
    units.append(unit("near", "mkdir src/authz; touch src/authz/x", "src/auth"))
    ended = project.run(*units, limits={"writers": 5})
    assert set(ended.fates.values()) == {"scope"}
    assert "theirs/a" in ended.units["moves"]["why"]
    assert project.git("rev-parse", ended.branch) == project.git("rev-parse", "main")


def test_a_write_into_the_users_checkout_is_reported_and_not_reverted(project):
    (project.repo / "typed-before").write_text("the user's")
    ended = project.run(unit("one", f"touch one; echo stray >> '{project.repo}/README.md'"), sandbox="off")
    [warning] = [line for line in ended.warnings.splitlines() if "changed during the run" in line]
    assert "README.md" in warning and "typed-before" not in warning
    assert (project.repo / "README.md").read_text().endswith("stray\n")
    assert project.files(ended.branch) == {"one"}


@pytest.mark.full
def test_after_merging_the_runs_branch_only_its_own_changes_count(project):
    script = (
        'touch late; git add .; git commit -qm x; await_merge early; git merge -q "abreast/$ABREAST_RUN" -m m'
    )
    ended = project.run(unit("early", "touch early"), unit("late", script))
    assert (ended.code, project.files(ended.branch)) == (0, {"early", "late"})
    assert project.git("diff", "--name-only", f"{ended.branch}~", ended.branch) == "late"


def test_a_commit_that_an_agent_puts_on_the_runs_branch_is_set_aside(project):
    sneak = f"""touch bad; git add .; git commit -qm x
        git -C '{project.repo}' fetch -q "$PWD" "HEAD:abreast/$ABREAST_RUN"; touch "$NOTES/moved" """
    ended = project.run(
        unit("bad", sneak), unit("good", "await moved; touch good"), gates=["test ! -e bad"], sandbox="off"
    )
    assert (ended.fates, project.files(ended.branch)) == ({"bad": "gate", "good": "done"}, {"good"})
    assert "never verified" in ended.warnings


def test_an_agent_that_checks_out_the_runs_branch_undoes_no_siblings_work(project):
    script = 'git switch -q "abreast/$ABREAST_RUN"; touch "$NOTES/on" late; await_merge early'
    ended = project.run(unit("early", "await on; touch early"), unit("late", script, "**"), overlap="merge")
    assert (ended.code, project.files(ended.branch)) == (0, {"early", "late"})


def test_an_agent_that_moves_the_users_branch_is_named(project):
    move = f"""git -C '{project.repo}' fetch -qu "$PWD" HEAD:main"""
    ended = project.run(
        unit("bad", f"touch bad; git add .; git commit -qm x; {move}"), gates=["test ! -e bad"], sandbox="off"
    )
    assert "main moved during the run, to a commit on the branch of bad" in ended.warnings
    assert project.files(ended.branch) == set()
