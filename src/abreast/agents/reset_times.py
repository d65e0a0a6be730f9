"""Reads from an error message when a usage limit ends."""

import re
import time
from contextlib import suppress
from datetime import datetime

_PART = r"(\d{1,9}(?:\.\d+)?) ?(ms|d|h|m|s)(?:ays?|ours?|in(?:ute)?s?|ec(?:ond)?s?)?(?![a-z])"
_DELAY = re.compile(rf"(?i)(?:again|retry|resets?) (?:in|after) ((?:{_PART},? ?){{1,4}})")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
# Codex gives local time, and a date unless it is today.
_CLOCK = re.compile(r"(?i)try again at (?:([a-z]{3}) (\d\d?)[a-z]{2}, (\d{4}) )?(\d\d?):(\d\d) ([AP])M")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LONGEST = 366 * 86400


def find_in(message: str, said_at: float) -> float | None:
    """As a Unix time."""
    at = said_at
    if delay := _DELAY.search(message):
        at += sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, delay[1].lower()))
    elif clock := _CLOCK.search(message):
        month, day, year, hour, minute, half = clock.groups()
        with suppress(ValueError, OverflowError):
            date = (int(year), _MONTHS.index(month.lower()) + 1, int(day)) if month else None
            date = date or time.localtime(said_at)[:3]
            start = datetime(*date, int(hour) % 12 + (12 if half in "Pp" else 0), int(minute))
            # The seconds were cut off, so only the end of that minute is certain.
            at = start.timestamp() + 60
    return at if said_at < at < said_at + _LONGEST else None
