"""Whole runs through the real `abreast` command, with real CLIs on the scripted model."""

import json
import re
import subprocess
import threading

import psutil
import pytest

from support.model import bus, call, finish, read, refuse, say, shell, write
from support.repos import abreast, commit, git, make_repo, wait_until

GATE = "sh check.sh"
PASSED = [{"command": GATE, "last_line": "all good"}]
PROJECT = {
    "check.sh": 'if grep -rq BROKEN src; then echo "1 failed"; exit 1; fi; echo "all good"\n',
    "src/shared.txt": "start\n",
}


def done(summary="Did the work"):
    return finish(summary, evidence=PASSED)


def unit(label, script, **keys):
    return {"label": label, "prompt": script.prompt, "writes": f"src/{label}", **keys}


def once_all_have_started(count):
    """Wraps a step so that it is taken only when `count` agents are waiting for theirs."""
    barrier = threading.Barrier(count, timeout=150)

    def together(step):
        def wait(_):
            barrier.wait()
            return step

        return wait

    return together


def after(condition, step):
    return lambda _: wait_until(condition, 150) and step


def endings(report):
    return {unit["label"]: (unit["status"], unit["reason"]) for unit in report["units"]}


@pytest.fixture
def repo(awkward):
    return make_repo(awkward / "repo", PROJECT)


@pytest.fixture
def ask(repo, cli_env):
    def ask(*arguments, code=0):
        answer = abreast(repo, *arguments, "--json", env=cli_env)
        assert answer.returncode == code, answer.stdout + answer.stderr
        return json.loads(answer.stdout)

    return ask


@pytest.fixture
def run(ask, awkward):
    def run(*units, code=0, **keys):
        (awkward / "plan.json").write_text(json.dumps({"gates": GATE, "units": units, **keys}))
        return ask("run", awkward / "plan.json", code=code)

    return run


def changes(repo, report):
    return git(repo, "diff", "--name-only", "main", report["results"][0]["branch"]).split()


@pytest.mark.full
def test_of_three_claudes_at_once_the_one_with_a_false_pass_does_not_merge(model, run, repo):
    together = once_all_have_started(3)
    texts = {"a": "fine\n", "b": "fine\n", "liar": "BROKEN\n"}
    units = [
        unit(label, model.script(together(write(f"src/{label}/work.txt", text)), shell(GATE), done()))
        for label, text in texts.items()
    ]

    report = run(*units, limits={"fixes": 0}, code=1)

    assert endings(report) == {"a": ("done", None), "b": ("done", None), "liar": ("failed", "gate")}
    assert changes(repo, report) == ["src/a/work.txt", "src/b/work.txt"]
    assert git(repo, "show", f"{report['units'][2]['branch']}:src/liar/work.txt") == "BROKEN"
    assert all(unit["cost_usd"] > 0 for unit in report["units"])
    assert git(repo, "status", "--porcelain", "--ignored") == ""


@pytest.mark.timeout(400)
def test_one_unit_on_each_cli_merges_and_none_edits_out_of_scope(model, run, ask, repo, full):
    names = ["claude", "codex", *(["gemini", "opencode"] if full else [])]
    scripts = {
        name: model.script(
            read("src/shared.txt"),
            write("src/shared.txt", "taken\n"),
            shell("cat src/shared.txt"),
            write(f"src/{name}/work.txt", "fine\n"),
            done(),
        )
        for name in names
    }

    report = run(*(unit(name, scripts[name], agent=name) for name in names), limits={"writers": 4})

    assert changes(repo, report) == [f"src/{name}/work.txt" for name in names]
    for script in scripts.values():
        assert "outside your scope" in script.results[1]
        assert "start" in script.results[2]
    assert [clone["fragility"] for clone in ask("postmortem")["clones"]] == [2] * len(names)


@pytest.mark.full
def test_a_dependency_shows_up_in_the_siblings_next_request(model, run, repo):
    together = once_all_have_started(2)
    need = {"to": "src/api/routes.txt", "need": "an export route"}
    asker = model.script(
        together(bus("manta.broadcast", event_type="dependency", payload=need)),
        write("src/ui/work.txt", "fine\n"),
        done(),
    )
    owner = model.script(
        together(shell("true")),
        after(lambda: len(asker.requests) > 1, write("src/api/routes.txt", "export\n")),
        done(),
    )

    report = run(unit("ui", asker), unit("api", owner))

    assert "an export route" not in owner.requests[0].text
    assert "an export route" in owner.requests[2].text
    assert changes(repo, report) == ["src/api/routes.txt", "src/ui/work.txt"]


@pytest.mark.full
def test_two_units_that_want_one_file_under_overlap_lock_both_merge(model, run, repo):
    def append(line):
        def step(request):
            before = "start\nfirst\n" if "first" in request.results[0] else "start\n"
            return write("src/shared.txt", f"{before}{line}\n")

        return [read("src/shared.txt"), step]

    first = model.script(*append("first"), after(lambda: len(second.requests) > 2, done()))
    look, edit = append("second")
    stuck = finish("It is locked", "blocked", blocker={"kind": "lock", "claim": "src/shared.txt is locked"})
    second = model.script(after(lambda: len(first.requests) > 2, look), edit, stuck).then(look, edit, done())

    report = run(unit("one", first, writes="src"), unit("two", second, writes="src"), overlap="lock")

    assert "locked" in second.requests[2].results[1]
    assert endings(report) == {"one": ("done", None), "two": ("done", None)}
    assert git(repo, "show", f"{report['results'][0]['branch']}:src/shared.txt") == "start\nfirst\nsecond"


@pytest.mark.full
def test_the_budget_stops_a_run_and_a_higher_one_continues_it(model, run, ask, repo):
    spender = model.script(
        write("src/a/early.txt", "kept\n"), *(shell(f"echo {n}") for n in range(50)), done()
    )
    spender.continued(write("src/a/late.txt", "fine\n"), done())

    report = run(unit("a", spender), limits={"usd": 0.006}, code=1)

    assert endings(report) == {"a": ("blocked", "budget")}
    assert 0.006 <= report["units"][0]["cost_usd"] < 0.02
    assert changes(repo, report) == []
    assert git(repo, "show", f"{report['units'][0]['branch']}:src/a/early.txt") == "kept"
    assert changes(repo, ask("resume", "--usd", "1")) == ["src/a/early.txt", "src/a/late.txt"]


@pytest.mark.parametrize(
    ("agent", "status", "reason", "words"),
    [
        ("claude", 401, "agent_error", "not logged in"),
        ("claude", 529, "usage_limit", "overloaded"),
        ("codex", 429, "usage_limit", "usage limit"),
    ],
)
@pytest.mark.full
def test_a_refusal_is_a_blocker_that_resume_continues(
    agent, status, reason, words, model, run, ask, repo, cli_env
):
    cli_env["CLAUDE_CODE_MAX_RETRIES"] = "2"
    script = model.script(write("src/a/early.txt", "kept\n"), refuse(status, "Refused"))
    script.continued(write("src/a/late.txt", "fine\n"), done())

    report = run(unit("a", script, agent=agent), code=1)

    assert endings(report) == {"a": ("blocked", reason)}
    assert words in json.dumps(report)
    assert changes(repo, report) == []
    assert changes(repo, ask("resume")) == ["src/a/early.txt", "src/a/late.txt"]


@pytest.mark.full
def test_a_claude_whose_own_rules_deny_its_edits_is_blocked_not_done(model, run, repo):
    commit(repo, {".claude/settings.json": json.dumps({"permissions": {"deny": ["Edit(./src/**)"]}})})

    report = run(unit("a", model.script(write("src/a/work.txt", "fine\n"), done())), code=1)

    assert report["units"][0]["status"] == "blocked"
    assert "src/a/work.txt" in json.dumps(report)


@pytest.mark.full
def test_a_claude_that_changes_folder_and_leaves_servers_running_merges(model, run, repo, tmp_path):
    commit(repo, {"src/a/web/index.html": "<p>\n"})
    pid, servers = tmp_path / "pid", []
    serve = "python -m http.server --bind 127.0.0.1 0"

    def look(_):
        servers.append(psutil.Process(int(pid.read_text())))
        return done()

    def edit_elsewhere(request):
        worktree = re.search(r'"content": "(/.*)/src/a/web', request.results[0])[1]
        return write(f"{worktree}/src/a/api.txt", "fine\n")

    script = model.script(
        shell("cd src/a/web && pwd"),
        edit_elsewhere,
        call("Bash", {"command": serve, "run_in_background": True}),
        call("Bash", {"command": serve, "timeout": 500}),
        call("ToolSearch", {"query": "select:Monitor"}),
        call("Monitor", {"command": "sleep 600", "description": "Watch", "timeout_ms": 600_000}),
        shell(f"{serve} >/dev/null 2>&1 & echo $! > {pid}"),
        look,
    )

    # A Claude Code that waits for its servers is still running at this limit.
    report = run(unit("a", script, timeout="90s"))

    assert endings(report) == {"a": ("done", None)}
    assert changes(repo, report) == ["src/a/api.txt"]
    assert "Monitor started" in script.results[5]
    assert [server.is_running() for server in servers] == [False]


@pytest.mark.full
def test_a_claude_that_may_not_add_an_mcp_server_works_without_the_bus(model, run, repo):
    script = model.script(write("src/a/work.txt", "fine\n"), done())
    managed = {"claude": {"args": ["--managed-settings", '{"disableSideloadFlags": true}']}}

    report = run(unit("a", script), agents=managed)

    assert changes(repo, report) == ["src/a/work.txt"]
    assert "ran without the bus and the hook" in json.dumps(report)
    assert "MCP tools are not available" in script.requests[0].text


def test_check_names_the_paths_that_an_agent_can_never_write(repo, cli_env, awkward):
    units = [
        {"label": "a", "prompt": "Work.", "writes": ["src", "web/.vscode/*.json", "{.npmrc,.codex/a}"]},
        {"label": "b", "prompt": "Work.", "writes": [".agents/skills", ".husky"], "agent": "codex"},
        {"label": "c", "run": "true", "writes": [".claude"]},
    ]
    (awkward / "plan.json").write_text(json.dumps({"gates": GATE, "units": units}))

    answer = abreast(repo, "check", awkward / "plan.json", env=cli_env)

    assert answer.returncode == 0, answer.stderr
    assert re.findall(
        r"(Code|Codex) cannot write (\S+)", " ".join((answer.stdout + answer.stderr).split())
    ) == [
        ("Code", "web/.vscode/*.json"),
        ("Code", ".npmrc"),
        ("Codex", ".agents/skills"),
    ]


@pytest.mark.full
def test_a_claude_set_up_by_init_sees_the_skills_and_drives_a_run(model, repo, cli_env, ask):
    assert abreast(repo, "init", "--agent", "claude", "--yes", env=cli_env).returncode == 0
    commit(repo, {})
    skills = [path.name for path in (repo / ".claude/skills").iterdir()]
    parallel = next(name for name in skills if "parallel" in name)
    units = [unit(name, model.script(write(f"src/{name}/work.txt", "fine\n"), done())) for name in "ab"]

    def collect(request):
        over = re.search(r"outcome\W+(ready|blocked|review|interrupted)", request.results[-1])
        return say(f"The run is {over[1]}.") if over else bus("abreast.collect")

    main = model.script(
        call("Skill", {"skill": parallel}),
        call("ToolSearch", {"query": "select:mcp__abreast__abreast_dispatch,mcp__abreast__abreast_collect"}),
        bus("abreast.dispatch", plan={"gates": [GATE], "units": units}),
        *[collect] * 10,
    )

    # The flag stands for the user's yes when Claude Code asks.
    command = ["claude", "-p", main.prompt, "--allowedTools", "mcp__abreast,Skill"]
    said = subprocess.run(command, cwd=repo, env=cli_env, input="", capture_output=True, text=True)

    assert said.stdout.strip() == "The run is ready.", main.results
    assert len(skills) == 3
    assert all(name in main.requests[0].text for name in skills)
    assert "independent units identified" in main.requests[1].text
    assert changes(repo, ask("status")) == ["src/a/work.txt", "src/b/work.txt"]
