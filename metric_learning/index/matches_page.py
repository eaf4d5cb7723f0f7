"""A search's results as pictures."""

import logging
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import chain, repeat
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from metric_learning.errors import InputError
from metric_learning.index.index import Index
from metric_learning.index.results import Match, SearchResult, answer_text
from metric_learning.readers.images import Images
from metric_learning.report.html import THUMBNAIL_SIDE, Card, small_picture, thumbnail, write_page

MOST_PICTURES = 3000  # more make a page that a browser is slow to open
_POINTS_SIDE = 320  # pixels
_MOST_LINES = 40  # more would hide the pictures

logger = logging.getLogger(__name__)


def write_matches_page(
    path: Path, index: Index, queries: Iterable[Images], results: Sequence[SearchResult]
) -> None:
    """No ticks or crosses, which in a report mean right and wrong: a search knows neither.

    `queries` has the one image of each result, and is empty for a search in words.
    """
    shown = results[
        : max(1, MOST_PICTURES // (1 + max((len(x.matches) for x in results), default=0)))
    ]
    if len(shown) < len(results):
        logger.warning("%s shows only the first %d queries; --csv has all.", path, len(shown))

    @cache
    def picture(id: int) -> str | None:
        return thumbnail(partial(index.picture, id, THUMBNAIL_SIDE))

    def card(match: Match) -> Card:
        return Card(picture(match.id), match.label or "", match.path, match.score)

    rows = [
        (
            result,
            answer_text(result),
            Card(
                thumbnail(partial(small_picture, query, 0)) if query else None,
                "query",
                result.query,
            ),
            query and _points_picture(index, query, result),
        )
        for query, result in zip(chain(queries, repeat(None)), shown, strict=False)
    ]
    write_page(path, "matches.html", index=str(index), rows=rows, card_of=card, total=len(results))


def _points_picture(index: Index, query: Images, result: SearchResult) -> str | None:
    """The query beside its best match, with lines between their matched points."""
    if not (result.matches and result.matches[0].matched_points):
        return None
    id = result.matches[0].id
    try:
        points = index.matched_points(query, id)
        both = query.open(0), index.picture(id, _POINTS_SIDE)
    except InputError:  # removed or changed since the search
        return None
    left, right = (ImageOps.contain(each, (_POINTS_SIDE,) * 2) for each in both)
    sheet = Image.new("RGB", (left.width + right.width, max(left.height, right.height)), "white")
    sheet.paste(left)
    sheet.paste(right, (left.width, 0))
    pairs, draw = [*zip(points["query"], points["match"], strict=True)], ImageDraw.Draw(sheet)
    for (x, y), (u, v) in pairs[:: 1 + len(pairs) // _MOST_LINES]:
        ends = [(x * left.width, y * left.height), (left.width + u * right.width, v * right.height)]
        draw.line(ends, "lime")
    return thumbnail(lambda: sheet, 2 * _POINTS_SIDE)
