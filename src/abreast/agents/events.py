"""What a CLI's output can tell us, in the same terms for every CLI."""

import re
from typing import Literal, NamedTuple

from abreast.agents.result import Usage
from abreast.text import one_line

_MOST = 10**15
_SUBJECTS = ("command", "file_path", "filePath", "notebook_path", "pattern", "path", "url", "query", "item")
_LOGIN = re.compile(
    r"(?i)\b401\b|unauthori[sz]ed|unauthenticated|authentication.(failed|error)|not logged in"
    r"|(sign|log) in again|run /login|api.key.not.valid|invalid.api.key|\bcredentials\b|credential.error"
    r"|token (has |is )?(expired|revoked)"
)
_LIMIT = re.compile(
    r"(?i)\b429\b|too many requests|(usage|rate|spend(ing)?).(limit|cap|exceeded)|quota"
    r"|hit your .{0,30}limit|credit balance|(out of|insufficient) (credits|balance|funds)"
)
_UNAVAILABLE = re.compile(
    r"(?i)(status|code|error)\W{1,6}5\d\d\b|overloaded|at capacity|high demand|service.unavailable"
    r"|bad.gateway|server.error|connection.(error|failed|refused|reset)|(unable to|cannot) connect"
    r"|stream disconnected|fetch failed"
)


class Started(NamedTuple):
    session_id: str


class Acted(NamedTuple):
    """The model called a tool."""

    action: str
    call: str | None = None
    edits: str | None = None
    """The path, if a later `NoRuleAllowed` may refer to this call."""


class ToolRan(NamedTuple):
    """So the hook must have run too."""

    edited: bool = False


class Said(NamedTuple):
    text: str
    continues: bool = False
    """A piece of a message, to be joined to the piece before it."""


class Spent(NamedTuple):
    usage: Usage
    request: str | None = None
    """A later report on the same request replaces this one."""
    total: bool = False
    whole_session: bool = False
    """A total that includes the attempts which this one continues."""


class GaveResult(NamedTuple):
    """The result, through the CLI's own structured output."""

    value: object


class Denied(NamedTuple):
    """The CLI's own permission rules refused an edit."""

    path: str
    call: str | None = None


class NoRuleAllowed(NamedTuple):
    """No rule allowed this call. For an edit in the worktree, that means that ours was ignored."""

    call: str


class BusForbidden(NamedTuple):
    """The CLI would not start, because its administrator forbids adding an MCP server."""


class HookRefused(NamedTuple):
    """A hook refused this call, for a CLI that lists such calls among its own denials."""

    call: str


class Warned(NamedTuple):
    text: str
    call: str | None = None
    """The refused call that this is about, which is not reported if a hook refused it."""


class Resets(NamedTuple):
    """When the usage limit that was just reached ends."""

    at: float


class Failed(NamedTuple):
    cause: Literal["login", "usage_limit", "unavailable", "budget", "permissions", "other"]
    message: str
    retry_in: float | None = None
    """Seconds until the CLI tries again; 0 if it does not say, and None if it has given up."""
    whole_message: str = ""
    """`message` is cut to fit a line, and the time of a reset comes last."""


Event = (
    Started
    | Acted
    | ToolRan
    | Said
    | Spent
    | GaveResult
    | Denied
    | NoRuleAllowed
    | BusForbidden
    | HookRefused
    | Warned
    | Resets
    | Failed
)


def acted(tool: str, arguments: object) -> Acted:
    """`Edit src/app.py`: the tool, and the argument that says most."""
    given = arguments if isinstance(arguments, dict) else {}
    subject = next((given[key] for key in _SUBJECTS if isinstance(given.get(key), str)), "")
    name = re.sub(r"^(mcp_+)?abreast_+", "", tool)
    return Acted(one_line(f"{name} {subject[:2000]}"))


def failed(message: object, status: object = None, *, retry_in_ms: object = None) -> Failed:
    """Tell the errors that are not the unit's fault from the rest, by HTTP status or else by the words."""
    text = one_line(str(message)[:4000], 300)
    retry_in = None if retry_in_ms is None else (_amount(retry_in_ms) or 0) / 1000
    if status == 401 or (status not in (402, 429) and _LOGIN.search(text)):
        return Failed("login", text, retry_in)
    if status in (402, 429) or _LIMIT.search(text):
        return Failed("usage_limit", text, retry_in, str(message)[:4000])
    if status in range(500, 600) or _UNAVAILABLE.search(text):
        return Failed("unavailable", text, retry_in)
    return Failed("other", text, retry_in)


def refused(title: str, tool: str, way_to_allow: str, call: str | None = None) -> Warned:
    return Warned(f"{title} refused the tool {one_line(tool, 80)}. To allow it, {way_to_allow}.", call)


def usage(counts: object, inputs: tuple[str, ...], outputs: tuple[str, ...], cost: object = None) -> Usage:
    """The sums of the named counts. What is no sane number does not count."""
    given = counts if isinstance(counts, dict) else {}

    def total(keys: tuple[str, ...]) -> int:
        return sum(int(_amount(given.get(key)) or 0) for key in keys)

    return Usage(total(inputs), total(outputs), _amount(cost))


def _amount(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _MOST:
        return float(value)
    return None
