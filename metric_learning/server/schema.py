"""The fields that routes take, and the shapes of their main answers for /openapi.json."""

import json
import re
from typing import Annotated, Any, Literal

from fastapi import Header, UploadFile
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from metric_learning.config.base import Options
from metric_learning.config.serving import Rate
from metric_learning.index.results import Match


def pairs_in(texts: list[str]) -> dict[str, Any]:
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


def edges_in(text: str) -> list[int]:
    edges = text.strip("[]() ").split(",")
    if len(edges) not in (4, 5) or not all(
        re.fullmatch(r"\s*-?\d{1,9}(\.0*)?\s*", x) for x in edges
    ):
        raise ValueError("give left,top,right,bottom in whole pixels")
    return [int(float(edge)) for edge in edges]


def filters_in(texts: list[str]) -> list[str] | dict[str, Any]:
    """The index reads KEY=VALUE and its like. Each pair of a JSON object must hold too."""
    objects = [text for text in texts if text.lstrip().startswith("{")]
    pairs, rest = pairs_in(objects), [text for text in texts if text not in objects]
    return [*rest, *(f"{key}={value}" for key, value in pairs.items())] if rest else pairs


Id = Annotated[int, Field(ge=0, lt=2**63)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
PageSize = Annotated[int, Field(ge=1, le=10_000)]
LabelText = Annotated[str, Field(max_length=1000)]
Reviewer = Annotated[str, Field(max_length=200)]
Filters = Annotated[list[str], AfterValidator(filters_in)]
BoxText = Annotated[str, AfterValidator(edges_in)]
IdempotencyKey = Annotated[
    str | None,
    Header(max_length=200, description="The same request with the same key takes effect once."),
]


class Fields(Options):
    # FastAPI's adapters for a deferred model warn on their first use.
    model_config = ConfigDict(defer_build=False)


class ImageForm(Fields):
    """Any field but the files may come in the URL instead."""

    image: list[UploadFile]

    def given(self) -> dict[str, Any]:
        """As `Index` takes them. One that is absent stays so, and the index's own choice holds."""
        return {name: x for name, x in self if name != "image" and x not in (None, [], {})}


class SearchForm(ImageForm):
    image: list[UploadFile] = Field([])
    top_k: Annotated[int, Field(ge=1, le=1000)] | None = None
    """Gallery images to give for each query. Left out: 5."""
    false_match_rate: Rate | None = None
    """The share of unknown queries that may get a label. Left out: as the index was calibrated."""
    threshold: float | None = None
    """The least cosine similarity of a match, in place of the calibrated decision."""
    closed_set: bool | None = None
    """True: the first candidate is always a match. Left out: as the index was calibrated."""
    where: Filters = Field([])
    """Filters on attributes, such as KEY=VALUE, KEY!=VALUE or KEY<=50; or a JSON object."""
    box: list[BoxText] = Field([])
    """left,top,right,bottom, in pixels of the upright image. Each box gets an answer."""
    find: bool | None = None
    """True: an answer for each thing that the index's finder finds."""
    together: bool | None = None
    """True: all the images show one thing, and get one answer."""
    by_sequence: bool | None = None
    """True: one answer for each sighting among the images."""
    one_per_label: bool | None = None
    """True: the matches are the best image of each of top_k labels."""
    like: Id | None = None
    """In place of an upload: the id of one of the gallery's images."""
    text: Annotated[str, Field(max_length=1000)] | None = None
    """In place of an upload: a description in words."""


class BoxForm(ImageForm):
    box: BoxText | None = None
    """left,top,right,bottom, in pixels of the upright image."""


class PointForm(BoxForm):
    id: Id
    """The gallery image to compare with."""


class FilingForm(BoxForm):
    replaces: Id | None = None
    """The id of what was stored of this photo with another box. It goes, in the same change."""


class SampleForm(FilingForm):
    label: LabelText | None = None
    """What the photos show. Empty, or a label that the gallery lacks: an unknown thing."""


class AddForm(FilingForm):
    label: LabelText | None = None
    """Left out: the images have no label."""
    label_exists: bool | None = None
    """True: refuse with 409 if the gallery no longer has this label."""
    attributes: Annotated[list[str], AfterValidator(pairs_in)] = Field([])
    """KEY=VALUE, repeated, or a JSON object."""
    move: bool | None = None
    """True: a photo that the gallery holds under another label, or has deleted, is filed anyway."""
    batch: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """Any name. The requests that share it make one entry of the history."""


class TableForm(Fields):
    table: UploadFile


class ImageFilter(Fields):
    label: str | None = None
    """Left out: all images. Empty: those without a label."""
    where: Filters = Field([])
    """Filters, as for a search."""
    after: Id = 0
    """The last id of the page before."""
    limit: PageSize = 100


class PictureSize(Fields):
    size: Annotated[int, Field(ge=1, le=4096)] = 1024
    """The longer side, at most."""


class Paging(Fields):
    containing: str = ""
    """A part of a file's name or of a label."""
    offset: Count = 0
    limit: PageSize = 100


class LabelFilter(Fields):
    containing: str = ""
    offset: Count = 0
    limit: Count | None = None


class HistoryFilter(Fields):
    containing: str = ""
    """A part of the summary."""
    before: Id | None = None
    """The last id of the page before."""
    limit: PageSize = 100


class EditLimit(Fields):
    limit: PageSize = 1000


class Expectation(Fields):
    """What the client has seen. If an image is otherwise, or deleted, the answer is 409."""

    label: LabelText | None = None
    attributes: dict[str, str | None] | None = None


class ExpectedLabel(Fields):
    expected_label: LabelText | None = None
    """Empty: no label."""


class ImageChange(Fields):
    label: LabelText | None = None
    """Empty or null takes the label off. Left out: it stays."""
    attributes: dict[str, str | None] | None = None
    """Merged with those there are; null deletes one."""
    expected: Expectation | None = None
    label_exists: bool = False
    """True: refuse with 409 if the gallery no longer has this label."""


class ImageIds(Fields):
    ids: list[Id]


class BatchChange(ImageIds, ImageChange):
    pass


class BatchRemoval(ImageIds):
    expected: Expectation | None = None


class Renaming(Fields):
    old: LabelText
    new: LabelText
    merge: bool | None = None
    """Whether a merge is meant. If the gallery says otherwise, the answer is 409."""
    ids: list[Id] | None = None
    """The label's images as the client has seen them. If they differ, the answer is 409."""


class LabelRemoval(Fields):
    label: Annotated[LabelText, Field(min_length=1)]
    ids: list[Id] | None = None
    """The label's images as the client has seen them. If they differ, the answer is 409."""


class ErrorReply(BaseModel):
    error: str
    """A sentence that names the cause."""
    code: str
    """The kind of error, such as bad_input, unreadable, conflict or too_large."""
    advice: str | None = None
    """What someone with the command line can do about it."""


class AnswerReply(BaseModel):
    query: str
    box: list[int] | None
    found: float | None = None
    """The finder's score. Only with `find`."""
    verdict: Literal["match", "unsure", "no_match"]
    label: str | None
    matched: bool
    threshold: float
    confidence: float
    candidates: list[str]
    matches: list[Match]
    queries: list[str] | None = None
    """The photos that it answers. Only with `together` or `by_sequence`."""
    flaw: str | None = None
    """Only for a photo that is too dark, blank, tiny or blurred to get a name."""
    first: Match | None = None
    """The best image of the first candidate."""
    runner_up: Match | None = None
    """The best image of the second candidate."""


class PointReply(BaseModel):
    """Each point is x and y, as shares of its upright picture as cut to its box."""

    query: list[tuple[float, float]]
    match: list[tuple[float, float]]


class ChangeReply(BaseModel):
    change: int | None
    """Its entry in the history; null if everything stayed as it was."""
    summary: str
    ids: list[int | None]
    skipped: list[dict[str, Any]]
    """What was left alone, each with a `code`, a `reason` and its `name`."""


class EmbedReply(BaseModel):
    embeddings: list[list[float]]


class AddReply(ChangeReply):
    new_ids: list[int]
    labels: list[str | None]
