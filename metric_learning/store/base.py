"""What the index asks of a store."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from metric_learning.errors import InputError, NotFound, RunError
from metric_learning.store.copying import copy_tables
from metric_learning.store.erasing import keep_only_the_gallery
from metric_learning.store.records import Damaged, LaterFormat, State
from metric_learning.store.sqlite import Database
from metric_learning.store.tables import Tables

if TYPE_CHECKING:
    from metric_learning.store.upgrade.converting import Converter

logger = logging.getLogger(__name__)


class NoIndex(NotFound):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is not an index.", "`index add --data PHOTOS` makes one.")


class Store(ABC):
    """Any thread may call it. Locking and recovery are the database's."""

    _AFTER_DAMAGE = "Restore it from a backup, or add the images to a new index."

    def __init__(self, name: str, home: str) -> None:
        """`name` is the location, without a password."""
        self.name, self._home = name, home

    @abstractmethod
    def _reading(self, searching: bool) -> AbstractContextManager[Tables | None]:
        """None where there is no database."""

    @abstractmethod
    def _writing(self) -> AbstractContextManager[Tables]:
        """Makes the tables where there are none."""

    @abstractmethod
    def erase_remains(self, thoroughly: bool) -> None:
        """Gets rid of the bytes of what was dropped. If it cannot, RunError says why.

        Done thoroughly, it rewrites the database.
        """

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
            with self._writing() as tables:
                self._refuse_an_export(tables)
                if earlier := None if tables.is_current else self._earlier(tables):
                    with earlier.reading() as converted:
                        tables.create()
                        copy_tables(converted, tables)
                else:
                    yield tables
                tables.finish()
            if earlier or tables.has_erased:
                self._tidy(thoroughly=bool(earlier))
        if earlier:
            with self.writing() as tables:
                yield tables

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

    def copy_to(self, target: "Store", ship: Callable[[Tables], object] | None = None) -> None:
        """As it is at one moment, whatever is written meanwhile.

        With `ship`, the copy is read-only and keeps only what a search needs. `ship` gives it its
        models.
        """
        taken = InputError(f"{target.name} holds an index already. Give a new folder or database.")
        with self.reading() as old:
            if target.state():
                raise taken
            target.check_width(old.state.width, old.state.approximate)
            with target.writing() as new, self._explained():
                if new.exists:
                    raise taken
                copy_tables(old, new, with_models=ship is None)
                if ship:
                    ship(new)
                    keep_only_the_gallery(new)
        if ship:
            target.fit_search_structure()
            with target.writing() as new:
                new.set_state(read_only=True)
            target.erase_remains(thoroughly=True)

    @contextmanager
    def _snapshot(self, searching: bool) -> Iterator[Tables]:
        with self._explained(), self._reading(searching) as tables:
            if tables and tables.is_current:
                yield tables
            elif earlier := self._earlier(tables):
                with earlier.reading(searching) as converted:
                    yield converted
            else:
                raise NoIndex(self.name)

    def _earlier(self, tables: Tables | None) -> Database | None:
        """For tables that hold no index of today's format: a copy of any earlier one, converted."""
        return self._converter.converted(tables)

    @cached_property
    def _converter(self) -> "Converter":
        from metric_learning.store.upgrade.converting import Converter

        return Converter(self._home)

    def _refuse_an_export(self, tables: Tables | None) -> None:
        if tables and tables.state.read_only:
            raise InputError(
                f"{self.name} is an exported gallery, which is read-only. Change the index that "
                "it came from, and export that again."
            )

    def _tidy(self, thoroughly: bool) -> None:
        try:
            self.erase_remains(thoroughly)
        except RunError as error:
            logger.warning(
                "What has expired is not erased yet, because %s. `index purge` erases it.", error
            )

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
