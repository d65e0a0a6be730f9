"""Tells when something failed because this machine has run out of processes."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_EXPLANATION = (
    "This machine would start no more processes or threads. Raise `ulimit -u` or the container's limit,"
    " or run fewer units at once."
)
_NO_THREAD = "can't start new thread"
_REFUSAL = re.compile(
    rf"(?i)cannot fork|{_NO_THREAD}|BlockingIOError|native thread|failed to create new OS thread"
    r"|(fork|thread|spawn|clone|namespace).{0,200}(resource temporarily unavailable|EAGAIN)"
)
_PLENTY = 500
"""With this many to spare, a command that ran out has a leak of its own."""
_CGROUPS = Path("/sys/fs/cgroup")


def require_processes(output: str) -> None:
    """For the output of a command that failed. The words alone prove nothing, as a test may print them."""
    if _REFUSAL.search(output) and _is_near_limit():
        raise OSError(_EXPLANATION)


def is_lack_of_threads(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and str(error) == _NO_THREAD


def explained(error: BaseException) -> str:
    is_refused = isinstance(error, BlockingIOError) and _is_near_limit()
    return _EXPLANATION if is_refused or is_lack_of_threads(error) else str(error)


def _is_near_limit() -> bool:
    return any(spare < _PLENTY for spare in _spare_under_each_limit())


def _spare_under_each_limit() -> Iterator[int]:
    import psutil

    if (limit := resource.getrlimit(resource.RLIMIT_NPROC)[0]) != resource.RLIM_INFINITY:
        found = (process.info for process in psutil.process_iter(["uids", "num_threads"]))
        yield limit - sum(p["num_threads"] or 1 for p in found if p["uids"] and p["uids"].real == os.getuid())
    with suppress(OSError):
        own = _CGROUPS / Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # Without a limit, it says `max`.
                yield int((group / "pids.max").read_text()) - int((group / "pids.current").read_text())
