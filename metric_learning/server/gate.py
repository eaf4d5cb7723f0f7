"""What every request passes before its body is read, and what every answer is given."""

import asyncio
import time
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from metric_learning.config.server import ServerOptions
from metric_learning.server.access import DOWNLOADS, check_local, check_token, has_pass
from metric_learning.server.metrics import Metrics
from metric_learning.server.queues import CHANGES, Queue, kind_of
from metric_learning.server.responses import refusal

_MAX_JSON_BYTES = 8_000_000  # a million ids
_SILENT_SECONDS = 30
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass
class Gate:
    """ASGI middleware."""

    app: ASGIApp
    options: ServerOptions
    token: str | None
    open_paths: frozenset[str]
    """These need no token."""
    queues: dict[str, Queue]
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, headers = time.perf_counter(), Headers(scope=scope)
        status = 500

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            queue = self._admit(scope, headers)
            scope.setdefault("state", {})["queue"] = queue
            with queue.place():
                await self.app(scope, self._bounded(receive, headers), send_with_headers)
        except HTTPException as error:
            answer = refusal(error.status_code, error.detail, error.headers)
            await answer(scope, receive, send_with_headers)
        finally:
            # Named by the route's pattern: what clients type must not make new series.
            route = f"{scope['method']} {scope['route'].path}" if _routed(scope) else "other"
            self.metrics.count(route, status, time.perf_counter() - started)

    def _admit(self, scope: Scope, headers: Headers) -> Queue:
        method, path = scope["method"], scope["path"]
        if self.token is None:
            check_local(headers, scope["http_version"])
        elif path not in self.open_paths and not (
            path in DOWNLOADS and has_pass(QueryParams(scope["query_string"]), self.token)
        ):
            check_token(headers, self.token)
        kind = kind_of(method, path)
        if kind == CHANGES and self.options.read_only:
            raise HTTPException(403, "This server is read-only, so nothing was changed.")
        return self.queues[kind]

    def _bounded(self, receive: Receive, headers: Headers) -> Receive:
        """Holds the body to its limit, whether or not it says its length, and to a live pace."""
        is_upload = headers.get("content-type", "").lower().startswith("multipart/")
        limit = self.options.max_upload_mb * 1e6 if is_upload else _MAX_JSON_BYTES
        too_large = f"The request is larger than the limit of {limit / 1e6:g} MB."
        if int(headers.get("content-length", 0)) > limit:
            raise HTTPException(413, too_large)
        received, is_whole = 0, False

        async def bounded() -> Message:
            nonlocal received, is_whole
            if is_whole:  # a long download listens for the client's leaving
                return await receive()
            try:
                message = await asyncio.wait_for(receive(), _SILENT_SECONDS)
            except asyncio.TimeoutError:
                raise HTTPException(408, f"Nothing came for {_SILENT_SECONDS} seconds.") from None
            received += len(message.get("body", b""))
            is_whole = not message.get("more_body")
            if received > limit:
                raise HTTPException(413, too_large)
            return message

        return bounded


def _routed(scope: Scope) -> bool:
    return scope["method"] in getattr(scope.get("route"), "methods", ())
