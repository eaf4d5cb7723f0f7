"""Bounds on the work that is taken on. Each kind has its own, so that none can starve another."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

from fastapi import Request
from starlette.exceptions import HTTPException

from metric_learning.server.responses import RETRY_SOON

SEARCHES, CHANGES, READS = "searches", "changes", "reads"
_SEARCH_ROUTES = ("/v1/search", "/v1/embed", "/v1/matched_points", "/v1/stored", "/page/preview")
# Together under the 40 threads that FastAPI runs routes on.
_THREADS = {SEARCHES: 24, CHANGES: 4, READS: 6}
_READ_PLACES = 256


class Queue:
    """Used from the event loop alone, so it needs no lock."""

    def __init__(self, kind: str, places: int) -> None:
        self.kind, self.places, self.length = kind, places, 0
        self.threads = asyncio.Semaphore(_THREADS[kind])

    @contextmanager
    def place(self) -> Iterator[None]:
        if self.length >= self.places:
            message = f"The server is busy: its queue of {self.kind} is full. Try again shortly."
            raise HTTPException(503, message, RETRY_SOON)
        self.length += 1
        try:
            yield
        finally:
            self.length -= 1


def make_queues(places: int) -> dict[str, Queue]:
    return {kind: Queue(kind, _READ_PLACES if kind == READS else places) for kind in _THREADS}


def kind_of(method: str, path: str) -> str:
    """Whatever is not known to be harmless counts as a change."""
    if method in ("GET", "HEAD"):
        return READS
    return SEARCHES if path in _SEARCH_ROUTES else CHANGES


async def turn(request: Request) -> AsyncIterator[None]:
    """A route's dependency. It comes after the upload, so a slow client holds no thread."""
    async with request.state.queue.threads:
        yield
