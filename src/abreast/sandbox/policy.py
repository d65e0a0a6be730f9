"""What a sandboxed process may write and see, as plain data."""

from typing import Literal

from msgspec import Struct


class Mount(Struct, frozen=True):
    """Shows `source` at `target`. Writes to a `discard` mount are thrown away, which needs overlays."""

    source: str
    target: str
    writes: Literal["allow", "refuse", "discard"]


class Policy(Struct, frozen=True, kw_only=True):
    """Paths are absolute. The deepest path wins; on a tie, the later field."""

    mode: Literal["auto", "strict"]
    """What no path covers can be written under `auto`, and only read under `strict`."""
    folder: str
    """Where the process starts. To be written, it must be in `writable` too."""
    read_only: tuple[str, ...] = ()
    mounts: tuple[Mount, ...] = ()
    writable: tuple[str, ...] = ()
    """One that is missing is made, as a folder."""
    hidden: tuple[str, ...] = ()
    """Folders that look empty but for their links, and files that cannot be opened."""
    hides_processes: bool = False
    """Whether it sees only its own, where `Support.hides_processes` allows."""
    temporary: str | None = None
    """Under `strict`, the folder that stands for /tmp. Without one, /tmp is in memory."""
