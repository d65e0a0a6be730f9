"""Gives each unit and each verification a block of ports of its own."""

import random
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from abreast import flock
from abreast.errors import AbreastError
from abreast.store.location import state_folder

_PORTS_IN_BLOCK = 10
# Above the ports that servers like, and below those that the system hands out.
_FIRST_PORTS = range(20_000, 32_000, _PORTS_IN_BLOCK)


def ports_folder() -> Path:
    return Path(state_folder(None), "ports")


@contextmanager
def port_block(wanted: int | None = None) -> Iterator[int]:
    """The first of ten ports that no other unit or verification of this user has, in any run.

    `wanted` is one that setup may have written into a worktree.
    """
    folder, start = ports_folder(), random.randrange(len(_FIRST_PORTS))
    for first in [*([wanted] if wanted else []), *_FIRST_PORTS[start:], *_FIRST_PORTS[:start]]:
        with ExitStack() as stack:
            try:
                stack.enter_context(flock.held(folder / f"{first}.lock", patience=0))
            except flock.Held:
                continue
            # A port that its last server closed a moment ago can't be bound yet, so it would seem taken.
            if first == wanted or all(map(_is_free, range(first, first + _PORTS_IN_BLOCK))):
                yield first
                return
    raise AbreastError(
        f"No ten ports in a row are free between {_FIRST_PORTS.start} and {_FIRST_PORTS.stop}."
    )


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
