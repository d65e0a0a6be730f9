"""What an agent says of its work, and how its attempt ended."""

from typing import Literal

from msgspec import Struct


class Evidence(Struct, frozen=True):
    command: str
    last_line: str = ""


class Finding(Struct, frozen=True):
    subject: str
    verdict: str
    detail: str | None = None
    severity: str | None = None
    path: str | None = None
    line: int | None = None


class Blocker(Struct, frozen=True):
    kind: Literal["technical", "access", "decision", "lock"]
    claim: str


class Result(Struct, frozen=True):
    status: Literal["done", "blocked"]
    summary: str
    answer: str | None = None
    evidence: tuple[Evidence, ...] = ()
    findings: tuple[Finding, ...] = ()
    blocker: Blocker | None = None


class Usage(Struct, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None


class Progress(Struct, frozen=True):
    action: str = ""
    """The latest thing that the agent did, in a few plain words."""
    usage: Usage = Usage()
    session: str | None = None
    """As in `Outcome`, from the moment that it is known."""


class Outcome(Struct, frozen=True):
    """Has a result or a failure."""

    result: Result | None = None
    failure: Literal["agent_error", "timeout", "budget", "usage_limit", "stopped"] | None = None
    detail: str = ""
    """For a failure: one line with the cause and how to fix it."""
    usage: Usage = Usage()
    unknown_keys: tuple[str, ...] = ()
    """Those under which the agent said something that `result` has no place for."""
    denied: tuple[str, ...] = ()
    """Edits that the agent's own permission rules refused."""
    warnings: tuple[str, ...] = ()
    """Ways in which this attempt was weaker than usual, such as a bus that did not attach."""
    login_refused: bool = False
    """With `agent_error`: the agent is not logged in, so the unit can go on as it is once it is."""
    session: str | None = None
    """Names the agent's conversation, for `Task.session`. Only its adapter can read it."""
    session_lost: bool = False
    """With `agent_error`: `Task.session` could not be continued, and nothing was done."""
    ended_in_prose: bool = False
    """With `agent_error`: the agent ended normally but gave no usable result, so it can be asked again."""
    retry_at: float | None = None
    """With `usage_limit`: the Unix time at which the limit resets, if the agent says."""
