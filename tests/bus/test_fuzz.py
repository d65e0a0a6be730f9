"""Whatever comes in, the hook's readers and the tools answer, or refuse in words."""

import json
import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abreast.errors import InvalidInput
from abreast.hook import dialects, patches
from support.bus import POSTGRES_IN_FULL, TOOLS

ODD = [
    "",
    ".",
    "..",
    "/",
    "//",
    "~/",
    "\0",
    "\ud800",
    "\udce9",
    "\n",
    "*",
    "{a,b}",
    "@",
    "%00",
    "%2F",
    "src",
    ".git",
    "é",
    "x" * 600,
]
texts = st.lists(st.sampled_from(ODD) | st.text(max_size=3), max_size=5).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
VERBS = ["Add File", "Delete File", "Update File", "Move to"]
MARKERS = [
    *(f"*** {verb}: " for verb in VERBS),
    "*** Begin Patch",
    "apply_patch ",
    "cd ",
    " && ",
    "'",
    "\n",
    "\r",
]
patch_soup = st.lists(st.sampled_from(MARKERS) | texts, max_size=10).map("".join)


@pytest.fixture
def check(full):
    def run(test, *strategies):
        settings(max_examples=5_000 if full else 60)(
            given(st.tuples(*strategies))(lambda drawn: test(*drawn))
        )()

    return run


def test_hook_input_is_read_or_refused(check):
    tools = [
        (agent, tool, where[0])
        for agent, each in dialects.EDITING_TOOLS.items()
        for tool, where in each.items()
    ]

    def reads(tool, argument, spoiled, cut):
        agent, name, key = tool
        hook = {
            "hook_event_name": "PreToolUse",
            "cwd": "/w",
            "tool_name": name,
            "tool_input": {key: argument},
        }
        with suppress(InvalidInput):
            call = dialects.read(agent, json.dumps({**hook, **spoiled}).encode()[:cut])
            assert all(path == os.path.realpath(path) for path in call.edits)
            # An editing tool is never waved through for want of a path.
            assert call.edits or spoiled or name == "Bash"

    keys = st.sampled_from(["hook_event_name", "cwd", "tool_name", "tool_input"])
    spoiling = st.dictionaries(keys, values, max_size=1)
    check(
        reads,
        st.sampled_from(tools),
        texts | patch_soup | values,
        spoiling,
        st.sampled_from([None] * 9 + [40]),
    )


def test_a_patch_gives_exactly_the_files_that_it_was_built_from(check):
    names = st.text("ab/.: *é\u2028\x0c", min_size=1).map(lambda name: f"x{name}x")
    # Content that looks like a header is still content.
    content = st.lists(
        st.sampled_from(["x", "", "*** Add File: decoy", "x\u2028*** Delete File: decoy"]), max_size=3
    )
    sections = st.lists(st.tuples(st.sampled_from(VERBS), names, names, content), min_size=1, max_size=4)

    def finds(sections, newline, in_shell):
        lines, named = ["*** Begin Patch"], set()
        for verb, name, new_name, content in sections:
            named |= {name, new_name} if verb == "Move to" else {name}
            if verb in ("Update File", "Move to"):
                moved = [f"*** Move to: {new_name}"] if verb == "Move to" else []
                lines += [f"*** Update File: {name}", *moved, "@@", *(s + c for c in content for s in " +-")]
            else:
                lines += [f"*** {verb}: {name} ", *(f"+{line}" for line in content if verb == "Add File")]
        text = newline.join([*lines, "*** End Patch"])
        found = (
            patches.paths_in_command(f"apply_patch <<'EOF'\n{text}\nEOF")
            if in_shell
            else patches.paths_in(text)
        )
        assert set(found) == named

    check(finds, sections, st.sampled_from(["\n", "\r\n"]), st.booleans())


def test_an_indented_header_counts_outside_an_update():
    assert patches.paths_in(
        "*** Begin Patch\n  *** Delete File: a\n\t*** Add File: b\n+x\n*** End Patch"
    ) == ["a", "b"]


def test_a_name_is_trimmed_as_codex_does_and_as_opencode_does():
    assert patches.paths_in("*** Update File: a \n*** Move to:  b \r\n") == ["a", "b", " b"]


def test_a_command_that_only_mentions_a_patch_is_no_edit():
    assert patches.paths_in_command("cat <<EOF\napply_patch\n*** Begin Patch\n*** Add File: a\nEOF") == []


@POSTGRES_IN_FULL
def test_any_arguments_get_a_result_or_a_refusal(bus, check):
    contract = {"clone_id": "ann", "mode": "m", "task": "t", "scope": {"allowed_paths": ["**"]}}
    valid = {"clone_id": "ann", "from_clone_id": "ann", "to_clone_id": "ann", "timeout_ms": 5, "score": 0}
    valid |= {"state": "IDLE", "event_type": "dependency", "payload": {}, "contract": contract}
    valid |= dict.fromkeys(["mode", "worktree", "reason", "path", "item", "evidence", "interpretation"], "a")
    fields = [(tool, field) for tool in TOOLS for field in TOOLS[tool].input.__struct_fields__]

    def answers(target, value):
        tool, field = target
        if field == "wait_seconds" or tool == "report_death":
            return
        if tool == "register":
            bus.reply("report_death", "ann")
        body, failed = bus.reply(tool, **{**valid, field: value})
        assert not failed or body["message"]
        json.dumps(body, allow_nan=False, ensure_ascii=False).encode()
        bus.reply("register", **valid)

    check(
        answers,
        st.sampled_from(fields),
        texts | values | st.fixed_dictionaries({"to": texts, "cast_id": texts}),
    )
