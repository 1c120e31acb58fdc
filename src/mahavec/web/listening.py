"""A socket, and uvicorn on it."""

import asyncio
import json
import socket
import threading

import h11
import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from mahavec.web.guard import SECONDS_OF_SILENCE, STALLED


def listen(host: str, port: int) -> socket.socket:
    """Port 0 is any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise OSError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another `port` or "
            "`host`."
        ) from None
    # Its connections inherit this. Without it, each answer would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Connection(H11Protocol):
    """uvicorn would wait for ever for a header that never ends."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_header()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.conn.their_state is not h11.IDLE:
            self._cancel_deadline()
        elif self._deadline is None:
            self._await_header()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_deadline()
        super().connection_lost(exc)

    def _await_header(self) -> None:
        self._deadline = self.loop.call_later(SECONDS_OF_SILENCE, self._give_up)

    def _cancel_deadline(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
        self._deadline = None

    def _give_up(self) -> None:
        if self.conn.trailing_data[0]:  # A browser opens connections that it may never use.
            body = json.dumps({"detail": STALLED})
            head = f"Content-Type: application/json\r\nContent-Length: {len(body)}"
            reply = f"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n{head}\r\n\r\n{body}"
            self.transport.write(reply.encode())
        self.transport.close()


class BackgroundServer(threading.Thread):
    """The main thread stays free to work, and to hear Ctrl-C. No request is logged."""

    def __init__(self, app: FastAPI, listener: socket.socket) -> None:
        config = uvicorn.Config(
            app, http=_Connection, log_level="error", ws="none", lifespan="off", server_header=False
        )
        self._server = uvicorn.Server(config)
        super().__init__(target=self._server.run, args=([listener],), daemon=True)
        self.start()

    def finish(self) -> None:
        """Accept no more requests. The thread ends once those under way have their answers."""
        self._server.should_exit = True
