"""The phases that a unit goes through, and groups of them."""

from typing import Literal

Phase = Literal[
    "waiting",
    "preparing",
    "working",
    "saving",
    "probing",
    "queued",
    "verifying",
    "reviewing",
    "done",
    "failed",
    "blocked",
    "skipped",
]
WITH_AGENT: tuple[Phase, ...] = ("preparing", "working", "saving", "probing", "reviewing")
IN_QUEUE: tuple[Phase, ...] = ("queued", "verifying")
ACTIVE = (*WITH_AGENT, *IN_QUEUE)
STUCK: tuple[Phase, ...] = ("failed", "blocked")
SETTLED: tuple[Phase, ...] = ("done", "skipped", *STUCK)
