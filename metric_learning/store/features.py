"""Named kinds of features beside the images' vectors. To the store they are only bytes."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from metric_learning.store.records import sealed, unsealed
from metric_learning.store.sql import Sql

MOST_FEATURE_BYTES = 65_536
_LIVE = "FROM gallery_features WHERE kind = $1 AND live = 1"


class FeatureTable:
    """Only the gallery's images show. Those in the trash keep their features for their return.

    A row outlasts its content, so that `changes` can name it.
    """

    def __init__(self, sql: Sql, revision: Callable[[], int]) -> None:
        """`revision` gives the one that this transaction will make."""
        self._sql, self._revision = sql, revision

    def put(self, kind: str, contents: Mapping[int, bytes]) -> None:
        if any(len(content) > MOST_FEATURE_BYTES for content in contents.values()):
            raise ValueError(f"features may have {MOST_FEATURE_BYTES} bytes an image")
        removed = dict(self._sql.among("SELECT id, removed FROM gallery_images WHERE id", contents))
        self._sql.run_each(
            "INSERT INTO gallery_features VALUES ($1, $2, $3, $4, $5) ON CONFLICT (kind, id) DO"
            " UPDATE SET revision = $3, live = $4, content = $5",
            (
                (kind, id, self._revision(), int(not removed[id]), sealed(content))
                for id, content in contents.items()
            ),
        )

    def by_id(self, kind: str, ids: Iterable[int]) -> dict[int, bytes]:
        found = self._sql.among(f"SELECT id, content {_LIVE} AND id", ids, kind)
        return {id: bytes(unsealed(content)) for id, content in found}

    def each(self, kind: str) -> Iterator[tuple[int, bytes]]:
        """By id, a few in memory at a time."""
        for id, content in self._sql.stream(f"SELECT id, content {_LIVE} ORDER BY id", kind):
            yield id, bytes(unsealed(content))

    def lacking(self, kind: str) -> list[int]:
        """The gallery's images without this kind."""
        sql = (
            f"SELECT id FROM gallery_images WHERE removed = '' EXCEPT SELECT id {_LIVE} ORDER BY 1"
        )
        return [id for (id,) in self._sql.query(sql, kind)]

    def changes(self, kind: str, after_revision: int) -> tuple[list[int], list[int]]:
        """The images whose features came or changed since then, and those whose features went."""
        sql = "SELECT id, live FROM gallery_features WHERE kind = $1 AND revision > $2"
        found = sorted(self._sql.query(sql, kind, after_revision))
        return [id for id, live in found if live], [id for id, live in found if not live]

    def drop_kind(self, kind: str) -> None:
        self._empty("kind", [kind])

    def drop(self, ids: Iterable[int]) -> None:
        self._empty("id", ids)

    def show(self, ids: Iterable[int], live: bool) -> None:
        self._sql.run_each(
            "UPDATE gallery_features SET revision = $1, live = $2"
            " WHERE id = $3 AND content IS NOT NULL",
            ((self._revision(), int(live), id) for id in ids),
        )

    def _empty(self, column: str, values: Iterable) -> None:
        self._sql.run_each(
            "UPDATE gallery_features SET revision = $1, live = 0, content = NULL"
            f" WHERE {column} = $2 AND content IS NOT NULL",
            ((self._revision(), value) for value in values),
        )
