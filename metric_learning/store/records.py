"""What a store holds, and the checksummed bytes that it is kept as."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import xxhash

FORMAT_VERSION = 2
BY_USER, MISSING = "by the user", "its file is missing"
_CHECKSUM_BYTES = 8


class Damaged(Exception):
    """What was read is not what was written. The store makes a message of it."""


@dataclass(frozen=True)
class Row:
    """One gallery image."""

    id: int
    identity: str
    """The resolved path and the box, or a hash of the picture."""
    path: str
    label: str = ""
    box: list[int] | None = None
    attributes: dict[str, str] = field(default_factory=dict)
    stamp: str = ""
    """The file's size and times: while they stay, it need not be read. Empty without a file."""
    digest: str = ""
    """Of the file's bytes, or of the pixels."""
    kept: bool = False
    """Whether the store has the picture itself."""
    source_label: str = ""
    """The label that its folder or list last gave it."""
    corrected: bool = False
    """Whether `label` was set in the index since."""
    home: str = ""
    """Where the index lay when `path` was recorded."""
    removed: str = ""
    """Why it is no longer in the gallery."""

    @property
    def has_file(self) -> bool:
        return bool(self.stamp)


@dataclass(frozen=True)
class Source:
    """A folder or a list that was added, and how."""

    path: str
    label: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)
    """Keywords of the readers. `image_root` is relative to the list's folder."""
    home: str = ""


@dataclass(frozen=True)
class State:
    """The facts that every transaction reads."""

    format_version: int = FORMAT_VERSION
    revision: int = 0
    epoch: str = ""
    """Changes when all the vectors are written anew."""
    home: str = ""
    images: int = 0
    last_id: int = 0
    width: int = 0
    fingerprint: str = ""
    description: str = ""
    model_name: str = ""
    model_checksums: dict[str, str] = field(default_factory=dict)
    approximate: bool = False
    indexed_images: int = 0
    """How many images the structure for approximate search was built on; 0 if there is none."""
    probes: int = 0
    changes: int = 0
    """Images that were ever added, removed or relabelled."""
    changes_at_fit: int | None = None
    """The same count when the decision rule was fitted."""


Placed = TypeVar("Placed", Row, Source)


def located(record: Placed, home: str) -> Placed:
    """With the path that it has now, if it was moved or copied along with the index."""
    if not (home and record.home) or record.home == home:
        return record
    box: str = box_suffix(record.box) if isinstance(record, Row) else ""
    identity: str | None = getattr(record, "identity", None)
    for old in (record.path, *([identity.removesuffix(box)] if identity else [])):
        path = os.path.normpath(os.path.join(home, os.path.relpath(old, record.home)))
        if os.path.exists(path):
            moved: dict[str, Any] = {"identity": os.path.realpath(path) + box} if identity else {}
            return replace(record, path=path, home=home, **moved)
    return record


def box_suffix(box: Sequence[int] | None) -> str:
    return f"#{','.join(map(str, box))}" if box else ""


def sealed(content: bytes) -> bytes:
    return xxhash.xxh3_64_digest(content) + content


def unsealed(stored: Any) -> memoryview:
    view = memoryview(stored if isinstance(stored, bytes) else b"")
    if xxhash.xxh3_64_digest(view[_CHECKSUM_BYTES:]) != view[:_CHECKSUM_BYTES]:
        raise Damaged("a checksum does not match")
    return view[_CHECKSUM_BYTES:]


def packed(record: Row | Source | State) -> bytes:
    given = {name: value for name, value in vars(record).items() if value != ""}
    return sealed(json.dumps(given, separators=(",", ":")).encode())


def unpacked(stored: Any) -> dict[str, Any]:
    return json.loads(bytes(unsealed(stored)))


def encoded(text: str) -> bytes:
    """File names and labels may hold NUL and bytes that are no UTF-8, which TEXT refuses."""
    return text.encode(errors="surrogatepass")


def decoded(stored: bytes) -> str:
    return stored.decode(errors="surrogatepass")


def hashed(*texts: str) -> bytes:
    return hashlib.sha256(json.dumps(texts).encode()).digest()[:16]
