"""The results of checks, and why work does not go on."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from abreast.checkout.leads import Lead
from abreast.runner.state.reasons import RULES, Reason, Rule
from abreast.runner.state.records.phases import Phase


class Failure(Struct, frozen=True):
    """Why something did not go on."""

    reason: Reason
    why: str
    """One line for a person."""
    log: str | None = None
    command: str | None = None
    """The gate that was red."""
    resume_at: Phase | None = None
    """Set where the cause lies outside the work, so that a plain `resume` goes on from this phase."""
    advice: str = ""
    """What the person can do about it. Unlike `why`, no agent is shown this."""
    details: tuple[str, ...] = ()
    """Lines for the person who must decide, such as the tests that fail."""
    offer: str | None = None
    """The command that most likely helps, where that is not the usual one for its reason."""
    conflicts: tuple[str, ...] = ()
    """The first paths that git could not merge."""

    @property
    def rule(self) -> Rule:
        return RULES[self.reason]

    @property
    def is_interruption(self) -> bool:
        """Whether it cut an attempt short, and says nothing about the work."""
        return self.resume_at == "waiting" or self.reason == "stopped"


class Check(Struct, frozen=True):
    """A command that abreast ran itself, beside what the agent said of it."""

    command: str
    passed: bool
    last_line: str
    log: str
    claim: str | None = None


class Unread(Struct, frozen=True):
    """The first of a unit's changed files that no gate read."""

    files: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    """Those of them that are code."""


class Verdict(NamedTuple):
    """What verifying a commit came to."""

    checks: tuple[Check, ...] = ()
    failure: Failure | None = None
    failing: tuple[str, ...] = ()
    """A few lines that name the tests behind `failure`."""
    lost: Mapping[str, str] = {}
    """Tests that a `junit` gate no longer runs as it did, each with what changed."""
    excused: int = 0
    """How many tests fail that failed before."""
    clashes_with: tuple[str, ...] = ()
    """The merged siblings without which it passes."""
    read: Mapping[str, bool | None] = {}
    """For each watched path, whether any gate read it. None where the file system does not tell."""
    leads: tuple[Lead, ...] = ()
    """The ways by which its gates could reach another checkout's code."""
    unread: Mapping[str, Unread] = {}
    """By label."""
    copies: tuple[str, ...] = ()
    """The checkout's ignored files that the base turned out to need."""
