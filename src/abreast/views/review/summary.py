"""What the header of a file says about its patch."""

import re
from collections.abc import Iterator

from abreast.views import patch
from abreast.views.diff import File

BINARY = b"\nBinary files "


def counts(text: bytes, ending: bytes = b"") -> tuple[int, int]:
    """Of the lines that are added, and of those that are removed. With `ending`, only those that end so."""
    # A file that becomes a link has two patches, each with a header.
    hunks = b"".join(section.partition(b"\n@@")[2] + b"\n" for section in text.split(b"\ndiff "))
    rest = b"(?=.*" + ending + b")" if ending else b""
    return len(re.findall(rb"\n\+" + rest, hunks)), len(re.findall(rb"\n-" + rest, hunks))


def tags(file: File, text: bytes, added: int, removed: int) -> Iterator[str]:
    """What has changed that its lines do not show well."""
    old, new = patch.MODES.get(file.old_mode), patch.MODES.get(file.new_mode)
    if old and new and old != new:
        yield f"{old} → {new}"
    elif (kind := new or old) and kind != "file":
        yield kind
    if b"\r\n" in text:
        crlf_added, crlf_removed = counts(text, b"\r\n")
        if crlf_added and not crlf_removed and (removed or not old):
            yield "LF → CRLF" if old else "CRLF"
        elif crlf_removed and added and not crlf_added:
            yield "CRLF → LF"
    if BINARY in text:
        yield "binary, or too large to show"
    elif not (added or removed):
        yield "same content" if old and new else "empty"
