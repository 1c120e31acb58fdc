"""The checks of both servers: who may send a request, how large, and how many at once."""

import asyncio
import ipaddress
import secrets
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mahavec.runtime.limits import REQUEST_BYTES
from mahavec.web.application import refusal

MOST_AT_ONCE = 64
_LARGEST_AT_ONCE = 8  # The bodies under way may hold as much as so many of the largest.
SECONDS_OF_SILENCE, STALLED = 10, "The request stopped halfway. Send it again."
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass
class Guard:
    """ASGI middleware. `open_paths` starts the paths that hold no data, and need no token."""

    app: ASGIApp
    host: str
    token: str | None
    open_paths: tuple[str, ...] = ()
    most_bytes: int = field(default_factory=lambda: int(REQUEST_BYTES.value))
    _n_requests: int = 0
    _n_bytes: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        taken = 0

        async def receive_within_limits() -> Message:
            nonlocal taken
            try:
                message = await asyncio.wait_for(receive(), SECONDS_OF_SILENCE)
            except TimeoutError:
                raise HTTPException(408, STALLED, {"Connection": "close"}) from None
            taken += (size := len(message.get("body", b"")))
            self._n_bytes += size
            self._check_size(taken)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        try:
            self._check_sender(request)
            self._check_size(int(request.headers.get("content-length", 0)))
            if request.method == "POST" and self._n_requests >= MOST_AT_ONCE:
                raise _busy(f"{MOST_AT_ONCE} requests are waiting")
        except HTTPException as error:
            await refusal(error, request)(scope, receive, send_with_headers)
            return
        if request.method != "POST":
            await self.app(scope, receive, send_with_headers)
            return
        self._n_requests += 1
        try:
            await self.app(scope, receive_within_limits, send_with_headers)
        finally:
            self._n_requests -= 1
            self._n_bytes -= taken

    def _check_sender(self, request: Request) -> None:
        """Any site that the user visits can send requests here, even under a name of its own."""
        host = request.headers.get("host", "")
        if is_loopback(self.host) and not is_loopback(_name_in(host)):
            raise HTTPException(403, "This server answers only to localhost. Use its own address.")
        if request.headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "This server does not answer the pages of other sites.")
        if self.token is None or request.scope["path"].startswith(self.open_paths):
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        given = given if scheme.lower() == "bearer" else request.query_params.get("token", "")
        if not secrets.compare_digest(given.encode(), self.token.encode()):
            raise HTTPException(
                401,
                "The token is missing or wrong. Open the whole address that mahavec printed last, "
                "or send the header 'Authorization: Bearer TOKEN'.",
                {"WWW-Authenticate": "Bearer"},
            )

    def _check_size(self, n_bytes: int) -> None:
        if n_bytes > self.most_bytes:
            raise HTTPException(
                413,
                f"The request has over {self.most_bytes:,} bytes. Send less at a time, or start "
                f"the server with a higher {REQUEST_BYTES.variable}.",
            )
        if n_bytes and self._n_bytes > (most := _LARGEST_AT_ONCE * self.most_bytes):
            raise _busy(f"the requests that are waiting hold over {most:,} bytes")


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _busy(cause: str) -> HTTPException:
    return HTTPException(503, f"{cause}. Send fewer at once, and try again.", {"Retry-After": "1"})
