"""Commit messages under a team's template, and how units are stacked."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast.pulls.splitting import stacks
from abreast.runner.messages import combined, parse, under_template

PLAIN = "csv: Add export\n\nWhy it is needed.\n\nTask: export\n\nAbreast-Unit: csv\n"
BODY = "\n\nWhy it is needed.\n\nTask: export\n\n"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("feat({label}): {summary}", f"feat(csv): Add export{BODY}Abreast-Unit: csv\n"),
        ("{summary}\n\n{body}", f"Add export{BODY}Abreast-Unit: csv\n"),
        ("{summary}\n\n{body}\n\nTeam: data", f"Add export{BODY}Team: data\nAbreast-Unit: csv\n"),
        ("[{label}] {summary}\n\nTeam: data", f"[csv] Add export{BODY}Team: data\nAbreast-Unit: csv\n"),
    ],
)
def test_a_template_keeps_the_body_and_the_trailers(template, expected):
    assert str(under_template(template, "csv", parse(PLAIN))) == expected


@pytest.mark.parametrize("template", ["chore({label}): {summary}", "{label}: {summary}", "{summary}"])
def test_a_subject_never_gets_a_second_type(template):
    assert under_template(template, "a", parse("fix(api)!: drop v1")).subject == "fix(api)!: drop v1"


def test_what_an_agent_wrote_is_no_template():
    message = under_template("feat: {summary}", "a", parse("a: Print {body} \\1\n\n{label}\n\nKey: x"))
    assert str(message) == "feat: Print {body} \\1\n\n{label}\n\nKey: x\n"


def test_a_reference_among_the_trailers_is_kept_where_git_still_reads_the_others():
    message = parse("Add\n\nBody.\n\nFixes #12\nSigned-off-by: tests <t@example.invalid>\nNote: one\n two")
    assert message.body == "Body.\n\nFixes #12"
    assert message.trailers == ("Signed-off-by: tests <t@example.invalid>", "Note: one\n two")


def test_revisions_fold_into_one_message():
    revision = parse("csv: Quote commas\n\nReview: quote\n\nAcked-by: bot\nAbreast-Unit: csv")
    assert str(combined("csv", [parse(PLAIN), revision])) == (
        f"csv: Add export{BODY}Then: Quote commas\n\nReview: quote\n\nAbreast-Unit: csv\nAcked-by: bot\n"
    )


@given(st.lists(st.sets(st.integers(0, 6)), min_size=1, max_size=8))
def test_each_unit_is_stacked_on_all_that_it_needs_and_on_no_stranger(choices):
    order = [str(number) for number in range(len(choices))]
    needs = {str(at): {str(n) for n in chosen if n < at} for at, chosen in enumerate(choices)}
    needed = set().union(*needs.values())
    for label, stack in (found := stacks(order, needs)).items():
        assert needs[label] <= set(stack) <= needed
        assert not stack or found[stack[-1]] == stack[:-1]
        assert needs[label] or label in needed or not stack
