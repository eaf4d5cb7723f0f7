"""What the tables need of a database. Both take parameters written as $1, $2 and so on."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")


class Sql(ABC):
    """One transaction's connection."""

    is_changed = False

    @abstractmethod
    def query(self, sql: str, *parameters: Any) -> list[tuple]: ...

    @abstractmethod
    def stream(self, sql: str, *parameters: Any) -> Iterator[tuple]:
        """For results that may not fit in memory."""

    @abstractmethod
    def among(self, sql: str, values: Iterable, *parameters: Any) -> list[tuple]:
        """The rows of a query that ends in a column, which must hold one of these values."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def _run_many(self, sql: str, rows: list[tuple]) -> None: ...

    def value(self, sql: str, *parameters: Any) -> Any:
        """The first column of the first row, or None."""
        found = self.query(sql, *parameters)
        return found[0][0] if found else None

    def integers(self, sql: str, *parameters: Any) -> np.ndarray:
        """The `id` column of a query with many rows."""
        return np.fromiter((id for (id,) in self.query(sql, *parameters)), np.int64)

    def run(self, sql: str, *parameters: Any) -> None:
        self.run_each(sql, [parameters])

    def run_each(self, sql: str, rows: Iterable[tuple]) -> None:
        for batch in batches(rows, 1000):
            self.is_changed = True
            self._run_many(sql, batch)


def marks(count: int, first: int = 1) -> str:
    return ", ".join(f"${number}" for number in range(first, first + count))


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
