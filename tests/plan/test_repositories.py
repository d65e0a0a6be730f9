"""Where the work starts, in awkward repositories too."""

import shutil

import pytest

from abreast.plan.from_tasks import plan_from_prompts
from abreast.plan.model import Base
from support.plans import load, only_problem
from support.repos import commit, git, make_repo, write_files

WRITER = "gates: make\nunits: {label: a, run: ls, writes: src}\n"


def head(folder):
    return git(folder, "rev-parse", "HEAD")


def test_the_base_is_the_users_head_whatever_the_branch_and_folder(repo, monkeypatch):
    git(repo, "branch", "-m", "trunk")
    monkeypatch.chdir(repo / "src")
    assert load(WRITER).bases == (Base(str(repo), head(repo), "trunk"),)


def test_a_linked_worktree_has_its_own_head(repo, monkeypatch):
    linked = repo.parent / "linked"
    git(repo, "worktree", "add", "-b", "feature", linked)
    ahead = commit(linked, {"new": ""})
    monkeypatch.chdir(linked)
    assert load(WRITER).bases == (Base(str(linked), ahead, "feature"),)


def test_a_leaked_git_dir_does_not_change_the_repository(repo, monkeypatch):
    expected = (Base(str(repo), head(repo), "main"),)
    monkeypatch.setenv("GIT_DIR", str(make_repo(repo.parent / "other") / ".git"))
    assert load(WRITER).bases == expected


def test_only_a_local_branch_can_be_landed_on(repo):
    first = head(repo)
    git(repo, "tag", "v1")
    git(repo, "tag", "main")
    second = commit(repo, {"new": ""})
    expected = {
        "v1": (first, None),
        "HEAD~1": (first, None),
        "main": (second, "main"),
        "HEAD": (second, "main"),
    }
    for name, pinned in expected.items():
        plan = load(f"base: {name}\n{WRITER}")
        assert (plan.bases[0].commit, plan.bases[0].branch) == pinned
        assert any("--into" in note for note in plan.notes) is (pinned[1] is None)
    git(repo, "checkout", "--detach")
    assert "HEAD is detached" in load(WRITER).notes[0]


@pytest.mark.parametrize("base", ["mian", "--all", "^main", "main..main", "HEAD:Makefile"])
def test_an_unknown_base(repo, base):
    line, message = only_problem(f"{WRITER}base: '{base}'")
    assert (line, "not a branch, tag or commit" in message, "main" in message) == (3, True, True)


def test_repo_is_relative_to_the_plan_and_the_default_is_not(repo):
    other = make_repo(repo.parent / "other")
    (repo.parent / "link").symlink_to(other)
    text = "units: [{label: a, run: ls}, {label: b, run: ls, repo: '{item}', each: [other, link]}]"
    plan = load(text, "../plan.yaml")
    assert [unit.repo for unit in plan.units] == [str(repo), str(other), str(other)]
    assert len(plan.bases) == 2


def test_uncommitted_changes_are_noted_but_not_the_plan_itself(repo):
    assert load(WRITER, "mine.yaml").notes == ()
    write_files(repo, {"src/a.py": "changed", "new.txt": ""})
    assert "(2 paths: src/a.py, new.txt)" in load(WRITER, "mine.yaml").notes[0]


def test_a_base_behind_its_upstream_is_noted(repo):
    git(repo, "commit", "--allow-empty", "-m", "Merged elsewhere")
    git(repo, "branch", "theirs")
    git(repo, "branch", "--set-upstream-to", "theirs")
    assert load(WRITER).notes == ()
    git(repo, "reset", "--hard", "HEAD^")
    assert "main is 1 commit behind theirs" in load(WRITER).notes[0]


def test_uncommitted_task_lists_and_what_init_wrote_are_not_noted(repo):
    write_files(repo, {"TODO.md": "", "plan.yaml": "", ".abreast/plan.schema.json": "", "new.txt": ""})
    plan = plan_from_prompts(["Do it."], agent_command="true", gates=["true"], lists=["TODO.md"], folder=repo)
    assert any(note.endswith("(1 path: new.txt).") for note in plan.notes)


@pytest.mark.parametrize(
    ("made_by", "says"),
    [
        (None, "not in a git repository"),
        (["init"], "no commits yet"),
        (["init", "--bare"], "ordinary checkout"),
    ],
)
def test_a_folder_where_no_work_can_start(repo, made_by, says):
    (repo.parent / "other").mkdir()
    if made_by:
        git(repo.parent / "other", *made_by)
    line, message = only_problem(f"{WRITER}repo: ../other")
    assert (line, says in message) == (3, True), message


def test_two_worktrees_of_one_repository(repo):
    git(repo, "worktree", "add", repo.parent / "linked")
    plan = "units: [{label: a, run: ls}, {label: b, run: ls, repo: ../linked}]"
    assert "worktrees of one repository" in only_problem(plan)[1]


def test_an_absolute_pattern_gets_its_relative_form(repo):
    assert "`src/x`" in only_problem(f'units: {{label: a, run: ls, writes: "{repo}/src/x"}}')[1]


def test_a_leading_slash_is_refused_where_it_names_a_path_of_the_machine(repo):
    assert "is an absolute path" in only_problem("units: {label: a, run: ls, writes: /etc/hosts}")[1]
    commit(repo, {"etc/hosts": ""})
    assert load("units: {label: a, run: ls, writes: [/etc/hosts, /brand-new]}").units


def test_the_users_own_branches_are_offered_before_those_of_runs(repo):
    git(repo, "branch", "abreast/earlier")
    assert "Its branches are main, abreast/earlier." in only_problem(f"{WRITER}base: zzz")[1]


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ('case "$*" in *version) echo "git version 2.37.1";; *) exec GIT "$@";; esac', "too old"),
        ('case "$*" in *"lfs version") exit 1;; *) exec GIT "$@";; esac', "git-lfs is not installed"),
        (None, "git is not on the PATH"),
    ],
)
def test_a_git_that_will_not_do(repo, tmp_path, monkeypatch, script, says):
    commit(repo, {"art/.gitattributes": "*.psd filter=lfs diff=lfs merge=lfs -text\n"})
    if script:
        (tmp_path / "git").write_text("#!/bin/sh\n" + script.replace("GIT", shutil.which("git")))
        (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert says in only_problem(WRITER)[1]


def test_read_only_units_may_work_in_a_plain_folder_even_inside_a_checkout(repo):
    folders = [repo.parent / "logs", repo / "logs"]
    for folder in folders:
        write_files(folder, {"app.log": ""})
    plan = load("units: {label: a, run: ls, in_place: true, repo: '{item}', each: [../logs, logs, logs/]}")
    assert plan.bases == tuple(Base(str(folder), None, None) for folder in folders)
    assert (
        "read-only" in only_problem("units: {label: a, run: ls, in_place: true, repo: ../logs, writes: a}")[1]
    )


@pytest.mark.parametrize("other", ["in_place: true", "writes: b"])
def test_a_unit_in_place_has_its_repository_to_itself(repo, other):
    plan = f"units: [{{label: a, run: ls, in_place: true}}, {{label: b, run: ls, {other}}}]"
    assert "Drop `in_place`" in only_problem(plan)[1]


def test_a_unit_in_place_starts_from_what_is_checked_out(repo):
    commit(repo, {"new": ""})
    unit = "gates: make\nunits: {label: a, run: ls, in_place: true, writes: a}"
    assert "nothing can be held back" in load(unit).notes[0]
    assert "not what is checked out" in only_problem(f"base: HEAD~1\n{unit}")[1]
