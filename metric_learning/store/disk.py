"""The users' own files, which an index only names: whether they are there, and still the same."""

import hashlib
import os
from dataclasses import replace
from functools import lru_cache

from metric_learning.store.records import Row, box_suffix


def is_gone(path: str) -> bool:
    """A file that merely cannot be reached is not gone."""
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def stamp_and_digest(path: str, known: Row | None = None) -> tuple[str, str]:
    """Both are empty for a file that cannot be read, which is reported when it is decoded."""
    if not os.path.isfile(path):
        return "", ""
    try:
        status = os.stat(path)
        stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        if known and stamp == known.stamp:
            return stamp, known.digest
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:
        return "", ""
    return stamp, digest.hexdigest()[:32]


def is_replaced(row: Row) -> bool:
    """Whether other bytes now lie at the image's path."""
    return row.has_file and stamp_and_digest(row.path, row)[1] not in ("", row.digest)


def mount_point(folder: str) -> str:
    folder = os.path.realpath(folder)
    while not os.path.ismount(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return folder


def carried(path: str, old_home: str, home: str) -> str:
    """Where a file lies that was moved or copied along with the index."""
    return os.path.normpath(os.path.join(home, os.path.relpath(path, old_home)))


def at_path(row: Row, path: str, home: str) -> Row:
    identity = os.path.realpath(path) + box_suffix(row.box)
    return replace(row, path=path, identity=identity, home=home, mount="")


def located(row: Row, home: str) -> Row:
    """With the path that it has now, if its very file came along with the index."""
    if not (home and row.home) or row.home == home:
        return row
    for old in (row.path, row.identity.removesuffix(box_suffix(row.box))):
        path = carried(old, row.home, home)
        try:
            status = os.stat(path)
        except OSError:
            continue
        is_as_long = str(status.st_size) == row.stamp.partition(":")[0]
        if is_as_long and _digest(path, status.st_ino, status.st_ctime_ns) == row.digest:
            return at_path(row, path, home)
    return row


@lru_cache(maxsize=1 << 16)
def _digest(path: str, *_version: int) -> str:
    return stamp_and_digest(path)[1]
