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
    "rejected",
    "unreviewed",
    "no_candidate",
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
    is_external: bool = False
    """Whether the cause lies outside the work, so that a plain `resume` goes on where the unit was."""
    depends_on_plan: bool = False
    """Whether the same work may pass once the plan's commands or scopes are corrected."""
    is_shown_to_agent: bool = False
    """Whether a prompt may quote the failure. The others are worded for the person."""
    restarts_on_tip: bool = False
    """Whether the next attempt starts on top of the work that has merged meanwhile."""
    command: str | None = None
    """What to offer the person, if not `--retry` or a plain `resume`."""


RULES: dict[Reason, Rule] = {
    "scope": Rule("fix", is_shown_to_agent=True, depends_on_plan=True),
    "no_evidence": Rule("fix", is_shown_to_agent=True),
    "unanswered": Rule("fix", is_shown_to_agent=True),
    "proves_nothing": Rule("fix", is_shown_to_agent=True, depends_on_plan=True),
    "gate": Rule("fix", is_shown_to_agent=True, depends_on_plan=True),
    "clash": Rule("fix", is_shown_to_agent=True, depends_on_plan=True, restarts_on_tip=True),
    "conflict": Rule("fix", is_shown_to_agent=True, restarts_on_tip=True),
    "tests_changed": Rule("fix", is_shown_to_agent=True, depends_on_plan=True, is_waivable=True),
    "flaky": Rule("verify", is_shown_to_agent=True, depends_on_plan=True, is_waivable=True),
    "unread": Rule("verify", depends_on_plan=True, is_waivable=True),
    "rejected": Rule("fix", is_shown_to_agent=True, is_waivable=True),
    "unreviewed": Rule("verify", is_waivable=True),
    "no_candidate": Rule(),
    "blocker": Rule(is_shown_to_agent=True, command='abreast resume --answer {label}="…"'),
    "refuted": Rule(is_shown_to_agent=True),
    "lock": Rule(is_shown_to_agent=True, restarts_on_tip=True),
    "fragility": Rule(is_shown_to_agent=True),
    "unclear": Rule(is_shown_to_agent=True),
    "wrecked": Rule(),
    "agent_error": Rule(),
    "timeout": Rule(),
    "stopped": Rule(),
    "skipped": Rule(),
    "dropped": Rule(),
    "budget": Rule(is_external=True, command="abreast resume --usd AMOUNT"),
    "usage_limit": Rule(is_external=True),
    "base_red": Rule(is_external=True, command="abreast resume --setup CMD"),
    "machine": Rule(is_external=True),
    "ref_refused": Rule(is_external=True),
}
