"""The routes that take images: search, embed and add."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Query

from metric_learning.config.server import Limits
from metric_learning.index.index import Index
from metric_learning.server import schema
from metric_learning.server.metrics import Metrics
from metric_learning.server.queues import turn
from metric_learning.server.responses import Json
from metric_learning.server.uploads import Uploads, given_fields, one_value_each

_MULTIPART = "multipart/form-data"


def upload_routes(index: Index, limits: Limits, metrics: Metrics) -> APIRouter:
    routes = APIRouter(dependencies=[Depends(one_value_each), Depends(turn)])
    uploads = Uploads(limits)

    @routes.post("/v1/search", response_model=list[schema.AnswerReply])
    def search(
        form: Annotated[schema.SearchForm, Form(media_type=_MULTIPART)],
        in_url: Annotated[schema.SearchFields, Query()],
    ) -> Json:
        """An answer for each image, as `search --json` prints it."""
        with uploads.images(form.image) as images:
            results = index.search(images, **given_fields(form, in_url))
        for result in results:
            metrics.answers.labels(str(result.matched).lower()).inc()
        return Json([result.as_dict() for result in results])

    @routes.post("/v1/embed", response_model=schema.EmbedReply)
    def embed(
        form: Annotated[schema.EmbedForm, Form(media_type=_MULTIPART)],
        in_url: Annotated[schema.Fields, Query()],  # which refuses any
    ) -> Json:
        """A unit vector for each image."""
        with uploads.images(form.image) as images:
            return Json({"embeddings": index.embed(images).tolist()})

    @routes.post("/v1/images", status_code=201, response_model=schema.AddReply)
    def add_images(
        form: Annotated[schema.AddForm, Form(media_type=_MULTIPART)],
        in_url: Annotated[schema.AddFields, Query()],
        idempotency_key: schema.IdempotencyKey = None,
    ) -> Json:
        """Adds all the images or none, and answers once they are durable."""
        fields = given_fields(form, in_url)
        label = fields.pop("label", None) or None
        with uploads.images(form.image) as images:
            added = index.add(images, label, match_files=True, key=idempotency_key, **fields)
        return Json({name: getattr(added, name) for name in schema.AddReply.model_fields}, 201)

    return routes
