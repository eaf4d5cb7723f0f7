"""The tables in PostgreSQL, where pgvector holds and searches the vectors."""

import logging
import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from metric_learning.errors import InputError, RunError
from metric_learning.store.base import NoIndex, Store
from metric_learning.store.location import without_password
from metric_learning.store.pgvector import SCHEMA, PostgresTables
from metric_learning.store.records import Damaged, State
from metric_learning.store.tables import Tables

# pgvector stores 16,000 dimensions. Its HNSW takes 2,000 in single precision, and 4,000 in half.
_MOST_DIMENSIONS, _MOST_INDEXED_DIMENSIONS = 16_000, 4_000
_CONNECTIONS = 8
_WRITERS_LOCK = 0x6D6C5F696E646578  # any number that no other program takes
# A server that has gone silent is given up after about half a minute.
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}

logger = logging.getLogger(__name__)


class PostgresStore(Store):
    def __init__(self, url: str) -> None:
        self.name = without_password(url)
        self._parameters: dict[str, Any] = _DEFAULTS | _parsed(url)
        self._url = url
        self._idle: dict[int, list[psycopg.Connection]] = defaultdict(list)  # by process
        self._slots, self._one_writer = threading.Semaphore(_CONNECTIONS), threading.Lock()
        self._scratch: list[TemporaryDirectory] = []
        weakref.finalize(self, _close, self._idle)

    def __reduce__(self) -> tuple:
        return PostgresStore, (self._url,)

    @contextmanager
    def _reading(self) -> Iterator[Tables]:
        with self._transaction("ISOLATION LEVEL REPEATABLE READ READ ONLY") as connection:
            if not _has_schema(connection):
                raise NoIndex(self.name)
            yield PostgresTables(connection)

    @contextmanager
    def _writing(self) -> Iterator[Tables]:
        with self._one_writer, self._transaction("ISOLATION LEVEL READ COMMITTED") as connection:
            connection.execute(f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})")
            if not _has_schema(connection):
                self._create(connection)
            yield PostgresTables(connection)

    def _create(self, connection: psycopg.Connection) -> None:
        try:
            connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
            for statement in SCHEMA:
                connection.execute(statement)
        except (
            psycopg.ProgrammingError,
            psycopg.NotSupportedError,
            psycopg.errors.UndefinedFile,
        ) as error:
            raise InputError(
                f"an index cannot be made in {self.name}: {error.diag.message_primary}.\n"
                "It needs pgvector 0.7 or later, `CREATE EXTENSION vector` run by an "
                "administrator, and the right to create tables."
            ) from None
        if connection.execute("SHOW data_checksums").fetchone() == ("off",):
            logger.warning(
                "%s has data_checksums off, so damage to its vectors may go unnoticed. "
                "pg_checksums turns them on.",
                self.name,
            )

    def check_writable(self) -> None:
        with self._transaction("READ WRITE") as connection:
            is_new = not _has_schema(connection)
        if is_new:
            with self._writing():
                pass

    def check_width(self, width: int, approximate: bool) -> None:
        if width > (most := _MOST_INDEXED_DIMENSIONS if approximate else _MOST_DIMENSIONS):
            raise InputError(
                f"pgvector takes at most {most:,} dimensions"
                f"{' for --approximate' if approximate else ''}, and the model gives {width:,}. "
                "Train with a smaller --embedding_size, or keep the index in a folder."
            )

    def _model_folder(self, state: State) -> Path:
        self._scratch.append(TemporaryDirectory())
        folder = Path(self._scratch[-1].name)
        with self._reading() as tables:
            assert isinstance(tables, PostgresTables)
            tables.write_model(folder)
        return folder

    def close(self) -> None:
        _close(self._idle)

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[psycopg.Connection]:
        try:
            with self._slots:
                connection = self._begun(mode)
                try:
                    yield connection
                    connection.execute("COMMIT")
                except BaseException:
                    connection.close()  # which rolls back
                    raise
                self._idle[os.getpid()].append(connection)
        except (psycopg.errors.DataCorrupted, psycopg.errors.UndefinedTable) as error:
            raise Damaged(error.diag.message_primary) from None
        except psycopg.Error as error:
            cause = " ".join(str(error).split())
            raise RunError(f"the database {self.name} failed: {cause}") from None

    def _begun(self, mode: str) -> psycopg.Connection:
        """Connections that a restart of the server has broken are dropped here."""
        while True:
            try:
                connection = self._idle[os.getpid()].pop()
            except IndexError:
                break
            with suppress(psycopg.OperationalError):
                connection.execute(f"BEGIN {mode}")
                return connection
            connection.close()
        # Nothing is prepared: a filter's best plan depends on its values.
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._parameters)
        connection.execute(f"BEGIN {mode}")
        return connection


def _parsed(url: str) -> dict:
    """libpq's own complaints quote the part that is wrong, which may be of the password."""
    head, _, query = url.partition("://")[2].partition("?")
    has_stray_at = head.count("@") > 1 or "@" in head.partition("/")[2]
    has_stray_at |= "@" in query and "@" not in head and "=" not in query.partition("@")[0]
    with suppress(psycopg.ProgrammingError, UnicodeError):
        if not has_stray_at:
            return conninfo_to_dict(url)
    raise InputError(
        "the database's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any of @ / ? & % in the password percent-encoded, or set PGPASSWORD."
    )


def _has_schema(connection: psycopg.Connection) -> bool:
    return connection.execute("SELECT to_regclass('gallery_settings')").fetchone() != (None,)


def _close(idle: dict[int, list[psycopg.Connection]]) -> None:
    for connection in idle.pop(os.getpid(), []):
        connection.close()
