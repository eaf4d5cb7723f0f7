"""The routes that take images: search, embed and add."""

from typing import Annotated

from fastapi import APIRouter, Depends

from metric_learning.config.server import Limits
from metric_learning.config.validation import given_values
from metric_learning.index.index import Index
from metric_learning.server import schema
from metric_learning.server.metrics import Metrics
from metric_learning.server.queues import turn
from metric_learning.server.responses import Json
from metric_learning.server.uploads import Upload, described, upload_reader

# It is named after the upload in each route, because dependencies run in their order.
Turn = Annotated[None, Depends(turn)]


def upload_routes(index: Index, limits: Limits, metrics: Metrics) -> APIRouter:
    routes = APIRouter()

    @routes.post(
        "/v1/search",
        response_model=list[schema.Answer],
        openapi_extra=described(schema.SearchFields),
    )
    def search(
        upload: Annotated[Upload, Depends(upload_reader(schema.SearchFields, limits))], _: Turn
    ) -> Json:
        """An answer for each image, as `search --json` prints it."""
        with upload.images() as images:
            results = index.search(images, **given_values(upload.fields))
        for result in results:
            metrics.answers.labels(str(result.matched).lower()).inc()
        return Json([result.as_dict() for result in results])

    @routes.post("/v1/embed", response_model=schema.Vectors, openapi_extra=described(schema.Fields))
    def embed(
        upload: Annotated[Upload, Depends(upload_reader(schema.Fields, limits))], _: Turn
    ) -> Json:
        """A unit vector for each image."""
        with upload.images() as images:
            return Json({"embeddings": index.embed(images).tolist()})

    @routes.post(
        "/v1/images",
        status_code=201,
        response_model=schema.AddedIds,
        openapi_extra=described(schema.AddFields),
    )
    def add_images(
        upload: Annotated[Upload, Depends(upload_reader(schema.AddFields, limits))], _: Turn
    ) -> Json:
        """Adds all the images or none, and answers once they are durable."""
        fields = upload.fields
        with upload.images() as images:
            added = index.add(
                images, fields.label or None, attributes=fields.attributes, box=fields.box
            )
        return Json({"ids": added.ids, "new_ids": added.new_ids}, 201)

    return routes
