"""The `commit` key, and tasks that come with a title or an issue."""

import pytest

from abreast.plan.from_tasks import add_prompts, plan_from_prompts
from abreast.plan.load import PlanRefused, plan_from_object
from abreast.plan.model import CommitStyle, Issue, Task

UNITS = [{"label": "a", "run": "true"}]


@pytest.mark.parametrize(
    ("typed", "style"),
    [(None, None), ({}, CommitStyle()), ({"message": "{label}\n\n{body}"}, CommitStyle("{label}\n\n{body}"))],
)
def test_an_empty_commit_key_differs_from_none(shared_repo, typed, style):
    assert plan_from_object({"commit": typed, "units": UNITS}, shared_repo).commit == style


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("feat: {title}", "`{title}`.*`{label}`, `{summary}` and `{body}`"),
        ("{ label }", "`{ label }`"),
        (" \n{summary}", "first line"),
        ("{body}", "first line"),
    ],
)
def test_a_template_that_cannot_be_used(shared_repo, message, expected):
    with pytest.raises(PlanRefused, match=expected):
        plan_from_object({"commit": {"message": message}, "units": UNITS}, shared_repo)


def test_a_task_is_named_by_its_title_and_its_text_stays_text(shared_repo):
    issue = Issue(12, "Fix the login")
    task = Task("Use {item} and $(this).", issue.title, issue)
    plan = plan_from_prompts([task, "write docs"], agent_command="true", folder=shared_repo)
    assert [(unit.label, unit.issue) for unit in plan.units] == [
        ("12-fix-login", issue),
        ("write-docs", None),
    ]
    assert plan.units[0].prompt == task.prompt and "{item}" not in str(plan.notes)
    more = [task, Task("x", "修复", Issue(13, "修复"))]
    longer = add_prompts(plan, more, agent=None, model=None, allow_test_changes=False)
    assert [(unit.label, unit.issue.number) for unit in longer.units[2:]] == [
        ("12-fix-login-2", 12),
        ("13", 13),
    ]
