"""What comes as a multipart form. Images are held to the limits before any is decoded."""

import csv
import io
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from fastapi import Request, Response, UploadFile
from fastapi.routing import APIRoute
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException

from metric_learning.config.server import Limits
from metric_learning.errors import InputError
from metric_learning.index.dump import own_facts
from metric_learning.readers.cells import BOX_COLUMNS, attribute_key, unguarded, value
from metric_learning.readers.decode import TOO_LARGE, UnreadableImage, pixel_size
from metric_learning.server.schema import edges_in

MOST_BOXES = 1000
_MOST_FIELDS = 2 * MOST_BOXES  # leaves room for attributes, filters and options
_REPEATABLE = {"image", "where", "attributes"}  # of any other, FastAPI would take the last value
_LARGE_PIXELS = 25_000_000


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
        pixels = max((self._pixels(*image) for image in images), default=0)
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


class _FormRequest(Request):
    """Its form holds the URL's fields too, and may have more than Starlette's 1,000."""

    async def form(self, **_: Any) -> FormData:  # type: ignore[override]
        form = await super().form(max_fields=_MOST_FIELDS)
        fields, seen = [*self.query_params.multi_items(), *form.multi_items()], dict[str, object]()
        repeatable = _REPEATABLE | {"box"} if self.scope["path"] == "/v1/search" else _REPEATABLE
        for name, text in fields:
            if name not in repeatable and seen.setdefault(name, text) != text:
                await form.close()
                raise HTTPException(400, f"{name} has two values. Give one, for all the images.")
        return FormData(fields)


class FormRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def with_own_form(request: Request) -> Response:
            return await handle(_FormRequest(request.scope, request.receive))

        return with_own_form


def rows_of_table(content: bytes) -> list[dict[str, Any]]:
    """A dump's table as the fields of uploads, also after a spreadsheet has saved it."""
    try:
        text = content.decode("utf-8-sig", "surrogatepass")
    except UnicodeDecodeError:
        raise InputError("labels.csv is not in UTF-8. Save it as CSV UTF-8.") from None
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    rows = csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    try:
        if not {"path", "label"} <= set(rows.fieldnames or ()):
            raise ValueError("it needs the columns path and label")
        return list(map(_upload_of, rows))
    except (ValueError, csv.Error) as error:
        raise InputError(f"labels.csv, line {max(1, rows.line_num)}: {error}.") from None


def _upload_of(row: dict[Any, Any]) -> dict[str, Any]:
    if None in row or None in row.values():
        raise ValueError("it has more or fewer cells than the first line")
    path, label = unguarded(row.pop("path")), unguarded(row.pop("label"))
    edges = [edge for column in BOX_COLUMNS if (edge := row.pop(column, ""))]
    name, attributes = own_facts(
        {attribute_key(k): value(unguarded(x)) for k, x in row.items() if x}
    )
    box = edges_in(",".join(edges)) if edges else None
    return {"path": path, "name": name, "label": label, "box": box, "attributes": attributes}
