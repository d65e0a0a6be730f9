"""Continuing a conversation, with each real CLI and with a custom agent."""

import json
import os
import shlex
import subprocess
import termios
import threading
import uuid
from contextlib import suppress

import psutil
import pytest

from abreast import agents
from abreast.agents import built_in
from abreast.agents.protocol import AgentSettings
from abreast.agents.result import Usage
from abreast.errors import InvalidInput
from support.agents import EVERY_CLI, only_by_default
from support.model import finish, refuse, say, shell, write
from support.model.dialects import INPUT_TOKENS, OUTPUT_TOKENS
from support.repos import git, make_repo
from support.terminals import Terminal

slow = pytest.mark.full
SECRET = shell("printf %snd-street 42")


class Unit:
    """Carries the session and its usage from one attempt to the next, as the runner does."""

    def __init__(self, settings, make_task, folder, env):
        self.settings, self._make_task, self.folder, self.env = settings, make_task, folder, env
        self.session, self.usage, self.progress = None, Usage(), []

    def run(self, prompt="Go on.", should_stop=lambda: False):
        self.task = self._make_task(
            self.folder, self.env, prompt, on_bus=True, session=self.session, session_usage=self.usage
        )
        self.progress.clear()
        outcome = agents.run(self.settings, self.task, should_stop, self.progress.append)
        before, used = self.usage, outcome.usage
        self.session = outcome.session
        self.usage = Usage(
            before.input_tokens + used.input_tokens,
            before.output_tokens + used.output_tokens,
            before.cost_usd if used.cost_usd is None else (before.cost_usd or 0) + used.cost_usd,
        )
        return outcome


@pytest.fixture
def unit_of(bus_store, awkward, worktree, make_task, cli_env):
    env = {**cli_env, "ABREAST_CLONE": "unit", "ABREAST_BUS": str(awkward / "bus.db")}
    return lambda name: Unit(AgentSettings(name), make_task, worktree, env)


@pytest.mark.parametrize("name", EVERY_CLI)
@pytest.mark.full
def test_a_session_goes_on_in_a_folder_made_again_and_counts_nothing_twice(name, model, unit_of, worktree):
    script = model.script(SECRET, say("Shall I go on?"))
    script.continued(write("docs/theirs.md", "no\n"), finish("Went on"))
    unit = unit_of(name)
    first = unit.run(script.prompt)
    assert (first.failure, first.ended_in_prose) == ("agent_error", True)
    git(worktree.parent / "repo", "worktree", "remove", "--force", worktree)
    git(worktree.parent / "repo", "worktree", "add", "-q", worktree, "unit")

    second = unit.run("Yes, and use tabs.")

    assert second.result.summary == "Went on"
    for words in ("42nd-street", "Shall I go on?", "Yes, and use tabs."):
        assert words in script.requests[-1].text
    assert "outside your scope" in script.results[-1], "the hook is attached again"
    assert unit.usage.input_tokens == len(script.requests) * INPUT_TOKENS
    assert second.usage.input_tokens == 2 * INPUT_TOKENS
    assert second.usage.output_tokens == 2 * OUTPUT_TOKENS
    if name in ("claude", "opencode"):
        assert second.usage.cost_usd == pytest.approx(first.usage.cost_usd / (len(script.requests) - 2) * 2)
    assert all(progress.usage.input_tokens <= 2 * INPUT_TOKENS for progress in unit.progress)
    assert agents.recover(unit.settings, unit.task) == second


@pytest.mark.parametrize("name", only_by_default("claude"))
@pytest.mark.full
def test_a_session_goes_on_after_a_stop_in_mid_request(name, model, unit_of):
    asked, stopped = threading.Event(), threading.Event()

    def hang(request):
        asked.set()
        stopped.wait()
        return say("Too late.")

    script = model.script(SECRET, hang).continued(finish())
    unit = unit_of(name)
    try:
        first = unit.run(script.prompt, asked.is_set)
    finally:
        stopped.set()
    assert first.failure == "stopped"
    assert unit.progress[-1].session == first.session is not None

    assert unit.run().result
    assert "42nd-street" in script.requests[-1].text
    assert unit.usage.input_tokens == 2 * INPUT_TOKENS


@pytest.mark.parametrize("name", only_by_default())
def test_a_session_goes_on_after_a_kill_in_mid_call(name, model, unit_of):

    script = model.script(SECRET, finish())
    script.continued(*[shell("true")] * 3, shell("touch began; sleep 100")).continued(finish())
    unit = unit_of(name)

    def kill_once_begun():
        if (unit.folder / "began").exists():
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if process.environ().get("ABREAST_RESULT") == str(unit.task.result_file):
                        process.kill()
        return False

    first = unit.run(script.prompt)
    assert unit.run(should_stop=kill_once_begun).failure == "agent_error"
    last = unit.run()

    assert last.result, last
    assert "42nd-street" in script.requests[-1].text
    assert 3 * INPUT_TOKENS <= unit.usage.input_tokens <= len(script.requests) * INPUT_TOKENS
    if first.usage.cost_usd:
        assert unit.usage.cost_usd <= first.usage.cost_usd / 2 * len(script.requests) + 1e-9


@pytest.mark.parametrize("name", only_by_default())
def test_a_session_that_met_a_limit_at_once_still_holds_its_task(name, model, unit_of, monkeypatch):
    monkeypatch.setattr(built_in, "RATE_LIMIT_PATIENCE", 0)
    script, unit = model.script(refuse(429)).continued(finish()), unit_of(name)
    assert unit.run(script.prompt).failure == "usage_limit"

    assert unit.run().result
    assert script.prompt in script.requests[-1].text


@pytest.mark.parametrize("name", EVERY_CLI)
def test_an_unknown_session_is_lost_and_nothing_is_done(name, model, unit_of):
    script, unit = model.script(finish()), unit_of(name)
    for unit.session in (str(uuid.uuid4()), "latest", "--help"):
        outcome = unit.run(script.prompt)

        assert (outcome.failure, outcome.session_lost, outcome.session) == ("agent_error", True, None)
    assert not script.requests


@pytest.mark.parametrize("name", only_by_default())
def test_a_session_never_works_in_the_folder_that_it_has_left(name, model, unit_of, worktree, awkward):
    script, unit = model.script(finish()).continued(shell("touch here"), finish()), unit_of(name)
    unit.run(script.prompt)
    unit.folder = make_repo(awkward / "other")

    outcome = unit.run()

    assert outcome.session_lost == (name in ("gemini", "opencode"))
    assert (unit.folder / "here").exists() != outcome.session_lost
    assert not (worktree / "here").exists()


@slow
def test_no_session_is_kept_off_the_bus(model, make_task, worktree, cli_env, home):
    outcome = agents.run(AgentSettings("claude"), make_task(worktree, cli_env, model.script(finish()).prompt))

    assert outcome.result and outcome.session is None
    assert not list(home.glob(".claude/projects/*/*.jsonl"))


@pytest.mark.parametrize("name", only_by_default())
def test_reopen_shows_a_person_the_conversation(name, model, unit_of, home, tmp_path, monkeypatch):
    unit = unit_of(name)
    unit.run(model.script(say("Pomegranates?")).prompt)
    # What a person who has used the CLI before has agreed to.
    trusted = {str(unit.folder.parent / "repo"): {"hasTrustDialogAccepted": True}}
    known = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["fake"]}}
    (home / ".claude.json").write_text(json.dumps({**known, "projects": trusted}))
    with (home / ".codex/config.toml").open("a") as config:
        config.write(f'\nprojects."{unit.folder.parent / "repo"}".trust_level = "trusted"\n')
    monkeypatch.setenv("HOME", str(home))

    argv, extra = agents.reopen(unit.settings, unit.session, tmp_path / "open")

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (60, 120))
    env = {**unit.env, **extra, "TERM": "xterm-256color"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    person = subprocess.Popen(argv, cwd=unit.folder, env=env, start_new_session=True, **streams)
    os.close(theirs)
    terminal = Terminal(ours, person)
    try:
        terminal.wait_for("Pomegranates")
    finally:
        for process in [*psutil.Process(person.pid).children(recursive=True), person]:
            with suppress(psutil.Error):
                process.kill()
        terminal.finish()


@pytest.mark.parametrize("settings", [AgentSettings("mine", "true"), AgentSettings("codex")])
def test_what_cannot_be_reopened_is_refused(settings, tmp_path):
    with pytest.raises(InvalidInput, match="conversation"):
        agents.reopen(settings, "--last", tmp_path)


def custom(make_task, folder, then="", **written):
    command = (
        f'echo "got [$ABREAST_SESSION]"; printf %s {shlex.quote(json.dumps(written))} > "$ABREAST_RESULT"'
    )
    env = {"PATH": os.environ["PATH"], "ABREAST_SESSION": "of an outer run"}
    return Unit(AgentSettings("mine", f"{command}; {then}"), make_task, folder, env)


def test_a_custom_agent_gets_its_session_back(make_task, tmp_path):
    unit = custom(make_task, tmp_path, status="done", summary="Did it", session="it's $(mine)")

    assert unit.run().session == "it's $(mine)"
    assert unit.task.log.read_text() == "got []\n"
    assert unit.run().result
    assert unit.task.log.read_text() == "got [it's $(mine)]\n"


def test_a_custom_agent_can_name_its_session_before_it_has_a_result(make_task, tmp_path):
    unit = custom(make_task, tmp_path, "sleep 100", session="early")

    outcome = unit.run(should_stop=lambda: any(progress.session for progress in unit.progress))

    assert (outcome.failure, outcome.session) == ("stopped", "early")


@pytest.mark.parametrize(("session", "kept"), [("s", True), (7, False), ("a\0b", False), ("s" * 2000, False)])
def test_a_custom_agent_without_a_result_is_asked_again_only_in_a_session(session, kept, make_task, tmp_path):
    outcome = custom(make_task, tmp_path, session=session).run()

    assert outcome.failure == "agent_error"
    assert outcome.ended_in_prose == bool(outcome.session) == kept


def test_a_custom_agent_can_say_that_its_session_is_lost(make_task, tmp_path):
    unit = custom(make_task, tmp_path, session_lost=True)
    unit.session = "gone"

    assert unit.run().session_lost
    assert not unit.run().session_lost, "a fresh agent has none to lose"
