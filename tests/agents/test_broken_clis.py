"""A CLI that is missing, too old, or says what no real one would. Shell scripts play these."""

import json
import os
import re
import tracemalloc

import pytest

from abreast import agents
from abreast.agents import built_in, programs
from abreast.agents.protocol import AgentSettings
from abreast.agents.result import Result
from support.repos import write_files

DONE = {"status": "done", "summary": "ok"}
CLAUDE_DONE = {"type": "result", "structured_output": DONE}


def prints(*records):
    return "cat <<'END'\n" + "".join(json.dumps(record) + "\n" for record in records) + "END\n"


def retry(status, delay_ms=0):
    return {"type": "system", "subtype": "api_retry", "error_status": status, "retry_delay_ms": delay_ms}


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("bin")
    monkeypatch.setenv("PATH", f"{folder}:/usr/bin:/bin")

    def install(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return install


@pytest.fixture
def play(install, make_task, tmp_path):
    def play(name, script, **options):
        install(name, script)
        return agents.run(AgentSettings(name), make_task(tmp_path, dict(os.environ), **options))

    return play


@pytest.mark.parametrize("name", agents.BUILT_IN)
def test_a_missing_cli_is_named_with_the_way_to_install_it(name, monkeypatch, tmp_path, make_task):
    monkeypatch.setenv("PATH", str(tmp_path))

    [problem] = agents.problems(AgentSettings(name))

    assert f"no `{name}` on PATH" in problem
    assert "npm install -g" in problem
    assert f"cannot start {name}" in agents.run(AgentSettings(name), make_task(tmp_path, os.environ)).detail


def test_a_missing_cli_points_to_one_that_is_there(install, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"].partition(":")[0])
    install("codex", "true")
    assert "or choose `codex`, which you have" in agents.problems(AgentSettings("claude"))[0]


@pytest.mark.parametrize(
    ("name", "tested", "has_it", "lacks_it"),
    [
        ("claude", "2.1.358 (Claude Code)", "2.0.64", "2.0.62"),
        ("codex", "codex-cli 0.177.3", "0.124.0", "0.123.0"),
        ("gemini", "0.72.0", "0.39.1", "0.39.0"),
        ("opencode", "1.19.5", "1.2.1", "1.1.65"),
    ],
)
def test_only_a_version_that_is_known_to_lack_something_is_refused(name, tested, has_it, lacks_it, install):
    for version, is_refused in ((tested, False), (has_it, False), (lacks_it, True)):
        install(name, f"echo '{version}'")
        programs._ask.cache_clear()
        assert bool(agents.problems(AgentSettings(name))) == is_refused


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("echo codex-cli 0.99.0", "Codex 0.99.0 is too old: it has no hook on its edits"),
        ("echo 'node 18.1.0 is old' >&2; echo codex-cli 0.99.0", "Codex 0.99.0 is too old"),
        ("echo no libc; exit 127", "cannot start (no libc)"),
        ("echo 'no such option, in 0.1.0'; exit 2", None),
        ("echo codex-cli 0.0.0", None),
        ("echo codex-cli 1.0.0-alpha.1", None),
        ("echo a build of my own", None),
    ],
)
def test_the_version_is_checked(script, problem, install):
    install("codex", script)
    found = agents.problems(AgentSettings("codex"))
    assert (problem in found[0]) if problem else not found


@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("no-such-agent --yes", True),
        ("/no/such/agent", True),
        ("sh agent.sh", False),
        ("./made-by-setup", False),
        ("node_modules/.bin/agent", False),
        ("cd tools && ./agent", False),
        ("if true; then x; fi", False),
        ("MODE=fast agent", False),
        ("helper () { true; }; helper", False),
        ("'$HOME/my agent'", False),
    ],
)
def test_a_custom_agents_program_is_missed_only_where_that_is_certain(command, missing):
    assert bool(agents.problems(AgentSettings("mine", command))) == missing


@pytest.mark.parametrize("version", ["2.0.8", "opencode v2.0.10"])
def test_opencode_2_is_refused_by_name(version, install):
    install("opencode", f"echo {version}")
    [problem] = agents.problems(AgentSettings("opencode"))
    assert re.match(r"opencode 2\.0\.\d+ is not supported.*npm install -g opencode-ai", problem)


def test_a_codex_without_its_proxy_gets_no_network(play, tmp_path):
    play("codex", 'echo "$@" > arguments; echo "network_proxy experimental false"')
    arguments = (tmp_path / "arguments").read_text()
    assert arguments.startswith("exec") and "network" not in arguments.replace(str(tmp_path), "")


@pytest.mark.parametrize("runner_died", [False, True])
def test_a_token_that_gemini_renews_is_not_left_behind(runner_died, install, make_task, tmp_path, home):
    write_files(home, {".gemini/oauth_creds.json": "old"})
    install("gemini", 'cd "$GEMINI_CLI_HOME/.gemini" && echo new > new && mv new oauth_creds.json')
    settings, task = AgentSettings("gemini"), make_task(tmp_path, dict(os.environ))

    if runner_died:
        write_files(task.scratch, {"gemini-home/.gemini/oauth_creds.json": "new"})
        assert agents.recover(settings, task) is None
    else:
        assert "ended without a result" in agents.run(settings, task).detail

    assert not list(task.scratch.rglob("oauth_creds.json"))
    assert (home / ".gemini/oauth_creds.json").read_text() == "old"


def test_a_command_under_a_built_in_name_is_a_custom_agent():
    settings = AgentSettings("claude", "sh wrapper.sh")
    assert not agents.has_hooks(settings)
    assert "has no hook" in agents.limitations(settings)[0]
    assert agents.has_hooks(AgentSettings("claude"))


@pytest.mark.parametrize("name", agents.BUILT_IN)
def test_unknown_output_is_an_agent_error_with_the_logs_path(name, play):
    outcome = play(name, 'printf \'\\377\\033[31m{"type":\\n{"type": "news"}\\n[1]\\nbye\'')

    assert outcome.failure == "agent_error"
    assert "ended without a result, saying: bye (log: " in outcome.detail


def test_a_crash_outranks_a_result_and_names_the_error_not_the_stack(play):
    outcome = play(
        "claude", prints(CLAUDE_DONE) + "printf 'TypeError: x\\n  at error.js\\nNode.js v20\\n'; exit 7"
    )
    assert outcome.detail.startswith("Claude Code exited with 7: TypeError: x (log: ")


def test_memory_stays_flat_whatever_is_printed(play):
    message = {"type": "assistant", "message": {"id": "m", "content": [{"type": "text", "text": "x" * 4000}]}}
    flood = f"head -c 40000000 /dev/zero; echo; yes '{json.dumps(message)}' | head -n 5000\n"
    play("claude", "true")
    tracemalloc.start()
    try:
        outcome = play("claude", flood + prints(CLAUDE_DONE))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert outcome.result == Result(**DONE)
    assert peak < 3_000_000


@pytest.mark.full
def test_a_result_is_found_in_a_log_that_was_cut_after_much_of_it_was_read(play):
    flood = f"for n in 1 2; do yes {'x' * 4000} | head -n 9000; sleep 2; done\n"
    assert play("claude", flood + prints(CLAUDE_DONE)).result == Result(**DONE)


def test_an_endless_flood_does_not_hold_off_the_timeout(play):
    assert play("claude", "yes {} | head -c 50000000; sleep 600", timeout=0.3).failure == "timeout"


def test_a_line_that_arrives_in_pieces_is_read_whole(play):
    line = json.dumps({**CLAUDE_DONE, "padding": "x" * 100_000})
    assert play("claude", f"printf %s '{line[:70_000]}'; sleep 0.3; printf %s '{line[70_000:]}'").result


@pytest.mark.parametrize("status", [401, 429, 529])
def test_an_error_that_passes_is_no_blocker(status, play, monkeypatch):
    monkeypatch.setattr(built_in, "RATE_LIMIT_PATIENCE", 0.2)
    assert play("claude", prints(retry(status)) + "sleep 0.6\n" + prints(CLAUDE_DONE)).result


def test_a_limit_that_resets_in_an_hour_is_not_waited_for(play):
    assert play("claude", prints(retry(429, 3_600_000)) + "sleep 600").failure == "usage_limit"


def test_nothing_starts_once_the_budget_is_spent(play, tmp_path):
    assert play("claude", "touch started", budget_usd=0).failure == "budget"
    assert not (tmp_path / "started").exists()


def test_the_request_that_spends_the_budget_may_bring_the_result(play):
    said = {"type": "text", "part": {"text": json.dumps(DONE)}}
    spent = {"type": "step_finish", "part": {"tokens": {"cache": {}}, "cost": 2}}
    assert play("opencode", prints(said, spent) + "sleep 600", budget_usd=1).result == Result(**DONE)


def test_broken_settings_of_the_user_are_named(play, home):
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").write_text('{"theme": ')

    assert f"{home}/.gemini/settings.json is not valid JSON" in play("gemini", "true").detail


@pytest.mark.parametrize(
    ("work", "left"),
    [
        ("", {"package.json": "before"}),
        ("echo work > package.json", {"package.json": "work"}),
        ("echo dist >> .gitignore", {"package.json": "before", ".gitignore": "installed dist"}),
        ("cd ..; rm -r .opencode; mv other .opencode", {"package.json": "moved"}),
    ],
)
def test_what_opencode_installs_in_a_project_goes_and_the_agents_own_work_stays(work, left, play, tmp_path):
    write_files(tmp_path, {".opencode/package.json": "before", "other/package.json": "moved"})
    # The pauses outlast a tick of the file system's clock.
    start = """sleep 0.05; cd .opencode; mkdir node_modules
        echo installed | tee .gitignore package.json > bun.lock
        touch "$ABREAST_START_MARK"; sleep 0.05"""

    play("opencode", f"{start}\n{work}")

    assert {file.name: " ".join(file.read_text().split()) for file in tmp_path.glob(".opencode/*")} == left
