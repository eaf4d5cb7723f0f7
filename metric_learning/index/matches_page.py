"""A search's results as pictures."""

import logging
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from metric_learning.index.index import Index
from metric_learning.index.results import Match, SearchResult, answer_text
from metric_learning.readers.images import Images
from metric_learning.report.html import THUMBNAIL_SIDE, Card, thumbnail, write_page
from metric_learning.report.pictured import small_picture

MOST_PICTURES = 3000

logger = logging.getLogger(__name__)


def write_matches_page(
    path: Path, index: Index, queries: Sequence[Images], results: Sequence[SearchResult]
) -> None:
    """No ticks or crosses, which in a report mean right and wrong: a search knows neither."""
    shown = results[: max(1, MOST_PICTURES // (1 + len(results[0].matches)))]
    if len(shown) < len(results):
        logger.warning("%s shows only the first %d queries; --csv has all.", path, len(shown))

    @cache
    def picture(id: int) -> str | None:
        try:
            return thumbnail(partial(index.picture, id, THUMBNAIL_SIDE))
        except KeyError:  # removed since the search
            return None

    def card(match: Match) -> Card:
        return Card(picture(match.id), match.label or "", match.path, match.score)

    openers = (partial(small_picture, part, row) for part in queries for row in range(len(part)))
    rows = [
        (result, answer_text(result), Card(thumbnail(opener), "query", result.query))
        for opener, result in zip(openers, shown, strict=False)
    ]
    write_page(path, "matches.html", index=str(index), rows=rows, card_of=card, total=len(results))
