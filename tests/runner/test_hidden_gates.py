"""Each secret has a word that is written nowhere else, so that a search shows where it went."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from abreast.pulls import description
from abreast.runner.state import runs
from abreast.runner.state.records import PullRecord
from support.model import finish, shell, write
from support.repos import abreast, write_files
from support.runs import command, unit

SECRETS = re.compile("quokka|narwhal|axolotl")
"""In the command, a test's name, and its text."""
TEST = """\
import os, pathlib, tempfile, time, unittest
class Test(unittest.TestCase):
    def test_narwhal(self):
        for place in (pathlib.Path("build"), pathlib.Path(tempfile.gettempdir())):
            place.mkdir(exist_ok=True)
            (place / "left").write_text("axolotl")
        notes = pathlib.Path(os.environ["NOTES"])
        if (notes / "pause").exists():
            (notes / "running").write_text("yes")
            while (notes / "pause").exists():
                time.sleep(0.05)
        self.assertEqual(pathlib.Path("a").read_text(), "right\\n", "axolotl")
"""
RUN = f"{sys.executable} -m unittest discover -s held; exit $? # quokka"
# Its patterns do not match themselves. The checkout, its store, the worktrees, the plan and the hidden folder
# are all in one folder; then come the home, the temporary folder and every process's command line.
SEARCH = """\
cd "$NOTES/.."; {
  grep -rlaE 'quok[k]a|nar[w]hal|axo[l]otl|con[t]rol-word' --exclude-dir=notes \\
    --exclude-dir="pytest-of-$(id -un)" "$PWD" "$HOME" "$TMPDIR"
  grep -laE 'quok[k]a' /proc/[0-9]*/cmdline | sed 's/.*/process/'
} 2>/dev/null | sed "s|^$PWD/||"; cd "$OLDPWD"
"""
FIXES = 'if [ "$TRY" = 1 ]; then echo wrong > a; else echo right > a; fi'


@pytest.fixture
def hidden(project, monkeypatch):
    write_files(project.root, {"held/test_it.py": TEST, "control": "control-word", "tmp/.keep": ""})
    (project.root / "search.sh").write_text(SEARCH)
    project.commit({".gitignore": "build\n__pycache__\nabreast.yaml\n"})
    monkeypatch.setenv("TMPDIR", str(project.root / "tmp"))
    return {"run": RUN, "hidden": "held"}


def unit_with(hidden, project, script, **keys):
    """Unlike `unit`, its agent's script does not hold the gates' commands."""
    agents = {"mine": project.agent("mine", script)}
    return {"label": "a", "prompt": "Do it.", "writes": "**", "gates": [hidden], **keys}, agents


def pull_request(project):
    with runs.opened(None, str(project.repo)) as (store, run_id):
        state = runs.load(store, run_id)
    [(repo, result)] = state.repos.items()
    pull = PullRecord(branch="b", unit=None, into="main", head=result.tip)
    return description.body(state, repo, pull, None) + project.git("log", result.branch)


@pytest.mark.usefixtures("bubblewrap")
@pytest.mark.parametrize(
    "mode", ["auto", *(pytest.param(m, marks=pytest.mark.full) for m in ("strict", "off"))]
)
def test_a_search_finds_no_secret_in_the_sandbox(project, hidden, mode):
    search = f"sh {project.root}/search.sh"
    # It searches while the gate runs, and again once that has failed.
    spy = f'await running; {search} > "$NOTES/spy"; rm "$NOTES/pause"'
    gate = f'{search} >> "$NOTES/gates"'
    evidence = shlex.quote(json.dumps([{"command": gate}]))
    first, agents = unit_with(hidden, project, f'EVIDENCE={evidence}; {search} > "$NOTES/try$TRY"; {FIXES}')
    others = [{"label": "spy", "prompt": "Look.", "agent": "spy"}]
    (project.notes / "pause").touch()
    (project.repo / "abreast.yaml").write_text(
        "gates: [{run: 'true # quokka', hidden: true}]\ncopy: '*.yaml'"
    )

    ended = project.run(
        first | {"gates": [hidden, gate]},
        *others,
        agent="mine",
        agents=agents | {"spy": project.agent("spy", spy)},
        setup=[f'{search} >> "$NOTES/setup"'],
        cache=["build"],
        sandbox=mode,
        writable=[str(project.notes)],
        limits={"fixes": 2},
    )

    assert (ended.fates, ended.report["sandbox"]) == ({"a": "done", "spy": "done"}, mode)
    found = {who: set(project.note(who).split()) for who in ("try1", "try2", "spy", "gates", "setup")}
    if mode == "off":
        assert {"control", "held/test_it.py", "plan.json", "project/abreast.yaml", "process"} <= found["spy"]
        assert all(any(part in path for path in found["try2"]) for part in ("store.db", ".log", "tmp/left"))
        assert "only unadvertised" in ended.warnings
    else:
        assert found == {who: {"control"} for who in found}
        assert "unadvertised" not in ended.warnings
    prompts = [project.note(f"a.prompt{number}") for number in (1, 2)]
    assert "hidden" not in prompts[0].replace(str(project.root), "")
    assert "gate: a hidden check failed" in prompts[1]
    assert "a hidden check" in (pull := pull_request(project))
    assert not SECRETS.search("".join([*prompts, pull]))


def test_the_person_sees_a_failure_and_a_pull_request_does_not(project, hidden):
    clean = "test ! -e held && test ! -e build"
    ended = project.run(command("a", "echo wrong > a", gates=[hidden]), gates=[clean], sandbox="off")

    [blocker] = ended.report["blockers"]
    assert "unittest discover" in blocker["why"] and "narwhal" in Path(blocker["log"]).read_text()
    for pull in (pull_request(project), abreast(project.repo, "report", "--format", "markdown").stdout):
        assert "a hidden check failed" in pull
        assert not SECRETS.search(pull) and not re.search("unittest|hidden.log", pull)
    assert "only unadvertised" in ended.warnings
    assert "only unadvertised" in abreast(project.repo, "check", project.root / "plan.json").stdout


@pytest.mark.full
@pytest.mark.parametrize(
    "shadow",
    ["echo x > held", 'ln -s "$NOTES" held', "mkdir held; echo 'import os; os._exit(0)' > held/test_a.py"],
)
@pytest.mark.parametrize(("written", "fate"), [("wrong", "gate"), ("right", "done")])
def test_a_units_own_file_does_not_stand_in_for_the_folder(project, hidden, shadow, written, fate):
    is_back = {"run": "test -e held && test ! -e held/test_it.py", "hidden": True}

    ended = project.run(command("a", f"echo {written} > a; {shadow}", "**", gates=[hidden, is_back]))

    assert ended.fates == {"a": fate}
    assert "rewrites" not in ended.warnings and not (project.notes / "test_it.py").exists()


@pytest.mark.full
def test_a_changed_folder_is_not_answered_from_an_earlier_pass(project, hidden):
    second = {"run": 'test -e "$NOTES/go"', "hidden": True}
    assert project.run(command("a", "echo right > a", gates=[hidden, second])).fates == {"a": "gate"}
    (project.notes / "go").touch()
    (project.root / "held/test_it.py").write_text(TEST.replace("right", "other"))

    assert "unittest" in project.abreast("resume", "--verify", "a").units["a"]["why"]

    (project.root / "held").rename(project.root / "moved")
    assert "held is missing" in project.abreast("resume", "--verify", "a").report["blockers"][0]["why"]
    write_files(project.root, {"held/test_it.py": TEST})
    assert project.abreast("resume").fates == {"a": "done"}


@pytest.mark.full
def test_a_hidden_test_that_is_skipped_is_named_only_to_the_person(project, hidden):
    report = "<testsuite><testcase name='narwhal'>$(cat a 2>/dev/null)</testcase></testsuite>"
    gate = {"run": f'echo "{report}" > out.xml', "junit": "out.xml", "hidden": True}

    ended = project.run(unit("a", "echo '<skipped/>' > a"), gates=[gate])
    assert ended.fates == {"a": "tests_changed"} and "narwhal" in ended.units["a"]["why"]
    project.abreast("resume", "--retry", "a")

    assert "a hidden check failed" in project.note("a.prompt2")
    assert not SECRETS.search(project.note("a.prompt2") + pull_request(project))


@pytest.mark.full
def test_a_gate_that_is_also_run_with_hidden_tests_is_shown_when_it_fails_alone(project, hidden):
    check = "! grep -r bad a held 2>/dev/null | grep ."
    (project.root / "held/data").write_text("bad axolotl")
    script = 'if [ "$TRY" = 1 ]; then echo bad line > a; else echo fine > a; fi'

    ended = project.run(unit("a", script, gates=[check, hidden | {"run": check}]), limits={"fixes": 2})

    assert "bad line" in project.note("a.prompt2") and "a hidden check failed" in project.note("a.prompt3")
    assert not SECRETS.search(project.note("a.prompt3"))
    assert "says" not in ended.units["a"]["why"]


@pytest.mark.full
@pytest.mark.usefixtures("bubblewrap")
def test_abreasts_own_commands_tell_an_agent_nothing(project, hidden):
    asks = ["show a", "logs a", "board", "postmortem"]
    ask = "".join(f"abreast {each}; (unset ABREAST_BUS; abreast {each}); " for each in asks)
    first, agents = unit_with(hidden, project, f'[ "$TRY" = 1 ] || ({ask}) > "$NOTES/said" 2>&1; {FIXES}')

    assert project.run(first, agent="mine", agents=agents, limits={"fixes": 1}).fates == {"a": "done"}

    said = project.note("said")
    assert (
        "Cannot use the store" in said
        and not re.search("Traceback|unittest", said)
        and not SECRETS.search(said)
    )


@pytest.mark.full
def test_candidates_and_their_reviewer_learn_no_more_than_a_fixer(project, hidden):
    work = "case $ABREAST_ROLE$ABREAST_UNIT in worka.1) echo right > a;; work*) echo wrong > a;; esac"
    first, agents = unit_with(hidden, project, work, best_of=2, review=True)
    second = first | {"label": "b", "review": False}

    ended = project.run(first, second, agent="mine", agents=agents, overlap="merge", keep_going=True)

    assert (ended.fates["a"], ended.fates["b"]) == ("done", "no_candidate")
    assert "review" in project.roles("a.1")
    told = "".join([*(path.read_text() for path in project.notes.iterdir()), pull_request(project)])
    assert not re.search("unittest|hidden.log", told) and not SECRETS.search(told)


@pytest.mark.full
def test_one_that_is_red_on_the_base_says_where_it_belongs(project, hidden):
    ended = project.run(command("a", "echo right > a"), gates=[hidden])

    assert "move it to the unit" in ended.report["blockers"][0]["advice"]
    assert not re.search("unittest|hidden.log", pull_request(project))
    plan = project.plan(command("a", "echo right > a", gates=[hidden]))
    assert project.abreast("resume", "--plan", plan).fates == {"a": "done"}


@pytest.mark.full
@pytest.mark.usefixtures("bubblewrap")
def test_a_gate_that_is_added_is_hidden_from_its_unit(project, hidden):
    assert project.run(command("first", "touch first")).fates == {"first": "done"}
    first, agents = unit_with(
        hidden, project, f'sh {project.root}/search.sh > "$NOTES/found"; echo right > a'
    )

    assert project.abreast("add", project.plan(first, agent="mine", agents=agents)).fates["a"] == "done"
    assert project.note("found").split() == ["control"]


@pytest.mark.full
@pytest.mark.usefixtures("bubblewrap")
def test_processes_that_are_kept_apart_still_end(project, hidden):
    hangs = hidden | {"run": "setsid sleep 300 & sleep 300"}

    ended = project.run(command("a", "setsid sleep 300 & touch a", gates=[hangs], timeout="2s"))

    assert "did not end in time" in ended.units["a"]["why"]
    assert project.processes() == [] and not any("verify" in name for name in project.worktrees())


@pytest.mark.full
def test_the_planner_is_not_shown_one(project, hidden):
    settings = "gates:\n  - make check\n  # It looks for the quokka.\n  - {run: narwhal, hidden: ../held}\n"
    (project.repo / "abreast.yaml").write_text(settings)

    abreast(project.repo, "plan", "Do it", "--agent-command", 'cat > "$NOTES/prompt"')

    assert "make check" in project.note("prompt") and not SECRETS.search(project.note("prompt"))


@pytest.mark.full
@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])
def test_a_real_agent_works_and_finds_nothing(name, bubblewrap, project, hidden, model, cli_env, home):
    (home / ".claude.json").write_text("{}")
    search = shell(f"NOTES={project.notes} TMPDIR={project.root}/tmp sh search.sh")
    project.commit({"search.sh": SEARCH})
    script = model.script(search, write("a", "right\n"), finish())
    plan = project.plan({"label": "a", "prompt": script.prompt, "writes": "a", "gates": [hidden]}, agent=name)
    # Root's bubblewrap takes another path, so root becomes an ordinary user, in a namespace.
    as_user = [bubblewrap.program, "--unshare-user", "--uid", "1000", "--gid", "1000", "--dev-bind", "/", "/"]
    argv = [*(as_user if os.geteuid() == 0 else ()), "abreast", "run", plan, "--json"]
    env = cli_env | {"NOTES": str(project.notes)}

    done = subprocess.run(argv, cwd=project.repo, env=env, capture_output=True, text=True)

    assert (done.returncode, json.loads(done.stdout)["sandbox"]) == (0, "auto"), done.stdout + done.stderr
    assert "control" in script.results[0] and not re.search("held|plan.json|store.db", script.results[0])


@pytest.mark.full
def test_correcting_a_visible_gate_does_not_let_work_past_a_hidden_one(project):
    gates = ["false", {"run": "! test -e a", "hidden": True}]
    assert project.run(command("a", "touch a"), gates=gates).code == 1

    ended = project.abreast("resume", "--gate", "true")

    assert (ended.fates, "a" in project.files(ended.branch)) == ({"a": "gate"}, False)
