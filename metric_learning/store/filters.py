"""Filters on the images' attributes: how they are written, and how the database answers them.

Each attribute of an image is one indexed key of bytes, in which numbers and dates sort by their
value. Every condition is then a few ranges of that index, and needs no scan of the images.
"""

import logging
import math
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.store.records import hashed
from metric_learning.store.sql import Sql, marks

MOST_CONDITIONS = 200
"""Each takes two of a statement's parameters, of which SQLite allows 999."""

_CONDITION = re.compile(r"(.+?)(!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_DATE = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(\.\d+)?(Z|[-+]\d\d:\d\d)?)?")
_KINDS = {b"n": "a number", b"d": "an ISO date"}
_TEXT = b"t"
_HASH_BYTES = 12
_AFTER = b"\xff" * 32  # a key with this appended sorts after all that begin with it

logger = logging.getLogger(__name__)


class Condition(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]
    """Any of them, for = and !=. The other operators have one."""

    @property
    def is_range(self) -> bool:
        return self.operator not in ("=", "!=")

    def bounds(self) -> tuple[bytes, bytes]:
        """The keys between which those of a range lie."""
        kind, begins, ends = _extent(self.values[0])
        lowest = _hash(self.key) + kind
        before, after, highest = lowest + begins, lowest + ends + _AFTER, lowest + _AFTER
        if "<" in self.operator:
            return lowest, after if "=" in self.operator else before
        return before if "=" in self.operator else after, highest

    def __str__(self) -> str:
        return f"{self.key}{self.operator}{' or '.join(self.values)}"


@dataclass(frozen=True)
class Filter:
    """All its conditions must hold. With none it is false, and lets every image pass."""

    conditions: tuple[Condition, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.conditions)

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))

    def sql(self, first: int, id_column: str) -> tuple[str, list[bytes]]:
        """A condition on a qualified column, and its parameters, numbered from `first`."""
        clauses, parameters = ["1 = 1"], list[bytes]()
        for operator, keys in self._lookups():
            query = _select(operator, len(keys), first + len(parameters))
            parameters += keys
            if operator == "range":
                clauses.append(f"{id_column} IN ({query})")
            else:
                negation = "NOT " if operator == "!=" else ""
                clauses.append(f"{negation}EXISTS ({query} AND id = {id_column})")
        return " AND ".join(clauses), parameters

    def mask(self, sql: Sql, last_id: int) -> np.ndarray:
        """By id, whether it passes. Ids that are not in the gallery may pass an exclusion."""
        passes = np.ones(last_id + 1, bool)
        for operator, keys in self._lookups():
            has = np.zeros_like(passes)
            has[sql.integers(_select(operator, len(keys), 1), *keys)] = True
            passes &= ~has if operator == "!=" else has
        return passes

    def _lookups(self) -> Iterator[tuple[str, list[bytes]]]:
        """Ranges of one attribute are joined, so that only the keys within all of them are read."""
        ranges: dict[bytes, list[bytes]] = {}
        for each in self.conditions:
            if each.is_range:
                low, high = each.bounds()
                known = ranges.setdefault(low[: _HASH_BYTES + 1], [low, high])
                known[:] = max(low, known[0]), min(high, known[1])
            else:
                yield each.operator, [attribute_key(each.key, value) for value in each.values]
        yield from (("range", bounds) for bounds in ranges.values())

    def check(self, sql: Sql) -> None:
        """Refuses what would find nothing only because it asks the wrong question."""

        def any_starts(start: bytes) -> bool:
            query = f"{_select('range', 2, 1)} ORDER BY pair LIMIT 1"
            return bool(sql.query(query, start, start + _AFTER))

        for condition in self.conditions:
            start, name = _hash(condition.key), quoted(condition.key)
            if not any_starts(start):
                raise InputError(
                    f"where: no image of the index has the attribute {name}. Check its spelling.",
                    "`index add --set` and a table's columns give attributes.",
                )
            if not condition.is_range:
                continue
            kind = _extent(condition.values[0])[0]
            if not any_starts(start + kind):
                raise InputError(
                    f"where: no image's {name} is {_KINDS[kind]}, so {quoted(str(condition))} "
                    "cannot compare it. Store values such as 49.90 or 2025-12-31."
                )
            if any_starts(start + _TEXT):
                logger.warning("Images whose %s is not %s do not pass.", name, _KINDS[kind])


NO_FILTER = Filter()
Conditions = Filter | str | Sequence[str] | Mapping[str, Any] | None


def parse_filter(given: Conditions) -> Filter:
    """From texts such as "price<=50", or from keys and the values that each may have."""
    if isinstance(given, Filter):
        return given
    conditions, alternatives = [], dict[tuple[str, str], list[str]]()
    for count, (key, operator, value) in enumerate(_each_condition(given)):
        if count == MOST_CONDITIONS:
            raise InputError(f"where: give at most {MOST_CONDITIONS} conditions.")
        if operator in ("=", "!="):
            alternatives.setdefault((key, operator), []).append(value)
        elif _extent(value)[0] in _KINDS:
            conditions.append(Condition(key, operator, (value,)))
        else:
            raise InputError(
                f"where: {quoted(key + operator + value)} compares with neither a number nor an "
                "ISO date. Write it as price<=49.90 or day>=2025-12-31."
            )
    conditions += [Condition(*start, tuple(values)) for start, values in alternatives.items()]
    return Filter(tuple(conditions))


def attribute_key(key: str, value: str) -> bytes:
    kind, place, _ = _extent(value)
    return _hash(key) + kind + place + _hash(value)


def _each_condition(given: Conditions) -> Iterator[tuple[str, str, str]]:
    if isinstance(given, Mapping):
        for key, wanted in given.items():
            values = wanted if isinstance(wanted, list | tuple | set) and wanted else [wanted]
            if not (isinstance(key, str) and all(isinstance(x, str | Number) for x in values)):
                raise InputError(f"where: give {quoted(str(key))} text or numbers as its values.")
            yield from ((key, "=", str(value)) for value in values)
        return
    for text in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        found = _CONDITION.fullmatch(text) if isinstance(text, str) else None
        if not found or (found[2] == "=" and re.match(r"=|[<>]\s*[-+.\d]+$", found[3])):
            raise InputError(
                f"where: {quoted(str(text))} is no condition. Write KEY=VALUE, or use one of "
                "!=, <, <=, > and >= in place of =."
            )
        key, operator, value = found.groups()
        is_spaced = key != key.rstrip()  # as in "price <= 50"
        yield key.rstrip(), operator, value.lstrip() if is_spaced else value


def _extent(value: str) -> tuple[bytes, bytes, bytes]:
    """A value's kind, and where it begins and ends. A date without a time is its whole day."""
    if _NUMBER.fullmatch(value := value.strip()) and math.isfinite(number := float(value)):
        return b"n", _sortable(number), _sortable(number)
    if found := _DATE.fullmatch(value):
        day, time, fraction, zone = found.groups("")
        with suppress(ValueError, OverflowError):  # such as a thirteenth month
            moment = datetime.fromisoformat(f"{day}T{time or '00:00'}{zone.strip('Z')}")
            moment = moment.replace(tzinfo=moment.tzinfo or timezone.utc)
            first = moment.timestamp() + float(fraction or 0)
            last = first if time else np.nextafter(first + timedelta(1).total_seconds(), -np.inf)
            return b"d", _sortable(first), _sortable(last)
    return _TEXT, b"", b""


def _sortable(number: float) -> bytes:
    """Bytes that sort as the numbers do: the sign bit flipped, or all bits of a negative one."""
    (bits,) = struct.unpack(">Q", struct.pack(">d", number + 0.0))  # the sum has no negative zero
    return struct.pack(">Q", bits ^ (2**64 - 1 if number < 0 else 2**63))


def _hash(text: str) -> bytes:
    return hashed(text)[:_HASH_BYTES]


def _select(operator: str, keys: int, first: int) -> str:
    among = (
        f"BETWEEN ${first} AND ${first + 1}"
        if operator == "range"
        else f"IN ({marks(keys, first)})"
    )
    return f"SELECT id FROM gallery_attributes WHERE pair {among}"
