"""Images sent as a multipart form, checked against the limits before any is decoded."""

import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from fastapi import Request, Response, UploadFile
from fastapi.routing import APIRoute
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from metric_learning.config.server import Limits
from metric_learning.errors import InputError
from metric_learning.readers.decode import TOO_LARGE, UnreadableImage, pixel_size
from metric_learning.server.schema import Fields, edges_in, pairs_in

MOST_BOXES = 1000
_MOST_FIELDS = 2 * MOST_BOXES  # leaves room for attributes, filters and options
_LARGE_PIXELS = 25_000_000
_PAIRS = ("where", "attributes")


class Uploads:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # Few requests decode a large image at a time: a small file may hold gigabytes of pixels.
        self._large_images = threading.Semaphore(2)

    @contextmanager
    def images(self, files: list[UploadFile]) -> Iterator[list[tuple[str, bytes]]]:
        """Each file's name, which is only ever shown, and its content."""
        if len(files) > (most := self._limits.max_images):
            raise HTTPException(413, f"The request has more than the limit of {most} images.")
        images = [(file.filename or "image", file.file.read()) for file in files]
        pixels = max(self._pixels(*image) for image in images)
        with self._large_images if pixels > _LARGE_PIXELS else nullcontext():
            yield images

    def _pixels(self, name: str, content: bytes) -> int:
        limit = self._limits.max_megapixels
        try:
            width, height = pixel_size(content, name)
            if width * height <= limit * 1e6:
                return width * height
        except UnreadableImage as error:
            if error.reason != TOO_LARGE:
                raise
        raise HTTPException(413, f'"{name}" has more than the limit of {limit:g} million pixels.')


class FormRoute(APIRoute):
    """Reads the form before FastAPI does, whose own limit is 1,000 fields."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def read_and_handle(request: Request) -> Response:
            try:
                form = await request.form(max_fields=_MOST_FIELDS)
            except (ValueError, ClientDisconnect):
                raise InputError("The body is not a whole multipart form.") from None
            try:
                _refuse_two_values(request, form)
                return await handle(request)
            finally:
                await form.close()

        return read_and_handle


def _refuse_two_values(request: Request, form: FormData) -> None:
    """Of two values for one field, FastAPI would take the last."""
    seen: dict[str, object] = {}
    repeatable = {"image", *_PAIRS, *(["box"] if request.scope["path"] == "/v1/search" else [])}
    for name, value in (*request.query_params.multi_items(), *form.multi_items()):
        if name not in repeatable and seen.setdefault(name, value) != value:
            raise InputError(f"{name} has two values. Give one, for all the images.")


def given_fields(in_form: Fields, in_url: Fields) -> dict[str, Any]:
    """As `Index` takes them. One that is absent stays so, and the index's own choice holds."""
    given: dict[str, Any] = {}
    for name, value in in_url:
        if name in _PAIRS:
            try:
                given[name] = pairs_in([*value, *getattr(in_form, name)])
            except ValueError as error:
                raise InputError(f"{name}: {error}.") from None
        elif isinstance(value, list):
            if boxes := [edges_in(text) for text in (*value, *getattr(in_form, name))]:
                given[name] = boxes
        elif (value := getattr(in_form, name) if value is None else value) is not None:
            given[name] = edges_in(value) if name == "box" else value
    return given
