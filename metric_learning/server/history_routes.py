"""The routes of the history and the trash."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from metric_learning.index.changes.editing import Purge, Restore
from metric_learning.index.index import Index
from metric_learning.server import schema
from metric_learning.server.gallery_routes import applied, jpeg_of
from metric_learning.server.queues import turn
from metric_learning.server.responses import Json
from metric_learning.server.schema import IdempotencyKey


def history_routes(index: Index) -> APIRouter:
    routes = APIRouter(dependencies=[Depends(turn)])

    @routes.get("/v1/changes")
    def list_changes(page: Annotated[schema.HistoryFilter, Query()]) -> Json:
        """What `index history --json` prints, newest first."""
        return Json(index.history(**page.model_dump()))

    @routes.get("/v1/changes/{id}")
    def get_change(id: schema.Id, shown: Annotated[schema.EditLimit, Query()]) -> Json:
        """One entry, with the values before and after."""
        return Json(index.change(id, shown.limit))

    @routes.post("/v1/changes/{id}/undo")
    def undo_change(id: schema.Id, idempotency_key: IdempotencyKey = None) -> Json:
        """Reverses it. `skipped` lists what was changed since, and so left alone."""
        return Json(index.undo(id, key=idempotency_key).as_dict())

    @routes.get("/v1/trash")
    def list_trash(page: Annotated[schema.Paging, Query()]) -> Json:
        """The removed images, newest first."""
        return Json(index.trash(**page.model_dump()))

    @routes.get("/v1/trash/{id}/picture", response_class=Response)
    def get_picture(id: schema.Id, shown: Annotated[schema.PictureSize, Query()]) -> Response:
        return jpeg_of(index, id, shown.size, in_trash=True)

    @routes.post("/v1/images/restore")
    def restore_images(images: schema.ImageIds, idempotency_key: IdempotencyKey = None) -> Json:
        """Brings images back from the trash."""
        return applied(index, Restore(images.ids), idempotency_key)

    @routes.post("/v1/trash/purge")
    def purge_trash(
        shown: schema.ImageIds | None = None, idempotency_key: IdempotencyKey = None
    ) -> Json:
        """Erases these images of the trash for good, or without a body all of them."""
        return applied(index, Purge(shown.ids if shown else None), idempotency_key)

    return routes
