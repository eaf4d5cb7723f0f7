"""An index in a folder: one SQLite file, and the model beside it."""

import json
import os
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from metric_learning.atomic import replace_file, sync_folder
from metric_learning.errors import InputError, RunError
from metric_learning.store import format_1, sqlite
from metric_learning.store.base import NoIndex, Store
from metric_learning.store.location import DATABASE_FILE, FORMAT_1_FILE
from metric_learning.store.records import FORMAT_VERSION, Damaged, State
from metric_learning.store.tables import LaterFormat, Tables
from metric_learning.writable import check_folder_writable, check_resolvable

_DATABASE_FILES = [f"{DATABASE_FILE}{end}" for end in ("", "-wal", "-shm", "-journal")]


class FolderStore(Store):
    def __init__(self, folder: Path) -> None:
        check_resolvable(folder, "--index")
        self.name, self._folder = str(folder), folder.absolute()
        self._file = self._folder / DATABASE_FILE
        self._converting, self._one_writer = threading.Lock(), threading.Lock()
        self._converted: tuple[dict, TemporaryDirectory] | None = None

    def __reduce__(self) -> tuple:
        return FolderStore, (self._folder,)

    @contextmanager
    def _reading(self) -> Iterator[Tables]:
        with self._translated("read"):
            file = self._converted_copy() or self._file
            if os.path.isfile(file):
                with sqlite.reading(file, self._folder) as tables:
                    if tables.has_schema:
                        yield tables
                        return
            self._refuse_remains()
            raise NoIndex(self.name)

    @contextmanager
    def _writing(self) -> Iterator[Tables]:
        self.check_writable()
        with self._one_writer, self._translated("written"):
            self._folder.mkdir(parents=True, exist_ok=True)
            if format_1.manifest_in(self._folder):
                self._migrate()
            if not self._has_schema():
                # Committed first, so that a model without tables can only mean damage.
                with sqlite.writing(self._file, self._folder) as tables:
                    if not tables.has_schema:
                        tables.create()
                sync_folder(self._folder.parent)
            try:
                with sqlite.writing(self._file, self._folder) as tables:
                    yield tables
            finally:
                with suppress(sqlite3.Error, OSError, LaterFormat):  # the next write tries again
                    self._remove_unused()

    def check_writable(self) -> None:
        check_folder_writable(Path(self.name), "--index")
        with self.explained(), self._translated("read"):
            if (
                not self._folder.is_dir()
                or format_1.manifest_in(self._folder)
                or self._has_schema()
            ):
                return
            self._refuse_remains()
            names = [name for name in os.listdir(self._folder) if name[0] != "."]
            if set(names) - {*_DATABASE_FILES, format_1.LOCK} and not self._has_schema():
                raise InputError(
                    f"{self.name} holds other files and is no index. Give a new folder."
                )

    def close(self) -> None:
        self._converted = None

    def _model_folder(self, state: State) -> Path:
        if not format_1.PART.fullmatch(state.model_name):
            raise Damaged("it names a model that is not its own")
        return self._folder / state.model_name / "model"

    def _has_schema(self) -> bool:
        if not self._file.is_file():
            return False
        with sqlite.reading(self._file, self._folder) as tables:
            return tables.has_schema

    def _parts(self) -> list[str]:
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        return [name for name in names if format_1.PART.fullmatch(name)]

    def _refuse_remains(self) -> None:
        if (parts := self._parts()) and not self._has_schema():
            is_old = any(name.startswith("gallery") for name in parts)
            raise Damaged(f"{FORMAT_1_FILE if is_old else DATABASE_FILE} is missing or empty")

    def _remove_unused(self) -> None:
        """Earlier models, and what a killed writer left. Only a writer can tell them from new."""
        with sqlite.reading(self._file, self._folder) as tables:
            tables.read_state()
            if set(self._parts()) <= {tables.state.model_name}:
                return
        with sqlite.writing(self._file, self._folder) as tables:
            tables.read_state()
            for name in set(self._parts()) - {tables.state.model_name}:
                shutil.rmtree(self._folder / name, ignore_errors=True)

    def _converted_copy(self) -> Path | None:
        """Format 1 is read through a temporary copy, so that reading changes nothing."""
        while manifest := format_1.manifest_in(self._folder):
            with self._converting:
                if self._converted is None or self._converted[0] != manifest:
                    scratch = TemporaryDirectory()
                    try:
                        old = format_1.read(self._folder, manifest)
                    except Damaged:
                        if format_1.manifest_in(self._folder) == manifest:
                            raise
                        continue  # a writer replaced it meanwhile
                    format_1.convert(old, Path(scratch.name, DATABASE_FILE), self._folder)
                    self._converted = manifest, scratch
                return Path(self._converted[1].name, DATABASE_FILE)
        return None

    def _migrate(self) -> None:
        """Format 1 stays whole and in force until its index.json is replaced, in one rename."""
        from filelock import FileLock

        with FileLock(self._folder / format_1.LOCK):  # the lock that format 1's writers take
            if manifest := format_1.manifest_in(self._folder):
                old = format_1.read(self._folder, manifest)
                for name in _DATABASE_FILES:
                    (self._folder / name).unlink(missing_ok=True)
                format_1.convert(old, self._file, self._folder)
                sync_folder(self._folder)
                # Earlier releases read this, and ask for an upgrade.
                notice = json.dumps({"format_version": FORMAT_VERSION})
                replace_file(self._folder / FORMAT_1_FILE, notice.encode())
                sync_folder(self._folder)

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
