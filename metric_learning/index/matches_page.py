"""A search's results as pictures."""

import logging
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from metric_learning.index.results import Match, SearchResult, reaches, verdict
from metric_learning.readers.decode import Box, decode
from metric_learning.readers.images import Images
from metric_learning.report.html import Card, thumbnail, write_page
from metric_learning.report.pictured import small_picture

MOST_PICTURES = 3000

logger = logging.getLogger(__name__)


def write_matches_page(
    path: Path, index: Path, queries: Sequence[Images], results: Sequence[SearchResult]
) -> None:
    threshold = results[0].threshold
    shown = results[: max(1, MOST_PICTURES // (1 + len(results[0].matches)))]
    note = "" if threshold is None else f"A tick means a score of {threshold:.4f} or more. "
    if len(shown) < len(results):
        note += f"The first {len(shown)} of {len(results)} queries are shown."
        logger.warning("%s shows only the first %d queries; --csv has all.", path, len(shown))

    @cache
    def picture(file: str, box: Box | None) -> str | None:
        return thumbnail(partial(decode, file, box, lambda *sides: 320 / max(sides)))

    def card(match: Match) -> Card:
        box = (match.box[0], match.box[1], match.box[2], match.box[3]) if match.box else None
        passes = None if threshold is None else reaches(match, threshold)
        return Card(picture(match.path, box), match.label or "", match.path, match.score, passes)

    openers = (partial(small_picture, part, row) for part in queries for row in range(len(part)))
    rows = [
        (Card(thumbnail(opener), verdict(result), result.query), list(map(card, result.matches)))
        for opener, result in zip(openers, shown, strict=False)
    ]
    write_page(path, "matches.html", index=index, note=note, rows=rows)
