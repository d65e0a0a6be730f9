"""The address of a Dask scheduler. It is judged by its text alone."""

import ipaddress
from urllib.parse import urlsplit

from abreast.plan.options import NONE
from abreast.plan.problems import Diagnostics, quoted
from abreast.plan.shapes import Fields

EXAMPLE = "tls://scheduler.example:8786"


def chosen(plan: Fields, option: str | None, diagnostics: Diagnostics) -> str | None:
    """The option beats the key, and `none` is this machine."""
    address: str | None = plan.get("workers") if option is None else option
    if address is None or address == NONE:
        return None
    if why := why_malformed(address):
        diagnostics.problem(
            plan.line_of("workers") if option is None else None, why, f"Write it like {EXAMPLE}."
        )
    return address


def why_malformed(address: str) -> str | None:
    try:
        parts = urlsplit(address)
        is_whole = parts.hostname and parts.port and "@" not in parts.netloc
    except ValueError:
        is_whole = False
    is_plain = address.isascii() and address.isprintable() and " " not in address
    if is_whole and is_plain and address in (f"tcp://{parts.netloc}", f"tls://{parts.netloc}"):
        return None
    return f"{quoted(address)} is not the address of a Dask scheduler."


def problem_with(address: str, *, allows_plain_tcp: bool) -> str | None:
    if why := why_malformed(address):
        return f"{why} Write it like {EXAMPLE}."
    if address.startswith("tls://") or allows_plain_tcp or _is_loopback(urlsplit(address).hostname or ""):
        return None
    return (
        f"{address} is not encrypted, and whoever can reach it can read your code and run theirs, here too."
        " Use tls:// or an SSH tunnel. If you trust that whole network, add --allow-plain-tcp."
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
