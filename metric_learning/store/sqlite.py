"""The tables in SQLite. Vectors lie in blocks, which are read as fast as a plain file."""

import logging
import os
import sqlite3
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metric_learning.atomic import sync_folder
from metric_learning.store.base import checksums
from metric_learning.store.records import Damaged, sealed, unsealed
from metric_learning.store.tables import SCHEMA, Tables

BLOCK = 64
_SCHEMA = (
    *SCHEMA,
    "CREATE TABLE gallery_vectors (block INTEGER PRIMARY KEY, revision INTEGER, content BLOB)",
    "CREATE INDEX gallery_vectors_revision ON gallery_vectors (revision)",
)
_PAGE_BYTES = 4096  # a disk's sector, so that losing one loses a page's header, and is noticed
_PATIENCE_SECONDS, _QUIET_WAIT_MS = 60, 2000

logger = logging.getLogger(__name__)


class VectorBlock(NamedTuple):
    """The gallery's images with the same `id // BLOCK`."""

    ids: np.ndarray
    cells: np.ndarray
    """The nearest centroid of each, where search is approximate."""
    vectors: np.ndarray


class SqliteTables(Tables):
    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        super().__init__(os.path.realpath(folder))
        self._connection, self._folder = connection, folder

    def query(self, sql: str, parameters: Sequence = ()) -> Iterable[tuple]:
        return self._connection.execute(sql, parameters)

    def _run_many(self, sql: str, rows: list[tuple]) -> None:
        self._connection.executemany(sql, rows)

    @property
    def has_schema(self) -> bool:
        return bool(list(self.query("SELECT 1 FROM sqlite_master LIMIT 1")))

    def create(self) -> None:
        for statement in _SCHEMA:
            self.query(statement)

    def blocks(self, after_revision: int = 0) -> Iterator[tuple[int, VectorBlock]]:
        condition = f"WHERE revision > {after_revision:d}" if after_revision else ""
        return map(
            self._block, self.query(f"SELECT block, content FROM gallery_vectors {condition}")
        )

    def _blocks_at(self, numbers: Iterable[int]) -> Iterator[tuple[int, VectorBlock]]:
        sql = "SELECT block, content FROM gallery_vectors WHERE block IN"
        return map(self._block, self.among(sql, numbers))

    def _block(self, row: tuple) -> tuple[int, VectorBlock]:
        words = np.frombuffer(unsealed(row[1]), "<i4")
        count = len(words) // (2 + self.state.width)
        vectors = words[2 * count :].view("<f4").reshape(count, self.state.width)
        return row[0], VectorBlock(words[:count], words[count : 2 * count], vectors)

    def _write_block(self, number: int, ids: Sequence[int], vectors: np.ndarray) -> None:
        cells = np.zeros(len(ids))
        if self.centroids is not None:
            cells = (vectors @ self.centroids.T).argmax(axis=1)
        content = np.array([ids, cells], "<i4").tobytes() + vectors.astype("<f4").tobytes()
        row = number, self.state.revision + 1, sealed(content)
        self.change("INSERT OR REPLACE INTO gallery_vectors VALUES (?, ?, ?)", [row])

    def vectors(self, ids: Sequence[int]) -> np.ndarray:
        places = defaultdict(list)
        for place, id in enumerate(ids):
            places[id].append(place)
        vectors = np.empty((len(ids), self.state.width), np.float32)
        for _, block in self._blocks_at(id // BLOCK for id in ids):
            for id, vector in zip(block.ids.tolist(), block.vectors, strict=True):
                if id in places:
                    vectors[places.pop(id)] = vector
        if places:
            raise Damaged("vectors are missing")
        return vectors

    def write_vectors(self, vectors: Mapping[int, np.ndarray], dropped: Sequence[int]) -> None:
        touched = defaultdict(list)
        for id in (*vectors, *dropped):
            touched[id // BLOCK].append(id)
        for number, ids in sorted(touched.items()):
            held: dict[int, np.ndarray] = {}
            for _, old in self._blocks_at([number]):
                held.update(zip(old.ids.tolist(), old.vectors, strict=True))
            for id in ids:
                held.pop(id, None)
            held.update((id, vectors[id]) for id in ids if id in vectors)
            matrix = np.array([held[id] for id in sorted(held)], np.float32)
            self._write_block(number, sorted(held), matrix.reshape(len(held), self.state.width))

    @cached_property
    def centroids(self) -> np.ndarray | None:
        if not self.state.indexed_images:
            return None
        if (content := self.setting("centroids")) is None:
            raise Damaged("its centroids are missing")
        return np.frombuffer(content, "<f4").reshape(-1, self.state.width)

    def set_centroids(self, centroids: np.ndarray, trained_on: int, probes: int) -> None:
        """Sorts every vector into the cell of its nearest centroid."""
        self.centroids = centroids
        self.set_setting("centroids", centroids.astype("<f4").tobytes())
        self.set_state(indexed_images=trained_on, probes=probes, epoch=uuid.uuid4().hex)
        for (number,) in list(self.query("SELECT block FROM gallery_vectors")):
            ((_, block),) = self._blocks_at([number])
            self._write_block(number, block.ids.tolist(), block.vectors)

    def drop_search_structure(self) -> None:
        if self.state.indexed_images:
            self.centroids = None
            self.set_setting("centroids", None)
            self.set_state(indexed_images=0, probes=0)

    def _keep_model(self, name: str, write: Callable[[Path], object]) -> dict[str, str]:
        folder = self._folder / name
        folder.mkdir()
        write(folder / "model")
        sync_folder(folder, with_files=True)
        sync_folder(self._folder)
        return checksums(folder / "model")


def _connect(file: Path, mode: str) -> sqlite3.Connection:
    uri = f"{file.absolute().as_uri()}?{mode}"
    return sqlite3.connect(uri, timeout=_PATIENCE_SECONDS, isolation_level=None, uri=True)


@contextmanager
def reading(file: Path, folder: Path) -> Iterator[SqliteTables]:
    """Each transaction has its own connection, so none is shared by threads or crosses a fork."""
    connection = _connect(file, "mode=rw")
    try:
        try:
            connection.executescript("BEGIN; SELECT 1 FROM sqlite_master LIMIT 1")
        except sqlite3.OperationalError:
            # The write-ahead log needs a shared file, which a read-only folder or a full disk
            # refuses. While the log is empty, the database's own file is the whole of it.
            log = Path(f"{file}-wal")
            if log.exists() and log.stat().st_size:
                raise
            connection.close()
            connection = _connect(file, "immutable=1")
        yield SqliteTables(connection, folder)
    finally:
        connection.close()


@contextmanager
def writing(file: Path, folder: Path) -> Iterator[SqliteTables]:
    with closing(_connect(file, "mode=rwc")) as connection:
        connection.execute(f"PRAGMA busy_timeout = {_QUIET_WAIT_MS}")
        waited = False
        while not _began(connection):
            if not waited:
                logger.warning("Another process is changing %s; waiting for it.", folder)
            waited = True
        yield SqliteTables(connection, folder)
        connection.execute("COMMIT")


def _began(connection: sqlite3.Connection) -> bool:
    try:
        connection.executescript(
            f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA journal_mode = WAL;"
            " PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
        )
    except sqlite3.OperationalError as error:
        if "locked" not in str(error):
            raise
        return False
    return True
