"""How a sandboxed process reaches the bus and the primitives, without being able to write their stores.

The stores also hold the records of runs. The gateway offers nothing that changes those, and each caller's
token says which agent it is.
"""

import json
import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from inspect import signature
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import Any, Self, get_type_hints

import msgspec

from abreast import operations, rpc
from abreast.bus import Refusal, commands, guard
from abreast.errors import AbreastError, InvalidInput
from abreast.operations import Context, Json, Reply
from abreast.store import Store, user_location
from abreast.store.lazy import LazyStore
from abreast.text import one_line

_TICK_SECONDS = 1


class Listener:
    """Serves on loopback, from threads of this process, until the block ends."""

    def __init__(self) -> None:
        self._agents: dict[str, str | None] = {}
        self._server = _Server(self._answer)
        self._thread = threading.Thread(target=self._server.serve_forever, name="gateway", daemon=True)

    def environment(self, env: Mapping[str, str], agent_id: str | None) -> dict[str, str]:
        """`env` with the gateway in place of the stores. A caller that is no agent gets the primitives."""
        token = secrets.token_hex(16)
        self._agents[token] = agent_id
        location = f"{rpc.SCHEME}{token}@127.0.0.1:{self._server.server_address[1]}"
        # ABREAST_STORE may hold the database's password.
        replaced = {"ABREAST_STORE": location} if "ABREAST_STORE" in env else {}
        return {**env, **replaced, "ABREAST_BUS": location}

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    def perform(
        self, agent_id: str | None, method: str, arguments: list[Any], cancelled: threading.Event
    ) -> object:
        raise NotImplementedError

    def _answer(self, line: bytes, cancelled: threading.Event) -> object:
        request = msgspec.convert(json.loads(line), _Request)
        if request.token not in self._agents:
            raise Refusal("forbidden", "This run did not give out the token in ABREAST_BUS.")
        return self.perform(self._agents[request.token], request.method, request.arguments, cancelled)


class Gateway(Listener):
    def __init__(self, store: Store):
        super().__init__()
        self._store = store
        self._user_store = LazyStore(user_location)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._user_store.close()

    def perform(
        self, agent_id: str | None, method: str, arguments: list[Any], cancelled: threading.Event
    ) -> object:
        if function := _PRIMITIVES.get(method):
            store: Store = self._user_store
        elif not (function := _BUS.get(method)):
            raise InvalidInput(f"A run's bus offers no {one_line(method, 60)!r}.")
        elif agent_id:
            store = self._store
        else:
            # With no agent, the bus would take the caller for main.
            raise Refusal("forbidden", "This process is not on the bus. It can use only the primitives.")
        types = get_type_hints(function)
        names = list(signature(function).parameters)[1:]
        given = [_checked(value, types[name]) for name, value in zip(names, arguments, strict=True)]
        return msgspec.to_builtins(
            function(Context(store, agent_id, local=False, cancelled=cancelled), *given)
        )


class _Request(msgspec.Struct):
    token: str
    method: str
    arguments: list[Any]


def _checked(value: object, kind: Any) -> object:
    msgspec.convert(value, kind)
    return value


class _Server(ThreadingTCPServer):
    request_queue_size = 1024

    def __init__(self, answer: Callable[[bytes, threading.Event], object]):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.connections: set[socket.socket] = set()

    def process_request(self, request: Any, client_address: Any) -> None:
        self.connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self.connections.discard(request)
        super().close_request(request)

    def stop(self) -> None:
        """Ends every wait, and returns once each has given up its place in its queue."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # On Linux, this saves waiting for the next poll.
        self.shutdown()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RD)
        self.server_close()


class _Handler(StreamRequestHandler):
    server: _Server
    timeout = rpc.SILENCE_SECONDS
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):
            line = self.rfile.readline(rpc.MAX_BYTES)
            cancelled, self._sending, self._answered = threading.Event(), threading.Lock(), False
            threading.Thread(target=self._watch, args=(self.connection.dup(), cancelled), daemon=True).start()
            reply = json.dumps(self._reply(line, cancelled)).encode() + b"\n"
            with self._sending:
                self._answered = True
                self.connection.sendall(reply)

    def _reply(self, line: bytes, cancelled: threading.Event) -> Json:
        try:
            return {"result": self.server.answer(line, cancelled)}
        except AbreastError as raised:
            error = raised
        except Exception as raised:  # A traceback would land in the middle of the run's own output.
            error = AbreastError(f"The run's bus could not do that: {one_line(repr(raised))}")
        details = msgspec.to_builtins(error.details, enc_hook=str)
        return {"error": error.message, "code": error.code, "exit_code": error.exit_code, "details": details}

    def _watch(self, connection: socket.socket, cancelled: threading.Event) -> None:
        """Shows the caller that we are alive, and notices when it has gone."""
        connection.settimeout(_TICK_SECONDS)
        with suppress(OSError), connection:
            while not self._answered:
                with suppress(TimeoutError):
                    connection.recv(1)
                    break
                with self._sending:
                    if not self._answered:
                        connection.sendall(b" ")
        cancelled.set()


def _require_self(context: Context, agent_id: str | None) -> None:
    if agent_id not in (None, context.agent_id):
        raise Refusal(
            "forbidden", f"You are {context.agent_id}, and cannot act as {one_line(agent_id or '')}."
        )


def _before_edit(context: Context, agent_id: str, edits: list[str], folder: str) -> str | None:
    _require_self(context, agent_id)
    return guard.denial_reason(context.store, agent_id, edits, folder)


def _after_tool(context: Context, agent_id: str, folder: str) -> guard.Updates:
    _require_self(context, agent_id)
    return guard.after_tool(context.store, agent_id, folder)


def _bus_tool(context: Context, agent_id: str | None, name: str, arguments: Json) -> Reply:
    _require_self(context, agent_id)
    return _tool("abreast.bus.tools", context, name, arguments)


def _primitive_tool(context: Context, agent_id: str | None, name: str, arguments: Json) -> Reply:
    return _tool("abreast.primitives.tools", context, name, arguments)


def _tool(module: str, context: Context, name: str, arguments: Json) -> Reply:
    # Loaded when first asked for, like `invoke` below: most runs never need them.
    family: operations.Family = import_module(module).FAMILY
    for operation in family.operations:
        if operation.name == name:
            return operations.call(family, operation, context, arguments)
    raise InvalidInput(f"No tool is named {one_line(name, 60)!r}.")


def _invoke(context: Context, slug: str, input: Json, key: str, recorded: bool) -> Json:
    from abreast.primitives.invoke import invoke
    from abreast.primitives.refusals import as_refusal

    try:
        return invoke(context.store, slug, input, key, context.cancelled, recorded=recorded).result
    except AbreastError as error:
        raise as_refusal(error) from error


_PRIMITIVES: dict[str, Callable[..., object]] = {"lab": _primitive_tool, "invoke": _invoke}
_BUS: dict[str, Callable[..., object]] = {
    "before_edit": _before_edit,
    "after_tool": _after_tool,
    "manta": _bus_tool,
    **{command.__name__: command for command in commands.ALL},
}
