"""What an agent gets of a pull request's comments and checks. test_review_cycle.py has the whole cycle."""

import pytest

from abreast.forge import Comment, FailedCheck, PullRequest
from abreast.pulls.feedback import MAX_CHARACTERS, items_on

PULL = PullRequest(1, "https://forge.invalid/team/app/pulls/1", "open", "main", "c0ffee", "")


class Reviewed:
    """Holds one pull request. Only `maintainer` may write."""

    def __init__(self, comments=(), checks=()):
        self._comments = [Comment(str(n), author, text) for n, (author, text) in enumerate(comments)]
        self._checks = list(checks)

    def comments(self, pull):
        return self._comments

    def failed_checks(self, pull):
        return self._checks

    def can_write(self, login):
        return login == "maintainer"


@pytest.mark.parametrize("typed", ["lint-bot", "Lint-Bot", "@lint-bot"])
def test_a_login_is_trusted_however_it_is_typed(typed):
    items, left_out = items_on(Reviewed([("lint-bot", "Too long."), ("outsider", "No.")]), PULL, [typed])
    assert ([item.text for item in items], left_out) == (["Too long."], ["outsider"])


def test_a_long_check_keeps_its_start_and_the_error_at_its_end():
    detail = "a.py:3: Wrong\n" + "Installing\n" * 400 + "FAILED test_a"
    [item], _ = items_on(Reviewed(checks=[FailedCheck("test", detail, "https://ci.invalid/7")]), PULL, [])
    assert item.text.startswith("https://ci.invalid/7\na.py:3: Wrong") and item.text.endswith("FAILED test_a")
    assert len(item.text) <= MAX_CHARACTERS


def test_the_agent_gets_no_text_that_the_terminal_hides():
    [item], _ = items_on(Reviewed([("maintainer", "Rename it.\x1b]And more\x07\u200b")]), PULL, [])
    assert item.text == "Rename it.<U+001B>]And more<U+0007><U+200B>"
