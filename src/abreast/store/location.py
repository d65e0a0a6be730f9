"""The default locations of stores."""

import os


def is_postgres(location: str) -> bool:
    return location.startswith(("postgresql://", "postgres://"))


def is_gateway(location: str) -> bool:
    """Whether it names a run's gateway, which is called through `rpc` and cannot be opened as a store."""
    return location.startswith("abreast://")


def gateway_location() -> str | None:
    """The gateway of the run that this process is in."""
    location = os.environ.get("ABREAST_BUS", "")
    return location if is_gateway(location) else None


def shown(location: str) -> str:
    """A location that is safe to print: a URL without its login and parameters."""
    scheme, is_url, rest = location.partition("://")
    if not is_url:
        return location
    address, _, parameters = rest.partition("?")
    # An unescaped `?` or `@` in a password makes it unclear where the address starts.
    return f"{scheme}://{'…' if '@' in parameters else address.rpartition('@')[2]}"


def user_location() -> str:
    """The store of the primitives, and of everything outside a repository."""
    named = os.environ.get("ABREAST_STORE") or gateway_location()
    return named or os.path.join(state_folder(None), "store.db")


def repository_location(folder: str = ".") -> str:
    """The store of runs and the bus: a unit's own run's, or that of the repository around `folder`."""
    named = os.environ.get("ABREAST_BUS") or os.environ.get("ABREAST_STORE")
    return named or os.path.join(state_folder(folder), "store.db")


def state_folder(folder: str | None) -> str:
    """Where abreast keeps its files for the repository around `folder`, or else for the user."""
    # Imported late, since the hook is usually told its store, and then needs none of these.
    if folder is not None:
        from pathlib import Path

        from abreast.git.command import common_dir

        if shared := common_dir(Path(folder)):
            return str(shared / "abreast")
    from platformdirs import user_state_dir

    return user_state_dir("abreast")
