"""Calls a run's gateway: one line of JSON each way, on a connection of its own.

The hook imports this on every tool call, so it loads nothing heavy.
"""

import json
import socket
import time
from collections.abc import Callable
from typing import Any

from abreast.errors import AbreastError, InvalidInput, StoreUnavailable

SCHEME = "abreast://"
MAX_BYTES = 64 * 2**20
SILENCE_SECONDS = 30
"""A gateway sends a space each second while it works, so this much silence means that it has hung."""
_POLL_SECONDS = 0.1


def parse(location: str) -> tuple[str, str, int]:
    """The token, host and port of `abreast://TOKEN@HOST:PORT`."""
    token, _, address = location.removeprefix(SCHEME).rpartition("@")
    host, _, port = address.rpartition(":")
    if not (token and host and address.isascii() and port.isdigit() and len(port) < 6 and int(port) < 2**16):
        raise InvalidInput("ABREAST_BUS is not the address that the run gave. Leave it as it was set.")
    return token, host, int(port)


def call(
    location: str, method: str, *arguments: object, cancelled: Callable[[], bool] = lambda: False
) -> Any:
    """Raises what the method raised, or StoreUnavailable if there was no answer."""
    token, host, port = parse(location)
    request = json.dumps({"token": token, "method": method, "arguments": arguments}).encode() + b"\n"
    try:
        # As bytes, or Python would load its IDNA tables.
        with socket.create_connection((host.encode(), port), SILENCE_SECONDS) as connection:  # type: ignore[arg-type]
            connection.sendall(request)
            answer = json.loads(_receive(connection, cancelled))
    except (OSError, ValueError) as error:
        answer = error if isinstance(error, OSError) else None
    match answer:
        case {"result": result}:
            return result
        case {
            "error": str(message),
            "code": str(code),
            "exit_code": int(exit_code),
            "details": dict(details),
        }:
            failure = AbreastError(message, code=code, details=details)
            failure.exit_code = exit_code
            raise failure
    cause = f" ({answer})" if isinstance(answer, OSError) else ""
    raise StoreUnavailable(f"The run's bus at {host}:{port} gave no answer{cause}. The run may have ended.")


def _receive(connection: socket.socket, cancelled: Callable[[], bool]) -> bytes:
    connection.settimeout(_POLL_SECONDS)
    received, heard_at, gave_up = bytearray(), time.monotonic(), False
    while not received.endswith(b"\n") and len(received) < MAX_BYTES:
        if not gave_up and (gave_up := cancelled()):
            # This ends a wait. The answer is still read, since it may hold a grant or a message.
            connection.shutdown(socket.SHUT_WR)
        try:
            if not (chunk := connection.recv(2**16)):
                break
            received += chunk
            heard_at = time.monotonic()
        except TimeoutError:
            if time.monotonic() - heard_at > SILENCE_SECONDS:
                raise
    return bytes(received)
