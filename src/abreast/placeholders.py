"""The words that stand in abreast's own commands for what a person must fill in."""

import re

from abreast.errors import InvalidInput

_PLACEHOLDER = re.compile(r"""\s*["']?(?:(…|\.\.\.|TEXT|TASK|REQUEST|CMD)["']?\s*\Z|(BUILD) && )""")


def refuse_placeholder(text: str, what: str) -> None:
    """A command that was copied unchanged decides nothing. `what` is what belongs there: `your answer`."""
    if found := _PLACEHOLDER.match(text):
        raise InvalidInput(f"`{found[1] or found[2]}` is a placeholder. Write {what} in its place.")
