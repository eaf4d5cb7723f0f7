"""A folder index's plain files, and their rights where a group shares the folder."""

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from metric_learning.atomic import replace_file, sync_folder
from metric_learning.store.files import ORIGINALS, FolderWriter, KeptFiles, checksums


class FolderFiles(KeptFiles):
    """A file is on the disk before the row that names it, and goes after it."""

    def __init__(self, folder: Path) -> None:
        self.root = folder
        self.written: list[Path] = []

    def put(self, name: str, content: bytes) -> None:
        if self.get(name) == content:  # an earlier format's, which a failed migration must keep
            return
        replace_file(path := self.root / name, content)
        self.written.append(path)
        share(self.root, [path.parent, path])

    def get(self, name: str) -> bytes | None:
        path = self.root / name
        return path.read_bytes() if path.is_file() else None

    def put_folder(self, name: str, write: FolderWriter) -> dict[str, str]:
        folder = self.root / name
        if not folder.exists():  # else an earlier format left it, and is being migrated
            folder.mkdir()
            self.written.append(folder)
            write(self.folder(name))
            share(self.root, [folder, *folder.rglob("*")])
            sync_folder(folder, with_files=True)
        return checksums(self.folder(name))

    def folder(self, name: str) -> Path:
        return self.root / name / "model"

    def drop(self, names: Iterable[str]) -> None:
        """The transaction may yet fail. The store removes what no row names, once it has ended."""

    def path(self, name: str) -> Path:
        return self.root / name

    def sync(self) -> None:
        if self.written:
            for folder in filter(Path.exists, (self.root / ORIGINALS, self.root)):
                sync_folder(folder)


def remove(paths: Iterable[Path]) -> None:
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def share(folder: Path, paths: Iterable[Path]) -> None:
    """Where the group may write to the folder, it may write to these, whatever the umask."""
    status = folder.stat()
    if os.name != "posix" or not status.st_mode & stat.S_IWGRP:
        return
    for path in paths:
        with suppress(OSError):  # another user's, or one that SQLite has removed again
            own = path.lstat()
            # What is made in a folder with the setgid bit gets the folder's group at once.
            rights = stat.S_IRGRP | stat.S_IWGRP
            rights |= stat.S_IXGRP | stat.S_ISGID if stat.S_ISDIR(own.st_mode) else 0
            if stat.S_ISLNK(own.st_mode):
                continue
            if own.st_gid != status.st_gid:
                os.chown(path, -1, status.st_gid)
            if own.st_mode & rights != rights:
                path.chmod(stat.S_IMODE(own.st_mode) | rights)
