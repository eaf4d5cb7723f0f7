"""The routes of the review: pairs to judge, decisions, and the labelled result."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from metric_learning.index.index import Index
from metric_learning.index.labelling.review import ReviewQueue
from metric_learning.index.records_csv import records_csv
from metric_learning.server import schema
from metric_learning.server.gallery_routes import known_ids
from metric_learning.server.queues import turn
from metric_learning.server.responses import Json


def review_routes(index: Index) -> APIRouter:
    routes, queue = APIRouter(dependencies=[Depends(turn)]), ReviewQueue(index)

    @routes.get("/v1/review")
    def list_pairs(page: Annotated[schema.ReviewFilter, Query()]) -> Json:
        """The next pairs to judge, and the progress."""
        return Json(queue.pending(page.kind, page.limit))

    @routes.post("/v1/review")
    def decide(verdict: schema.Verdict) -> Json:
        """Saves a decision. Gives the images whose label it changed, and the label they had."""
        with known_ids():
            return Json(asdict(queue.decide(**verdict.model_dump())))

    @routes.get("/v1/images.csv", response_class=Response)
    def download_labels() -> Response:
        """Every image's path, label and attributes."""
        headers = {"Content-Disposition": 'attachment; filename="labels.csv"'}
        return Response(records_csv(index.records()), headers=headers, media_type="text/csv")

    return routes
