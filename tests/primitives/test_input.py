"""What callers may send, and what the catalogue says of it."""

import functools

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abreast.primitives import catalog, validation
from abreast.primitives.refusals import Refusal
from support.primitives import BARRIER, BATON, GATE, LOCK, SEMAPHORE, STAMP, TICKET, new_key

VALUES = st.one_of(
    st.sampled_from([None, True, [], {}, "", "60", "nan", "release", "status", "consume", "check", "\0"]),
    st.sampled_from([-1, 0, 1, 1.5, 1_000, 604_800, 10**9, 2**53, 10**30, float("inf"), "\ud800", "é" * 256]),
    st.text(max_size=5),
)


@pytest.mark.parametrize(
    ("slug", "field", "values", "bound"),
    [
        (LOCK, "ttl_seconds", [0, 604_801, 1.5, True, "soon", None, 10**30], "1 to 604800"),
        (LOCK, "key", ["", "x" * 257, 7, None, ["k"]], "1 to 256 characters"),
        (LOCK, "namespace", ["", "x" * 257], "1 to 256 characters"),
        (LOCK, "owner", [None, "x" * 257], "1 to 256 characters"),
        (LOCK, "action", ["steal", None], "acquire, release and status"),
        (LOCK, "wait_seconds", [-1, 86_401, "nan", "inf"], "0 to 86400"),
        (LOCK, "fence", [0, 2**63], "1 to 9007199254740992"),
        (LOCK, "ttl", [60], "ttl_seconds"),
        (SEMAPHORE, "capacity", [0, 1_001, None], "1 to 1000"),
        (STAMP, "content_sha256", ["a" * 63, "g" * 64, "a" * 64 + "\n"], "64 hex digits"),
        (TICKET, "failure_code", ["lower", "1A", "A" * 65, "A\n", None], "up to 63"),
        (BATON, "operation", ["take"], "issue and consume"),
        (GATE, "requested_tokens", [11], "above the capacity of 10"),
        (BARRIER, "threshold", [0, None], "1 to 1000000"),
    ],
)
def test_an_error_names_the_field_and_its_bound(file_lab, slug, field, values, bound):
    for value in values:
        error = file_lab.error(slug, **{**catalog.TOOLS[slug].example, field: value})
        assert error["code"] == "INVALID_INPUT", value
        assert f"`{field}`" in error["message"] and bound in error["message"], error


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("x" * 16_384, "the limit is 16384"),
        (functools.reduce(lambda inner, _: [inner], range(50_000), []), "flat JSON object|the limit is"),
        ("\ud800", "valid Unicode"),
    ],
    ids=["large", "deep", "surrogate"],
)
def test_input_past_a_limit_is_refused(value, cause):
    with pytest.raises(Refusal, match=cause):
        validation.parse(catalog.find(LOCK), {"namespace": "n", "key": value})


def test_any_text_is_an_identifier_and_no_two_collide(lab):
    names = [("a", "b:c"), ("a:b", "c"), ("A", "b:c"), ("a", "\0"), ("a", "'; --"), ("a", "🔒" * 256)]
    for owner, (namespace, key) in enumerate(names):
        assert lab.result(LOCK, namespace=namespace, key=key, owner=str(owner), ttl_seconds=60)["acquired"]


@pytest.mark.parametrize("slug", catalog.TOOLS)
def test_a_tool_matches_its_description_whatever_it_is_sent(file_lab, slug):
    tool = file_lab.call("lab.describe_tool", slug=slug)["tool"]
    takes, gives = (jsonschema.Draft202012Validator(tool[name]) for name in ("input_schema", "output_schema"))
    assert takes.is_valid(tool["example"]) and file_lab.send(slug, tool["example"], new_key())["ok"]
    assert tool["payment"] == {"kind": "free"}
    fields = [name for name in tool["input_schema"]["properties"] if name != "wait_seconds"]

    @settings(max_examples=40)
    @given(st.dictionaries(st.sampled_from(fields), VALUES, max_size=2), st.sampled_from([None, *fields]))
    def check(changes, left_out):
        input = {**tool["example"], "namespace": new_key(), **changes}
        input.pop(left_out, None)
        body = file_lab.call("lab.invoke_tool", slug=slug, input=input, idempotency_key=new_key())
        if body["ok"]:
            gives.validate(body["result"])
            assert takes.is_valid(input) or "60" in changes.values()
        else:
            assert body["error"]["code"] == "INVALID_INPUT"
            beyond_a_schema = "\ud800" in changes.values() or "above the capacity" in body["error"]["message"]
            assert not takes.is_valid(input) or beyond_a_schema

    check()


def test_tools_are_listed_and_found_and_an_unknown_one_is_no_match(file_lab):
    listed = file_lab.call("lab.list_tools")["tools"]
    assert len(listed) == 8
    assert file_lab.call("lab.search_tools", intent="own one task for 60 seconds")["tools"] == listed[:1]
    for body in (
        file_lab.call("lab.search_tools", intent="bake bread"),
        file_lab.call("lab.describe_tool", slug="pound-lock"),
        file_lab.send("pound-lock", {}, new_key()),
    ):
        assert body["error"]["code"] == "NO_MATCH"
        assert "lab.request_capability" in body["error"]["message"]
