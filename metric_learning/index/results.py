"""What an index answers, as objects, text and CSV."""

import csv
import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from metric_learning.atomic import replacing
from metric_learning.index.deciding.decision import UNSURE
from metric_learning.readers.cells import guarded
from metric_learning.readers.wording import printable
from metric_learning.store.records import Row

NO_MATCH = "no match"
_CSV_COLUMNS = (
    *("query", "answer", "matched", "rank", "path", "label", "score"),
    *("id", "box", "confidence", "query_box"),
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


@dataclass(frozen=True)
class SearchResult:
    query: str
    matches: list[Match]
    """The nearest gallery images, best first, whether or not they reach the threshold."""
    threshold: float | None
    """The cosine that the nearest image needed. None when there was nothing to calibrate on."""
    matched: bool
    label: str | None
    """The most likely label; None for no match, or when the match has no label."""
    confidence: float
    """The chance that the first candidate is right."""
    candidates: list[str]
    """The likeliest labels, best first, whether or not there is a match."""
    box: list[int] | None = None
    """The part of the query that was asked about."""

    def as_dict(self) -> dict[str, Any]:
        keys = ("query", "box", "label", "matched", "confidence", "candidates", "threshold")
        matches = [asdict(match) for match in self.matches]
        return {**{key: getattr(self, key) for key in keys}, "matches": matches}

    def __str__(self) -> str:
        lines = [printable(f"{_with_box(self.query, self.box)}: {answer_text(self)}")]
        for match in self.matches:
            fields = (f"{match.score:.4f}", match.label, _with_box(match.path, match.box))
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
    if result.candidates and result.confidence >= UNSURE:
        return f"{NO_MATCH}; perhaps {result.candidates[0]} ({confidence})"
    return NO_MATCH


def write_csv(path: Path, results: Sequence[SearchResult]) -> None:
    """A row for each match. The byte-order mark makes Excel read it as UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_CSV_COLUMNS)
    for result in results:
        answer = (result.label or "") if result.matched else NO_MATCH
        start = [guarded(result.query), guarded(answer), int(result.matched)]
        end = [round(result.confidence, 4), _edges(result.box)]
        if not result.matches:
            writer.writerow([*start, "", "", "", "", "", "", *end])
        for rank, match in enumerate(result.matches, 1):
            found = [guarded(match.path), guarded(match.label or ""), round(match.score, 6)]
            writer.writerow([*start, rank, *found, match.id, _edges(match.box), *end])
    with replacing(path) as file:
        file.write(text.getvalue().encode("utf-8-sig", "surrogateescape"))
