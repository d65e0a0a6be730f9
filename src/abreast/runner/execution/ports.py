"""Blocks of ten ports, which no other unit or verification of this user has, in any run."""

import random
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from abreast import flock
from abreast.errors import AbreastError
from abreast.store.location import state_folder

_SIZE = 10
# Above the ports that servers like, and below those that the system hands out.
_FIRSTS = range(20_000, 32_000, _SIZE)


@contextmanager
def block(wanted: int | None = None) -> Iterator[int]:
    """The first port of a block. `wanted` is one that setup may have written into a worktree."""
    folder = Path(state_folder(None), "ports")
    start = random.randrange(len(_FIRSTS))
    for first in [*([wanted] if wanted else []), *_FIRSTS[start:], *_FIRSTS[:start]]:
        with ExitStack() as stack:
            try:
                stack.enter_context(flock.held(folder / f"{first}.lock", patience=0))
            except flock.Held:
                continue
            # A port that its last server closed a moment ago can't be bound yet, so it would seem taken.
            if first == wanted or all(map(_is_free, range(first, first + _SIZE))):
                yield first
                return
    raise AbreastError(f"No ten ports in a row are free between {_FIRSTS.start} and {_FIRSTS.stop}.")


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
