"""An index in a folder: one SQLite file, with the models and the originals beside it."""

import os
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from metric_learning.atomic import sync_folder
from metric_learning.errors import InputError, RunError
from metric_learning.store.base import Store
from metric_learning.store.files import ORIGINALS
from metric_learning.store.folder_files import remove
from metric_learning.store.location import DATABASE_FILE, FORMAT_1_FILE
from metric_learning.store.records import Damaged
from metric_learning.store.sqlite import DATABASE_FILES, Database, SqliteTables
from metric_learning.store.tables import Tables
from metric_learning.store.vector_search import train_centroids, tuned_probes
from metric_learning.writable import check_folder_writable, check_resolvable

_GROWTH_BEFORE_RETRAINING = 3  # times the images that the cells were made from, or a third of them
_PART = re.compile(r"(gallery|model)-[0-9a-f]{32}")  # format 1 kept its rows in the first kind


class FolderStore(Store):
    _AFTER_DAMAGE = (
        "Restore it from a backup, or add the images to a new index. The photos that were "
        f"uploaded are plain files in its folder `{ORIGINALS}`."
    )

    def __init__(self, folder: Path) -> None:
        check_resolvable(folder, "--index")
        super().__init__(str(folder), os.path.realpath(folder))
        self._folder = folder.absolute()
        self._database = Database(self._folder, self._home)
        self._one_writer, self._is_verified = threading.Lock(), False

    def __reduce__(self) -> tuple:
        return FolderStore, (self._folder,)

    @contextmanager
    def _reading(self, searching: bool) -> Iterator[Tables | None]:
        with self._translated("read"):
            if not self._database.file.is_file():
                yield None
                return
            with self._database.reading(searching) as tables:
                yield self._verified(tables)

    @contextmanager
    def _writing(self) -> Iterator[SqliteTables]:
        self.check_writable()
        with self._one_writer, self._translated("written"):
            self._folder.mkdir(parents=True, exist_ok=True)
            while True:
                with self._database.writing() as tables:
                    if tables.exists or tables.sql.has_table("gallery_changes"):
                        if not (tables.exists or (self._folder / FORMAT_1_FILE).exists()):
                            self._remove_unused(tables)  # what a killed first writer left
                        yield self._verified(tables)
                        return
                    # Committed by itself, so that a model without tables can only mean damage.
                    tables.create()
                sync_folder(self._folder.parent)

    def _earlier(self, tables: Tables | None) -> Database | None:
        if converted := super()._earlier(tables):
            return converted
        # An index that was begun since these tables were read is no damage.
        if (parts := self._parts()) and not (_has_schema(tables) or self._has_schema()):
            is_old = any(name.startswith("gallery") for name in parts)
            raise Damaged(f"{FORMAT_1_FILE if is_old else DATABASE_FILE} is missing or empty")
        return None

    def check_writable(self) -> None:
        check_folder_writable(Path(self.name), "--index")
        with self._explained(), self._reading(searching=False) as tables:
            self._refuse_an_export(tables)
            if _has_schema(tables) or not self._folder.is_dir() or self._earlier(tables):
                return
            names = {name for name in os.listdir(self._folder) if name[0] != "."}
            if names.difference(DATABASE_FILES) and not self._has_schema():
                raise InputError(
                    f"{self.name} holds other files and is no index. Give a new folder."
                )

    def erase_remains(self, thoroughly: bool) -> None:
        # A reader of an earlier state may still need the files that only that state names.
        with (
            self._explained(),
            self._translated("compacted"),
            self._database.without_earlier_states(compacted=thoroughly) as tables,
        ):
            self._remove_unused(tables)

    def fit_search_structure(self) -> None:
        with self._explained(), self._translated("read"), self._database.reading(True) as tables:
            if not ((state := tables.state).approximate and state.images):
                return
            in_memory = tables.in_memory or tables.read_vectors()
            vectors, centroids = in_memory.vectors_at(in_memory.current_ids()), tables.centroids
        sizes = state.images, state.indexed_images
        is_outgrown = max(sizes) > _GROWTH_BEFORE_RETRAINING * min(sizes)
        if centroids is None or is_outgrown:
            centroids = train_centroids(vectors)
        probes = tuned_probes(vectors, centroids)
        with self._explained(), self._writing() as tables:
            if tables.state.approximate and tables.state.epoch == state.epoch:
                if is_outgrown:
                    tables.set_centroids(centroids, state.images)
                if tables.state.indexed_images:
                    tables.set_state(probes=probes)
                tables.finish()

    def close(self) -> None:
        self._database.forget_vectors()

    def _verified(self, tables: SqliteTables) -> SqliteTables:
        """A copy is checked whole when it is opened, until its first change seals it anew."""
        if tables.is_current and not self._is_verified:
            if tables.state.model_name and tables.state.seal != tables.seal():
                tables.verify()
            self._is_verified = True
        return tables

    def _has_schema(self) -> bool:
        with self._reading(searching=False) as tables:
            return _has_schema(tables)

    def _parts(self) -> list[str]:
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        return [name for name in names if _PART.fullmatch(name)]

    def _remove_unused(self, tables: Tables) -> None:
        """Only a writer can tell a file that no row names from one that is about to get its row."""
        used = {*tables.bundles.listed(), *tables.originals.names().values()}
        originals = (f"{ORIGINALS}/{file.name}" for file in (self._folder / ORIGINALS).glob("*"))
        names = {*self._parts(), *originals, FORMAT_1_FILE}
        # The manifest goes first, so that it never names a folder that is gone.
        remove(self._folder / x for x in sorted(names - used, key=lambda x: x != FORMAT_1_FILE))

    @contextmanager
    def _translated(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            if "no such" in str(error):  # table or column
                raise Damaged(error) from None
            outcome = ", and is as it was" if verb == "written" else ""
            raise RunError(f"{self.name} could not be {verb}{outcome}: {error}") from None
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            raise Damaged(error) from None


def _has_schema(tables: Tables | None) -> bool:
    return tables is not None and tables.sql.has_table("gallery_settings")
