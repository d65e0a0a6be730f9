"""Changes to a user's files, all computed and shown before any is made."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from abreast.errors import AbreastError, InvalidInput
from abreast.files import write_atomically
from abreast.text import plain

MAX_BYTES = 1_000_000
_BOM = "\ufeff"


@dataclass(frozen=True)
class Change:
    name: str
    before: bytes | None
    after: str
    summary: str | None
    addition: str
    """What is shown. A diff would not do: the line that changes may hold another server's token."""

    def lines(self) -> Iterator[str]:
        verb = "create" if self.before is None else "change"
        yield f"{verb}  {self.name}" + (f" ({self.summary})" if self.summary else "")
        yield from (f"    + {line}".rstrip() for line in self.addition.splitlines())


class Changes:
    def __init__(self, root: Path):
        self.root = root
        self.pending: dict[Path, Change] = {}
        self.notes: list[str] = []
        self.failures: list[str] = []
        self.next_steps: list[str] = []

    def edit(
        self,
        name: str,
        rewrite: Callable[[str], str | None],
        *,
        summary: str | None = None,
        addition: str = "",
    ) -> None:
        """`rewrite` gets the text, empty for a new file, and gives None to keep it or raises ValueError.

        The user is shown the `summary` of a whole file, or the `addition` to one.
        """
        # A link is followed, so that it stays a link.
        path = Path(os.path.realpath(self.root / name))
        try:
            if not path.is_relative_to(self.root):
                raise ValueError(f"it is a link to {path}, outside this repository")
            if ".git" in path.relative_to(self.root).parts:
                raise ValueError(f"it is a link to {path}, which is git's own")
            before = _read(path)
            saved = (before or b"").decode()
            text = saved.removeprefix(_BOM).replace("\r\n", "\n")
            after = rewrite(text)
        except (OSError, ValueError, RecursionError) as error:
            by_hand = f", or add this yourself:\n\n{addition}" if addition else "."
            self.failures.append(f"{name} is left as it is: {_cause(error)}. Fix that and try again{by_hand}")
            return
        if after is not None and after != text:
            after = after.replace("\n", "\r\n") if "\r\n" in saved else after
            shown = after if before is None and not summary else addition
            self.pending[path] = Change(name, before, _BOM * saved.startswith(_BOM) + after, summary, shown)

    def describe(self) -> str:
        lines = [line for change in self.pending.values() for line in change.lines()]
        return plain("\n".join([f"In {self.root}:\n", *lines, *dict.fromkeys(self.notes)]).rstrip())

    def apply(self) -> None:
        for path, change in self.pending.items():
            try:
                if _read(path) != change.before:
                    raise AbreastError(
                        f"{change.name} has changed since it was shown. Run `abreast init` again."
                    )
                write_atomically(path, change.after.encode())
            except OSError as error:
                message = f"Cannot write {change.name}: {error.strerror}. Fix that and try again."
                raise AbreastError(message) from None

    def raise_for_failures(self) -> None:
        if self.failures:
            raise InvalidInput("\n".join(dict.fromkeys(self.failures)))


def _read(path: Path) -> bytes | None:
    if not path.exists():
        return None
    if path.stat().st_size > MAX_BYTES:
        raise ValueError("it is larger than 1 MB")
    return path.read_bytes()


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "it is not UTF-8 text (Windows PowerShell saves UTF-16)"
    return str(error.strerror if isinstance(error, OSError) else error)
