"""A cache for diffs. A page is asked for every few seconds, and a diff between two commits stays as it is."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Concatenate, ParamSpec, TypeVar, cast

from abreast.views.diff import Diff

_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result")
_OfDiff = Callable[Concatenate[Diff, _Rest], _Result]


def cached_for_commits(most: int) -> Callable[[_OfDiff[_Rest, _Result]], _OfDiff[_Rest, _Result]]:
    """Keeps a function's last results, but none about a worktree."""

    def decorate(function: _OfDiff[_Rest, _Result]) -> _OfDiff[_Rest, _Result]:
        cached = cast("_OfDiff[_Rest, _Result]", lru_cache(most)(function))

        @wraps(function)
        def wrapper(diff: Diff, /, *rest: _Rest.args, **named: _Rest.kwargs) -> _Result:
            return (cached if diff.change.commit else function)(diff, *rest, **named)

        return wrapper

    return decorate
