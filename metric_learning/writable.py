"""Refuses a place that cannot be written to, before the work starts."""

import os
from pathlib import Path

from metric_learning.errors import InputError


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
