"""The tables in PostgreSQL, where pgvector holds and searches the vectors."""

import logging
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from metric_learning.errors import InputError, RunError
from metric_learning.store.base import Store
from metric_learning.store.location import without_password
from metric_learning.store.pgvector import PostgresFiles, PostgresSql, PostgresTables
from metric_learning.store.records import Damaged
from metric_learning.store.schema import OWN_TABLES, TABLES
from metric_learning.store.tables import Tables

_MOST_DIMENSIONS = 16_000  # that pgvector stores
_MOST_INDEXED_DIMENSIONS = 4_000  # that its HNSW takes in half precision
_CONNECTIONS = 8  # of one process; a server allows 100 in all by default
_PATIENCE_SECONDS = 10  # for older transactions to end, before a purge gives up
_WRITERS_LOCK = 0x6D6C5F696E646578  # any number that no other program takes
# A server that has gone silent is given up after about half a minute.
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}
_EVERY_TABLE = [*TABLES, *OWN_TABLES]
# Whatever may still see rows that were deleted before the transaction $1 keeps them on the disk.
_OLDER_READERS = """
    SELECT count(*) FROM (
        SELECT backend_xmin AS id FROM pg_stat_activity WHERE pid <> pg_backend_pid()
            AND (datname = current_database() OR datname IS NULL)
            AND backend_type IS DISTINCT FROM 'autovacuum worker'
        UNION ALL SELECT xmin FROM pg_replication_slots
        UNION ALL SELECT xid(pg_snapshot_xmin(pg_current_snapshot()))
    ) AS held WHERE age(id) >= age($1::text::xid)"""
_FILES = "SELECT relname, relfilenode FROM pg_class WHERE pg_table_is_visible(oid) AND relname"

logger = logging.getLogger(__name__)


class PostgresStore(Store):
    def __init__(self, url: str) -> None:
        super().__init__(without_password(url), home="")
        # Nothing is prepared: a filter's best plan depends on its values.
        self._parameters: dict[str, Any] = _DEFAULTS | _parsed(url)
        self._parameters |= {"autocommit": True, "prepare_threshold": None}
        self._url = url
        self._pools: dict[int, ConnectionPool] = {}  # by process
        self._opening, self._one_writer = threading.Lock(), threading.Lock()
        self._scratch: list[TemporaryDirectory] = []
        weakref.finalize(self, _close, self._pools)

    def __reduce__(self) -> tuple:
        return PostgresStore, (self._url,)

    @contextmanager
    def _reading(self, searching: bool) -> Iterator[Tables]:
        with self._transaction("ISOLATION LEVEL REPEATABLE READ READ ONLY") as connection:
            yield self._tables(connection)

    @contextmanager
    def _writing(self) -> Iterator[PostgresTables]:
        with self._one_writer, self._transaction("ISOLATION LEVEL READ COMMITTED") as connection:
            connection.execute(f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})")
            tables = self._tables(connection)
            if not (tables.exists or tables.sql.has_table("gallery_changes")):
                self._create(tables)
            yield tables

    def _tables(self, connection: psycopg.Connection) -> PostgresTables:
        sql = PostgresSql(connection)
        tables = PostgresTables(sql, PostgresFiles(sql, self._new_folder), self._home)
        tables.read_state()
        return tables

    def _new_folder(self) -> Path:
        self._scratch.append(scratch := TemporaryDirectory())
        return Path(scratch.name)

    def _create(self, tables: Tables) -> None:
        try:
            tables.sql.query("CREATE EXTENSION IF NOT EXISTS vector")
            tables.create()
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
        if tables.sql.value("SHOW data_checksums") == "off":
            logger.warning(
                "%s has data_checksums off, so damage to its vectors may go unnoticed. "
                "pg_checksums turns them on.",
                self.name,
            )

    def check_writable(self) -> None:
        with self._explained():
            with self._transaction("READ WRITE") as connection:
                self._refuse_an_export(tables := self._tables(connection))
                is_new = not tables.exists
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

    def erase_remains(self, thoroughly: bool) -> None:
        """A plain VACUUM only marks the space as free, but holds nobody up."""
        with self._explained(), self._translated(), psycopg.connect(**self._parameters) as own:
            sql, names = PostgresSql(own), ", ".join(_EVERY_TABLE)
            if not thoroughly:
                sql.query(f"VACUUM {names}")
                return
            _wait_for_older_readers(sql)
            before = sql.among(_FILES, _EVERY_TABLE)
            sql.query(f"SET lock_timeout = '{_PATIENCE_SECONDS}s'")
            sql.query(f"VACUUM FULL {names}")  # which skips another role's tables with a warning
            if set(before).intersection(sql.among(_FILES, _EVERY_TABLE)):
                raise RunError("only the role that owns the tables may rewrite them")

    def fit_search_structure(self) -> None:
        with self._explained(), self._writing() as tables:
            if not tables.lacks_search_structure:
                return
            try:
                with tables.sql.connection.transaction():  # a savepoint
                    tables.build_graph()
            except psycopg.Error as error:
                if tables.sql.connection.broken:
                    raise
                tables.set_state(search_failure=error.diag.message_primary or str(error))
                logger.warning(
                    "Search stays exact, because the HNSW index could not be built: %s. It needs "
                    "pgvector 0.7 or later, and no short statement_timeout. `index add "
                    "--approximate` tries again.",
                    tables.state.search_failure,
                )
            tables.finish()

    def close(self) -> None:
        _close(self._pools)

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[psycopg.Connection]:
        with self._translated():
            try:
                pool, connection = self._begun(mode)
            except psycopg.OperationalError:  # as after a restart of the server
                pool, connection = self._begun(mode)
            try:
                yield connection
                connection.execute("COMMIT")
            finally:
                with suppress(psycopg.Error):
                    connection.rollback()
                pool.putconn(connection)

    def _begun(self, mode: str) -> tuple[ConnectionPool, psycopg.Connection]:
        """Where one connection is broken all are, so the pool is given up."""
        pool, connection = self._pool(), None
        try:
            connection = pool.getconn()
            connection.execute(f"BEGIN {mode}")
        except psycopg.OperationalError:
            pool.close()
            if connection:
                pool.putconn(connection)
            raise
        return pool, connection

    def _pool(self) -> ConnectionPool:
        with self._opening:
            if (pool := self._pools.get(os.getpid())) and not pool.closed:
                return pool
        # A pool keeps trying in silence. This fails at once, and says why.
        psycopg.connect(**self._parameters).close()
        with self._opening:
            if not (pool := self._pools.get(os.getpid())) or pool.closed:
                pool = self._pools[os.getpid()] = ConnectionPool(
                    kwargs=self._parameters,
                    min_size=1,
                    max_size=_CONNECTIONS,
                    num_workers=1,
                    open=True,
                )
            return pool

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.errors.DataCorrupted, psycopg.errors.UndefinedTable) as error:
            raise Damaged(error.diag.message_primary) from None
        except psycopg.Error as error:
            cause = " ".join(str(error).split())
            raise RunError(f"the database {self.name} failed: {cause}") from None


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


def _wait_for_older_readers(sql: PostgresSql) -> None:
    moment = sql.value("SELECT xid(pg_current_xact_id())::text")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while sql.value(_OLDER_READERS, moment):
        if time.monotonic() > deadline:
            raise RunError("an older transaction or a replica may still read them")
        time.sleep(0.05)


def _close(pools: dict[int, ConnectionPool]) -> None:
    if pool := pools.pop(os.getpid(), None):
        pool.close()
