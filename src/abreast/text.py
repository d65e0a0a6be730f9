"""Text from users and agents, made safe to show."""

import re
import time

_ESCAPE_SEQUENCE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]"
# Direction overrides can reorder what a terminal shows; lone surrogates cannot be encoded.
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def plain(text: str) -> str:
    """Without terminal escapes or control characters, but for tabs and line feeds."""
    return re.sub(f"{_ESCAPE_SEQUENCE}|{_CONTROL}", "", text)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int = 200) -> str:
    return clip(" ".join(plain(text).split()), limit)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: list[str], shown: int = 3) -> str:
    """`a, b, c and 4 more`."""
    rest = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {rest:,} more" if rest > 0 else "")


def time_span(milliseconds: int) -> str:
    """`42 s`, `5 min` or `3 h`."""
    seconds = max(0, round(milliseconds / 1000))
    if seconds < 120:
        return f"{seconds} s"
    return f"{seconds // 60} min" if seconds < 7200 else f"{seconds // 3600} h"


def clock_time(milliseconds: int) -> str:
    """A Unix time as the clock on this machine shows it, with the day of the week."""
    return time.strftime("%a %H:%M:%S", time.localtime(milliseconds / 1000))
