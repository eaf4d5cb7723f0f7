"""The routes that read and change the gallery's images and labels."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from starlette.exceptions import HTTPException

from metric_learning.errors import InputError
from metric_learning.index.index import Index
from metric_learning.server import schema
from metric_learning.server.queues import turn
from metric_learning.server.responses import Json


@contextmanager
def known_ids() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise HTTPException(404, f"The gallery has no image {error.args[0]}.") from None


def image_routes(index: Index) -> APIRouter:
    routes = APIRouter(dependencies=[Depends(turn)])

    def update(ids: list[int], change: schema.Change) -> None:
        if not change.model_fields_set & {"label", "attributes"}:
            raise InputError("Nothing to change. Give label, attributes or both.")
        label = (change.label or "") if "label" in change.model_fields_set else None
        with known_ids():
            index.update(ids, label=label, attributes=change.attributes)

    @routes.get("/v1/images", response_model=list[schema.Record])
    def list_images(page: Annotated[schema.ImageFilter, Query()]) -> Json:
        """Records in the order of their ids."""
        records = index.records(page.label, after=page.after, limit=page.limit)
        return Json([record.as_dict() for record in records])

    @routes.get("/v1/images/{id}", response_model=schema.Record)
    def get_image(id: schema.Id) -> Json:
        with known_ids():
            return Json(index.get(id).as_dict())

    @routes.get("/v1/images/{id}/picture", response_class=Response)
    def get_picture(id: schema.Id, shown: Annotated[schema.PictureSize, Query()]) -> Response:
        """A JPEG, upright and cut to the image's box."""
        try:
            with known_ids():
                picture = index.picture(id, shown.size)
        except InputError as error:
            raise HTTPException(404, str(error)) from None
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=88, comment=b"")
        return Response(jpeg.getvalue(), media_type="image/jpeg")

    @routes.patch("/v1/images/{id}", response_model=schema.Record)
    def change_image(id: schema.Id, change: schema.Change) -> Json:
        update([id], change)
        return get_image(id)

    @routes.patch("/v1/images")
    def change_images(changes: schema.Changes) -> schema.Ids:
        """One change for many images, in one transaction."""
        update(changes.ids, changes)
        return schema.Ids(ids=changes.ids)

    @routes.delete("/v1/images/{id}", status_code=204)
    def remove_image(id: schema.Id) -> None:
        remove_images(schema.Ids(ids=[id]))

    @routes.post("/v1/images/remove")
    def remove_images(images: schema.Ids) -> schema.Ids:
        with known_ids():
            index.remove(ids=images.ids)
        return images

    @routes.post("/v1/images/restore")
    def restore_images(images: schema.Ids) -> dict[str, int]:
        """Undoes a removal of the last 24 hours."""
        with known_ids():
            return {"restored": index.restore(images.ids)}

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
    def rename_label(renaming: schema.Renaming) -> schema.Ids:
        """Onto a label that exists, it merges the two. Gives the images that moved."""
        return schema.Ids(ids=index.rename(renaming.old, renaming.new))

    @routes.post("/v1/labels/remove")
    def remove_label(chosen: schema.OneLabel) -> schema.Ids:
        """Retires a label. Gives the images that went with it."""
        ids = [record.id for record in index.records(chosen.label)]
        index.remove(label=chosen.label)
        return schema.Ids(ids=ids)

    return routes
