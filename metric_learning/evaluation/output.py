"""Files of results: checked before the work starts, and written whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from metric_learning.errors import InputError, RunError


def check_writable(path: Path, flag: str, suffixes: tuple[str, ...] = ()) -> None:
    """With `suffixes`, a file of another kind is not replaced: `--html photo.jpg` is a slip."""
    if path.is_dir():
        raise InputError(f"{flag}: {path} is a folder. Give the name of a file.")
    if path.is_file() and suffixes and path.suffix.lower() not in ("", *suffixes):
        raise InputError(f"{flag} would replace {path}. Give a name that ends in {suffixes[0]}.")
    if path.is_file() or not path.exists():
        check_folder_writable(path.parent, flag)


def check_folder_writable(folder: Path, flag: str) -> None:
    """The folder need not exist yet, as long as it can be made."""
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{flag}: {existing} is not a folder that you may write to. Give another.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on the disk."""
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise RunError(f"{path} could not be written: {error.strerror}.") from error
    finally:
        if partial.exists():
            partial.unlink()
