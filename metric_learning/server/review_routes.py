"""The routes of the review: pairs to judge, and decisions."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from metric_learning.index.index import Index
from metric_learning.index.review.pairs import DecidePair
from metric_learning.server import schema
from metric_learning.server.gallery_routes import applied
from metric_learning.server.queues import turn
from metric_learning.server.responses import Json


def review_routes(index: Index) -> APIRouter:
    routes = APIRouter(dependencies=[Depends(turn)])

    @routes.get("/v1/review")
    def list_pairs(page: Annotated[schema.ReviewFilter, Query()]) -> Json:
        """The next pairs to judge, and the progress."""
        return Json(index.pairs_to_review(**page.model_dump()))

    @routes.post("/v1/review")
    def decide(verdict: schema.PairVerdict, idempotency_key: schema.IdempotencyKey = None) -> Json:
        """Saves a decision. Gives the images whose label it changed, and the label they had."""
        return applied(index, DecidePair(**verdict.model_dump()), idempotency_key)

    @routes.get("/v1/review/decisions")
    def list_decisions(page: Annotated[schema.DecisionFilter, Query()]) -> Json:
        """Newest first."""
        return Json(index.decisions(**page.model_dump()))

    return routes
