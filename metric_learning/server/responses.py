"""JSON and JPEG answers, and the one shape of every error: a status, a code and a sentence."""

import io
import json
import logging
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from PIL import Image
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from metric_learning.errors import Conflict, InputError, NotFound, RunError

logger = logging.getLogger(__name__)
RETRY_SOON = {"Retry-After": "1"}
HOW_TO_UPLOAD = "Upload each image as a file in the multipart field `image`: curl -F image=@a.jpg."
_CODES = {
    400: InputError.code,
    401: "wrong_token",
    403: "forbidden",
    404: NotFound.code,
    405: NotFound.code,
    408: "timeout",
    409: Conflict.code,
    413: "too_large",
    500: "failed",
    503: "unavailable",
}


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        # Escaped, because a file's name need not be valid UTF-8.
        return json.dumps(content, allow_nan=False).encode("ascii")


def jpeg(picture: Image.Image, headers: Mapping[str, str] | None = None) -> Response:
    picture.save(file := io.BytesIO(), "JPEG", quality=88, comment=b"")
    return Response(file.getvalue(), headers=headers, media_type="image/jpeg")


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Json:
    return Json({"error": message, "code": _CODES[status]}, status, headers)


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Json:
        route = f"{request.method} {request.scope['path']}"
        unknown = error.detail in ("Not Found", "Method Not Allowed")
        message = f"{route} is not a route. /openapi.json lists them." if unknown else error.detail
        is_too_many = message.startswith("Too many f")  # the form parser's files or fields
        return refusal(413 if is_too_many else error.status_code, message, error.headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Json:
        return refusal(400, _sentence(error.errors()[0]))

    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> Json:
        status = 409 if isinstance(error, Conflict) else 404 if isinstance(error, NotFound) else 400
        advice = {"advice": error.advice.strip()} if error.advice else {}
        return Json({"error": error.cause, "code": error.code, **advice, **error.details}, status)

    @app.exception_handler(RunError)
    async def unavailable(_: Request, error: RunError) -> Json:
        logger.error("%s", error)
        return refusal(503, str(error), RETRY_SOON)

    @app.exception_handler(Exception)
    async def failed(_: Request, error: Exception) -> Json:
        return refusal(500, "The server failed. Its log has the cause.")


def _sentence(problem: Mapping[str, Any]) -> str:
    """pydantic's complaint. The first part of its place is "body", "query" or "path"."""
    name = ", ".join(part for part in problem["loc"][1:] if isinstance(part, str))
    if not name:
        return "The body must be a JSON object, sent with Content-Type: application/json."
    if name == "image" or isinstance(problem.get("input"), UploadFile):
        found = "No image file came" if name == "image" else f"A file came as `{name}`"
        return f"{found}. {HOW_TO_UPLOAD}"
    if problem["type"] == "extra_forbidden":
        return f"{name} is not a field of this route. /openapi.json lists its fields."
    if problem["type"] == "missing":
        return f"{name} is missing."
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{name}: {cause.rstrip('.')}."
