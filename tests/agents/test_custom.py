"""Custom agents and `run` units: real shell commands, and the result files that they leave."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from abreast import agents
from abreast.agents.protocol import AgentSettings
from abreast.agents.result import Blocker, Evidence, Finding, Outcome, Result, Usage

DONE = '{"status": "done", "summary": "ok"}'


def writes(text):
    return f'printf %s {shlex.quote(text)} > "$ABREAST_RESULT"'


@pytest.fixture
def task(make_task, tmp_path):
    return make_task(tmp_path, dict(os.environ))


def run(command, task, **settings):
    return agents.run(AgentSettings("mine", command, **settings), task)


def test_a_custom_agent_gets_its_prompt_arguments_and_model(make_task, tmp_path):
    task = make_task(tmp_path, dict(os.environ), "Écris ça.", tier="mechanical", budget_usd=2)
    command = f'cat > prompt; {writes(DONE)}; printf "%s|" $ABREAST_MODEL $ABREAST_TIER $ABREAST_BUDGET_USD\n'

    outcome = run(command, task, args=("a b", "$(exit)"), tiers={"mechanical": "small"})

    assert outcome == Outcome(Result("done", "ok"))
    assert task.log.read_text() == "small|mechanical|2.0000|a b|$(exit)|"
    prompt = (tmp_path / "prompt").read_text()
    assert prompt.startswith("Écris ça.\n")
    assert str(task.result_file) in prompt


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + DONE.encode(),
        DONE.encode("utf-16"),
        b'\r\n{\r\n"status": "done",\r\n"summary": "ok"\r\n}\r\n',
        b'{"status": " Done", "summary": "\\u001b[32mok\\u0000\\ud83d"}',
        b'{"status": "done", "summary": "ok", "answer": null, "findings": null, "evidence": [null]}',
        b'{"status": "done", "summary": "ok", "notes": [[[[[{"a": 1}]]]]], "usage": "some"}',
    ],
)
def test_a_result_as_programs_save_it_reads_like_a_clean_one(saved, task, tmp_path):
    (tmp_path / "saved").write_bytes(saved)
    outcome = run('cp saved "$ABREAST_RESULT"', task)
    assert outcome == Outcome(Result("done", "ok"), unknown_keys=outcome.unknown_keys)


def test_one_value_does_for_a_list_and_a_number_for_text(task):
    finding = {"subject": "safe?", "verdict": False, "line": "40", "severity": 2}
    given = {
        "status": "done",
        "summary": 7,
        "evidence": {"command": "x", "last_line": 42},
        "findings": finding,
    }

    assert run(writes(json.dumps(given)), task).result == Result(
        "done", "7", None, (Evidence("x", "42"),), (Finding("safe?", "no", severity="2", line=40),)
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("true", "wrote no result"),
        (writes(""), "is empty"),
        (writes('{"status": "done", "summ'), "not valid JSON"),
        (writes(DONE + DONE), "not valid JSON"),
        (writes("[]"), "not a JSON object"),
        (writes("[" * 50_000), "nested too deeply"),
        (writes('{"status": "done"}'), "`summary`"),
        (writes('{"status": "ok", "summary": ""}'), "`status` is done or blocked"),
        (writes('{"status": "blocked", "status": "done", "summary": ""}'), "has `status` twice"),
        (writes('{"status": "blocked", "summary": "", "blocker": {"kind": "x", "claim": ""}}'), "`kind` is"),
        ('printf "\\377\\376\\375" > "$ABREAST_RESULT"', "not valid JSON"),
        ('head -c 1048577 /dev/zero > "$ABREAST_RESULT"', "larger than 1 MiB"),
        ('mkfifo "$ABREAST_RESULT"', "not a regular file"),
        ('ln -s /dev/zero "$ABREAST_RESULT"', "not a regular file"),
        ('mkdir "$ABREAST_RESULT"', "cannot be read"),
        ('ln -s result.json "$ABREAST_RESULT"', "cannot be read"),
        ('rm -r "$(dirname "$ABREAST_RESULT")"', "mine exited with"),
        (f"{writes(DONE)}; echo out of memory; exit 3", "mine exited with 3: out of memory"),
        ("kill -9 $$", "exited with 137"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_result_is_an_agent_error_with_the_cause(command, cause, task):
    outcome = run(command, task)

    assert (outcome.result, outcome.failure) == (None, "agent_error")
    assert cause in outcome.detail
    assert str(task.log) in outcome.detail
    assert run(writes(DONE), task).result, "what the attempt left must not spoil the next"


def test_a_result_from_an_earlier_try_does_not_count(task):
    assert run(writes(DONE), task).result
    assert run("true", task).failure == "agent_error"


def test_a_blocker_and_the_spending_outlive_a_failing_exit_code(task):
    blocker, usage = {"kind": "access", "claim": "no key"}, {"input_tokens": 5, "cost_usd": 0.25}
    given = {"status": "blocked", "summary": "stuck", "blocker": blocker, "usage": usage}

    outcome = run(f"{writes(json.dumps(given))}; exit 1", task)

    assert outcome == Outcome(Result("blocked", "stuck", blocker=Blocker(**blocker)), usage=Usage(5, 0, 0.25))
    assert agents.recover(AgentSettings("mine", "unused"), task) == outcome


def test_a_timeout_outranks_a_result_and_leaves_nothing_to_recover(make_task, tmp_path):
    task = make_task(tmp_path, dict(os.environ), timeout=0.3)

    outcome = run(f"{writes(DONE)}; sleep 600", task)

    assert outcome.failure == "timeout"
    assert "after 0.3s; raise `timeout`" in outcome.detail
    assert agents.recover(AgentSettings("mine", "unused"), task) is None


def test_progress_is_the_last_line_and_an_agent_can_be_stopped(task):
    seen = []
    outcome = agents.run(
        AgentSettings("mine", "echo thinking; sleep 600"), task, lambda: bool(seen), seen.append
    )

    assert outcome.failure == "stopped"
    assert [progress.action for progress in seen] == ["thinking"]


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("echo one; echo 3 files formatted; cat", Result("done", "3 files formatted")),
        ("true", Result("done", "ran `true`")),
        (f"echo ignored; {writes(DONE)}", Result("done", "ok")),
        ("echo no such file; exit 1", None),
        (writes("junk"), None),
    ],
)
def test_a_command_unit(command, result, make_task, tmp_path):
    task = make_task(tmp_path, dict(os.environ), command)
    assert agents.recover_command(task) is None

    outcome = agents.run_command(command, task)

    assert (outcome.result, outcome.failure) == (result, None if result else "agent_error")
    assert agents.recover_command(task) == outcome


def test_reading_results_loads_nothing_that_runs_agents():
    code = "import sys, abreast.agents.result; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "abreast.agents.result" in loaded
    assert not {"abreast.process", "abreast.agents.adapter", "jinja2"} & set(loaded)


def test_a_command_that_ends_in_a_here_document_runs_as_typed(task):
    assert run(f'cat > "$ABREAST_RESULT" <<END\n{DONE}\nEND', task).result == Result("done", "ok")
