"""Transactions in SQLite. Each has its own connection, so none is shared or crosses a fork."""

import logging
import sqlite3
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from metric_learning.errors import RunError
from metric_learning.store.blocks import BlockTable
from metric_learning.store.filters import NO_FILTER, Filter
from metric_learning.store.folder_files import FolderFiles, remove, share
from metric_learning.store.in_memory import VectorsInMemory
from metric_learning.store.location import DATABASE_FILE
from metric_learning.store.records import Damaged
from metric_learning.store.sql import Sql, batches, marks
from metric_learning.store.tables import Tables
from metric_learning.store.vector_search import Nearest

_LOCK_FILE = "writer.lock"
DATABASE_FILES = [_LOCK_FILE, *(DATABASE_FILE + end for end in ("", "-wal", "-shm", "-journal"))]
_PAGE_BYTES = 4096  # a disk's sector, so that losing one loses a page's header, and is noticed
_PATIENCE_SECONDS = 60  # for readers that keep a write from ending
_QUIET_WAIT_SECONDS = 2  # for another writer, before the user is told
_PARAMETERS = 200  # in one list; SQLite allows a statement 999
_NUMBERS = [str(number) for number in range(1, 1000)]

logger = logging.getLogger(__name__)


class SqliteSql(Sql):
    """To SQLite, $1 is a parameter with the name "1"."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def query(self, sql: str, *parameters: Any) -> list[tuple]:
        return list(self.stream(sql, *parameters))

    def stream(self, sql: str, *parameters: Any) -> Iterator[tuple]:
        return self._connection.execute(sql, dict(zip(_NUMBERS, parameters, strict=False)))

    def among(self, sql: str, values: Iterable, *parameters: Any) -> list[tuple]:
        found = []
        for some in batches(dict.fromkeys(values), _PARAMETERS):
            listed = marks(len(some), len(parameters) + 1)
            found += self.query(f"{sql} IN ({listed})", *parameters, *some)
        return found

    def integers(self, sql: str, *parameters: Any) -> np.ndarray:
        text = self.value(f"SELECT group_concat(id) FROM ({sql})", *parameters)
        return np.fromstring(text or "", np.int64, sep=",")

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = $1", name))

    def _run_many(self, sql: str, rows: list[tuple]) -> None:
        self._connection.executemany(sql, (dict(zip(_NUMBERS, x, strict=False)) for x in rows))


class SqliteTables(Tables):
    _OWN_SCHEMA = (
        "CREATE TABLE gallery_vectors (block INTEGER PRIMARY KEY, revision INTEGER, content BLOB)",
        "CREATE INDEX gallery_vectors_revision ON gallery_vectors (revision)",
    )
    files: FolderFiles
    in_memory: VectorsInMemory | None = None

    @property
    def blocks(self) -> BlockTable:
        return BlockTable(self.sql, self.state)

    def read_vectors(self) -> VectorsInMemory:
        return VectorsInMemory.read(self.blocks, self.state, self.centroids)

    def nearest(self, queries: np.ndarray, k: int, where: Filter = NO_FILTER) -> Nearest:
        return (self.in_memory or self.read_vectors()).nearest(queries, k, self.passing(where))

    def vectors(self, ids: Sequence[int]) -> np.ndarray:
        if self.in_memory:
            return self.in_memory.vectors_at(np.asarray(ids, np.int64))
        return self.blocks.vectors(ids)

    def write_vectors(self, vectors: Mapping[int, np.ndarray], dropped: Sequence[int]) -> None:
        if vectors or dropped:
            self.blocks.write(vectors, dropped, self.centroids)

    @cached_property
    def centroids(self) -> np.ndarray | None:
        if not self.state.indexed_images:
            return None
        if (content := self.setting("centroids")) is None:
            raise Damaged("its centroids are missing")
        return np.frombuffer(content, "<f4").reshape(-1, self.state.width)

    def set_centroids(self, centroids: np.ndarray, trained_on: int) -> None:
        self.centroids = centroids
        self.set_setting("centroids", centroids.astype("<f4").tobytes())
        self.set_state(indexed_images=trained_on, epoch=uuid.uuid4().hex)
        self.blocks.sort_into_cells(centroids)

    def drop_search_structure(self) -> None:
        if self.state.indexed_images:
            self.centroids = None
            self.set_setting("centroids", None)
            self.set_state(indexed_images=0, probes=0)

    def seal(self) -> str:
        """No way of copying keeps a file's change time, and a model's files never change."""
        files = self.files.folder(self.state.model_name).glob("*")
        return str(max((file.stat().st_ctime_ns for file in files), default=0))

    def finish(self) -> None:
        if self.sql.is_changed and self.state.model_name:
            self.set_state(seal=self.seal())
        super().finish()

    def verify(self) -> None:
        """A copy taken during a write has sound pages that do not belong together."""
        if self.sql.value("PRAGMA integrity_check(1)") != "ok":
            raise Damaged("its database's pages do not fit together")
        with_vectors = [id for _, block in self.blocks.changed() for id in block.ids.tolist()]
        state, labels = self.state, self.images.labels_by_id()
        last_change = self.sql.value("SELECT max(id) FROM gallery_changes") or state.last_change
        if not (
            self.images.checksum() == state.rows_checksum
            and sorted(with_vectors) == sorted(labels)
            and sum(self.labels.sizes().values()) == len(labels) == state.images
            and last_change == state.last_change
        ):
            raise Damaged("its tables are from different moments")
        for name in self.originals.names().values():
            if not self.files.path(name).is_file():
                raise Damaged(f"{name} is missing")


class Database:
    """The SQLite file in a folder. `home` is the folder that the images' paths go by."""

    def __init__(self, folder: Path, home: str) -> None:
        self.folder, self.file, self._home = folder, folder / DATABASE_FILE, home
        self._in_turn = threading.Lock()
        self._in_memory: VectorsInMemory | None = None

    @contextmanager
    def reading(self, searching: bool = False) -> Iterator[SqliteTables]:
        with ExitStack() as stack:
            # Searches begin in turn, so that none is older than the vectors in memory.
            with self._in_turn if searching else nullcontext():
                tables = self._tables(stack.enter_context(self._snapshot()))
                if searching and tables.is_current:
                    old, self._in_memory = self._in_memory, None
                    new = old.advanced(tables.blocks, tables.state) if old else None
                    del old
                    self._in_memory = tables.in_memory = new or tables.read_vectors()
            yield tables

    @contextmanager
    def writing(self) -> Iterator[SqliteTables]:
        with self.alone() as connection:
            connection.execute("BEGIN IMMEDIATE")
            self._share()
            tables = self._tables(connection)
            try:
                yield tables
                tables.files.sync()
            except BaseException:
                if connection.in_transaction:  # so no other writer can have made them since
                    with suppress(OSError):
                        remove(tables.files.written)
                raise
            connection.execute("COMMIT")
            # So that the main file alone is the whole index whenever nobody is writing.
            with suppress(sqlite3.OperationalError):
                connection.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def alone(self) -> Iterator[sqlite3.Connection]:
        """A connection beside which no other writes or runs a checkpoint.

        SQLite's own lock ends with the commit. Before 3.51.3, a checkpoint that then meets another
        connection's commit can corrupt the file: https://sqlite.org/wal.html#walresetbug
        """
        lock = FileLock(self.folder / _LOCK_FILE, mode=0o666)  # the folder's rights guard it
        try:
            held = lock.acquire(_QUIET_WAIT_SECONDS, poll_interval=0.005)
        except Timeout:
            logger.warning("Another process is changing %s; waiting for it.", self.folder)
            held = lock.acquire()
        with held, closing(self._connect("mode=rwc")) as connection:
            self._share()
            connection.executescript(
                f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA journal_mode = WAL;"
                " PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
            )
            yield connection

    @contextmanager
    def without_earlier_states(self, compacted: bool) -> Iterator[SqliteTables]:
        """Waits until nobody reads one, and empties the log, which holds their pages."""
        with self.alone() as connection:
            if compacted:
                connection.execute("VACUUM")
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise RunError("another process is still reading it, as a copy does")
            yield self._tables(connection)

    def forget_vectors(self) -> None:
        self._in_memory = None

    def _tables(self, connection: sqlite3.Connection) -> SqliteTables:
        tables = SqliteTables(SqliteSql(connection), FolderFiles(self.folder), self._home)
        tables.read_state()
        return tables

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self.file.absolute().as_uri()}?{mode}"
        return sqlite3.connect(uri, timeout=_PATIENCE_SECONDS, isolation_level=None, uri=True)

    def _share(self) -> None:
        share(self.folder, [self.folder, *(self.folder / name for name in DATABASE_FILES)])

    @contextmanager
    def _snapshot(self) -> Iterator[sqlite3.Connection]:
        with closing(self._connect("mode=rw")) as connection:
            try:
                connection.executescript("BEGIN; SELECT 1 FROM sqlite_master LIMIT 1")
            except sqlite3.OperationalError:
                version, log = self._version(), Path(f"{self.file}-wal")
                if log.exists() and log.stat().st_size:
                    raise
            else:
                self._share()
                yield connection
                return
        # The log needs a shared file, which a read-only folder or a full disk refuses. While the
        # log is empty the main file is the whole database, and can be read without it. But no lock
        # holds writers off, so the reading counts only if the file did not change.
        try:
            with closing(self._connect("immutable=1")) as connection:
                yield connection
        finally:
            if self._version() != version:
                self.forget_vectors()
                raise RunError(
                    f"{self.folder} changed while it was read. Try again. With the right to write "
                    "to that folder, reading never collides with a writer."
                )

    def _version(self) -> tuple[int, ...]:
        status = self.file.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
