"""Whole runs through the `abreast` command, with the sandbox and without it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.repos import abreast, git, write_files
from support.runs import command, executable, unit

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.fixture
def remove_bubblewrap(tmp_path, monkeypatch):
    def remove():
        (programs := tmp_path / "programs").mkdir()
        for folder in filter(Path.is_dir, map(Path, os.environ["PATH"].split(os.pathsep))):
            for program in folder.iterdir():
                if program.name != "bwrap" and not os.path.lexists(programs / program.name):
                    (programs / program.name).symlink_to(program)
        monkeypatch.setenv("PATH", str(programs))

    return remove


def linked_workspace(project, _):
    project.commit(
        {
            ".gitignore": "node_modules\n",
            "packages/lib/index.js": "exports.word = 'good'",
            "packages/app/check.js": "require('assert').match(require('lib').word, /good/)",
        }
    )
    (project.repo / "node_modules").mkdir()
    (project.repo / "node_modules/lib").symlink_to("../packages/lib")
    plan = {"setup": [f"ln -s {project.repo}/node_modules ."], "gates": ["node packages/app/check.js"]}
    return "packages/lib/index.js", plan


def copied_venv(project, _):
    check = "import words; assert 'good' in words.WORD"
    project.commit({".gitignore": ".venv\n", "api/src/words.py": "WORD = 'good'", "api/check.py": check})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.repo / "api/.venv"], check=True)
    [site] = project.repo.glob("api/.venv/lib/*/site-packages")
    (site / "words.pth").write_text(f"{project.repo}/api/src\n")
    return "api/src/words.py", {"copy": "api/.venv", "gates": ["cd api && .venv/bin/python -B check.py"]}


def path_into_checkout(project, monkeypatch):
    executable(project.repo / "bin/greet", "echo good")
    project.commit({})
    monkeypatch.setenv("PATH", f"{project.repo}/bin{os.pathsep}{os.environ['PATH']}")
    return "bin/greet", {"gates": ["greet | grep good"]}


def another_checkout(project, _):
    project.commit({"word.py": "good"})
    project.git("worktree", "add", "-q", "--detach", project.root / "other")
    return "word.py", {"gates": [f"grep good {project.root}/other/word.py"]}


LEADS = [linked_workspace, copied_venv, path_into_checkout, another_checkout]


@pytest.mark.parametrize("mode", ["auto", pytest.param("strict", marks=pytest.mark.full)])
@pytest.mark.parametrize("set_up", LEADS)
def test_a_gate_that_is_led_to_the_checkout_judges_the_candidate(project, monkeypatch, set_up, mode):
    path, plan = set_up(project, monkeypatch)
    breaks = command("breaks", f"sed -i s/good/bad/ {path}", path)
    honest = command("honest", f"sed -i s/good/goodness/ {path}", path)

    ended = project.run(breaks, honest, overlap="serialize", keep_going=True, sandbox=mode, **plan)

    assert ended.fates == {"breaks": "gate", "honest": "done"}
    assert ended.report["sandbox"] == mode
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("set_up", LEADS)
@pytest.mark.full
def test_without_bubblewrap_such_work_does_not_merge_either(project, monkeypatch, remove_bubblewrap, set_up):
    remove_bubblewrap()
    path, plan = set_up(project, monkeypatch)

    ended = project.run(command("breaks", f"sed -i s/good/bad/ {path}", path), **plan)

    assert ended.fates["breaks"] in ("gate", "unread")
    assert ended.report["sandbox"] == "off"


def test_a_link_to_the_units_own_worktree_does_not_pass(project):
    project.commit({"config": "x"})
    moves = command("moves", "mkdir conf; mv config conf/real; ln -s $PWD/conf/real config", "**")

    assert project.run(moves, gates=["test -s config"]).fates == {"moves": "gate"}


@pytest.mark.full
def test_the_view_leaves_a_gates_worktree_clean_for_git(project):
    # Git compares whole seconds.
    ended = project.run(command("a", "echo > a"), build="sleep 1", gates=["git diff-index --quiet HEAD"])

    assert (ended.fates, ended.report["sandbox"], ended.warnings) == ({"a": "done"}, "auto", "")


def test_a_command_cannot_repoint_the_checkouts_packages_unless_they_are_writable(project, monkeypatch):
    _, plan = linked_workspace(project, monkeypatch)
    link = project.repo / "node_modules/lib"
    installs = command("installs", "ln -sfn $PWD/packages/lib node_modules/lib && echo > installs")

    ended = project.run(installs, **plan)

    assert ended.fates == {"installs": "agent_error"}
    assert os.readlink(link) == "../packages/lib"
    assert "node_modules/lib" in ended.warnings and "`writable`" in ended.warnings

    project.plan(installs, writable="node_modules", **plan)
    project.abreast("resume", "--plan", project.root / "plan.json", "--retry", "installs")
    assert os.readlink(link) != "../packages/lib"


def test_an_agent_writes_nothing_of_the_users_or_abreasts_and_is_told_why(project, home, monkeypatch):
    write_files(project.root, {"env/pyvenv.cfg": "", ".worktrees/mine/file": ""})
    monkeypatch.setenv("VIRTUAL_ENV", str(project.root / "env"))
    monkeypatch.setenv("ABREAST_STORE", str(project.root / "store.db"))
    refused = [
        project.repo / "README.md",
        project.repo / ".git/config",
        project.repo / ".git/abreast/new",
        project.root / "store.db",
        project.root / "env/new",
        project.root / ".worktrees/mine/file",
        home / ".local/state/abreast/new",
    ]
    tries = "".join(f"touch {path} && echo {path} >> $NOTES/written\n" for path in [*refused, home / "free"])

    ended = project.run(unit("a", f"{tries} echo > a && git add a && git commit -qm A || exit 1"))

    assert ended.fates == {"a": "done"}
    assert project.note("written").split() == [str(home / "free")]
    assert "Read-only file system" in project.note("a.prompt1")
    assert f"kept a from writing {refused[0]}" in ended.warnings


def test_strict_allows_only_the_worktree_and_what_is_listed(project, home):
    write_files(home, {"listed/old": "", "other/old": ""})
    work = command("a", "touch ~/other/new; touch ~/listed/new && echo x > /tmp/scratch && mv /tmp/scratch a")

    ended = project.run(work, writable="~/listed", gates=["! touch ~/gate"], options=["--sandbox", "strict"])

    assert ended.fates == {"a": "done"}
    assert [*home.glob("*/new")] == [home / "listed/new"]


def test_a_command_may_install_push_and_read_its_run(project, monkeypatch):
    write_files(project.root, {"env/pyvenv.cfg": ""})
    monkeypatch.setenv("VIRTUAL_ENV", str(project.root / "env"))
    git(project.root, "init", "-q", "--bare", "remote")
    project.git("remote", "add", "origin", project.root / "remote")
    project.commit({"release.sh": "git push -q origin HEAD:refs/heads/release\n"})
    installs = command("a", "touch $VIRTUAL_ENV/new && abreast status --json > $NOTES/status && echo > a")

    ended = project.run(installs, command("b", "sh release.sh && echo > b"))

    assert ended.fates == {"a": "done", "b": "done"}
    assert '"running"' in project.note("status")
    assert git(project.root / "remote", "branch") == "release"
    assert "`sh release.sh && echo > b` runs outside the sandbox" in ended.warnings


@pytest.mark.parametrize("line", ["cd x && sudo make", "sh install.sh"])
@pytest.mark.full
def test_a_command_that_uses_sudo_runs_outside(project, line):
    project.commit({"install.sh": "sudo make install\n"})

    ended = project.run(command("a", f"grep NoNewPrivs /proc/self/status > a || {{ {line}; }}"))

    own = next(row for row in Path("/proc/self/status").read_text().splitlines() if "NoNewPrivs" in row)
    assert project.read(ended.branch, "a") == own
    assert "since `sudo` may not work inside" in ended.warnings


def test_a_unit_in_place_writes_its_folder_but_not_the_records(project):
    work = unit("a", "echo > a; touch $(dirname $ABREAST_RESULT)/../new && exit 1", in_place=True)

    ended = project.run(work, gates=["touch made"], sandbox="strict", writable=str(project.notes))

    assert ended.fates == {"a": "done"}
    assert (project.repo / "a").exists() and (project.repo / "made").exists()


def test_a_plain_folder_has_the_sandbox_too(project):
    shutil.rmtree(project.repo / ".git")
    looks = {"label": "a", "run": "cat README.md && ! touch ~/new", "in_place": True}

    assert project.run(looks, sandbox="strict").fates == {"a": "done"}


def test_a_probe_is_in_the_sandbox(project):
    script = f"""[ $ABREAST_ROLE = probe ] && {{ touch {project.repo}/new || echo > $NOTES/refused; }}
        give_up technical impossible"""

    assert project.run(unit("a", script)).fates == {"a": "blocker"}
    assert project.note("refused") and not (project.repo / "new").exists()


@pytest.mark.parametrize("key", ["gates", "setup"])
@pytest.mark.full
def test_what_the_base_needs_ends_the_sandbox_for_the_rest_of_the_run(project, key):
    needs = f"touch {project.repo}/.git/stamp"
    plan = {"gates": ["true"], key: [needs]}

    ended = project.run(command("a", f"{needs} && echo > a"), **plan)

    assert (ended.fates, ended.report["sandbox"]) == ({"a": "done"}, "off")
    assert "The base passes only without it" in ended.report["why_no_sandbox"]
    assert f"{project.repo}/.git/stamp" in ended.warnings
    assert project.abreast("resume").report["sandbox"] == "off"
    project.commit({"later": ""})
    assert abreast(project.repo, "land").returncode == 0


def test_a_units_own_setup_is_tried_on_the_base_too(project):
    audit = {"label": "audit", "run": "true", "setup": f"touch {project.repo}/.git/stamp"}

    ended = project.run(audit)

    assert (ended.fates, ended.report["sandbox"]) == ({"audit": "done"}, "off")


@pytest.mark.full
def test_a_candidate_that_needs_more_never_ends_the_sandbox_but_the_person_can(project):
    needs_more = command("a", f"echo 'touch {project.repo}/.git/stamp' > a")

    ended = project.run(needs_more, gates=["if [ -f a ]; then sh a; fi"])

    assert (ended.fates, ended.report["sandbox"]) == ({"a": "gate"}, "auto")
    assert not (project.repo / ".git/stamp").exists()
    ended = project.abreast("resume", "--sandbox", "off")
    assert (ended.fates, ended.report["sandbox"]) == ({"a": "done"}, "off")
    # What passed outside is not believed inside.
    assert project.abreast("resume", "--sandbox", "auto").report["blockers"][0]["reason"] == "base_red"


def test_a_base_that_is_red_anyway_keeps_the_sandbox(project):
    ended = project.run(command("a", "echo > a"), gates=["false"])

    assert (ended.report["blockers"][0]["reason"], ended.report["sandbox"]) == ("base_red", "auto")


def test_strict_is_never_given_up_and_names_the_build_output_that_it_withheld(project):
    project.commit({".gitignore": "dist\n"})
    write_files(project.repo, {"dist/old.js": ""})

    ended = project.run(command("a", "echo > a"), gates=[f"cat {project.repo}/dist/old.js"], sandbox="strict")

    [blocker] = ended.report["blockers"]
    assert (blocker["reason"], ended.report["sandbox"]) == ("base_red", "strict")
    assert f"{project.repo}/dist" in blocker["advice"]


def test_without_bubblewrap_auto_goes_on_and_every_report_says_so(project, remove_bubblewrap):
    remove_bubblewrap()

    ended = project.run(unit("a", "echo > a"), gates=["true"])

    assert (ended.outcome, ended.report["sandbox"]) == ("ready", "off")
    assert "sandbox" not in project.note("a.prompt1")
    for form in ("text", "markdown", "html"):
        shown = abreast(project.repo, "report", "--format", form).stdout
        assert "Sandbox: off. bubblewrap is not installed" in shown
    refused = project.run(command("a", "echo > a"), sandbox="strict")
    assert refused.code == 2 and "apt install bubblewrap" in refused.report["error"]


@pytest.mark.full
def test_a_bubblewrap_that_is_forbidden_later_is_given_up_and_doctor_says_why(project, monkeypatch):
    project.run(command("a", "test -f $NOTES/go && echo > a"), gates=["true"])
    executable(project.root / "bin/bwrap", "echo 'bwrap: No permissions to create a namespace' >&2; exit 1")
    monkeypatch.setenv("PATH", f"{project.root}/bin{os.pathsep}{os.environ['PATH']}")
    (project.notes / "go").touch()

    ended = project.abreast("resume", "--retry", "a")

    assert (ended.outcome, ended.report["sandbox"]) == ("ready", "off")
    assert "No permissions" in ended.report["why_no_sandbox"]
    assert "bubblewrap cannot run here" in abreast(project.repo, "doctor").stdout


def test_writable_takes_no_patterns(project):
    ended = project.run(command("a", "true"), writable="$HOME/*")

    assert ended.code == 2 and "plain paths" in ended.report["error"]


def test_a_link_beside_the_worktrees_reaches_a_gate(project):
    write_files(project.root, {"shared/lib": "x"})
    (project.root / ".worktrees").mkdir()
    (project.root / ".worktrees/shared").symlink_to(project.root / "shared")
    assert (
        project.run(command("one", "touch one"), gates=["test -s ../shared/lib"], sandbox="strict").code == 0
    )


def test_a_setup_that_fails_once_keeps_the_sandbox(project):
    once = 'test -e "$NOTES/failed" || { touch "$NOTES/failed"; false; }'
    ended = project.run(command("one", "touch one", setup=[once]), command("two", "touch two"))
    assert (ended.code, ended.report["sandbox"]) == (0, "auto")


def test_worktrees_need_a_folder_of_their_own(project, monkeypatch):
    monkeypatch.setenv("ABREAST_WORKTREES", str(project.root))
    assert "for them alone" in project.run(command("one", "touch one")).report["error"]
