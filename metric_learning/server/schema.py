"""The fields that routes take, and the shapes of their main answers for /openapi.json."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from metric_learning.config.base import Options, comma_separated
from metric_learning.config.serving import Rate


def _pairs(texts: list[str]) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for text in texts:
        if text.lstrip().startswith("{"):
            try:
                given = json.loads(text)
            except (ValueError, RecursionError):
                raise ValueError("it starts like a JSON object, and is not one") from None
        elif "=" in text:
            given = dict([map(str.strip, text.split("=", 1))])  # type: ignore[list-item]
        else:
            raise ValueError("give KEY=VALUE, or a JSON object")
        if twice := [key for key, value in given.items() if pairs.setdefault(key, value) != value]:
            raise ValueError(f"{twice[0]} has two values")
    return pairs


def _four(edges: Any) -> Any:
    if len(edges) != 4:
        raise ValueError("give left,top,right,bottom in pixels")
    return edges


Id = Annotated[int, Field(ge=0, lt=2**63)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Label = Annotated[str, Field(max_length=1000)]
Pairs = Annotated[dict[str, str], BeforeValidator(_pairs)]
_Edge = Annotated[int, Field(gt=-(2**31), lt=2**31)]
Box = Annotated[tuple[_Edge, _Edge, _Edge, _Edge], BeforeValidator(_four), comma_separated]
REPEATABLE = ("where", "attributes")


class Fields(Options):
    # FastAPI's adapters for a deferred model warn on their first use.
    model_config = ConfigDict(defer_build=False)


class SearchFields(Fields):
    top_k: Annotated[int, Field(ge=1, le=1000)] = 5
    """Gallery images to give for each query."""
    false_match_rate: Rate | None = None
    """Of the queries whose class is not in the gallery, the share that may still get a label."""
    threshold: float | None = None
    """The least cosine similarity of a match, in place of the calibrated decision."""
    where: Pairs | None = None
    """Search only images with these attributes: KEY=VALUE, repeated, or a JSON object."""
    box: Box | None = None
    """left,top,right,bottom, in pixels of the upright image."""


class AddFields(Fields):
    label: Label | None = None
    """Left out: the images have no label."""
    attributes: Pairs | None = None
    """KEY=VALUE, repeated, or a JSON object."""
    box: Box | None = None
    """left,top,right,bottom, in pixels of the upright image."""


class ImageFilter(Fields):
    label: str | None = None
    """Left out: all images. Empty: those without a label."""
    after: Id = 0
    """The last id of the page before."""
    limit: Annotated[int, Field(ge=1, le=10_000)] = 100


class PictureSize(Fields):
    size: Annotated[int, Field(ge=1, le=4096)] = 1024
    """The longer side, at most."""


class LabelFilter(Fields):
    containing: str = ""
    offset: Count = 0
    limit: Count | None = None


class Change(Fields):
    label: Label | None = None
    """Empty or null takes the label off. Left out: it stays."""
    attributes: dict[str, str | None] | None = None
    """Merged with those there are; null deletes one."""


class Ids(Fields):
    ids: list[Id]


class Changes(Ids, Change):
    pass


class Renaming(Fields):
    old: Label
    new: Label


class OneLabel(Fields):
    label: Annotated[Label, Field(min_length=1)]


class ReviewFilter(Fields):
    kind: str | None = None
    """group, unlabelled or suspect. Left out: all three."""
    limit: Count = 10


class Verdict(Fields):
    first: Id
    second: Id
    same: bool | None
    """null forgets the decision, and changes no label."""


class Error(BaseModel):
    error: str


class Record(BaseModel):
    id: int
    path: str
    label: str | None
    box: list[int] | None
    attributes: dict[str, str]


class Match(Record):
    score: float


class Answer(BaseModel):
    query: str
    box: list[int] | None
    label: str | None
    matched: bool
    threshold: float | None
    confidence: float
    candidates: list[str]
    matches: list[Match]


class Vectors(BaseModel):
    embeddings: list[list[float]]


class AddedIds(BaseModel):
    ids: list[int]
    new_ids: list[int]
