"""The next state of a run while a transition builds it, with the moves that transitions share."""

import dataclasses
from copy import copy
from typing import Any, NamedTuple

from msgspec.structs import replace

from abreast.runner.state.records import (
    AttemptKind,
    Failure,
    Phase,
    RepoRecord,
    RunState,
    UnitRecord,
)
from abreast.text import one_line

_WITH_CAUSE: tuple[AttemptKind, ...] = ("fix", "conflict", "lock", "refuted")
"""Attempts that are told what went wrong, and that may start on top of other work because of it."""


class LogEntry(NamedTuple):
    """An entry in the run's log of events, which the views follow."""

    actor: str
    type: str
    payload: dict[str, object]


class InvalidTransition(Exception):
    """The event can't happen in this state. Nothing has changed."""


class Draft:
    """It copies a record when that is first asked for, so the old state stays as it was."""

    def __init__(self, before: RunState) -> None:
        self._before, self.run = before, copy(before.run)
        self.state = dataclasses.replace(before, run=self.run, repos={**before.repos}, units={**before.units})
        self.entries: list[LogEntry] = []
        self.touched: list[UnitRecord] = []

    def unit(self, label: str, *expected: Phase) -> UnitRecord:
        record = self.state.units[label]
        if expected and record.phase not in expected:
            raise InvalidTransition(f"{label} is {record.phase}, not {' or '.join(expected)}")
        if record is self._before.units.get(label):
            self.state.units[label] = copy(record)
            self.touched.append(self.state.units[label])
        return self.state.units[label]

    def repo(self, path: str) -> RepoRecord:
        if self.state.repos[path] is self._before.repos[path]:
            self.state.repos[path] = copy(self.state.repos[path])
        return self.state.repos[path]

    def move(self, record: UnitRecord, phase: Phase, text: str = "", **details: object) -> None:
        """The one place where a phase changes. `text` is the line that a person sees."""
        if phase != record.phase:
            record.phase, record.action, record.wakes_at = phase, "", None
            self.log("phase", text, record.label, phase=phase, errand=record.kind, **details)

    def enqueue(self, record: UnitRecord, text: str = "") -> None:
        if failure := self.state.repos[self.state.plan.unit(record.label).repo].failure:
            self.block_with_repo(record, failure)
        else:
            self.move(record, "queued", text)

    def finish(self, record: UnitRecord, text: str) -> None:
        record.failure, record.clashes_with, record.hold_if_red = None, (), False
        self.move(record, "done", text + (f": {record.summary}" if record.summary else ""))

    def block(self, record: UnitRecord, failure: Failure) -> None:
        record.postponed = record.failure if failure.is_interruption and record.kind in _WITH_CAUSE else None
        record.failure = replace(failure, why=one_line(failure.why, 1000))
        # `why` is one line, and may end before the question itself.
        asked = {"question": record.blocker.claim} if failure.reason == "blocker" and record.blocker else {}
        self.move(record, "blocked", f"blocked ({failure.reason}): {record.failure.why}", **asked)

    def block_with_repo(self, record: UnitRecord, failure: Failure) -> None:
        """The failure is its repository's, so `resume` puts it back in the queue."""
        self.block(record, Failure(failure.reason, failure.why, failure.log, resume_at="queued"))

    def try_again(self, record: UnitRecord, kind: AttemptKind, text: str = "") -> None:
        record.kind = kind if record.attempts else "first"
        self.move(record, "waiting", text)

    def log(self, type: str, text: str, actor: str = "", **details: object) -> None:
        self.entries.append(LogEntry(actor, type, {"text": one_line(text, 2000), **details}))

    def warn(self, text: str) -> None:
        if (text := one_line(text, 2000)) not in self.run.warnings:
            self.run.warnings += (text,)
            self.log("warning", text)


def carry_review(record: UnitRecord, to: str | None) -> None:
    """Keeps a review valid when abreast itself has put the same change in another commit."""
    review = record.review
    record.reviews = tuple(
        replace(each, work=to) if to and each is review else each for each in record.reviews
    )


def update_attempt(record: UnitRecord, **changes: Any) -> None:
    record.attempts = (*record.attempts[:-1], replace(record.attempt, **changes))
