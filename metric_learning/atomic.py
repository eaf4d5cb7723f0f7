"""Changes on disk that a kill or a full disk cannot leave half done."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from metric_learning.errors import RunError


def _hidden(path: Path, state: str) -> Path:
    return path.with_name(f".{path.name}.{state}")


def _sync(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sync_folder(folder: Path, with_files: bool = False) -> None:
    """Returns once the folder's entries are on the disk, so that a power cut cannot undo them."""
    for path in (*(folder.rglob("*") if with_files else ()), folder):
        _sync(path)


def write_file(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    _sync(path)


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


def replace_file(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A hidden folder to fill. If the block succeeds, it takes the place of `folder`."""
    partial, replaced = _hidden(folder, "partial"), _hidden(folder, "replaced")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        _sync(partial)
        if folder.exists():
            folder.rename(replaced)
        partial.rename(folder)
        _sync(folder.parent)
    finally:
        _settle(replaced)
        shutil.rmtree(partial, ignore_errors=True)


def copy_folder(source: Path, target: Path) -> None:
    with new_folder(target) as partial:
        for file in source.iterdir():
            _sync(Path(shutil.copy(file, partial)))


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder.rename(_hidden(folder, "partial")))


def _settle(replaced: Path) -> None:
    folder = replaced.with_name(replaced.stem[1:])
    if folder.exists():
        shutil.rmtree(replaced, ignore_errors=True)
    elif replaced.exists():
        replaced.rename(folder)


def recover(parent: Path) -> None:
    """Undoes what a killed process left half done in `parent`."""
    for replaced in parent.glob(".*.replaced"):
        _settle(replaced)
    for partial in parent.glob(".*.partial"):
        if partial.is_dir():
            shutil.rmtree(partial)
        else:
            partial.unlink()
