"""Whose issues and comments an agent may get unasked: people with write access, and those in --trust."""

from collections.abc import Callable, Iterable

from abreast.forge import Forge


def write_access(forge: Forge, trusted: Iterable[str]) -> Callable[[str], bool]:
    """Tells whether a login may push, or counts as if it did."""
    named = {login.strip().removeprefix("@").lower() for login in trusted}
    return lambda login: bool(login) and (login.lower() in named or forge.can_write(login))
