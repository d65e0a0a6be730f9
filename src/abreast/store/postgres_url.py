"""Parses a `postgresql://` URL. No message here quotes it, as it may hold a password."""

import re
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from abreast.errors import InvalidInput

# Without these, a server that vanishes blocks a call until TCP gives up.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "fallback_application_name": "abreast",
}


def parse(url: str) -> tuple[dict[str, Any], str]:
    """libpq's settings, and our own `schema` parameter."""
    # The driver quotes what it cannot read, and a misread password would be quoted as a host or a port.
    unreadable = InvalidInput(
        "The store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?schema=NAME,"
        " with any of @ / ? % in a value percent-encoded."
    )
    if re.search(r"[@/?].*@", url.partition("://")[2]):
        raise unreadable
    address, _, query = url.partition("?")
    parameters = [parameter for parameter in query.split("&") if parameter]
    schema_parameters = [parameter for parameter in parameters if parameter.startswith("schema=")]
    schema = unquote(schema_parameters[-1].removeprefix("schema=")) if schema_parameters else "abreast"
    if not re.fullmatch(r"(?!pg_)[a-z_][a-z0-9_]{0,62}", schema):
        raise InvalidInput(
            "The store's `schema` must be at most 63 lower-case letters, digits and `_`,"
            " and start with neither a digit nor `pg_`."
        )
    try:
        settings = conninfo_to_dict(
            f"{address}?{'&'.join(p for p in parameters if p not in schema_parameters)}"
        )
    except (psycopg.Error, UnicodeError):
        raise unreadable from None
    return {**_DEFAULTS, **settings, "client_encoding": "utf8"}, schema
