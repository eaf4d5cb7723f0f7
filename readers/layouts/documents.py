"""JSON and XML files, and the numbers in them."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.readers.layouts import text
from metric_learning.readers.layouts.reading import Reading

MAX_JSON_BYTES = 2 << 30
MAX_COORDINATE = 2**29  # pixels, so that sums of them fit in 32 bits
_PEEK = 1 << 16  # bytes at each end of a file
Record = dict[str, Any]


def ends(file: str | Path) -> bytes:
    """A file's start and end, by which to tell its kind. Without NULs, UTF-16 shows it too."""
    if not os.path.isfile(file) or not os.access(file, os.R_OK):
        return b""
    with open(file, "rb") as content:
        found = content.read(_PEEK)
        content.seek(max(len(found), os.path.getsize(file) - _PEEK))
        return (found + content.read(_PEEK)).replace(b"\0", b"")


def parse_json(content: str, file: Path, line: int = 1) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        place = f"{file}, line {line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{place}: not JSON ({error.msg}). Export it again.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{file} has nesting or a number far past any real file's.") from None


def read_json(file: Path, reading: Reading) -> Any:
    return parse_json(text.whole(file, reading, MAX_JSON_BYTES), file)


def records(holder: Any, key: str, place: str | Path) -> Iterator[tuple[str, Record]]:
    """The objects in the list under `key`, each after its place."""
    if not isinstance(holder, dict) or not isinstance(holder.get(key), list):
        raise InputError(f"{place} has no list `{key}`, which its format needs. Export it again.")
    for position, record in enumerate(holder[key]):
        inner = f"{place}, {key}[{position}]"
        if not isinstance(record, dict):
            raise InputError(f"{inner} is not an object. Fix or remove it.")
        yield inner, record


def as_text(value: object) -> str:
    """A file that has been through pandas has 7.0 for 7."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def texts(record: object) -> dict[str, str]:
    """An object's plain values."""
    values = record.items() if isinstance(record, dict) else ()
    return {key: as_text(x) for key, x in values if isinstance(x, str | int | float) and x != ""}


def number(value: Any) -> float | None:
    """None for what is no coordinate. Some tools write their numbers as text."""
    try:
        found = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return found if abs(found) < MAX_COORDINATE and not isinstance(value, bool) else None


def numbers(values: object, place: str, name: str, form: str, count: int = 0) -> list[float]:
    """A list of coordinates: `count` of them, or else x, y, x, y and so on."""
    found = [number(value) for value in values] if isinstance(values, list) else []
    if not found or None in found or (len(found) != count if count else len(found) % 2):
        shown = values[0] if count == 1 and isinstance(values, list) else values
        raise InputError(f"{place}: {name} is {quoted(str(shown))}. Give {form}.")
    return found  # type: ignore[return-value]


def read_xml(file: Path, reading: Reading, limit: int) -> tuple[Element, dict[Element, int]]:
    """The tree, and each element's line."""
    parser, builder, lines = expat.ParserCreate(), TreeBuilder(), {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        lines[builder.start(tag.rpartition(":")[2], attributes)] = parser.CurrentLineNumber

    def refuse_entity(*_: object) -> None:
        raise ValueError("it declares an entity, and entities are not read")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: builder.end(tag.rpartition(":")[2])
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse_entity
    reading.use(file)
    with text.within_limit(file, limit):
        content = text.whole(file, reading, limit) if reading.encoding else file.read_bytes()
    try:
        parser.Parse(content.lstrip(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        cause = expat.ErrorString(error.code) if isinstance(error, expat.ExpatError) else error
        raise InputError(
            f"{file}, line {parser.CurrentLineNumber}: not plain XML ({cause}). Fix it, or "
            "name its --encoding if that is not UTF-8."
        ) from None
    return builder.close(), lines
