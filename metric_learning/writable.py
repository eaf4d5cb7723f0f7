"""Refuses a place that cannot be written to, before the work starts."""

import errno
import os
from pathlib import Path

from metric_learning.errors import InputError


def check_resolvable(path: Path, flag: str) -> None:
    """The path need not exist, but it must be one that could."""
    try:
        path.stat()
    except ValueError as error:
        raise InputError(f"{flag}: {str(path)!r} is no valid path ({error}).") from None
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise InputError(
                f"{flag}: {path} leads through a link that points to itself. Remove the link, or "
                "give another path."
            ) from None
        if error.errno in (errno.ENAMETOOLONG, errno.EACCES):
            raise InputError(f"{flag}: {path}: {error.strerror}. Give another path.") from None


def check_writable(path: Path, flag: str, suffixes: tuple[str, ...] = ()) -> None:
    """With `suffixes`, a file of another kind is not replaced: `--html photo.jpg` is a slip."""
    check_resolvable(path, flag)
    if path.is_dir():
        raise InputError(f"{flag}: {path} is a folder. Give the name of a file.")
    if path.is_file() and suffixes and path.suffix.lower() not in ("", *suffixes):
        raise InputError(f"{flag} would replace {path}. Give a name that ends in {suffixes[0]}.")
    if path.is_file() or not path.exists():
        check_folder_writable(path.resolve().parent, flag)


def check_folder_writable(folder: Path, flag: str) -> None:
    """The folder need not exist yet, as long as it can be made."""
    check_resolvable(folder, flag)
    existing = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
    if not existing.exists():
        raise InputError(
            f"{flag}: the link {existing} leads nowhere. Make its target, or give another path."
        )
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{flag}: {existing} is not a folder that you may write to. Give another.")
