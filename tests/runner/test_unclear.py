"""What merges is the change that a unit made, as git understands it. Where that is unclear, it is held."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.repos import abreast, git
from support.runs import Project, command, unit

DYING_RUNNER = Path(__file__).with_name("dying_runner.py")
EDIT = 'echo "$ABREAST_UNIT" > "$ABREAST_UNIT"'
COMMIT = "git add -A; git commit -qm step"
OWN = 'echo 1 > "$ABREAST_UNIT"; git add -A; git commit -qm own'
INDEX_ONLY = (
    'git update-index --add --cacheinfo "100644,$(echo staged | git hash-object -w --stdin),old/file"'
)

# What the unit does, and a word of why it is held. Each then writes the file of its own name.
UNCLEAR = {
    "switch": ('git switch -qc "$ABREAST_UNIT" older', "newer"),
    "reset": ("git reset -q --hard older", "newer"),
    "orphan": ('git switch -q --orphan "$ABREAST_UNIT"', "newer"),
    "other": ("git switch -q --detach foreign", "theirs"),
    "rebased": (f"{OWN}; git rebase -q foreign", "theirs"),
    "older-carried": ("git switch -q --detach older; git reset -q --soft main", "newer"),
    "foreign-carried": ("git switch -q --detach foreign; git reset -q main", "theirs"),
    "forgotten": (f"git switch -q --detach; echo x > lost; {COMMIT}; git switch -q -", "lost"),
    "rebase": (
        f"{OWN}; echo x > lost; {COMMIT}; git -c 'sequence.editor=sed -i.bak 1s/pick/edit/' rebase -qi main",
        "git rebase",
    ),
    "bisect": (f"{OWN}; echo x > lost; {COMMIT}; git bisect start HEAD main", "lost"),
    "stash": ("echo x > lost; git stash -qu", "lost"),
    "skip": ("git update-index --skip-worktree old/file; rm old/file", "skip-worktree"),
    "assume": ("git update-index --assume-unchanged old/file; echo x > old/file", "assume-unchanged"),
    "untracked": ("git rm -q --cached old/file; git commit -qm untrack", "old/file"),
    "mode": ("git update-index --chmod=+x old/file", "old/file"),
    "staged": (INDEX_ONLY, "old/file"),
    "committed": (f"{INDEX_ONLY}; git commit -qm staged", "old/file"),
    "no-index": (
        'git sparse-checkout set nothing; echo junk > "$(git rev-parse --git-path index)"',
        "old/file",
    ),
    "conflict": ("git rm -q newer; git commit -qm gone; git merge -q foreign", "unresolved"),
}
CLEAR = {
    "branch": f'git switch -qc "$ABREAST_UNIT"; {OWN}',
    "visit": f"{OWN}; git switch -q --detach older; git switch -q -",
    "back": "git reset -q --hard foreign; git reset -q --hard older; git reset -q --hard $START",
    "soft": "git reset -q --soft older",
    "mixed": "git reset -q older",
    "amend": f"{OWN} --amend",
    "squash": f"{OWN}; echo 2 > $ABREAST_UNIT; {COMMIT}; git reset -q --soft $START; {COMMIT}",
    "discard": f"echo x > scratch; {COMMIT}; git reset -q --hard $START",
    "experiment": f"git switch -qc try; echo x > scratch; {COMMIT}; git switch -q -; git branch -qD try",
    "scratch": "echo x > scratch; echo x > old/file; git add -A; rm scratch; printf old > old/file",
    "sparse": "git sparse-checkout set --sparse-index nothing; test ! -e old/file || exit 1",
    "patterns": "git sparse-checkout set --no-cone '/*' '!/newer'; test ! -e newer || exit 1",
}


def with_history(project):
    """`older` is a commit behind main, and `foreign` one ahead."""
    project.commit({"old/file": "old"})
    project.git("branch", "older")
    project.commit({"newer": "the user's"})
    project.git("switch", "-qc", "foreign")
    project.commit({"theirs": "theirs", "newer": "theirs"})
    project.git("switch", "-q", "main")


def run_all(project, scripts):
    units = [
        command(label, f"START=$(git rev-parse HEAD)\n{script}\n{EDIT}", "**")
        for label, script in scripts.items()
    ]
    return project.run(
        *units, overlap="merge", limits={"units": len(units), "writers": 1}, options=["--keep-going"]
    )


def changed(project, ended):
    return project.git("diff", "--name-only", "main", ended.branch).split()


def test_an_unclear_change_is_held_and_kept(project):
    with_history(project)
    ended = run_all(project, {label: script for label, (script, _) in UNCLEAR.items()})
    assert ended.fates == dict.fromkeys(UNCLEAR, "unclear")
    assert project.abreast("resume").fates == ended.fates
    assert abreast(project.repo, "clean").returncode == 0
    assert (project.abreast("resume").fates, project.worktrees()) == (ended.fates, [])
    assert changed(project, ended) == []

    def set_aside(label, path):
        return project.git("log", "-p", "--format=", f"--branches=*-{label}+unclear-*", "--", path)

    for label, (_, word) in UNCLEAR.items():
        why = ended.units[label]["why"]
        assert word in why and project.read(why.split()[-1], label) == label, label
    assert all("+x" in set_aside(label, "lost") for label in ("forgotten", "rebase", "bisect"))
    assert "+staged" in set_aside("staged", "old/file")


def test_a_clear_change_merges_and_nothing_else_does(project):
    with_history(project)
    ended = run_all(project, CLEAR)
    assert (ended.fates, changed(project, ended)) == (dict.fromkeys(CLEAR, "done"), sorted(CLEAR))
    assert "+x" in project.git(
        "log", "-p", "--full-history", ended.units["discard"]["branch"], "--", "scratch"
    )


def test_a_branch_that_it_merged_on_purpose_is_its_change(project):
    with_history(project)
    assert changed(project, run_all(project, {"one": "git merge -q foreign"})) == ["newer", "one", "theirs"]


@pytest.mark.parametrize("commit", ["true", "git commit -qm index"], ids=["staged", "committed"])
@pytest.mark.full
def test_changes_that_only_the_index_can_show_merge_also_after_a_second_attempt(project, commit):
    project.git("config", "core.fileMode", "false")
    project.commit({".env": "KEY", "crlf.txt": "x\r\n", "run.sh": "true", "docs/left-out": ""})
    script = f"""[ $TRY = 2 ] && finish
        git rm -q --cached .env; echo .env > .gitignore
        echo '*.txt text' > .gitattributes; git add --renormalize crlf.txt
        git update-index --chmod=+x run.sh; {commit}; git sparse-checkout set nothing; exit 1"""
    assert project.run(unit("one", script, "**")).fates == {"one": "agent_error"}
    ended = project.abreast("resume", "--retry", "one")
    assert changed(project, ended) == [".env", ".gitattributes", ".gitignore", "crlf.txt", "run.sh"]
    assert ".env" not in project.files(ended.branch)
    assert project.git("cat-file", "-s", f"{ended.branch}:crlf.txt") == "2"
    assert project.git("ls-tree", ended.branch, "run.sh").startswith("100755")
    assert [file.read_text() for file in project.repo.glob(".git/abreast/runs/*/kept/one/.env")] == ["KEY"]


def test_what_setup_deleted_is_not_its_change_even_if_staged(project):
    project.commit({"placeholder": ""})
    ended = project.run(unit("one", f"touch one; {COMMIT}", "**"), setup=["rm placeholder"])
    assert changed(project, ended) == ["one"]


@pytest.mark.parametrize("how", ["--soft", "--mixed"])
@pytest.mark.full
def test_a_reset_to_the_runs_branch_undoes_no_siblings_work(project, how):
    script = f'touch late "$NOTES/on"; await_merge early; git reset -q {how} "abreast/$ABREAST_RUN"; {COMMIT}'
    ended = project.run(unit("early", "await on; touch early"), unit("late", script, "**"), overlap="merge")
    assert (ended.fates["late"], project.files(ended.branch)) == ("unclear", {"early"})


def held_on_second_attempt(project):
    with_history(project)
    script = f"""case $TRY in
        1) touch first; exit 1;;
        2) git reset -q --hard older; touch second; {COMMIT};;
        *) touch third;; esac"""
    project.run(unit("one", script, "**"))
    ended = project.abreast("resume", "--retry", "one")
    assert ended.fates == {"one": "unclear"}
    return Path(ended.units["one"]["worktree"])


@pytest.mark.parametrize("meanwhile", ["true", "abreast clean", 'rm -rf "$1"; git worktree prune'])
@pytest.mark.full
def test_a_retry_starts_from_the_last_clear_work(project, meanwhile):
    worktree = held_on_second_attempt(project)
    subprocess.run(["sh", "-c", meanwhile, "sh", worktree], cwd=project.repo, check=True)
    ended = project.abreast("resume", "--retry", "one")
    assert (ended.code, changed(project, ended)) == (0, ["first", "third"])
    assert project.git("log", "--format=%s", "--branches=*+unclear-*", "--", "second") == "step"


@pytest.mark.full
def test_edits_by_hand_merge_only_once_the_change_is_clear(project):
    worktree = held_on_second_attempt(project)
    (worktree / "by-hand").touch()
    assert project.abreast("resume").fates == {"one": "unclear"}
    git(worktree, "reset", "-q", "--soft", "main")
    assert project.abreast("resume").fates == {"one": "unclear"}
    git(worktree, "restore", "--source=main", "--staged", "--worktree", "newer")
    ended = project.abreast("resume")
    assert (ended.code, changed(project, ended)) == (0, ["by-hand", "second"])


def test_an_older_start_is_held_when_its_worktree_is_gone(project):
    with_history(project)
    ended = project.run(command("one", f'git reset -q --hard older; {OWN}; rm -rf "$PWD"', "**"))
    assert ended.fates == {"one": "unclear"}
    assert project.git("rev-parse", ended.units["one"]["branch"]) == project.git("rev-parse", "main")
    assert project.read(ended.units["one"]["why"].split()[-1], "one") == "1"


@pytest.mark.parametrize(
    ("script", "fate", "paths"),
    [
        (f"git reset -q --hard older; {OWN}; touch more", "unclear", []),
        (
            f"git switch -q --detach; {OWN}; git sparse-checkout set nothing\n"
            "git rm -q --cached newer; echo newer > .gitignore",
            "done",
            [".gitignore", "newer", "one"],
        ),
    ],
    ids=["unclear", "clear"],
)
@pytest.mark.full
def test_a_crash_at_any_step_of_saving_changes_nothing(tmp_path, monkeypatch, script, fate, paths):
    def die_at(name, boundary):
        project = Project(tmp_path / name)
        monkeypatch.setenv("NOTES", str(project.notes))
        with_history(project)
        arguments = [project.root / "boundaries", boundary, "run", project.plan(unit("one", script, "**"))]
        subprocess.run([sys.executable, DYING_RUNNER, *arguments], cwd=project.repo, capture_output=True)
        return project

    boundaries = (die_at("undisturbed", "never").root / "boundaries").read_text().splitlines()
    of_unit = [name for name in boundaries if name.startswith("one ")]
    of_saving = of_unit[of_unit.index("one _attempt after-commit 1") :]
    assert len(of_saving) > 8
    for number, boundary in enumerate(of_saving):
        project = die_at(str(number), boundary)
        if number % 2:
            abreast(project.repo, "clean")
        ended = project.abreast("resume")
        assert (ended.fates, changed(project, ended)) == ({"one": fate}, paths), boundary
