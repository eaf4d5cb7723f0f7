"""What the index asks of a store."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from metric_learning.errors import InputError, RunError
from metric_learning.store.copying import copy_tables
from metric_learning.store.migrations import ConvertedCopy, EarlierIndex
from metric_learning.store.records import Damaged, LaterFormat, State
from metric_learning.store.tables import Tables

logger = logging.getLogger(__name__)


class NoIndex(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is not an index. `index add --checkpoint C` makes one.")


class Store(ABC):
    """Any thread may call it. Locking and recovery are the database's."""

    _AFTER_DAMAGE = "Restore it from a backup, or add the images to a new index."

    def __init__(self, name: str, home: str) -> None:
        """`name` is the location, without a password."""
        self.name, self._home = name, home
        self._converting = threading.Lock()
        self._converted: list[ConvertedCopy] = []  # a model may still be open in an earlier one

    @abstractmethod
    def _reading(self, searching: bool) -> AbstractContextManager[Tables | None]:
        """None where there is no database."""

    @abstractmethod
    def _writing(self) -> AbstractContextManager[Tables]:
        """Makes the tables where there are none."""

    @abstractmethod
    def _earlier(self, tables: Tables | None) -> EarlierIndex | None:
        """Where these tables hold no index of today's format."""

    @abstractmethod
    def erase_remains(self, thoroughly: bool) -> None:
        """Gets rid of the bytes of what was dropped. Done thoroughly, it rewrites the database."""

    @abstractmethod
    def fit_search_structure(self) -> None:
        """Builds or tunes what approximate search needs, where the index wants that."""

    @abstractmethod
    def check_writable(self) -> None:
        """Refuses what a write would, before the long work that leads to it."""

    @abstractmethod
    def close(self) -> None: ...

    def check_width(self, width: int, approximate: bool) -> None:  # noqa: B027
        """Refuses vectors that are too long for the database."""

    def reading(self) -> AbstractContextManager[Tables]:
        """One state of the index, whatever is written meanwhile. It waits for no writer."""
        return self._snapshot(searching=False)

    def searching(self) -> AbstractContextManager[Tables]:
        """As `reading`, and ready for `nearest` and for many vectors."""
        return self._snapshot(searching=True)

    @contextmanager
    def writing(self) -> Iterator[Tables]:
        """One writer at a time. When the block ends all its changes are durable, or none is."""
        with self._explained():
            while True:
                with self._writing() as tables:
                    if earlier := None if tables.is_current else self._earlier(tables):
                        with self._copy_of(earlier).reading() as converted:
                            tables.create()
                            copy_tables(converted, tables)
                    else:
                        yield tables
                    tables.finish()
                if earlier or tables.has_erased:
                    self._tidy(thoroughly=bool(earlier))
                if not earlier:
                    return

    def state(self) -> State | None:
        try:
            with self.reading() as tables:
                return tables.state
        except NoIndex:
            return None

    def bundle_folder(self, name: str) -> Path:
        """A model's files, checked. They stay while the store is open."""
        with self.reading() as tables:
            return tables.bundles.folder(name)

    def copy_to(self, target: "Store") -> None:
        """As it is at one moment, whatever is written meanwhile."""
        taken = InputError(f"{target.name} holds an index already. Give a new folder or database.")
        with self.reading() as old:
            if target.state():
                raise taken
            target.check_width(old.state.width, old.state.approximate)
            with target.writing() as new, self._explained():
                if new.exists:
                    raise taken
                copy_tables(old, new)

    @contextmanager
    def _snapshot(self, searching: bool) -> Iterator[Tables]:
        with self._explained(), self._reading(searching) as tables:
            if tables and tables.is_current:
                yield tables
            elif earlier := self._earlier(tables):
                with self._copy_of(earlier).reading(searching) as converted:
                    yield converted
            else:
                raise NoIndex(self.name)

    def _copy_of(self, earlier: EarlierIndex) -> ConvertedCopy:
        with self._converting:
            if not self._converted or self._converted[-1].revision != earlier.revision:
                self._converted[1:] = [ConvertedCopy(earlier, self._home)]
            return self._converted[-1]

    def _tidy(self, thoroughly: bool) -> None:
        try:
            self.erase_remains(thoroughly)
        except RunError as error:
            logger.warning("What has expired is not erased yet; `index purge` will. %s", error)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            raise InputError(
                f"the index {self.name} is damaged ({error}). {self._AFTER_DAMAGE}"
            ) from None
        except LaterFormat as error:
            raise InputError(
                f"the index {self.name} has format {error}, from a later release. "
                "Upgrade paddle-metric-learning to use it."
            ) from None
