"""A hint for conflicts that keep coming in a file to which every change adds a line at the same place."""

import re
from collections import Counter
from pathlib import PurePath

from abreast.runner.state.records import RunState

_CHANGELOG = re.compile(r"(?i)(changelog|changes|news|history)([-_.][\w.-]*)?")
_PROSE = ("", ".md", ".markdown", ".mdx", ".rst", ".txt", ".adoc", ".asciidoc", ".org", ".rdoc")


def is_changelog(name: str) -> bool:
    return bool(_CHANGELOG.fullmatch(name)) and PurePath(name).suffix.lower() in _PROSE


def hints(state: RunState, repo: str) -> list[str]:
    """A sentence for each name of a changelog that has been in conflict more than once."""
    records = (state.units[unit.label] for unit in state.plan.units if unit.repo == repo)
    failures = (attempt.failure for record in records for attempt in record.attempts if attempt.failure)
    names = Counter(name for each in failures for name in {PurePath(path).name for path in each.conflicts})
    return [
        f"Conflicts keep coming in {name}. To have git keep the lines of both sides in later runs, add"
        f" `{name} merge=union` to the project's .gitattributes and commit that."
        for name, times in names.items()
        if times > 1 and is_changelog(name)
    ]
