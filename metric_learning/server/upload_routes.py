"""The routes that take images: to search, to compare, to add and to keep as sample queries."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Response
from starlette.exceptions import HTTPException

from metric_learning.config.server import Limits
from metric_learning.errors import InputError
from metric_learning.index.index import Index
from metric_learning.readers.decode import decode, pixel_size
from metric_learning.server import schema
from metric_learning.server.metrics import Metrics
from metric_learning.server.queues import turn
from metric_learning.server.responses import HOW_TO_UPLOAD, Json, jpeg
from metric_learning.server.uploads import MOST_BOXES, FormRoute, Uploads, rows_of_table

_FORM = Form(media_type="multipart/form-data")
_PREVIEW_SIDE = 2048


def upload_routes(index: Index, limits: Limits, metrics: Metrics) -> APIRouter:
    routes = APIRouter(dependencies=[Depends(turn)], route_class=FormRoute)
    uploads = Uploads(limits)

    @routes.post("/v1/search", response_model=list[schema.AnswerReply])
    def search(form: Annotated[schema.SearchForm, _FORM]) -> Json:
        """An answer for each image, box or thing found, as `search --json` prints it."""
        fields = form.given()
        if len(form.image) * len(fields.get("box", ())) > MOST_BOXES:
            raise HTTPException(413, f"The request has more than the limit of {MOST_BOXES} boxes.")
        if not (form.image or fields.keys() & {"like", "text"}):
            raise InputError(f"No image file came. {HOW_TO_UPLOAD}")
        with uploads.images(form.image) as images:
            results = index.search(images or None, **fields)
        for result in results:
            metrics.answers.labels(str(result.matched).lower()).inc()
        return Json([result.as_dict() for result in results])

    @routes.post("/v1/matched_points", response_model=schema.PointReply)
    def matched_points(form: Annotated[schema.PointForm, _FORM]) -> Json:
        """The points that one photo has in common with a gallery image, pair by pair."""
        with uploads.images(form.image) as images:
            return Json(index.matched_points(_only(images), **form.given()))

    @routes.post("/v1/embed", response_model=schema.EmbedReply)
    def embed(form: Annotated[schema.ImageForm, _FORM]) -> Json:
        """A unit vector for each image."""
        with uploads.images(form.image) as images:
            return Json({"embeddings": index.embed(images).tolist()})

    @routes.post("/v1/stored")
    def stored(form: Annotated[schema.ImageForm, _FORM]) -> Json:
        """For each photo, the `images` and `samples` that the index holds of this very file."""
        with uploads.images(form.image) as images:
            found = [index.stored(content) for _, content in images]
        return Json([x | {"images": [record.as_dict() for record in x["images"]]} for x in found])

    @routes.post("/v1/images", status_code=201, response_model=schema.AddReply)
    def add_images(
        form: Annotated[schema.AddForm, _FORM], idempotency_key: schema.IdempotencyKey = None
    ) -> Json:
        """Adds all the images or none, and answers once they are durable."""
        fields = form.given()
        label = fields.pop("label", None) or None
        with uploads.images(form.image) as images:
            added = index.add(images, label, match_files=True, key=idempotency_key, **fields)
        return Json(added.as_dict(), 201)

    @routes.post("/v1/samples", status_code=201, response_model=schema.ChangeReply)
    def add_samples(
        form: Annotated[schema.SampleForm, _FORM], idempotency_key: schema.IdempotencyKey = None
    ) -> Json:
        """Keeps photos as sample queries, which calibrate the answers but never give one."""
        fields = form.given()
        label = fields.pop("label", "")
        with uploads.images(form.image) as images:
            receipt = index.add_samples(images, label, key=idempotency_key, **fields)
        return Json(receipt.as_dict(), 201)

    @routes.post("/page/preview", include_in_schema=False)
    def preview(form: Annotated[schema.ImageForm, _FORM]) -> Response:
        """The photo as the model sees it. Browsers turn some formats otherwise, or lack them."""
        with uploads.images(form.image) as images:
            name, content = _only(images)
            picture = decode(content, None, lambda *sides: _PREVIEW_SIDE / max(sides), name)
            picture.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
        width, height = pixel_size(content, name)
        return jpeg(picture, {"Upright-Size": f"{width},{height}"})

    @routes.post("/page/table", include_in_schema=False)
    def table(form: Annotated[schema.TableForm, _FORM]) -> Json:
        return Json(rows_of_table(form.table.file.read()))

    return routes


def _only(images: list[tuple[str, bytes]]) -> tuple[str, bytes]:
    if len(images) > 1:
        raise InputError(f"This route takes one image, and {len(images)} came.")
    return images[0]
