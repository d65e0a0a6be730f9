"""Every reason for which work does not go on, and what follows from each. Their names are public."""

from typing import Literal, NamedTuple

Reason = Literal[
    "scope",
    "no_evidence",
    "unanswered",
    "proves_nothing",
    "gate",
    "clash",
    "conflict",
    "tests_changed",
    "flaky",
    "unread",
    "blocker",
    "refuted",
    "lock",
    "fragility",
    "unclear",
    "wrecked",
    "agent_error",
    "timeout",
    "stopped",
    "skipped",
    "dropped",
    "budget",
    "usage_limit",
    "base_red",
    "machine",
    "ref_refused",
]


class Rule(NamedTuple):
    retry: Literal["fix", "retry", "verify"] = "retry"
    """What another try is: an agent that gets the failure and the diff, a plain attempt, or the checks."""
    is_waivable: bool = False
    """Whether a person may accept the work all the same. They are asked before any fix is spent."""
    is_outside: bool = False
    """Whether the cause lies outside the work, so that a plain `resume` goes on where the unit was."""
    depends_on_plan: bool = False
    """Whether the same work may pass once the plan's commands or scopes are corrected."""
    suits_agent: bool = False
    """Whether a prompt may quote the failure. The others are worded for the person."""
    needs_tip: bool = False
    """Whether the next attempt starts on top of the work that has merged meanwhile."""
    command: str | None = None
    """What to offer the person, if not `--retry` or a plain `resume`."""


RULES: dict[Reason, Rule] = {
    "scope": Rule("fix", suits_agent=True, depends_on_plan=True),
    "no_evidence": Rule("fix", suits_agent=True),
    "unanswered": Rule("fix", suits_agent=True),
    "proves_nothing": Rule("fix", suits_agent=True, depends_on_plan=True),
    "gate": Rule("fix", suits_agent=True, depends_on_plan=True),
    "clash": Rule("fix", suits_agent=True, depends_on_plan=True, needs_tip=True),
    "conflict": Rule("fix", suits_agent=True, needs_tip=True),
    "tests_changed": Rule("fix", suits_agent=True, depends_on_plan=True, is_waivable=True),
    "flaky": Rule("verify", suits_agent=True, depends_on_plan=True, is_waivable=True),
    "unread": Rule("verify", depends_on_plan=True, is_waivable=True),
    "blocker": Rule(suits_agent=True, command='abreast resume --answer {label}="…"'),
    "refuted": Rule(suits_agent=True),
    "lock": Rule(suits_agent=True, needs_tip=True),
    "fragility": Rule(suits_agent=True),
    "unclear": Rule(suits_agent=True),
    "wrecked": Rule(),
    "agent_error": Rule(),
    "timeout": Rule(),
    "stopped": Rule(),
    "skipped": Rule(),
    "dropped": Rule(),
    "budget": Rule(is_outside=True, command="abreast resume --usd AMOUNT"),
    "usage_limit": Rule(is_outside=True),
    "base_red": Rule(is_outside=True, command="abreast resume --setup CMD"),
    "machine": Rule(is_outside=True),
    "ref_refused": Rule(is_outside=True),
}
