"""What the index asks of a store."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import xxhash

from metric_learning.errors import InputError
from metric_learning.store.records import Damaged, State
from metric_learning.store.tables import LaterFormat, Tables


class NoIndex(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is not an index. `index add --checkpoint C` makes one.")


class Store(ABC):
    """Any thread may call it. Locking and recovery are the database's."""

    name: str
    """The location, without a password."""

    @abstractmethod
    def _reading(self) -> AbstractContextManager[Tables]: ...

    @abstractmethod
    def _writing(self) -> AbstractContextManager[Tables]:
        """Makes the tables where there are none."""

    @abstractmethod
    def _model_folder(self, state: State) -> Path: ...

    @abstractmethod
    def check_writable(self) -> None:
        """Refuses what a write would, before the long work that leads to it."""

    @abstractmethod
    def close(self) -> None: ...

    def check_width(self, width: int, approximate: bool) -> None:  # noqa: B027
        """Refuses vectors that are too long for the database."""

    @contextmanager
    def reading(self) -> Iterator[Tables]:
        """One state of the index, whatever is written meanwhile. It waits for no writer."""
        with self.explained(), self._reading() as tables:
            tables.read_state()
            if not tables.exists:
                raise NoIndex(self.name)
            yield tables

    @contextmanager
    def writing(self) -> Iterator[Tables]:
        """One writer at a time. When the block ends all its changes are durable, or none is."""
        with self.explained(), self._writing() as tables:
            tables.read_state()
            yield tables
            tables.finish()

    def state(self) -> State | None:
        try:
            with self.reading() as tables:
                return tables.state
        except NoIndex:
            return None

    def model_folder(self, state: State) -> Path:
        """The bundled model's files, checked."""
        with self.explained():
            folder = self._model_folder(state)
            found = checksums(folder)
            if any(found.get(name) != value for name, value in state.model_checksums.items()):
                raise Damaged("its model's files are not as they were written")
            return folder

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            raise InputError(
                f"the index {self.name} is damaged ({error}). "
                "Restore it from a copy, or add the images to a new one."
            ) from None
        except LaterFormat as error:
            raise InputError(
                f"the index {self.name} has format {error}, from a later release. "
                "Upgrade paddle-metric-learning to use it."
            ) from None


def checksums(folder: Path) -> dict[str, str]:
    files = (file for file in folder.glob("*") if file.is_file())
    return {file.name: xxhash.xxh3_64_hexdigest(file.read_bytes()) for file in files}
