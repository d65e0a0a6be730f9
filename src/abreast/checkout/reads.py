"""Tells which files a command read, by their access times."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from abreast.checkout.walking import below

# Under `relatime`, a read is recorded if the last one was before the last change, or a day ago.
_LONG_AGO = 10**18


def are_recorded(folder: Path) -> bool:
    """Whether the file system there keeps access times. One that is mounted with `noatime` does not."""
    with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as probe:
        probe.write(b"probe")
        with watching(folder, [probe.name.rpartition("/")[2]]) as read:
            Path(probe.name).read_bytes()
    return bool(read)


@contextmanager
def watching(root: Path, entries: Iterable[str]) -> Iterator[set[str]]:
    """After the block, the set has those that were read in it. A folder is read if a file in it is."""
    watched, read = [], set[str]()
    for entry in entries:
        for path, is_link in below(root, entry):
            with suppress(OSError):
                if not is_link:
                    os.utime(file := f"{root}/{path}", ns=(_LONG_AGO, os.stat(file).st_mtime_ns))
                    watched.append((entry, file))
    yield read
    for entry, file in watched:
        try:
            if entry not in read and os.lstat(file).st_atime_ns != _LONG_AGO:
                read.add(entry)
        except OSError:
            read.add(entry)  # It was moved or deleted, so it counts as read.
