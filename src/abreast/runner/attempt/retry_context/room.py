"""Shares out a number of characters, and cuts text to its share."""

from collections.abc import Sequence


def shares(needs: Sequence[int], room: int, weights: Sequence[int] | None = None) -> list[int]:
    """Each gets what it needs, up to its part of the room. What one leaves goes to the others."""
    parts = weights or [1] * len(needs)
    given, room, parts_left = [0] * len(needs), max(room, 0), sum(parts)
    for at in sorted(range(len(needs)), key=lambda at: needs[at] / parts[at]):
        given[at] = min(needs[at], room * parts[at] // parts_left)
        room -= given[at]
        parts_left -= parts[at]
    return given


def cut(text: str, room: int, head: float = 1) -> str:
    """At most `room` characters: the start and the end, with `head` of the room for the start."""
    if len(text) <= room:
        return text
    mark = "\n[… cut to fit …]\n"
    if room < len(mark):
        return ""
    start = int((room - len(mark)) * head)
    return text[:start] + mark + text[len(text) - (room - len(mark) - start) :]
