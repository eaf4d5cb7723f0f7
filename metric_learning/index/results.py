"""What an index answers, as objects, text and CSV."""

import csv
import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from metric_learning.atomic import replacing
from metric_learning.index.decision.rule import Verdict
from metric_learning.messages import printable
from metric_learning.readers.cells import guarded
from metric_learning.store.records import Row

NO_MATCH = "no match"
_CSV_COLUMNS = (
    *("query", "answer", "matched", "rank", "path", "label", "score"),
    *("id", "box", "confidence", "query_box", "verdict"),
)


@dataclass(frozen=True)
class Record:
    """One gallery image."""

    id: int
    path: str
    label: str | None
    box: list[int] | None
    attributes: dict[str, str]

    @classmethod
    def of(cls, row: Row) -> "Record":
        return cls(row.id, row.path, row.label or None, row.box, row.attributes)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Match:
    path: str
    label: str | None
    score: float
    """Cosine similarity."""
    box: list[int] | None = None
    id: int = 0
    attributes: dict[str, str] = field(default_factory=dict, hash=False)
    matched_points: int | None = None
    """Of local features, where those were compared."""

    def as_dict(self) -> dict[str, Any]:
        return {
            key: x for key, x in asdict(self).items() if x is not None or key != "matched_points"
        }


@dataclass(frozen=True)
class SearchResult:
    query: str
    matches: list[Match]
    """The nearest gallery images, best first, whatever the verdict."""
    threshold: float
    """The cosine that would keep the false match rate by itself."""
    verdict: Verdict
    label: str | None
    """None unless the verdict is a match with an image that has a label."""
    confidence: float
    """The chance that the first candidate is right."""
    candidates: list[str]
    """The likeliest labels, best first, whether or not there is a match."""
    box: list[int] | None = None
    """The part of the query that was asked about."""
    found: float | None = None
    """The finder's score, for a thing that it found."""
    queries: list[str] | None = None
    """The photos that were searched as one query."""
    flaw: str | None = None
    """Why the photo shows too little to be named: "dark", "blank", "tiny" or "blurred"."""
    first: Match | None = None
    runner_up: Match | None = None
    """The best images of the first two candidates, which `matches` may lack."""
    digest: str = field(default="", repr=False, compare=False)
    """Of the query's content."""

    @property
    def matched(self) -> bool:
        return self.verdict == "match"

    def as_dict(self) -> dict[str, Any]:
        keys = ("query", "box", "verdict", "label", "matched", "confidence", "candidates")
        facts = {key: getattr(self, key) for key in (*keys, "threshold")}
        extras = {"found": self.found, "queries": self.queries, "flaw": self.flaw}
        extras |= {key: x.as_dict() for key in ("first", "runner_up") if (x := getattr(self, key))}
        facts |= {key: x for key, x in extras.items() if x is not None}
        return facts | {"matches": [match.as_dict() for match in self.matches]}

    def __str__(self) -> str:
        name = " + ".join(self.queries) if self.queries else _with_box(self.query, self.box)
        lines = [printable(f"{name}: {answer_text(self)}")]
        for match in self.matches:
            points = f"{match.matched_points} points" if match.matched_points else ""
            fields = (f"{match.score:.4f}", match.label, _with_box(match.path, match.box), points)
            lines.append("  " + "  ".join(printable(text) for text in fields if text))
        return "\n".join(lines)


def _edges(box: list[int] | None) -> str:
    return ",".join(map(str, box or ()))


def _with_box(path: str, box: list[int] | None) -> str:
    return f"{path} [{_edges(box)}]" if box else path


def answer_text(result: SearchResult) -> str:
    confidence = f"confidence {result.confidence:.2f}"
    if result.matched:
        return f"{result.label} ({confidence})" if result.label else "a match without a label"
    if result.verdict == "no_match":
        return NO_MATCH
    if result.matches and not (result.flaw or result.confidence or result.threshold):
        return "the nearest images"  # words get no verdict
    if result.flaw:
        return f"unsure; the picture is {result.flaw}"
    if not result.candidates:
        return "unsure"
    others = "".join(f", or {label}" for label in result.candidates[1:3])
    return f"unsure; perhaps {result.candidates[0]} ({confidence}){others}"


def write_csv(path: Path, results: Sequence[SearchResult]) -> None:
    """A row for each match. The byte-order mark makes Excel read it as UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_CSV_COLUMNS)
    for result in results:
        answer = (result.label or "") if result.matched else NO_MATCH
        start = [guarded(result.query), guarded(answer), int(result.matched)]
        end = [round(result.confidence, 4), _edges(result.box), result.verdict]
        if not result.matches:
            writer.writerow([*start, "", "", "", "", "", "", *end])
        for rank, match in enumerate(result.matches, 1):
            found = [guarded(match.path), guarded(match.label or ""), round(match.score, 6)]
            writer.writerow([*start, rank, *found, match.id, _edges(match.box), *end])
    with replacing(path) as file:
        file.write(text.getvalue().encode("utf-8-sig", "surrogateescape"))
