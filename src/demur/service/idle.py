"""Closing connections whose client has gone quiet.

uvicorn times only the wait between requests. A client that sends nothing, stops half way through a
request or never reads its reply would keep its socket for ever.
"""

import asyncio

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

IDLE_SECONDS = 10.0


class ClosingWhenIdle(H11Protocol):
    """uvicorn's HTTP, which drops a connection that did not move between two looks."""

    _received = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._look_later()

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_look.cancel()
        super().connection_lost(exc)

    def _progress(self) -> tuple[object, ...]:
        return self._received, self.transport.get_write_buffer_size(), self.conn.our_state

    def _look_later(self) -> None:
        self._next_look = self.loop.call_later(IDLE_SECONDS, self._look, self._progress())

    def _look(self, before: tuple[object, ...]) -> None:
        is_our_turn = (
            self.conn.their_state in (h11.DONE, h11.MUST_CLOSE)
            and self.conn.our_state is h11.SEND_RESPONSE
            and not self.transport.get_write_buffer_size()
        )
        if is_our_turn or self._progress() != before:
            self._look_later()
        else:
            self.transport.abort()
