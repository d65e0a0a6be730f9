"""Takes a port for a server."""

import errno
import socket

from abreast.errors import AbreastError
from abreast.text import one_line


def listening(host: str, port: int, options: str) -> socket.socket:
    """`options` are those with which the user can choose another."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        is_taken = getattr(error, "errno", None) == errno.EADDRINUSE
        cause = "the port is in use" if is_taken else one_line(str(error)).partition(" (while")[0]
        raise AbreastError(
            f"Cannot listen on {one_line(host)}, port {port}: {cause}. Choose another {options}."
        ) from None
    # Connections inherit this. Without it, the end of each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
