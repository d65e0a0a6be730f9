"""Evidence that the gates saw a change, and the ways by which they may have seen the checkout instead."""

import os
import subprocess
import sys

import pytest

from support.repos import abreast
from support.runs import command, executable


def test_it_lists_what_no_gate_read_for_each_unit_of_a_batch(project):
    project.commit({".gitignore": "out\n"})
    one = command("one", "for f in a.py built.c lost.py notes.md; do echo 1 > $f; done", "*.{py,c,md}")
    two = command("two", "echo 2 > b.js; echo 2 > lost.js; touch empty.js", "*.js")
    gates = ["cat a.py || true", "cat b.js || true"]
    ended = project.run(one, two, build=["cat built.c > out || true"], gates=gates)
    assert ended.fates == {"one": "done", "two": "done"}
    assert [ended.units[label]["unread"] for label in ("one", "two")] == [
        ["lost.py", "notes.md"],
        ["lost.js"],
    ]
    text = abreast(project.repo, "report").stdout
    assert "No gate read lost.py." in text and "notes.md" not in text.split("No gate read", 1)[1]


@pytest.mark.full
def test_a_remembered_pass_still_says_what_was_read(project):
    gate = {"run": 'echo >> "$NOTES/runs"; cat a.py; true'}
    executable(project.repo / ".git/hooks/reference-transaction", f"[ ! -e {project.notes}/refuse ]")
    refuse = {"run": '[ ! -e a.py ] || [ -e "$NOTES/once" ] || touch "$NOTES/once" "$NOTES/refuse"'}
    ended = project.run(command("one", "echo 1 > a.py; echo 1 > b.py", "*.py"), gates=[gate, refuse])
    assert ended.fates == {"one": "ref_refused"}
    (project.notes / "refuse").unlink()
    runs, ended = project.note("runs"), project.abreast("resume")
    assert (ended.code, ended.units["one"]["unread"], project.note("runs")) == (0, ["b.py"], runs)


@pytest.fixture
def greeter(project):
    executable(project.repo / "bin/greet", "echo hello")
    project.commit({".gitignore": ".env\nnode_modules\n.venv\n"})
    return command("breaks", "printf '#!/bin/sh\\necho broken\\n' > bin/greet", "bin")


def test_a_variable_that_leads_to_the_checkout_holds_the_unit_until_it_is_gone(project, greeter, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{project.repo}/bin:{os.environ['PATH']}")
        ended = project.run(greeter, gates=['[ "$(PATH=$PATH:bin greet)" = hello ]'], sandbox="off")
    assert ended.fates == {"breaks": "unread"}
    assert f"the variable PATH leads to {project.repo}/bin" in ended.units["breaks"]["why"]
    assert "the variable PATH" in ended.warnings
    assert project.abreast("resume", "--retry", "breaks").fates == {"breaks": "gate"}


def test_a_link_through_dependencies_holds_the_unit_until_it_is_accepted(project, greeter):
    (project.repo / "node_modules").mkdir()
    (project.repo / "node_modules/tools").symlink_to("../bin")
    setup = [f"ln -s {project.repo}/node_modules node_modules"]
    ended = project.run(greeter, setup=setup, gates=["node_modules/tools/greet | grep hello"], sandbox="off")
    assert ended.fates == {"breaks": "unread"}
    assert "the link node_modules" in ended.units["breaks"]["why"]
    assert ended.report["blockers"][0]["commands"][-1] == "abreast resume --accept breaks"
    accepted = project.abreast("resume", "--accept", "breaks")
    assert (accepted.code, accepted.units["breaks"]["unread"]) == (0, ["bin/greet"])


@pytest.mark.full
def test_a_copied_file_that_names_the_checkout_holds_only_the_unit_with_unread_source(project, greeter):
    (project.repo / ".env").write_text(f"ROOT={project.repo}\n")
    gates = ['. ./.env; "$ROOT/bin/greet" | grep hello']
    ended = project.run(greeter, command("docs", "echo x > docs"), copy=[".env"], gates=gates, sandbox="off")
    assert ended.fates == {"breaks": "unread", "docs": "done"}
    assert "a path in .env" in ended.units["breaks"]["why"]


def test_a_link_to_the_units_own_worktree_holds_it(project):
    project.commit({"config": "x"})
    moves = command("one", "mv config real; ln -s $PWD/real config", "**")
    assert project.run(moves, gates=["test -s config"], sandbox="off").fates == {"one": "unread"}


def test_an_environment_in_the_checkout_and_an_editors_variables_hold_nothing(project, greeter, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.repo / ".venv"], check=True)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{project.repo}/.venv/bin")
    monkeypatch.setenv("VIRTUAL_ENV", f"{project.repo}/.venv")
    for name in ("OLDPWD", "SOME_EDITORS_WORKSPACE", "PYTHONPATH"):
        monkeypatch.setenv(name, str(project.repo))
    ended = project.run(greeter, gates=["true"], sandbox="off")
    assert (ended.fates, ended.warnings) == ({"breaks": "done"}, "")


def test_a_copied_environment_imports_the_worktrees_code(project):
    project.commit({".gitignore": ".venv\n__pycache__\n", "api/src/lib.py": "V = 1\n"})
    venv = project.repo / "api/.venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "lib.pth").write_text(f"{project.repo}/api/src\n")
    (venv / "bin/check").write_text(f"#!{venv}/bin/python\nimport lib\nassert lib.V == 1\n")
    (venv / "bin/check").chmod(0o755)
    breaks = command("breaks", "echo V = 22 > api/src/lib.py", "api")
    assert project.run(breaks, copy=["api/.venv"], gates=["api/.venv/bin/check"], sandbox="off").fates == {
        "breaks": "gate"
    }


def test_changes_to_the_checkouts_ignored_files_are_reported(project, greeter):
    (modules := project.repo / "node_modules").mkdir()
    (modules / "lib").symlink_to("../bin")
    script = f"cd {modules}; ln -sfn /gone lib; touch a ../.env; mkdir __pycache__; touch __pycache__/b.pyc"
    ended = project.run(command("one", script), sandbox="off")
    assert "changed during the run: node_modules/lib, .env, node_modules/a." in ended.warnings


@pytest.mark.parametrize("how", ["variable", "configuration"])
@pytest.mark.full
def test_each_worktree_builds_in_its_own_folder_where_cargo_would_share_one(project, monkeypatch, home, how):
    project.commit({"Cargo.toml": ""})
    monkeypatch.delenv("CARGO_HOME", raising=False)
    if how == "variable":
        monkeypatch.setenv("CARGO_TARGET_DIR", str(home / "target"))
    else:
        (home / ".cargo").mkdir()
        (home / ".cargo/config.toml").write_text(f'[build]\ntarget-dir = "{home}/target"\n')
    # It fails where it finds another's output.
    build = 'mkdir "$CARGO_TARGET_DIR" && echo "$GRADLE_OPTS" | tee "$CARGO_TARGET_DIR/x" >> "$NOTES/gradle"'
    ended = project.run(command("one", f"{build} && touch one"), gates=[build])
    assert (ended.code, project.files(ended.branch)) == (0, {"Cargo.toml", "one"})
    assert len(set(project.note("gradle").splitlines())) == 2
