"""The files that a store keeps: the originals of uploaded photos, and model bundles."""

import io
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import xxhash
from PIL import Image

from metric_learning.store.records import Damaged, packed, unpacked
from metric_learning.store.sql import Sql

ORIGINALS = "originals"
BUNDLE_NAME = re.compile(r"model-[0-9a-f]{32}")
_ORIGINAL_NAME = re.compile(r"[0-9a-f]{32}(\.\w+)?")
_SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg", "HEIF": ".heic"}

FolderWriter = Callable[[Path], object]
"""Makes the folder that it is given, with plain files in it."""


class KeptFiles(ABC):
    """Where the bytes lie. Names are relative paths."""

    @abstractmethod
    def put(self, name: str, content: bytes) -> None: ...

    @abstractmethod
    def get(self, name: str) -> bytes | None: ...

    @abstractmethod
    def put_folder(self, name: str, write: FolderWriter) -> dict[str, str]:
        """Returns its files' checksums."""

    @abstractmethod
    def folder(self, name: str) -> Path: ...

    @abstractmethod
    def drop(self, names: Iterable[str]) -> None:
        """Files or folders."""

    def path(self, name: str) -> Path | None:
        """Where other programs can read the file, if anywhere."""
        return None


class OriginalTable:
    """A photo is kept once, however many boxes and sample queries show it."""

    def __init__(self, sql: Sql, files: KeptFiles) -> None:
        self._sql, self._files = sql, files

    def names(self, digests: Iterable[str] | None = None) -> dict[str, str]:
        """The files of these, or of all, by digest."""
        sql = "SELECT digest, name FROM gallery_originals"
        found = (
            self._sql.query(sql)
            if digests is None
            else self._sql.among(f"{sql} WHERE digest", digests)
        )
        if not all(_ORIGINAL_NAME.fullmatch(name) for _, name in found):
            raise Damaged("it names an original that is not its own")
        return {digest: f"{ORIGINALS}/{name}" for digest, name in found}

    def get(self, digest: str) -> bytes | None:
        if not (name := self.names([digest]).get(digest)):
            return None
        content = self._files.get(name)
        checksum = self._sql.value(
            "SELECT checksum FROM gallery_originals WHERE digest = $1", digest
        )
        if content is None or xxhash.xxh3_64_hexdigest(content) != checksum:
            raise Damaged(f"{name} is {'missing' if content is None else 'not as it was written'}")
        return content

    def keep(self, digest: str, content: bytes) -> None:
        if self.names([digest]):
            return
        with Image.open(io.BytesIO(content)) as picture:
            name = digest + _SUFFIXES.get(str(picture.format), f".{picture.format}".lower())
        self._files.put(f"{ORIGINALS}/{name}", content)
        sql = "INSERT INTO gallery_originals VALUES ($1, $2, $3)"
        self._sql.run(sql, digest, name, xxhash.xxh3_64_hexdigest(content))

    def drop_unused(self, digests: set[str]) -> None:
        for users in ("gallery_images WHERE kept = 1 AND", "gallery_samples WHERE"):
            used = self._sql.among(f"SELECT digest FROM {users} digest", digests)
            digests = digests - {digest for (digest,) in used}
        names = self.names(digests)
        self._sql.run_each("DELETE FROM gallery_originals WHERE digest = $1", zip(names))
        self._files.drop(names.values())


@dataclass(frozen=True)
class Bundle:
    """A model's files: an embedder or a finder, in use or kept for an undo."""

    name: str
    fingerprint: str
    description: str
    width: int = 0
    checksums: dict[str, str] = field(default_factory=dict)


class BundleTable:
    def __init__(self, sql: Sql, files: KeptFiles) -> None:
        self._sql, self._files = sql, files

    def listed(self) -> dict[str, Bundle]:
        found = self._sql.query("SELECT name, record FROM gallery_models")
        if not all(BUNDLE_NAME.fullmatch(name) for name, _ in found):
            raise Damaged("it names a model that is not its own")
        return {name: Bundle(**unpacked(record)) for name, record in found}

    def add(
        self, write: FolderWriter, fingerprint: str, description: str, width: int = 0
    ) -> Bundle:
        name = f"model-{uuid.uuid4().hex}"
        checksums = self._files.put_folder(name, write)
        self.register(bundle := Bundle(name, fingerprint, description, width, checksums))
        return bundle

    def register(self, bundle: Bundle) -> None:
        sql = "INSERT INTO gallery_models VALUES ($1, $2)"
        self._sql.run(sql, bundle.name, packed(asdict(bundle)))

    def folder(self, name: str) -> Path:
        """The bundle's files, checked."""
        if (bundle := self.listed().get(name)) is None:
            raise Damaged("its model is missing")
        folder = self._files.folder(name)
        if not bundle.checksums.items() <= checksums(folder).items():
            raise Damaged("its model's files are not as they were written")
        return folder

    def drop(self, names: Collection[str]) -> None:
        self._sql.run_each("DELETE FROM gallery_models WHERE name = $1", zip(names))
        self._files.drop(names)


def checksums(folder: Path) -> dict[str, str]:
    return {file.name: _checksum(file) for file in folder.glob("*") if file.is_file()}


def write_parts(parts: Iterable[tuple], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, content in parts:
        with (folder / Path(name).name).open("ab") as file:
            file.write(content)


def _checksum(path: Path) -> str:
    digest = xxhash.xxh3_64()
    with path.open("rb") as file:
        while piece := file.read(2**18):  # which stays in the cache
            digest.update(piece)
    return digest.hexdigest()
