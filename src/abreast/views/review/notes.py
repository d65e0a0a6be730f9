"""What needs a look in a diff: the reviewer's findings, changed tests, suppressions and unread files."""

from typing import Literal, NamedTuple

Kind = Literal["finding", "test", "suppression", "unread"]
HEADINGS: dict[Kind, str] = {
    "finding": "The reviewer's findings",
    "test": "Changed tests",
    "suppression": "New skips and suppressions",
    "unread": "No gate read",
}
"""Most pressing first."""


class Note(NamedTuple):
    kind: Kind
    path: str | None
    text: str
    line: int | None = None
    side: Literal["old", "new"] = "new"
    detail: str = ""
    severity: str | None = None
    credit: str = ""
    """Who says so, if that is not abreast."""

    @property
    def is_tag(self) -> bool:
        """Whether it is a few words about a whole file."""
        return self.kind != "finding" and self.line is None
