"""What `ui` makes of a request, without a process."""

import pytest

from abreast import arguments
from abreast.errors import InvalidInput
from abreast.serve.ui.actions import Action, command_line
from abreast.serve.ui.lock import Lock, Pass

ACTION = {"name": "revise", "run": "r", "seen": "0" * 20, "label": "tax"}
COMMENT = {"path": "a.py", "side": "new", "line": 3, "commit": "c" * 40, "code": "x = 1", "text": "Why?"}


def line(**fields):
    return command_line(arguments.parse(ACTION | fields, Action), "r")


def test_a_code_works_once_and_only_the_latest():
    lock = Lock()
    assert not lock.unlock("")
    old, new = lock.new_code(), lock.new_code()
    assert not lock.unlock(old) and not lock.unlock("é")
    given = lock.unlock(f" {new.upper().replace('-', ' ')}\n")
    assert lock.admits(given) and not lock.unlock(new) and not lock.unlock("")
    assert not any(map(lock.admits, [Pass(given.key, ""), Pass("", given.cookie), Pass("", "")]))


def test_comments_become_one_text_in_the_order_of_the_diff():
    comments = [
        COMMENT,
        COMMENT | {"line": 2, "side": "old", "text": " Keep\nthis. "},
        COMMENT | {"text": " "},
    ]
    assert line(text="Nearly.", comments=comments)[-1] == (
        "Nearly.\n\n"
        "On a.py, old line 2 in the diff up to cccccccccc:\n> x = 1\nKeep\nthis.\n\n"
        "On a.py, line 3 in the diff up to cccccccccc:\n> x = 1\nWhy?"
    )


@pytest.mark.parametrize(
    "name", ["answer", "retry", "accept", "skip", "revise", "stop", "drop", "add", "land", "pr"]
)
def test_what_is_typed_is_never_an_option(name):
    words = line(name=name, label="--sandbox=off", text="--sandbox=off", into="--sandbox=off")
    assert "--sandbox=off" not in words[: words.index("--") if "--" in words else None]


@pytest.mark.parametrize(
    "bad", [{"seen": ""}, {"name": "clean"}, {"flags": ["sync"]}, {"run": ""}, {"text": " "}]
)
def test_a_request_that_no_page_makes_is_refused(bad):
    with pytest.raises(InvalidInput):
        line(**{"text": "Change it", **bad})
