"""Repositories and settings as people really have them."""

import pytest
from msgspec.structs import replace

from abreast.runner.state import runs
from abreast.runner.state.ledger import encoded
from abreast.store import open_store
from support.repos import abreast, git
from support.runs import Project, command, unit


def test_the_base_is_the_head_of_wherever_the_run_starts(project):
    project.git("worktree", "add", "-q", "--detach", project.root / "linked")
    (project.root / "linked/sub").mkdir()
    (project.root / "linked/sub/file").write_text("only here")
    git(project.root / "linked", "add", ".")
    git(project.root / "linked", "commit", "-qm", "Detached")
    head = git(project.root / "linked", "rev-parse", "HEAD")
    ended = project.abreast(
        "run", project.plan(command("one", "touch one")), folder=project.root / "linked/sub"
    )
    assert project.files(ended.branch) == {"sub/file", "one"}
    assert head[:10] in ended.stderr


def test_a_space_an_apostrophe_and_an_accent_in_the_path(tmp_path, monkeypatch):
    project = Project(tmp_path / "Zoë's $work")
    monkeypatch.setenv("NOTES", str(project.notes))
    ended = project.run(unit("one", "touch one"), setup=["true"], gates=["true"], options=["--land"])
    assert (ended.code, (project.repo / "one").exists(), project.worktrees()) == (0, True, [])


def test_started_from_a_git_hook_it_works_on_the_right_repository(project, monkeypatch):
    plan = project.plan(unit("one", "touch one; git add one; git commit -qm x"), gates=["git diff --quiet"])
    with monkeypatch.context() as hook:
        hook.setenv("GIT_DIR", str(project.repo / ".git"))
        hook.setenv("GIT_INDEX_FILE", str(project.repo / ".git/index"))
        ended = project.abreast("run", plan)
    assert (project.files(ended.branch), project.files("main")) == ({"one"}, set())
    assert project.git("status", "--porcelain") == ""


def test_copied_files_reach_every_worktree_and_are_never_committed(project):
    project.commit({".gitignore": ".env\n*.key\n", ".worktreeinclude": "*.key\n"})
    for name in (".env", "a.key", "not-ignored"):
        (project.repo / name).write_text("secret")
    has_all = "test -e .env -a -e a.key -a -e not-ignored"
    script = f"{has_all} && touch one; echo more >> not-ignored; git add -f .; git commit -qm all"
    ended = project.run(unit("one", script, "**"), copy=[".env", "not-ignored"], gates=[has_all])
    assert (ended.code, project.files(ended.branch)) == (0, {".gitignore", ".worktreeinclude", "one"})


def test_what_setup_made_is_not_the_units_change_and_a_links_target_survives(project):
    project.commit({".gitignore": "node_modules/\n", "lock": "old\n"})
    shared = project.root / "shared"
    shared.mkdir()
    (shared / "package").touch()
    setup = [f"ln -s '{shared}' node_modules; ln -s '{shared}' vendor; echo new > lock; touch generated"]
    ended = project.run(unit("one", "touch one; echo new > lock"), setup=setup, gates=["true"])
    assert (ended.code, project.git("diff", "--name-only", "main", ended.branch)) == (0, "one")
    assert (project.worktrees(), (shared / "package").exists()) == ([], True)


def test_caches_are_neither_committed_nor_a_scope_fault(project):
    script = """mkdir -p src/__pycache__ .pytest_cache; touch one src/__pycache__/a.pyc .pytest_cache/x
        git add -A; git commit -qm x"""
    ended = project.run(unit("one", script))
    assert (ended.code, project.files(ended.branch)) == (0, {"one"})


def test_the_users_git_settings_change_nothing(project):
    project.commit({"é.txt": "a\nb\n", "other/file": "x\n"})
    settings = {
        "core.autocrlf": "true",
        "core.safecrlf": "true",
        "color.ui": "always",
        "diff.external": "false",
        "diff.noprefix": "true",
        "core.quotePath": "true",
        "core.splitIndex": "true",
        "status.showUntrackedFiles": "no",
        "merge.ff": "false",
        "grep.patternType": "fixed",
    }
    for key, value in settings.items():
        project.git("config", key, value)
    project.git("sparse-checkout", "set", "none")
    units = [unit("one", "echo c >> é.txt", "é.txt"), unit("two", "echo 2 > two")]
    ended = project.run(*units, gates=["test -e other/file"], options=["--land"])
    assert (ended.code, project.git("rev-parse", "main")) == (0, ended.report["results"][0]["commit"])
    assert (
        project.git("-c", "color.ui=false", "diff", "--numstat", "-z", "main~2", "main")
        == "1\t0\ttwo\x001\t0\té.txt\x00"
    )


def test_worktrees_go_under_dev_root_and_take_the_first_free_number(project, monkeypatch):
    monkeypatch.setenv("DEV_ROOT", str(project.root / "dev"))
    (project.root / "dev/.worktrees/one-1").mkdir(parents=True)
    ended = project.run(command("one", "pwd > one"))
    assert project.read(ended.branch, "one") == str(project.root / "dev/.worktrees/one-2")


@pytest.mark.full
def test_a_worktree_that_cannot_be_made_is_a_blocker_that_resume_continues(project):
    (project.root / ".worktrees").write_text("a file in the way")
    ended = project.run(unit("one", "touch one"), gates=["true"])
    assert (ended.code, ended.fates) == (1, {"one": "machine"})
    (project.root / ".worktrees").unlink()
    assert project.files(project.abreast("resume").branch) == {"one"}


def test_a_run_in_postgresql_is_the_same_run(project, postgres, monkeypatch):
    monkeypatch.setenv("ABREAST_STORE", postgres.new_store())
    ended = project.run(
        unit("one", "touch one"), unit("two", "[ $TRY = 2 ] && touch two || exit 1"), gates=["true"]
    )
    assert ended.fates == {"one": "done", "two": "agent_error"}
    assert project.files(project.abreast("resume", "--retry", "two").branch) == {"one", "two"}
    assert not (project.repo / ".git/abreast/store.db").exists()


def test_logs_are_for_their_owner_only(project):
    project.run(unit("one", "touch one"), gates=["true"])
    assert (project.repo / ".git/abreast").stat().st_mode & 0o077 == 0


def test_a_branch_named_abreast_is_named_before_anything_starts(project):
    project.git("branch", "abreast")
    ended = project.run(command("one", "touch one"))
    assert (ended.code, "git branch -m abreast" in ended.stderr) == (2, True)


@pytest.mark.full
def test_a_run_of_another_machine_in_a_shared_store_is_shown_but_never_taken_over(project):
    run_id = project.run(command("one", "touch one")).report["run"]
    with open_store(str(project.repo / ".git/abreast/store.db")) as store:
        record = replace(runs.record(store, run_id), machine="far", folder="/on/far", ended_at=None)
        with store.write() as tx:
            tx.execute("UPDATE runs SET record = ?", encoded(record))
    assert project.abreast("status").outcome == "running"
    for verb in ("resume", "stop", "land", "clean"):
        done = abreast(project.repo, verb)
        assert "are on far. Do this there." in done.stdout + done.stderr, verb
    assert project.abreast("status").outcome == "running"


def test_the_users_sparse_checkout_makes_an_agents_reset_delete_nothing(project):
    project.commit({"app/x": "1", "other/y": "1"})
    project.git("sparse-checkout", "set", "app")
    ended = project.run(command("one", "git reset -q --hard; echo 2 > app/x", "**"))
    assert project.git("diff", "--name-only", "main", ended.branch) == "app/x"


def test_a_file_that_breaks_a_later_rule_on_line_endings_is_nobodys_change(project):
    project.commit({"build.bat": "echo\r\n"})
    (project.repo / ".gitattributes").write_text("*.bat text eol=crlf\n")
    project.git("add", ".gitattributes")
    project.git("commit", "-qm", "Rule")
    touch = "touch -t 200101010000 build.bat"
    ended = project.run(command("one", f"touch one; {touch}"), gates=[touch])
    assert (ended.fates, "rewrites" in ended.warnings) == ({"one": "done"}, False)


def test_a_gate_that_removes_its_git_file_never_turns_git_on_the_users_checkout(project, monkeypatch):
    monkeypatch.setenv("DEV_ROOT", str(project.repo))
    (project.repo / "README.md").write_text("not committed")
    ended = project.run(command("one", "touch one"), gates=["rm -rf .git"])
    assert (ended.code, project.git("branch", "--show-current")) == (0, "main")
    assert (project.repo / "README.md").read_text() == "not committed"
