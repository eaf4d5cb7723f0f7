"""What the tables need of a database: statements, vectors and the index's state."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from metric_learning.store.records import State

_PARAMETERS = 500


class Transaction(ABC):
    def __init__(self, home: str) -> None:
        self.home, self.is_changed = home, False
        self.state = State()

    @abstractmethod
    def query(self, sql: str, parameters: Sequence = ()) -> Iterable[tuple]: ...

    @abstractmethod
    def _run_many(self, sql: str, rows: list[tuple]) -> None: ...

    @abstractmethod
    def vectors(self, ids: Sequence[int]) -> np.ndarray: ...

    @abstractmethod
    def write_vectors(self, vectors: Mapping[int, np.ndarray], dropped: Sequence[int]) -> None: ...

    def change(self, sql: str, rows: Iterable[tuple]) -> None:
        if rows := list(rows):
            self.is_changed = True
            self._run_many(sql, rows)

    def among(self, sql: str, values: Iterable) -> Iterator[tuple]:
        """The rows of a query that ends in IN."""
        wanted = list(dict.fromkeys(values))
        for start in range(0, len(wanted), _PARAMETERS):
            some = wanted[start : start + _PARAMETERS]
            yield from self.query(f"{sql} ({','.join('?' * len(some))})", some)

    def set_state(self, **facts: Any) -> None:
        if (state := replace(self.state, **facts)) != self.state:
            self.state, self.is_changed = state, True
