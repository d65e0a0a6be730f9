"""Reading what agents say: examples, then seeded fuzzing that starts from the real CLIs' own output."""

import json
import random
from contextlib import suppress

import jsonschema
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast import agents
from abreast.agents import result_parsing
from abreast.agents.protocol import AgentSettings
from abreast.agents.result import Outcome, Result
from abreast.text import plain
from support.agents import only_by_default
from support.model import finish, refuse, shell, write

DONE = '{"status": "done", "summary": "a {brace}"}'
ODD_VALUES = [None, True, -1, 10**400, 1e308, float("nan"), "", "\x1b]0;x\x07\ud800\0", [], [[]], [None], {}]


@pytest.mark.parametrize(
    "message",
    [
        DONE,
        f"Here it is:\n```json\n{DONE}\n```\nAnything else?",
        f'The API gives {{"status": 404}} for {{"id": 1}}. {DONE} and {{"unrelated": 1}}',
        '{\n  "summary": "a {brace}",\n  "status": "done", "extra": {"status": "blocked"}}',
    ],
)
def test_the_result_is_found_in_a_message(message):
    assert result_parsing.to_result(result_parsing.find_in(message)) == Result("done", "a {brace}")


@pytest.mark.parametrize(
    "message",
    [
        f'I was asked for {DONE}. But: {{"status": "blocked", "summary": "cut o',
        f'I was asked for {DONE}. But: {{"summary": "no", "status": "blocked", }}',
        f'{{"status": "blocked", "summary": "no", "example": {DONE}, "answer": "cut o',
    ],
)
def test_a_result_that_breaks_off_never_gives_way_to_a_quoted_one(message):
    with pytest.raises(result_parsing.BadResult, match="not valid JSON"):
        result_parsing.find_in(message)


@pytest.mark.parametrize("message", ['{"a":' * 200_000, '{"' * 400_000, "x" * 2**20 + DONE], ids=len)
def test_a_monstrous_message_is_refused(message):
    with pytest.raises(result_parsing.BadResult):
        result_parsing.find_in(message)


@pytest.mark.parametrize("line", [12, "12", "12-14", "12 \u2013 14", "12, 20", "L12-L14"])
def test_a_finding_about_several_lines_is_placed_at_the_first(line):
    result = {"status": "done", "summary": "", "findings": {"subject": "s", "verdict": "v", "line": line}}
    assert result_parsing.to_result(result).findings[0].line == 12


@pytest.mark.parametrize("strict", [True, False])
def test_the_schema_describes_the_result(strict):
    whole = {"status": "blocked", "summary": "", "findings": [{"subject": "", "verdict": "", "line": 1}]}
    validator = jsonschema.Draft202012Validator(result_parsing.schema(strict=strict))

    assert validator.is_valid(json.loads(msgspec.json.encode(result_parsing.to_result(whole))))
    assert validator.is_valid(whole) != strict
    assert not validator.is_valid({**whole, "status": "fine"})


KEYS = st.sampled_from([*Result.__struct_fields__, "command", "subject", "verdict", "line", "kind", "claim"])
VALUES = st.recursive(
    st.sampled_from([*ODD_VALUES, "done", "lock"]) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_result_is_refused_or_can_be_stored_and_shown(fields):
    with suppress(result_parsing.BadResult):
        result = result_parsing.to_result({"status": "done", "summary": "ok", **fields})
        assert msgspec.json.decode(msgspec.json.encode(result), type=Result) == result
        assert plain(result.summary) == result.summary


def mutated(value, dice):
    if dice.random() < 0.06:
        return dice.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: mutated(item, dice) for key, item in value.items() if dice.random() > 0.03}
    return [mutated(item, dice) for item in value] if isinstance(value, list) else value


def damaged(line, dice):
    if line.startswith('{"') and dice.random() > 0.1:
        return json.dumps(mutated(json.loads(line), dice))
    return line[: dice.randrange(len(line) + 1)] + "\x1b[2J"


@pytest.mark.parametrize("name", only_by_default("claude"))
def test_damaged_output_always_ends_in_an_outcome(name, model, make_task, worktree, cli_env, full):
    settings, lines = AgentSettings(name), []
    for steps in ([write("a", "a\n"), write("../b", "b\n"), shell("ls"), finish()], [refuse(400)]):
        task = make_task(worktree, cli_env, model.script(*steps).prompt)
        agents.run(settings, task)
        lines += task.log.read_text().splitlines()
    task.log.with_name("output.log.exit").write_text("0")

    endings = set()
    for seed in range(3000 if full else 150):
        dice = random.Random(seed)
        log = [damaged(line, dice) for line in lines[: dice.randrange(len(lines) + 1)]]
        task.log.write_text("\n".join(log))

        outcome = agents.recover(settings, task)

        assert bool(outcome.result) != bool(outcome.failure), seed
        assert msgspec.json.decode(msgspec.json.encode(outcome), type=Outcome) == outcome, seed
        for text in (outcome.detail, *(agents.readable(name, line) or "" for line in log)):
            assert plain(text) == text, seed
        endings.add(outcome.failure)
    assert endings >= {None, "agent_error"}


def test_the_log_of_any_other_agent_is_shown_as_it_is():
    assert agents.readable("mine", '{"type": "result"}') == '{"type": "result"}'
