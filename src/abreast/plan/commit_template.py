"""The template of a commit message: checking it, and filling it in."""

import re

from abreast.plan.format import MAX_COMMAND
from abreast.plan.problems import quoted

_PLACEHOLDER = re.compile(r"\{(label|summary|body)\}")
_IN_WORDS = "`{label}`, `{summary}` and `{body}`"


def problem_with(template: str) -> str | None:
    """A sentence, if the template can't be used."""
    if len(template) > MAX_COMMAND:
        return f"The message is longer than {MAX_COMMAND:,} characters."
    for word in re.findall(r"\{ *\w+ *\}", template):
        if not _PLACEHOLDER.fullmatch(word):
            return f"The message has {quoted(word)}, but the placeholders are {_IN_WORDS}."
    # A unit may have no body.
    if not template.partition("\n")[0].replace("{body}", "").strip():
        return "The first line of the message is the subject, so it needs text, `{label}` or `{summary}`."
    return None


def fill(template: str, **values: str) -> str:
    """In one pass, so that a value which looks like a placeholder stays as it is."""
    return _PLACEHOLDER.sub(lambda found: values[found[1]], template)
