"""Prints each query's nearest gallery images, and its verdict: a label, unsure or no match."""

import atexit
import gc
import json
from pathlib import Path

from metric_learning.config.data import DataOptions
from metric_learning.config.search import MatchOptions
from metric_learning.config.serving import IndexLocation, JsonOption, ServingOptions, given_among
from metric_learning.errors import InputError

POSITIONAL = "image"


class ResultFiles(JsonOption):
    """Output"""

    csv: Path | None = None
    """Also write the results as CSV, a row for each match."""
    html: Path | None = None
    """Also write a page that shows the matches as pictures."""


class Arguments(IndexLocation, MatchOptions, ResultFiles, DataOptions, ServingOptions):
    image: tuple[str, ...] = ()
    """A query: an image, or a folder or a list of them."""
    where: tuple[str, ...] = ()
    """Search only images with KEY=VALUE, or !=, <, <=, > or >= in its place. All must hold, but
    KEY=VALUE repeated with one key means any of the values."""
    box: tuple[str, ...] = ()
    """LEFT,TOP,RIGHT,BOTTOM in pixels: answer for this part of each photo. It may be repeated."""


def run(arguments: Arguments) -> None:
    sources = [*arguments.image, *([str(arguments.data)] if arguments.data else [])]
    if bool(sources) == (arguments.like is not None or arguments.text is not None):
        raise InputError(
            "search for what? Name images, folders or lists, or give --like or --text."
        )
    boxes = list(map(_box, arguments.box))
    if boxes and arguments.find:
        raise InputError("--box and --find each say where the things are. Give one.")
    # Looking for garbage among Paddle's modules, as they load and at exit, is a fifth of the time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from metric_learning.cli.indexes import open_index
    from metric_learning.index.arguments import cut_to
    from metric_learning.index.finding import count_by_label, pictures_of
    from metric_learning.index.results import write_csv
    from metric_learning.inference.inputs import as_parts, readable
    from metric_learning.store.filters import parse_filter
    from metric_learning.writable import check_writable

    where = parse_filter(arguments.where)
    if arguments.csv:
        check_writable(arguments.csv, "--csv", (".csv",))
        if arguments.csv.resolve() in (Path(source).resolve() for source in sources):
            raise InputError("--csv would replace the list of queries. Give another file.")
    if arguments.html:
        check_writable(arguments.html, "--html", (".html", ".htm"))
    index = open_index(arguments.index, arguments)
    queries = readable(as_parts(sources, **arguments.reading()), arguments.skip_unreadable)
    options = given_among(arguments, MatchOptions)
    results = index.search(queries, where=where, box=boxes or None, **options)
    if arguments.csv:
        write_csv(arguments.csv, results)
    if arguments.html:
        from metric_learning.index.matches_page import write_matches_page  # imports Jinja

        if arguments.like is not None:
            pictures = as_parts(index.picture(arguments.like))
        else:
            pictures = pictures_of(cut_to(queries, boxes or None), results) if queries else []
        write_matches_page(arguments.html, index, pictures, results)
    if arguments.json:
        print(json.dumps([result.as_dict() for result in results]))
    else:
        lines = [*map(str, results), *(count_by_label(queries, results) if arguments.find else ())]
        print("\n".join(lines))


def _box(text: str) -> list[int]:
    try:
        edges = [round(float(edge)) for edge in text.split(",")]
    except (ValueError, OverflowError):
        edges = []
    if len(edges) not in (4, 5):
        raise InputError(f"--box {text!r}: write LEFT,TOP,RIGHT,BOTTOM, such as 10,20,200,300.")
    return edges
