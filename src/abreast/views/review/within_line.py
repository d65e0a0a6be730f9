"""What changed within a line."""

import os
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

Range = tuple[int, int]
_WORD = re.compile(r"\w+| +|.", re.DOTALL)
_LONGEST_TO_SPLIT = 2000
_MOST_WORD_PAIRS = 10_000
_LINES_AHEAD = 4


class Comparer:
    """Of one file's lines. Once its budget is spent, it finds only where two lines start and end alike."""

    def __init__(self) -> None:
        self._budget = 10 * _MOST_WORD_PAIRS

    def pairs(
        self, removed: Sequence[str], added: Sequence[str]
    ) -> Iterator[tuple[int, int, tuple[list[Range], list[Range]]]]:
        """The places of each line that was edited, with its differences. Lines may have come before it."""
        start = 0
        for old, text in enumerate(removed):
            # Where each line has its own opposite, that is the likeliest.
            ahead = [old] if len(removed) == len(added) else range(start, len(added))[:_LINES_AHEAD]
            found = ((new, ranges) for new in ahead if any(ranges := self.differences(text, added[new])))
            if best := min(found, key=lambda each: _size(*each[1]), default=None):
                yield old, *best
                start = best[0] + 1

    def differences(self, old: str, new: str) -> tuple[list[Range], list[Range]]:
        """In each line. There are none between lines that have little in common."""
        start, end = _alike_at_the_ends(old, new)
        middles = old[start : len(old) - end], new[start : len(new) - end]
        found = self._by_words(*middles) or ([(0, len(middles[0]))], [(0, len(middles[1]))])
        removed, added = ([(start + a, start + b) for a, b in side if a < b] for side in found)
        kept = len(old.lstrip()) - sum(len(old[a:b].strip()) for a, b in removed)
        is_related = kept >= 0.3 * max(len(old.strip()), len(new.strip()))
        return (removed, added) if is_related else ([], [])

    def _by_words(self, old: str, new: str) -> tuple[list[Range], list[Range]] | None:
        if max(len(old), len(new)) > _LONGEST_TO_SPLIT:
            return None
        before, after = _WORD.findall(old), _WORD.findall(new)
        if (pairs := len(before) * len(after)) > min(self._budget, _MOST_WORD_PAIRS):
            return None
        self._budget -= pairs
        at_old, at_new = ([0, *accumulate(map(len, words))] for words in (before, after))
        removed, added, i, j = [], [], 0, 0
        for a, b, size in SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks():
            # A lone space or bracket in common would only cut a change into pieces.
            if not size or at_old[a + size] - at_old[a] > 1:
                removed.append((at_old[i], at_old[a]))
                added.append((at_new[j], at_new[b]))
                i, j = a + size, b + size
        return removed, added


def _size(removed: list[Range], added: list[Range]) -> int:
    return sum(end - start for start, end in (*removed, *added))


def _alike_at_the_ends(old: str, new: str) -> tuple[int, int]:
    """How many characters, leaving a word that differs whole unless it is very long."""
    start = _whole_words(old, new)
    return start, _whole_words(old[start:][::-1], new[start:][::-1])


def _whole_words(old: str, new: str) -> int:
    alike = len(os.path.commonprefix([old, new]))  # noqa: RUF071 - these are not paths
    if not re.search(r"\w", old[alike : alike + 1] + new[alike : alike + 1]):
        return alike
    begun = re.match(r"\w{0,40}(?!\w)", old[max(0, alike - 41) : alike][::-1])
    return alike - (begun.end() if begun else 0)
