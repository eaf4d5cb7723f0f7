"""Images sent as a multipart form, checked against the limits before any is decoded."""

import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from metric_learning.config.base import Options
from metric_learning.config.server import Limits
from metric_learning.errors import InputError
from metric_learning.readers.decode import TOO_LARGE, UnreadableImage, pixel_size
from metric_learning.server.schema import REPEATABLE

Fields = TypeVar("Fields", bound=Options)
_HOW = "Upload each image as a file in the multipart field `image`: curl -F image=@photo.jpg."
_LARGE_PIXELS = 25_000_000


@dataclass(frozen=True)
class Upload(Generic[Fields]):
    files: list[UploadFile]
    fields: Fields
    limits: Limits
    large_images: threading.Semaphore
    """Few requests decode a large image at a time: a small file may hold gigabytes of pixels."""

    @contextmanager
    def images(self) -> Iterator[list[tuple[str, bytes]]]:
        """Each file's name, which is only ever shown, and its content."""
        images = [(file.filename or "image", file.file.read()) for file in self.files]
        pixels = max(self._pixels(*image) for image in images)
        with self.large_images if pixels > _LARGE_PIXELS else nullcontext():
            yield images

    def _pixels(self, name: str, content: bytes) -> int:
        limit = self.limits.max_megapixels
        try:
            width, height = pixel_size(content, name)
            if width * height <= limit * 1e6:
                return width * height
        except UnreadableImage as error:
            if error.reason != TOO_LARGE:
                raise InputError(f'"{name}" {error.reason}.') from None
        raise HTTPException(413, f'"{name}" has more than the limit of {limit:g} million pixels.')


def upload_reader(fields: type[Fields], limits: Limits) -> Callable[..., AsyncIterator[Upload]]:
    """A route's dependency. The fields may come in the form or in the URL."""
    large_images = threading.Semaphore(2)

    async def read(request: Request) -> AsyncIterator[Upload]:
        form = await _form(request, limits.max_images)
        try:
            given = [*request.query_params.multi_items(), *form.multi_items()]
            files = [value for name, value in given if name == "image"]
            if not files or not all(isinstance(file, UploadFile) for file in files):
                raise InputError(f"No image file came. {_HOW}")
            others = [(name, value) for name, value in given if name != "image"]
            yield Upload(files, _validated(fields, others), limits, large_images)  # type: ignore[arg-type]
        finally:
            await form.close()

    return read


async def _form(request: Request, max_images: int) -> FormData:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InputError(f"The request is not a multipart form. {_HOW}")
    try:
        return await request.form(max_files=max_images)
    except ClientDisconnect:
        raise InputError("The upload was cut short.") from None
    except HTTPException as error:
        if error.detail.startswith("Too many files"):
            message = f"The request has more than the limit of {max_images} images."
            raise HTTPException(413, message) from None
        raise


def _validated(fields: type[Fields], given: list[tuple[str, Any]]) -> Fields:
    values: dict[str, Any] = {}
    for name, value in given:
        if isinstance(value, UploadFile):
            raise InputError(f"A file came as `{name}`. {_HOW}")
        if name in REPEATABLE:
            values.setdefault(name, []).append(value)
        elif values.setdefault(name, value) != value:
            raise InputError(f"{name} has two values. Give one, for all the images.")
    try:
        return fields.model_validate(values)
    except ValidationError as error:
        problems = [each | {"loc": ("body", *each["loc"])} for each in error.errors()]
        raise RequestValidationError(problems) from None


def described(fields: type[Options]) -> dict[str, Any]:
    """The form, for /openapi.json."""
    file = {"type": "string", "format": "binary"}
    properties = {"image": {"type": "array", "items": file}}
    for name, field in fields.model_json_schema()["properties"].items():
        text = {"type": "string", "description": field["description"]}
        properties[name] = text if name in (*REPEATABLE, "box") else field
    schema = {"type": "object", "properties": properties, "required": ["image"]}
    content = {"multipart/form-data": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}
