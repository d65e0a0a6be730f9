"""The journals of the history check, and whether the model can explain them.

A worker logs the instant at which each call holds the write lock. That instant lies between the call's start
and its end, so if the model gives every answer in that order, the history is linearizable. A call without an
answer may or may not have applied: both states are kept, and each later answer rules some out.
"""

import heapq
from collections import Counter
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import msgspec

from support.primitives.model import Model, matches, subject

REPEATED = "again-"
"""Starts the idempotency key of a call that will be sent again even if it is answered."""


class Attempt(NamedTuple):
    order: int
    sent_at: int
    now: int
    slug: str
    input: dict
    key: str
    answer: dict | None = None


class Violation(AssertionError):
    pass


def attempts(journal):
    """A line that is a list is an attempt, and an object is its answer. A kill may have torn the last."""
    last = None
    with journal.open("rb") as lines:
        for line in lines:
            if not line.endswith(b"\n"):
                break
            entry = msgspec.json.decode(line)
            if isinstance(entry, dict):
                yield Attempt(*last, entry)
            elif last:
                yield Attempt(*last)
            last = None if isinstance(entry, dict) else entry
    if last:
        yield Attempt(*last)


def in_order(folder):
    """Each worker has a folder, with a journal for each of its incarnations."""
    incarnations = [sorted(worker.iterdir()) for worker in Path(folder).iterdir()]
    workers = [
        (attempt for journal in journals for attempt in attempts(journal)) for journals in incarnations
    ]
    return heapq.merge(*workers, key=lambda attempt: attempt.order)


def check(history):
    """Raise Violation at the first answer that no possible state explains. Otherwise return counts."""
    possible, unanswered, counts = {}, set(), Counter()
    for attempt in history:
        _, sent_at, now, slug, input, key, answer = attempt
        name = subject(slug, input)
        before = possible.get(name) or [Model()]
        if answer is None:
            applied = deepcopy(before)
            for state in applied:
                state.expect(slug, input, key, now)
            possible[name] = before + applied
            unanswered.add(key)
            counts["unknown"] += 1
            continue
        expected = [state.expect(slug, input, key, now) for state in before]
        possible[name] = [
            state for state, want in zip(before, expected, strict=True) if matches(want, answer)
        ]
        if not possible[name]:
            raise Violation(f"{attempt}\nshould have been answered with one of:\n{expected}")
        if now < sent_at - 1:
            raise Violation(f"{attempt}\nwas judged at a time before it was sent")
        counts["answered"] += 1
        if key in unanswered:
            counts["had applied" if answer.get("replayed") else "had not applied"] += 1
        elif not key.startswith(REPEATED):
            for state in possible[name]:
                state.replays.pop((input["namespace"], key), None)
    return counts
