"""Sessions in whole runs: through the `abreast` command, with real CLIs on the scripted model."""

import json
import os
import subprocess
import termios
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from support.agents import only_by_default
from support.model import finish, refuse, say, shell, write
from support.repos import abreast, git, make_repo, wait_until
from support.terminals import Terminal

SECRET = shell("printf %snd-street 42")
ASKS = finish("Unsure", "blocked", blocker={"kind": "decision", "claim": "Tabs or spaces?"})
WORKS = write("a/work.txt", "fine\n")


class Runs:
    """Of one unit, `a`, which has no fix to spend."""

    def __init__(self, root, env):
        self.root, self.repo, self.env = root, make_repo(root / "repo"), env

    def plan(self, script, agent="claude", **limits):
        unit = {"label": "a", "prompt": script.prompt, "writes": "a", "agent": agent}
        (self.root / "plan.json").write_text(json.dumps({"units": [unit], "limits": {"fixes": 0, **limits}}))
        return self.root / "plan.json"

    def ask(self, *arguments, code=0):
        self.said = abreast(self.repo, *arguments, "--json", env=self.env)
        assert self.said.returncode == code, self.said.stdout + self.said.stderr
        return json.loads(self.said.stdout)

    def merged(self):
        result = self.ask("status")["results"][0]
        return git(self.repo, "diff", "--name-only", result["base"], result["commit"]).split()

    @contextmanager
    def on_a_terminal(self, *arguments):
        ours, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (60, 120))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        env = {**self.env, "TERM": "xterm-256color"}
        process = subprocess.Popen(
            ["abreast", *arguments], cwd=self.repo, env=env, start_new_session=True, **streams
        )
        os.close(theirs)
        terminal = Terminal(ours, process)
        try:
            yield terminal
        finally:
            if process.poll() is None:
                for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                    with suppress(psutil.Error):
                        each.kill()
            terminal.finish()

    def take_over(self, *, writing=None):
        """Opens the conversation, perhaps edits a file beside it, and leaves. Returns all that was shown."""
        # What a person who has used the CLI before has agreed to, and their yes to this folder.
        known = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["fake"]}}
        trusted = {str(self.root / ".worktrees/a-1"): {"hasTrustDialogAccepted": True}}
        Path(self.env["HOME"], ".claude.json").write_text(json.dumps({**known, "projects": trusted}))
        with self.on_a_terminal("open", "a") as terminal:
            with suppress(AssertionError):
                wait_until(lambda: "Pomegranates" in terminal.shown or terminal.process.poll() is not None)
            assert "Pomegranates" in terminal.shown, terminal.shown
            assert "open in a terminal" in self.ask("resume", "--retry", "a", code=2)["error"]
            if writing:
                Path(self.ask("status")["units"][0]["worktree"], writing).write_text("mine\n")
            # Ctrl-D, as often as the CLI wants it confirmed.
            wait_until(lambda: terminal.process.poll() is not None or terminal.type("\x04"), 120)
            assert terminal.process.returncode == 0, terminal.shown
            return terminal.finish()


@pytest.fixture
def runs(awkward, cli_env):
    return Runs(awkward, cli_env)


@pytest.mark.parametrize("name", only_by_default("claude"))
def test_an_answered_units_next_request_holds_its_earlier_conversation(name, model, runs):
    script = model.script(SECRET, ASKS).continued(WORKS, finish())
    assert runs.ask("run", runs.plan(script, name), code=1)["units"][0]["reason"] == "blocker"
    before = len(script.requests)

    runs.ask("resume", "--answer", "a=Use tabs, please.")

    assert all(words in script.requests[before].text for words in ("42nd-street", "Use tabs, please."))
    assert runs.merged() == ["a/work.txt"]


@pytest.mark.parametrize("name", only_by_default())
def test_an_agent_that_ends_in_prose_is_asked_for_its_result(name, model, runs):
    script = model.script(WORKS, say("All finished.")).continued(finish())

    assert runs.ask("run", runs.plan(script, name))["units"][0]["attempts"] == 2

    assert all(words in script.requests[-1].text for words in ("All finished.", "ended without a result"))
    assert runs.merged() == ["a/work.txt"]


@pytest.mark.full
def test_an_agent_is_asked_for_its_result_only_once(model, runs):
    (unit,) = runs.ask("run", runs.plan(model.script(WORKS, say("All finished."))), code=1)["units"]
    assert (unit["reason"], unit["attempts"]) == ("agent_error", 2)


@pytest.mark.parametrize("lifts", [True, pytest.param(False, marks=pytest.mark.full)])
@pytest.mark.full
def test_a_run_sleeps_through_a_usage_limit_for_as_long_as_it_may(lifts, model, runs):
    runs.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    script = model.script(SECRET, refuse(429)).continued(*([WORKS, finish()] if lifts else [refuse(429)]))

    (unit,) = runs.ask("run", runs.plan(script, wait="1s"), code=0 if lifts else 1)["units"]

    assert (unit["reason"], unit["attempts"]) == (None if lifts else "usage_limit", 2)
    assert "sleeps until" in runs.said.stderr
    assert "42nd-street" in script.requests[-1].text


@pytest.mark.full
@pytest.mark.timeout(400)
def test_a_working_unit_is_taken_over_and_what_you_wrote_merges(model, runs):
    asked, left = threading.Event(), threading.Event()

    def hang(_):
        asked.set()
        left.wait()
        return say("Too late.")

    script = model.script(WORKS, hang)
    script.prompt += " Pomegranates."
    with runs.on_a_terminal("run", runs.plan(script), "--wait") as view:
        try:
            wait_until(asked.is_set, 150)
            assert "Accepted by run" in runs.take_over(writing="a/mine.txt")
        finally:
            left.set()
        assert all(words in view.finish() for words in ("opened", "waits for you", "ready"))
    assert runs.merged() == ["a/mine.txt", "a/work.txt"]


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    ("ending", "writing", "reason", "merged"),
    [
        (ASKS, "a/mine.txt", None, ["a/mine.txt", "a/work.txt"]),
        (ASKS, None, "blocker", []),
        (finish(), "a/mine.txt", None, ["a/mine.txt", "a/work.txt"]),
        (finish(), None, None, ["a/work.txt"]),
    ],
    ids=["blocked-edited", "blocked-untouched", "done-edited", "done-untouched"],
)
@pytest.mark.full
def test_a_unit_at_rest_is_opened_and_no_agent_starts(ending, writing, reason, merged, model, runs):
    script = model.script(WORKS, ending)
    script.prompt += " Pomegranates."
    runs.ask("run", runs.plan(script), code=int(ending is ASKS))

    runs.take_over(writing=writing)

    (unit,) = runs.ask("status")["units"]
    assert (unit["reason"], unit["attempts"], runs.merged()) == (reason, 1, merged)
