"""One page of a long list or a large log."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from abreast.serve.dashboard.site import NotHere, Visit
from abreast.views import logs

_Item = TypeVar("_Item")


class Slice(NamedTuple, Generic[_Item]):
    items: Sequence[_Item]
    page: int
    pages: int
    first: int
    """The position of its first item, from 1."""
    total: int


def sliced(visit: Visit, items: Sequence[_Item], size: int, holding: int | None = None) -> Slice[_Item]:
    """The page that the address names, or the one `holding` the item at that index."""
    pages = max(1, -(-len(items) // size))
    page = min(visit.number("page") or 1, pages) if holding is None else holding // size + 1
    start = (page - 1) * size
    return Slice(items[start : start + size], page, pages, start + 1, len(items))


def log_page(visit: Visit, log: logs.Log, *, from_the_start: bool = False) -> logs.Page:
    start, end = visit.number("from"), visit.number("to")
    if from_the_start and start is None and end is None:
        start = 0
    try:
        return logs.page(log, start=start, end=end, raw="raw" in visit.request.query_params)
    except OSError as error:
        raise NotHere(f"Cannot read {log.path}: {error.strerror}.") from None
