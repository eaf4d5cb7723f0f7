"""One transaction in PostgreSQL, with pgvector's search."""

import struct
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psycopg

from metric_learning.store.files import FolderWriter, KeptFiles, checksums, write_parts
from metric_learning.store.filters import NO_FILTER, Filter
from metric_learning.store.records import Damaged
from metric_learning.store.sql import Sql, batches
from metric_learning.store.tables import Tables
from metric_learning.store.vector_search import Nearest

_CANDIDATES = 200  # that a search of the HNSW graph keeps
_MOST_CANDIDATES = 1000  # pgvector's limit
_PART_BYTES = 8 << 20

# The planner's statistics would keep copies of users' text where no purge reaches.
_WITHOUT_STATISTICS = """
    SELECT format('ALTER %s %I ALTER %s SET STATISTICS 0',
        CASE relkind WHEN 'r' THEN 'TABLE' ELSE 'INDEX' END, relname,
        CASE relkind WHEN 'r' THEN quote_ident(attname) ELSE attnum::text END)
    FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
    WHERE pg_table_is_visible(attrelid) AND relname LIKE 'gallery\\_%'
        AND (relkind = 'r' AND attname = ANY($1) OR relkind = 'i' AND attname = 'substr')"""
_USERS_TEXT = [
    *("name", "identity", "path", "sighting"),
    *("record", "content", "summary", "reply", "embedding"),
]


class PostgresSql(Sql):
    def __init__(self, connection: psycopg.Connection) -> None:
        self.connection = connection

    def query(self, sql: str, *parameters: Any) -> list[tuple]:
        cursor = psycopg.RawCursor(self.connection).execute(sql, parameters, binary=True)
        return cursor.fetchall() if cursor.description else []

    def stream(self, sql: str, *parameters: Any) -> Iterator[tuple]:
        name = f"rows_{uuid.uuid4().hex}"  # it ends with the transaction
        self.query(f"DECLARE {name} CURSOR FOR {sql}", *parameters)
        while rows := self.query(f"FETCH 500 FROM {name}"):
            yield from rows
        self.query(f"CLOSE {name}")

    def among(self, sql: str, values: Iterable, *parameters: Any) -> list[tuple]:
        found = []
        for some in batches(dict.fromkeys(values), 10_000):
            found += self.query(f"{sql} = ANY(${len(parameters) + 1})", *parameters, some)
        return found

    def has_table(self, name: str) -> bool:
        return self.value("SELECT to_regclass($1) IS NOT NULL", name)

    def _run_many(self, sql: str, rows: list[tuple]) -> None:
        psycopg.RawCursor(self.connection).executemany(sql, rows)


class PostgresFiles(KeptFiles):
    def __init__(self, sql: Sql, new_folder: Callable[[], Path]) -> None:
        """`new_folder` gives temporary folders that outlast the transaction."""
        self._sql, self._new_folder = sql, new_folder

    def put(self, name: str, content: bytes, member: str = "") -> None:
        for start in range(0, len(content) + 1, _PART_BYTES):
            part = content[start : start + _PART_BYTES]
            sql = "INSERT INTO gallery_files VALUES ($1, $2, $3, $4)"
            self._sql.run(sql, name, member, start, part)

    def get(self, name: str) -> bytes | None:
        sql = "SELECT content FROM gallery_files WHERE name = $1 ORDER BY part"
        parts = self._sql.query(sql, name)
        return b"".join(part for (part,) in parts) if parts else None

    def put_folder(self, name: str, write: FolderWriter) -> dict[str, str]:
        with TemporaryDirectory() as scratch:
            write(folder := Path(scratch, "model"))
            for file in folder.iterdir():
                self.put(name, file.read_bytes(), file.name)
            return checksums(folder)

    def folder(self, name: str) -> Path:
        sql = "SELECT member, content FROM gallery_files WHERE name = $1 ORDER BY member, part"
        write_parts(self._sql.query(sql, name), folder := self._new_folder())
        return folder

    def drop(self, names: Iterable[str]) -> None:
        self._sql.run_each("DELETE FROM gallery_files WHERE name = $1", zip(names))


class PostgresTables(Tables):
    _OWN_SCHEMA = (
        "CREATE TABLE gallery_vectors (id BIGINT PRIMARY KEY, embedding vector NOT NULL)",
        "CREATE TABLE gallery_files"
        " (name TEXT, member TEXT, part BIGINT, content BYTEA, PRIMARY KEY (name, member, part))",
        # Weights and photos do not compress.
        "ALTER TABLE gallery_files ALTER content SET STORAGE EXTERNAL",
    )
    sql: PostgresSql

    def create(self) -> None:
        super().create()
        for (statement,) in self.sql.query(_WITHOUT_STATISTICS, _USERS_TEXT):
            self.sql.query(statement)

    def vectors(self, ids: Sequence[int]) -> np.ndarray:
        sql = "SELECT id, vector_send(embedding) FROM gallery_vectors WHERE id"
        found = dict(self.sql.among(sql, ids))
        if len(found) < len(set(ids)):
            raise Damaged("vectors are missing")
        # A vector's binary form is a 4-byte header, and then big-endian floats.
        words = np.frombuffer(b"".join(found[id] for id in ids), ">f4")
        return words.reshape(len(ids), 1 + self.state.width)[:, 1:].astype(np.float32)

    def write_vectors(self, vectors: Mapping[int, np.ndarray], dropped: Sequence[int]) -> None:
        if not (vectors or dropped):
            return
        self.sql.run("DELETE FROM gallery_vectors WHERE id = ANY($1)", [*vectors, *dropped])
        header = struct.pack(">HH", self.state.width, 0)
        with self.sql.connection.cursor().copy("COPY gallery_vectors FROM STDIN BINARY") as copy:
            copy.set_types(["int8", "bytea"])
            for id, vector in vectors.items():
                copy.write_row((id, header + vector.astype(">f4").tobytes()))

    def nearest(self, queries: np.ndarray, k: int, where: Filter = NO_FILTER) -> Nearest:
        found = [self._nearest(query, min(k, self.state.images), where) for query in queries]
        pairs = np.array(found, np.float64).reshape(len(found), len(found[0]) if found else 0, 2)
        return Nearest(pairs[..., 0].astype(np.int64), pairs[..., 1].astype(np.float32))

    def _nearest(self, query: np.ndarray, k: int, where: Filter) -> list[tuple]:
        """HNSW filters after it has chosen, so a search with a filter goes without it."""
        text = f"[{','.join(map(str, query))}]"
        select = "SELECT id, -(embedding <#> $1::vector) FROM gallery_vectors"
        if self.state.indexed_images and not where and k <= _MOST_CANDIDATES:
            self.sql.query(f"SET LOCAL hnsw.ef_search = {max(k, _CANDIDATES):d}")
            order = f"{self._halved} <#> $2::halfvec({self.state.width:d})"
            found = self.sql.query(f"{select} ORDER BY {order} LIMIT $3", text, text, k)
            if len(found) == k:  # removed rows take candidates' places until they are vacuumed
                return sorted(found, key=lambda pair: (-pair[1], pair[0]))
        condition, keys = where.sql(3, "gallery_vectors.id")
        sql = f"{select} WHERE {condition} ORDER BY 2 DESC, 1 LIMIT $2"
        return self.sql.query(sql, text, k, *keys)

    @property
    def _halved(self) -> str:
        return f"(embedding::halfvec({self.state.width:d}))"

    def build_graph(self) -> None:
        """The build is many times faster while the graph fits in its memory."""
        kilobytes = min(64 + (self.state.images * (2 * self.state.width + 1024) >> 20), 1024) << 10
        self.sql.query(
            "SELECT set_config(name, greatest(setting::bigint, $1)::text, true)"
            " FROM pg_settings WHERE name = 'maintenance_work_mem'",
            kilobytes,
        )
        # Parallel workers would need as much in /dev/shm, which containers keep small.
        self.sql.query("SET LOCAL max_parallel_maintenance_workers = 0")
        self.sql.query(
            "CREATE INDEX gallery_graph ON gallery_vectors"
            f" USING hnsw ({self._halved} halfvec_ip_ops)"
        )
        self.sql.query("ANALYZE gallery_vectors")
        self.set_state(indexed_images=self.state.images)

    def drop_search_structure(self) -> None:
        if self.state.indexed_images:
            self.sql.query("DROP INDEX IF EXISTS gallery_graph")
            self.set_state(indexed_images=0)
