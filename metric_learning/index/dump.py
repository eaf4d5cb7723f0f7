"""A gallery as a table, alone or with its photos. A spreadsheet opens it, and `--data` reads it."""

import io
import logging
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from metric_learning.atomic import new_folder
from metric_learning.errors import InputError
from metric_learning.inference.inputs import content_digest
from metric_learning.messages import counted, examples, printable
from metric_learning.readers.cells import own_table
from metric_learning.store.base import Store
from metric_learning.store.records import Row
from metric_learning.writable import check_folder_writable

_TABLE = "labels.csv"
_LEFT_OUT = "LEFT-OUT"
_OWN_COLUMNS = ("original name", "sighting", "taken")
"""What an index knows of a photo beside its attributes. The first marks a table as a dump's."""
_ESCAPE = "own "
"""It comes before an attribute's name that could be taken for one of those."""

logger = logging.getLogger(__name__)


def own_facts(columns: dict[str, str]) -> tuple[str, dict[str, str]]:
    """From a table's row: the file's own name if the table is a dump's, and the attributes."""
    if _OWN_COLUMNS[0] not in columns:
        return "", columns
    attributes = {k.removeprefix(_ESCAPE): x for k, x in columns.items() if k not in _OWN_COLUMNS}
    return columns[_OWN_COLUMNS[0]], attributes


def _table(rows: Sequence[Row]) -> bytes:
    def columns(row: Row) -> dict[str, str]:
        own = zip(_OWN_COLUMNS, (row.file_name, row.sighting, row.taken), strict=True)
        return {key: x for key, x in own if x or key == _OWN_COLUMNS[0]} | {
            _ESCAPE * (key in _OWN_COLUMNS or key.startswith(_ESCAPE)) + key: value
            for key, value in row.attributes.items()
        }

    return own_table([(row.path, row.label, row.box, columns(row)) for row in rows])


def table_of(store: Store) -> bytes:
    """An upload goes by its original: a file of a folder index, or else its name in a dump."""
    with store.reading() as tables:
        rows, originals = tables.images.listed(), tables.originals.names()
        paths = {
            digest: str(tables.files.path(name) or _dumped_original(name))
            for digest, name in originals.items()
        }
    return _table([_at(row, paths[row.digest]) if row.kept else row for row in rows])


def write_dump(store: Store, folder: Path) -> int:
    """Returns how many images it holds."""
    check_folder_writable(folder, "--output")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"--output: {folder} is not empty. Give a new folder.")
    records: list[Row] = []
    with new_folder(folder.resolve()) as partial:
        for name, content in _files(store, records):
            (partial / name).parent.mkdir(exist_ok=True)
            (partial / name).write_bytes(content)
    return len(records)


def zipped_dump(store: Store) -> Iterator[bytes]:
    """The same files as a zip, one photo in memory at a time."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, content in _files(store, []):
            archive.writestr(name, content)
            yield pipe.drain()
    yield pipe.drain()


class _Pipe(io.RawIOBase):
    """It cannot seek, so `zipfile` writes each file's sizes after it."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, content: bytes) -> int:  # type: ignore[override]
        self._pieces.append(bytes(content))
        return len(content)

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _files(store: Store, records: list[Row]) -> Iterator[tuple[str, bytes]]:
    """The photos and then the table, whose rows are put in `records`. It holds no transaction."""
    with store.reading() as tables:
        rows = tables.images.listed()
    names: dict[tuple[str, str], str] = {}
    left_out = []
    for row in rows:
        place = ("", row.digest) if row.kept else (row.path, row.digest)
        if place not in names:
            if (photo := _photo(store, row)) is None:
                left_out.append(row.path)
                continue
            names[place] = photo[0]
            yield photo
        records.append(_at(row, names[place]))
    if left_out:
        logger.warning(
            "Left out %s whose files are gone or have changed, such as %s. %s lists them.",
            *(counted(len(left_out), "image"), examples(left_out), _LEFT_OUT),
        )
        lines = ["These files are gone or have changed, so their images are not here:", *left_out]
        yield _LEFT_OUT, "".join(f"{printable(line)}\n" for line in lines).encode()
    yield _TABLE, _table(records)


def _at(row: Row, path: str) -> Row:
    return replace(row, path=path, name=row.file_name)


def _photo(store: Store, row: Row) -> tuple[str, bytes] | None:
    if row.kept:
        with store.reading() as tables:
            name = tables.originals.names([row.digest]).get(row.digest)
            content = tables.originals.get(row.digest)
        return (_dumped_original(name), content) if name and content else None
    if not (row.has_file and os.path.isfile(row.path) and os.access(row.path, os.R_OK)):
        return None
    content = Path(row.path).read_bytes()
    name = re.sub(r"[^A-Za-z0-9._-]", "_", os.path.basename(row.path))[-100:]
    return (f"images/{row.id}-{name}", content) if content_digest(content) == row.digest else None


def _dumped_original(name: str) -> str:
    return f"images/{os.path.basename(name)}"
