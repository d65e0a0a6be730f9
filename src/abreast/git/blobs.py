"""Compares a file with a blob, without asking git."""

import hashlib
import stat
from contextlib import suppress
from pathlib import Path


def holds_blob(file: Path, blob: str) -> bool:
    """Byte for byte. Git calls even such a file changed, if it breaks a later rule on line endings."""
    with suppress(OSError):
        if stat.S_ISREG((info := file.lstat()).st_mode):
            name = "sha1" if len(blob) == 40 else "sha256"
            digest = hashlib.new(name, b"blob %d\0" % info.st_size, usedforsecurity=False)
            with file.open("rb") as opened:
                return hashlib.file_digest(opened, lambda: digest).hexdigest() == blob
    return False
