"""What the real CLIs and their providers refuse, and how an outcome names it."""

import json
import sys
import time
from datetime import datetime

import pytest

from abreast import agents
from abreast.agents import built_in, claude, events, reset_times
from abreast.agents.protocol import AgentSettings
from support.model import call, finish, refuse, shell, write
from support.repos import make_repo, write_files

slow = pytest.mark.full
SERVER = (
    "from mcp.server import MCPServer; s = MCPServer('mine'); s.tool('lookup')(lambda: 'found it'); s.run()"
)
MANAGED_RULES = ("--managed-settings", '{"allowManagedPermissionRulesOnly": true}')


@pytest.fixture
def run(make_task, worktree, cli_env):
    def run(name, script, *args, **env):
        return agents.run(AgentSettings(name, args=args), make_task(worktree, cli_env | env, script.prompt))

    return run


def give_server(name, home, *, approved):
    server = {"command": sys.executable, "args": ["-c", SERVER]}
    if name == "claude":
        write_files(
            home, {".claude.json": json.dumps({"mcpServers": {"mine": {**server, "alwaysLoad": True}}})}
        )
    elif name == "codex":
        lines = [f"{key} = {json.dumps(value)}" for key, value in {**server, "required": True}.items()]
        lines += ['tools.lookup.approval_mode = "approve"'] * approved
        with (home / ".codex/config.toml").open("a") as config:
            config.writelines(f"\nmcp_servers.mine.{line}" for line in lines)
    else:
        file = home / ".gemini/settings.json"
        settings = json.loads(file.read_text().partition("\n")[2])
        file.write_text(json.dumps({**settings, "mcpServers": {"mine": {**server, "trust": approved}}}))


@pytest.mark.parametrize("approved", [False, pytest.param(True, marks=slow)])
@pytest.mark.parametrize(
    ("name", "tool", "way"),
    [
        ("claude", "mcp__mine__lookup", "--allowedTools=mcp__mine__lookup"),
        pytest.param("codex", "mcp__mine__lookup", "mcp_servers.mine.tools.lookup.approval_mode", marks=slow),
        pytest.param("gemini", "mcp_mine_lookup", '"trust": true', marks=slow),
    ],
)
def test_a_refused_tool_is_named_with_a_way_to_allow_it_that_works(
    name, tool, way, approved, model, run, home
):
    give_server(name, home, approved=approved)
    script = model.script(call(tool, {}), finish())

    outcome = run(name, script, *[way] * (approved and name == "claude"))

    assert outcome.result, outcome
    assert ("found it" in script.results[0]) == approved
    assert bool(outcome.warnings) != approved
    assert all(way in warning for warning in outcome.warnings)


def test_what_claude_never_does_is_named_and_does_not_stop_it(model, run, worktree):
    paths = [".vscode/settings.json", "web/.npmrc", ".husky/pre-commit"]
    script = model.script(
        *(write(path, "x\n") for path in paths),
        shell("echo x > .envrc"),
        call("WebSearch", {"query": "anything"}),
        call("Agent", {"description": "Look", "prompt": "Look around.", "isolation": "worktree"}),
        finish(),
    )

    outcome = run("claude", script)

    assert outcome.result, outcome
    expected = ["`echo x > .envrc`", "--allowedTools=WebSearch", *(f"cannot write {path}" for path in paths)]
    for words, warning in zip(expected, outcome.warnings, strict=True):
        assert words in warning
    assert "isolation:worktree has been denied" in script.results[5]
    assert not (worktree.parent / "repo/.claude").exists()


@slow
def test_claude_refuses_every_path_that_check_warns_of(model, run):
    names = [pattern.replace("**", "web") for pattern in claude.ADAPTER.unwritable]
    script = model.script(*(write(name, "x\n") for name in names), finish())

    assert run("claude", script).result
    assert [name for name, said in zip(names, script.results, strict=True) if "denied" not in said] == []


@slow
def test_what_codex_cannot_write_is_named(model, run):
    # Codex logs nothing of a command that its sandbox ends at once.
    touch = shell("sleep 1; touch .agents/b")
    outcome = run("codex", model.script(write(".codex/a", "x\n"), touch, finish()))

    patch, command = outcome.warnings
    assert "in .agents or .codex" in patch
    assert "cannot write .agents/b" in command


@slow
def test_claude_edits_in_a_folder_whose_name_looks_like_a_pattern(model, make_task, tmp_path, cli_env):
    repo = make_repo(tmp_path / "a [1] (x)), b* {c,d}")
    (tmp_path / "link").symlink_to(repo)
    script = model.script(write(repo / "a", "x\n"), write(tmp_path / "a 1 (x)), b {c,d}/a", "x\n"), finish())

    outcome = agents.run(AgentSettings("claude"), make_task(tmp_path / "link", cli_env, script.prompt))

    assert (repo / "a").exists()
    assert len(outcome.denied) == 1


def test_a_claude_whose_managed_settings_deny_every_edit_is_stopped_early(model, run):
    script = model.script(*(write(f"{number}.txt", "x\n") for number in range(300)), finish())

    outcome = run("claude", script, *MANAGED_RULES)

    assert outcome.failure == "agent_error"
    assert "0.txt" in outcome.detail and "allowManagedPermissionRulesOnly" in outcome.detail
    assert len(script.requests) < 300


@slow
def test_refused_edits_do_not_stop_a_claude_that_can_make_others(model, run, worktree):
    write_files(worktree, {".claude/settings.json": '{"permissions": {"ask": ["Edit(docs/**)"]}}'})
    refused = [write(f"docs/{number}.txt", "x\n") for number in range(20)]

    outcome = run("claude", model.script(write("a.txt", "x\n"), *refused, finish()))

    assert outcome.result, outcome
    assert len(outcome.denied) == len(refused)


def test_claude_says_when_its_limit_resets(model, run):
    resets = int(time.time()) + 7200
    headers = {"status": "rejected", "reset": str(resets), "representative-claim": "five_hour"}
    step = refuse(429, headers={f"anthropic-ratelimit-unified-{key}": text for key, text in headers.items()})

    outcome = run("claude", model.script(step), ANTHROPIC_API_KEY="", CLAUDE_CODE_OAUTH_TOKEN="fake")

    assert outcome.failure == "usage_limit"
    assert time.strftime("%H:%M %Z on %Y-%m-%d", time.localtime(resets)) in outcome.detail
    assert outcome.retry_at == resets


@pytest.mark.parametrize("hours", [0.1, pytest.param(50, marks=slow)])
def test_codex_says_when_its_limit_resets(hours, model, run):
    resets = int(time.time() + hours * 3600)
    step = refuse(429, code="usage_limit_reached", resets_at=resets, plan_type="plus")

    outcome = run("codex", model.script(step))

    assert outcome.failure == "usage_limit"
    assert resets <= outcome.retry_at <= resets + 60


@slow
def test_gemini_says_when_its_limit_resets(model, run, monkeypatch):
    monkeypatch.setattr(built_in, "RATE_LIMIT_PATIENCE", 0)
    step = refuse(429, "You have exhausted your capacity on this model. Your quota will reset after 7h2m5s.")
    before = time.time()

    outcome = run("gemini", model.script(step))

    assert outcome.failure == "usage_limit"
    assert before <= outcome.retry_at - 25325 <= time.time()


@pytest.mark.parametrize(
    ("message", "seconds"),
    [
        ("or try again in 5 days 22 hours 11 minutes.", 511860),
        ("Your quota will reset after 1h2m3s.", 3723),
        ("Please retry in 34.5s.", 34.5),
        ("Please try again in 500ms.", 0.5),
        ("Try again at 3:05 PM.", 3 * 3600 + 6 * 60),
        ("or try again at Jul 11th, 2026 12:00 AM.", 12 * 3600 + 60),
        ("Try again at 9:00 AM.", None),
        ("Try again at Feb 31st, 2027 1:00 PM.", None),
        ("Try again in 999999999 days.", None),
        ("Try again later.", None),
    ],
)
def test_the_time_of_a_reset_is_read_from_a_message(message, seconds):
    noon = datetime(2026, 7, 10, 12).timestamp()

    assert reset_times.find_in(message, noon) == (seconds and noon + seconds)


@slow
@pytest.mark.parametrize(
    ("name", "step", "words"),
    [
        ("claude", refuse(529, "Overloaded", "overloaded_error"), "overloaded"),
        ("codex", refuse(503, code="server_is_overloaded"), "at capacity"),
        ("gemini", refuse(503), "overloaded"),
        ("opencode", refuse(429, code="FreeUsageLimitError", headers={"Retry-After": "7200"}), "reset, at"),
    ],
)
def test_an_overload_or_a_limit_that_lasts_can_be_resumed(name, step, words, model, run, monkeypatch):
    monkeypatch.setattr(built_in, "RATE_LIMIT_PATIENCE", 0)

    outcome = run(name, model.script(step))

    assert outcome.failure == "usage_limit", outcome
    assert words in outcome.detail
    assert bool(outcome.retry_at) == ("reset" in words)


@slow
def test_bedrocks_refusal_is_a_refused_login(model, run):
    outcome = run(
        "claude",
        model.script(refuse(403)),
        CLAUDE_CODE_USE_BEDROCK="1",
        ANTHROPIC_BEDROCK_BASE_URL=model.url,
        AWS_ENDPOINT_URL=model.url,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_REGION="us-east-1",
        AWS_ACCESS_KEY_ID="fake",
        AWS_SECRET_ACCESS_KEY="fake",
    )

    assert outcome.login_refused, outcome


@slow
def test_geminis_exit_code_tells_a_refused_login_whatever_its_words(model, run, home):
    auth = {"selectedType": "gemini-api-key", "enforcedType": "vertex-ai"}
    settings = {"security": {"auth": auth}, "privacy": {"usageStatisticsEnabled": False}}
    write_files(home, {".gemini/settings.json": json.dumps(settings)})

    outcome = run("gemini", model.script(finish()))

    assert outcome.login_refused, outcome
    assert "vertex-ai" in outcome.detail


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("Your workspace is out of credits. Add credits to continue.", "usage_limit"),
        ("You hit your spend cap set in your workspace.", "usage_limit"),
        ("Free usage exceeded, subscribe to Go", "usage_limit"),
        ("Selected model is at capacity. Please try a different model.", "unavailable"),
        ("unexpected status 502 from the gateway", "unavailable"),
        ("API Error: Connection error.", "unavailable"),
        ("AWS authentication failed", "login"),
        ("OAuth token has expired", "login"),
        ("The prompt is too long by 500 tokens", "other"),
        ("unexpected status 400: no such model", "other"),
    ],
)
def test_an_error_without_a_status_is_told_by_its_words(message, cause):
    assert events.failed(message).cause == cause
