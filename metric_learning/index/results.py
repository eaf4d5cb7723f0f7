"""What a search answers, as objects, text, CSV and a page of pictures."""

import csv
import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from metric_learning.atomic import replacing
from metric_learning.readers.wording import printable

NO_MATCH = "no match"
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Match:
    path: str
    label: str | None
    score: float
    """Cosine similarity."""
    box: list[int] | None = None


@dataclass(frozen=True)
class SearchResult:
    query: str
    matches: list[Match]
    """The nearest gallery images, best first, whether or not they reach the threshold."""
    threshold: float | None
    """None when there was nothing to calibrate on; the best match then always counts."""

    @property
    def matched(self) -> bool:
        return bool(self.matches) and reaches(self.matches[0], self.threshold)

    @property
    def label(self) -> str | None:
        """The most likely label; None for no match, or when the match has no label."""
        return self.matches[0].label if self.matched else None

    def as_dict(self) -> dict[str, Any]:
        matches = [asdict(match) for match in self.matches]
        answer = {"label": self.label, "matched": self.matched, "threshold": self.threshold}
        return {"query": self.query, **answer, "matches": matches}

    def __str__(self) -> str:
        lines = [f"{printable(self.query)}: {printable(verdict(self))}"]
        if not self.matched:
            lines[0] += f" (the threshold is {self.threshold:.4f})"
        for match in self.matches:
            fields = (f"{match.score:.4f}", match.label, match.path)
            lines.append("  " + "  ".join(printable(text) for text in fields if text))
        return "\n".join(lines)


def reaches(match: Match, threshold: float | None) -> bool:
    return threshold is None or match.score >= threshold


def verdict(result: SearchResult) -> str:
    return (result.label or "a match without a label") if result.matched else NO_MATCH


def write_csv(path: Path, results: Sequence[SearchResult]) -> None:
    """A row for each match. The byte-order mark makes Excel read it as UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["query", "answer", "matched", "rank", "path", "label", "score"])
    for result in results:
        answer = (result.label or "") if result.matched else NO_MATCH
        start = [_inert(result.query), _inert(answer), int(result.matched)]
        for rank, match in enumerate(result.matches, 1):
            found = [_inert(match.path), _inert(match.label or ""), round(match.score, 6)]
            writer.writerow([*start, rank, *found])
    with replacing(path) as file:
        file.write(text.getvalue().encode("utf-8-sig", "replace"))


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
