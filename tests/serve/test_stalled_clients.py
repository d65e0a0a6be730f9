"""Clients that stop in the middle of a request."""

import socket
import time
from contextlib import ExitStack, suppress

import pytest

from support.servers import Server, lock_input

pytestmark = pytest.mark.full

IMPATIENT = (
    "-c",
    "from abreast.serve import connection; connection.REQUEST_SECONDS = 2\n"
    "from abreast.cli import main; main()",
)
WHOLE = b"GET /v1/status HTTP/1.1\r\nHost: localhost\r\n\r\n"
BODY = (
    b" HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: abcdefgh12\r\nContent-Type: application/json\r\n"
    b"Accept: application/json, text/event-stream\r\nContent-Length: 900\r\n\r\n{"
)
STALLED = [
    b"",
    WHOLE[:-2],
    WHOLE + WHOLE[:-2],
    *(b"POST " + path + BODY for path in (b"/v1/tools/penny-lock", b"/mcp", b"/nowhere")),
]


def stall(server, stack, start):
    client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=20))
    client.sendall(start)
    return client


def test_a_request_that_stalls_or_trickles_is_dropped(tmp_path):
    with Server(tmp_path / "store.db", program=IMPATIENT) as server, ExitStack() as stack:
        clients = [stall(server, stack, start) for start in STALLED]
        trickling, sent = stall(server, stack, STALLED[3]), 0
        with suppress(ConnectionError):
            while sent < 100:
                sent += trickling.send(b" ")
                time.sleep(0.2)
        for client in clients:
            while client.recv(4096):  # It raises if the server keeps the connection.
                continue
        assert (sent < 100, server.log) == (True, "")


def test_a_wait_may_take_longer_than_a_request_may(tmp_path):
    with Server(tmp_path / "store.db", program=IMPATIENT) as server:
        held = lock_input(ttl_seconds=4)
        server.invoke("penny-lock", held)
        answer = server.invoke("penny-lock", held | {"owner": "b", "wait_seconds": 20})
        assert answer.json()["result"]["acquired"]


def test_the_server_ends_quietly_among_stalled_clients(tmp_path):
    with Server(tmp_path / "store.db") as server, ExitStack() as stack:
        for start in STALLED:
            stall(server, stack, start)
        server.http.get("/v1/status")
        server.process.terminate()
        server.process.wait(20)
        assert server.log == ""
