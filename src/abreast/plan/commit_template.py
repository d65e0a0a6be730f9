"""Checks the template of a commit message."""

import re

from abreast.plan.problems import quoted

PLACEHOLDERS = ("{label}", "{summary}", "{body}")
_IN_WORDS = "`{label}`, `{summary}` and `{body}`"


def problem_with(template: str) -> str | None:
    """A sentence, if the template can't be used."""
    for word in re.findall(r"\{ *\w+ *\}", template):
        if word not in PLACEHOLDERS:
            return f"The message has {quoted(word)}, but the placeholders are {_IN_WORDS}."
    # A unit may have no body.
    if not template.partition("\n")[0].replace("{body}", "").strip():
        return "The first line of the message is the subject, so it needs text, `{label}` or `{summary}`."
    return None
