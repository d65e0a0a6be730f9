"""An HTTP connection that does not wait for ever for its request. uvicorn limits only idle ones."""

import asyncio

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

REQUEST_SECONDS = 30


class Connection(H11Protocol):
    """The limit is for headers and body together, so a client gains nothing by sending a byte at a time."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._update_timer()

    def handle_events(self) -> None:
        super().handle_events()
        self._update_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_timer()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        if self._is_receiving:
            self.transport.close()
        else:
            super().shutdown()

    @property
    def _is_receiving(self) -> bool:
        return self.conn.their_state in (h11.IDLE, h11.SEND_BODY)

    def _update_timer(self) -> None:
        if not self._is_receiving:
            self._cancel_timer()
        elif not self._timer:
            self._timer = self.loop.call_later(REQUEST_SECONDS, self.transport.close)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
