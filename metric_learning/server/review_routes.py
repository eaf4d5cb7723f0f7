"""The routes of the review: pairs to decide on, and decisions."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from metric_learning.index.index import Index
from metric_learning.index.review.pairs import DecidePair
from metric_learning.server.gallery_routes import applied
from metric_learning.server.queues import turn
from metric_learning.server.responses import Json
from metric_learning.server.schema import (
    Count,
    Fields,
    Id,
    IdempotencyKey,
    LabelText,
    Paging,
    Reviewer,
)


class ReviewFilter(Fields):
    kind: str | None = None
    """group, unlabelled, suspect or disputed. Left out: all."""
    limit: Count = 10
    reviewer: Reviewer = ""
    """Any name. The pairs that it gets are kept from other reviewers for two minutes."""


class DecisionFilter(Paging):
    containing: LabelText = ""
    """In a label or a file's name, in any letter case."""
    reviewer: Reviewer | None = None


class PairVerdict(Fields):
    first: Id
    second: Id
    same: bool | None
    """null forgets the decision, and changes no label."""
    reviewer: Reviewer = ""
    labels: tuple[LabelText | None, LabelText | None] | None = None
    """Those that the reviewer saw. If they differ, the answer is 409."""
    settle: bool = False
    """True overrules the other reviewers."""
    label: LabelText | None = None
    """The right label for both photos, if they are the same."""
    confirm: bool | None = None
    """True is the yes to a 409 with the code `needs_confirmation`."""


def review_routes(index: Index) -> APIRouter:
    routes = APIRouter(dependencies=[Depends(turn)])

    @routes.get("/v1/review")
    def list_pairs(page: Annotated[ReviewFilter, Query()]) -> Json:
        """The next pairs to decide on, and the progress."""
        return Json(index.review_queue.pending(**page.model_dump()))

    @routes.post("/v1/review")
    def decide(verdict: PairVerdict, idempotency_key: IdempotencyKey = None) -> Json:
        """Saves a decision. Gives the images whose label it changed, and the label they had."""
        return applied(index, DecidePair(**verdict.model_dump()), idempotency_key)

    @routes.get("/v1/review/decisions")
    def list_decisions(page: Annotated[DecisionFilter, Query()]) -> Json:
        """Newest first."""
        return Json(index.review_queue.decisions(**page.model_dump()))

    return routes
