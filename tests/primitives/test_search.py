from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast.primitives.catalog import TOOLS
from abreast.primitives.search import search


@cache
def intents(half):
    text = Path(__file__).with_name("intents.txt").read_text()
    lines = text.partition(f"\n[{half}]\n")[2].partition("\n[")[0].splitlines()
    return [line.split(": ", 1) for line in lines if line and not line.startswith("#")]


def misses(half):
    answers = [(wanted, intent, (search(intent) or ["none"])[0]) for wanted, intent in intents(half)]
    return [answer for answer in answers if answer[0] != answer[2]]


def test_every_tuning_intent_finds_its_tool_first():
    assert intents("tuning")
    assert misses("tuning") == []


def test_nine_in_ten_held_out_intents_find_their_tool_first():
    assert len(intents("held-out")) >= 60
    assert not [intent for intent in intents("held-out") if intent in intents("tuning")]
    assert len(misses("held-out")) <= len(intents("held-out")) / 10, misses("held-out")


@pytest.mark.parametrize("slug", TOOLS)
def test_a_tool_is_found_by_its_name_and_by_its_summary(slug):
    assert search(slug) == search(slug.upper().replace("-", "_")) == [slug]
    assert search(TOOLS[slug].summary)[0] == slug


@pytest.mark.parametrize("need", ["a lock", "a semaphore", "deduplicate webhooks", "a penny-lock"])
@pytest.mark.parametrize("beyond", ["that lasts forever", "as an audit trail", "inside one transaction"])
def test_no_tool_is_offered_for_permanent_state(need, beyond):
    assert search(need)
    assert search(f"{need} {beyond}") == []


def test_typography_makes_no_difference():
    assert search("DON\u2019T summarise the\u00a0same   article\ntwice!") == ["global-seen-stamp"]
    assert search("at most 10 req/s") == ["swarm-rate-gate"]


@given(st.text(max_size=2000))
def test_any_text_gives_distinct_tools(text):
    found = search(text)
    assert len(found) == len(set(found) & set(TOOLS))
