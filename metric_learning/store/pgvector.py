"""One transaction in PostgreSQL, with pgvector's search."""

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psycopg

from metric_learning.store import tables
from metric_learning.store.base import checksums
from metric_learning.store.images import Where, having
from metric_learning.store.records import Damaged

SCHEMA = (
    *(each.replace("BLOB", "BYTEA").replace("INTEGER", "BIGINT") for each in tables.SCHEMA),
    "CREATE TABLE gallery_vectors (id BIGINT PRIMARY KEY, embedding vector NOT NULL)",
    "CREATE TABLE gallery_model (name TEXT, part BIGINT, content BYTEA, PRIMARY KEY (name, part))",
    "ALTER TABLE gallery_model ALTER content SET STORAGE EXTERNAL",  # weights do not compress
)
_CANDIDATES, _MOST_CANDIDATES = 200, 1000  # that a search of the HNSW graph keeps; pgvector's limit
_PART_BYTES = 8 << 20


class PostgresTables(tables.Tables):
    def __init__(self, connection: psycopg.Connection) -> None:
        super().__init__(home="")
        self._connection = connection

    def query(self, sql: str, parameters: Sequence = ()) -> Iterable[tuple]:
        cursor = self._connection.execute(sql.replace("?", "%s"), parameters, binary=True)
        return cursor.fetchall() if cursor.description else []

    def _run_many(self, sql: str, rows: list[tuple]) -> None:
        self._connection.cursor().executemany(sql.replace("?", "%s"), rows)

    def vectors(self, ids: Sequence[int]) -> np.ndarray:
        sql = "SELECT id, vector_send(embedding) FROM gallery_vectors WHERE id IN"
        found = dict(self.among(sql, ids))
        if len(found) < len(set(ids)):
            raise Damaged("vectors are missing")
        # A vector's binary form is a 4-byte header, and then big-endian floats.
        words = np.frombuffer(b"".join(found[id] for id in ids), ">f4")
        return words.reshape(len(ids), 1 + self.state.width)[:, 1:].astype(np.float32)

    def write_vectors(self, vectors: Mapping[int, np.ndarray], dropped: Sequence[int]) -> None:
        if not (vectors or dropped):
            return
        self.change("DELETE FROM gallery_vectors WHERE id = ANY(?)", [([*vectors, *dropped],)])
        header = struct.pack(">HH", self.state.width, 0)
        with self._connection.cursor().copy("COPY gallery_vectors FROM STDIN BINARY") as copy:
            copy.set_types(["int8", "bytea"])
            for id, vector in vectors.items():
                copy.write_row((id, header + vector.astype(">f4").tobytes()))

    def nearest(self, query: np.ndarray, k: int, where: Where | None) -> list[tuple[int, float]]:
        """Ids and scores, best first. HNSW filters after it has chosen, so filters go without."""
        text = f"[{','.join(map(str, query))}]"
        select = "SELECT id, -(embedding <#> ?::vector) FROM gallery_vectors"
        if self.state.indexed_images and not where and k <= _MOST_CANDIDATES:
            self.query(f"SET LOCAL hnsw.ef_search = {max(k, _CANDIDATES):d}")
            order = f"{self._halved} <#> ?::halfvec({self.state.width:d})"
            found = list(self.query(f"{select} ORDER BY {order} LIMIT ?", [text, text, k]))
            if len(found) == k:  # removed rows take candidates' places until they are vacuumed
                return sorted(found, key=lambda pair: (-pair[1], pair[0]))
        ids, pairs = having(where or {})
        condition = f"WHERE id IN ({ids})" if where else ""
        return list(
            self.query(f"{select} {condition} ORDER BY 2 DESC, 1 LIMIT ?", [text, *pairs, k])
        )

    @property
    def _halved(self) -> str:
        return f"(embedding::halfvec({self.state.width:d}))"

    def build_graph(self) -> None:
        """The build is many times faster while the graph fits in its memory."""
        megabytes = self.state.images * (2 * self.state.width + 1024) >> 20
        self.query(f"SET LOCAL maintenance_work_mem = '{min(64 + megabytes, 1024):d}MB'")
        # Parallel workers would need as much in /dev/shm, which containers keep small.
        self.query("SET LOCAL max_parallel_maintenance_workers = 0")
        self.query(
            "CREATE INDEX gallery_graph ON gallery_vectors"
            f" USING hnsw ({self._halved} halfvec_ip_ops)"
        )
        self.query("ANALYZE gallery_vectors")
        self.set_state(indexed_images=self.state.images)

    def drop_search_structure(self) -> None:
        if self.state.indexed_images:
            self.query("DROP INDEX IF EXISTS gallery_graph")
            self.set_state(indexed_images=0)

    def _keep_model(self, name: str, write: Callable[[Path], object]) -> dict[str, str]:
        self.change("DELETE FROM gallery_model", [()])
        with TemporaryDirectory() as scratch:
            write(folder := Path(scratch, "model"))
            for file in folder.iterdir():
                content = file.read_bytes()
                for start in range(0, len(content) + 1, _PART_BYTES):
                    row = file.name, start, content[start : start + _PART_BYTES]
                    self.change("INSERT INTO gallery_model VALUES (?, ?, ?)", [row])
            return checksums(folder)

    def write_model(self, folder: Path) -> None:
        for name, content in self.query(
            "SELECT name, content FROM gallery_model ORDER BY name, part"
        ):
            with (folder / Path(name).name).open("ab") as file:
                file.write(content)
