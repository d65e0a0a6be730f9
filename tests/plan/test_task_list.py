"""Markdown task lists, as people write and save them."""

import pytest

from abreast.errors import InvalidInput
from abreast.plan.task_list import MAX_BYTES, MAX_DEPTH, MAX_LINES, MAX_TASKS, parse_task_list, read_task_list

BACKLOG = """\
---
tags:
  - [ ] no task
---
# Backlog

## Export
- [ ] Add **CSV** export
  with a header
  - [x] pick a library
  - [ ] write it

  ```py
  if rows:
      export("csv")
  ```
- [x] Add JSON export
- [ ] ~~Add XML export~~

## Login
1. [ ] Fix the café timeout
"""


def parsed(text):
    return parse_task_list(text.encode(), "TODO.md")


def nested(depth):
    return "".join(f"{'  ' * level}- [ ] a\n" for level in range(depth))


def test_an_item_keeps_its_details_and_is_told_where_it_stands():
    (export, login), summary = parsed(BACKLOG)
    assert export.title == "Add CSV export with a header"
    assert export.prompt.startswith(
        "Add **CSV** export\nwith a header\n- [x] pick a library\n- [ ] write it\n\n"
        '```py\nif rows:\n    export("csv")\n```\n\nLeave out the steps that are ticked'
    )
    assert "under: Backlog > Export\nIt is one item of TODO.md." in export.prompt
    assert login.prompt.startswith("Fix the café timeout\n\nThis task is listed under: Backlog > Login\n")
    assert summary == "Took 2 tasks from TODO.md. Skipped 1 ticked, 1 struck through (line 18)."


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + BACKLOG,
        BACKLOG.replace("\n", "\r\n"),
        BACKLOG.replace("\n", "\r"),
        BACKLOG.replace("\n", "  \n"),
        BACKLOG.replace(" ", "\xa0"),
        BACKLOG.replace("1. [ ] Fix", "\x1b[1m1.\t[ ]\tFix\x1b[0m"),
        BACKLOG.rstrip(),
    ],
    ids=["bom", "crlf", "cr", "trailing-spaces", "nbsp", "tabs-and-colours", "no-final-newline"],
)
def test_it_reads_the_same_however_it_is_saved(saved):
    assert parsed(saved) == parsed(BACKLOG)


@pytest.mark.parametrize(
    "text",
    [
        "* [ ] a\n+ [ ] b\n- [X] c",
        "1. [ ] a\n2) [] b\n3. [ x ] c",
        "-[ ] a\n-[]b\n-[x]c",
        "[ ] a\n[x] c\n[] b",
        "☐ a\n☑ c\n• [ ] b\n- ✅ d",
        "Next:\n7. [ ] a\n8. [ ] b",
        "# List\n\n\t- [ ] a\n\t- [ ] b",
        "Next:\n    - [ ] a\n    - [ ] b",
        "- Group\n\t\t- [ ] a\n\t\t  ```\n\t\t  - [ ] c\n\t\t  ```\n\t\t- [ ] b",
        " 9. [ ] a\n10. [ ] b",
        "1. [ ] a\n  - [ ] step\n2. [ ] b\n\t- [ ] step",
        "- Group\n  - [ ] a\n  - [x] c\n- a remark\n- [ ] b",
        "- [ ] a\n- [x] c\n  - [ ] step\n- [ ] b",
        "- [ ] a\n- ~~[ ] c~~\n- [ ] <del>d</del>\n- [-] e\n- [ ]\n- [ ] b\n- [ ] a",
        "- [ ] a\n- ~~Group~~\n  - [ ] c\n- [ ] b",
        "- [ ] a\n\n```md\n- [ ] c\n```\n<!--\n- [ ] d\n\n- [ ] e\n-->\n~~~\n[ ] f\n~~~\n- [ ] b",
        "<details>\n<summary>More</summary>\n- [ ] a\n- [ ] b\n</details>",
        "> - [ ] a\n> - [ ] b",
        "---\n- [ ] a\n\n---\n- [ ] b\n* * *",
        "+++\ntitle = 'x'\nlist = '''\n- [ ] c\n'''\n+++\n- [ ] a\n- [ ] [b](docs/b.md) <!-- id:4 -->",
        "- a\n  - detail\n- ~~c~~\n- d (done)\n1. b\n\n## Done\n- e",
        "- [a](a.md)\n- b",
    ],
)
def test_the_open_items_are_a_and_b(text):
    assert [task.title for task in parsed(text).tasks] == ["a", "b"]


def test_what_is_skipped_for_an_unusual_reason_is_named_by_line():
    summary = parsed("- [ ] a\n- [x] b\n  - [ ] step\n- remark\n- [~] c\n- remark").summary
    assert summary.endswith(
        "Skipped 1 ticked but with open steps (line 2), 2 without a checkbox (lines 4, 6),"
        " 1 marked `[~]` (line 5)."
    )


def test_a_group_and_a_line_that_leads_in_are_context():
    (task,) = parsed("# Old\n# Web\nIn the settings page:\n\n- Forms:\n  - [ ] Check the address").tasks
    assert "under: Web > In the settings page > Forms\n" in task.prompt


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"", "no open task in TODO.md. Start a line with `- [ ]`"),
        (b"- [x] a\n- [X] b\n- c", "no open task in TODO.md. Skipped 2 ticked, 1 without"),
        (b"```\n- [ ] a\n```", "Lists in code blocks"),
        (b"- [ ] a\n\0", "Line 2 of TODO.md has a NUL"),
        (BACKLOG.encode("latin-1"), "Line 21 of TODO.md is not UTF-8"),
        (b"a" * (MAX_BYTES + 1), "more than 1 MB"),
        (b"a\n" * (MAX_LINES + 1), "more than 10,000 lines"),
        (nested(MAX_DEPTH + 1).encode(), "Line 11 of TODO.md is nested more than 10"),
        (b">" * 5000 + b" - [ ] a", "nested more than 10"),
        (b"".join(b"- [ ] %d\n" % n for n in range(MAX_TASKS + 1)), "more than 200 open tasks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(data, said):
    with pytest.raises(InvalidInput) as refused:
        parse_task_list(data, "TODO.md")
    assert said in refused.value.message


def test_a_list_at_its_limits_is_read():
    text = nested(MAX_DEPTH) + "".join(f"- [ ] {n}\n" for n in range(MAX_TASKS - 1))
    assert len(parsed(text + "\n" * (MAX_LINES - text.count("\n"))).tasks) == MAX_TASKS


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match=r"TODO\.md` cannot be read: No such file"):
        read_task_list(str(tmp_path / "TODO.md"))
