"""The listening socket, and the timeouts that uvicorn lacks: for unfinished headers and unread responses."""

import asyncio
import socket
from collections.abc import Callable
from typing import ClassVar

from uvicorn.protocols.http.h11_impl import H11Protocol

from esdupe.errors import InputError


def create_listener(
    host: str, port: int, validate_address: Callable[[str], None] = lambda address: None
) -> socket.socket:
    """`validate_address` gets the address that `host` resolves to, before it is bound."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        validate_address(str(address[0]))
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another `host` or `port`"
        ) from None
    # Accepted connections inherit this. Without it, a response body follows its headers 40 ms late.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _TimeoutProtocol(H11Protocol):
    client_timeout: ClassVar[float]

    _read_timer: asyncio.TimerHandle | None = None
    _write_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._update_read_timer()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._update_read_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        for timer in filter(None, (self._read_timer, self._write_timer)):
            timer.cancel()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._check_write_progress(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._write_timer:
            self._write_timer.cancel()

    def _update_read_timer(self) -> None:
        """Run the timer while no handler reads the input. More data does not restart it."""
        if self.cycle is None or self.cycle.response_complete:
            self._read_timer = self._read_timer or self.loop.call_later(
                self.client_timeout, self.transport.close
            )
        elif self._read_timer:
            self._read_timer.cancel()
            self._read_timer = None

    def _check_write_progress(self, previous_size: int | None) -> None:
        size = self.transport.get_write_buffer_size()
        if size == previous_size:
            self.transport.abort()
        else:
            self._write_timer = self.loop.call_later(self.client_timeout, self._check_write_progress, size)


def create_protocol_class(client_timeout: float) -> type[asyncio.Protocol]:
    """Return an HTTP protocol that disconnects a client after it stalls for `client_timeout` seconds."""
    return type("TimeoutProtocol", (_TimeoutProtocol,), {"client_timeout": client_timeout})
