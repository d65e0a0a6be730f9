"""A cache for diffs. A page is asked for every few seconds, and a diff between two commits stays as it is."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Concatenate, ParamSpec, TypeVar, cast

from abreast.views.diff import Diff

_Rest = ParamSpec("_Rest")
_Answer = TypeVar("_Answer")
_OfDiff = Callable[Concatenate[Diff, _Rest], _Answer]


def remembered(most: int) -> Callable[[_OfDiff[_Rest, _Answer]], _OfDiff[_Rest, _Answer]]:
    """Keeps a function's last answers, but none about a worktree."""

    def decorate(function: _OfDiff[_Rest, _Answer]) -> _OfDiff[_Rest, _Answer]:
        cached = cast("_OfDiff[_Rest, _Answer]", lru_cache(most)(function))

        @wraps(function)
        def answer(diff: Diff, /, *rest: _Rest.args, **named: _Rest.kwargs) -> _Answer:
            return (cached if diff.change.commit else function)(diff, *rest, **named)

        return answer

    return decorate
