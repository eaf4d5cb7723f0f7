"""The routes that read and change the gallery's images and labels."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse

from metric_learning.errors import InputError, NotFound
from metric_learning.index.changes.editing import Remove, RemoveSamples, Rename, Update
from metric_learning.index.changes.history import Edit
from metric_learning.index.index import Index
from metric_learning.index.results import Record
from metric_learning.server import schema
from metric_learning.server.queues import turn
from metric_learning.server.responses import Json, jpeg
from metric_learning.server.schema import IdempotencyKey


def applied(index: Index, edit: Edit, key: str | None) -> Json:
    return Json(index.apply(edit, key).as_dict())


def jpeg_of(index: Index, id: int, size: int, in_trash: bool = False) -> Response:
    try:
        return jpeg(index.picture(id, size, in_trash=in_trash))
    except InputError as error:
        raise NotFound(error.cause, error.advice) from None


def _expected(given: schema.Expectation | None) -> dict | None:
    return None if given is None else given.model_dump(exclude_unset=True)


def _update(ids: list[int], change: schema.ImageChange) -> Update:
    if not change.model_fields_set & {"label", "attributes"}:
        raise InputError("Nothing to change. Give label, attributes or both.")
    label = (change.label or "") if "label" in change.model_fields_set else None
    return Update(ids, label, change.attributes, _expected(change.expected), change.label_exists)


def _download(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def image_routes(index: Index) -> APIRouter:
    routes = APIRouter(dependencies=[Depends(turn)])

    @routes.get("/v1/images", response_model=list[Record])
    def list_images(page: Annotated[schema.ImageFilter, Query()]) -> Json:
        """Records in the order of their ids."""
        records = index.records(
            page.label, where=page.where or None, after=page.after, limit=page.limit
        )
        return Json([record.as_dict() for record in records])

    @routes.get("/v1/images/{id}", response_model=Record)
    def get_image(id: schema.Id) -> Json:
        return Json(index.get(id).as_dict())

    @routes.get("/v1/images/{id}/picture", response_class=Response)
    def get_picture(id: schema.Id, shown: Annotated[schema.PictureSize, Query()]) -> Response:
        """A JPEG, upright and cut to the image's box."""
        return jpeg_of(index, id, shown.size)

    @routes.patch("/v1/images/{id}")
    def change_image(
        id: schema.Id, change: schema.ImageChange, idempotency_key: IdempotencyKey = None
    ) -> Json:
        """Gives the record, with `change` and `summary`."""
        receipt = index.apply(_update([id], change), idempotency_key)
        record = index.get(id).as_dict()
        return Json(record | {"change": receipt.change, "summary": receipt.summary})

    @routes.patch("/v1/images")
    def change_images(change: schema.BatchChange, idempotency_key: IdempotencyKey = None) -> Json:
        """One change for many images, and one entry of the history."""
        return applied(index, _update(change.ids, change), idempotency_key)

    @routes.delete("/v1/images/{id}")
    def remove_image(
        id: schema.Id,
        seen: Annotated[schema.ExpectedLabel, Query()],
        idempotency_key: IdempotencyKey = None,
    ) -> Json:
        expected = None if seen.expected_label is None else {"label": seen.expected_label}
        return applied(index, Remove([id], expected=expected), idempotency_key)

    @routes.post("/v1/images/remove")
    def remove_images(images: schema.BatchRemoval, idempotency_key: IdempotencyKey = None) -> Json:
        edit = Remove(images.ids, expected=_expected(images.expected))
        return applied(index, edit, idempotency_key)

    @routes.post("/v1/samples/remove")
    def remove_samples(samples: schema.ImageIds, idempotency_key: IdempotencyKey = None) -> Json:
        return applied(index, RemoveSamples(samples.ids), idempotency_key)

    @routes.get("/v1/images.csv", response_class=Response)
    def download_labels() -> Response:
        """Every image's path, label, box and attributes."""
        return Response(index.table(), headers=_download("labels.csv"), media_type="text/csv")

    @routes.get("/v1/images.zip", response_class=Response)
    def download_gallery() -> Response:
        """What `index dump` writes."""
        headers = _download("gallery.zip")
        return StreamingResponse(index.dump_as_zip(), 200, headers, "application/zip")

    return routes


def label_routes(index: Index) -> APIRouter:
    routes = APIRouter(dependencies=[Depends(turn)])

    @routes.get("/v1/index")
    def describe_index() -> Json:
        """What `index info --json` prints."""
        return Json(index.info())

    @routes.get("/v1/labels")
    def list_labels(page: Annotated[schema.LabelFilter, Query()]) -> Json:
        """What `index labels --json` prints, or a page of it."""
        return Json(index.labels(page.containing, offset=page.offset, limit=page.limit))

    @routes.post("/v1/labels/rename")
    def rename_label(renaming: schema.Renaming, idempotency_key: IdempotencyKey = None) -> Json:
        """Onto a label that exists, it merges the two. Gives the images that moved."""
        return applied(index, Rename(**renaming.model_dump()), idempotency_key)

    @routes.post("/v1/labels/remove")
    def remove_label(chosen: schema.LabelRemoval, idempotency_key: IdempotencyKey = None) -> Json:
        """Retires a label. Gives the images that went with it."""
        return applied(index, Remove(label=chosen.label, label_ids=chosen.ids), idempotency_key)

    return routes
