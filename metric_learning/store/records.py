"""What a store holds, and the checksummed bytes that it is kept as."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import xxhash

FORMAT_VERSION = 4
KEPT_DAYS = 30
"""For so long the history, the trash and earlier models are kept."""
BY_USER = "by the user"
UNDONE = "its addition was undone"
MISSING = "its file is missing"
UNLISTED = "its table no longer lists it"
LEFT_OUT = (BY_USER, UNDONE)
"""Those are the reasons for being in the trash. After these two, `sync` leaves a file out."""
_CHECKSUM_BYTES = 8


class Damaged(Exception):
    """What was read is not what was written. The store makes a message of it."""


class LaterFormat(Exception):
    """Its argument is the format's version."""


@dataclass(frozen=True)
class Row:
    """One gallery image."""

    id: int
    identity: str
    """The resolved path and the box, or a hash of the picture."""
    path: str
    label: str = ""
    """The name that its label has now."""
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
    """Whether its label is another than its folder or list gave."""
    home: str = ""
    """Where the index lay when `path` was recorded."""
    mount: str = ""
    """The mount point of its file's disk."""
    removed: str = ""
    """Why it is no longer in the gallery."""
    label_id: int = 0
    """It counts only while it goes by the name in `label`."""
    source: int = 0
    """The folder or list that gave it, if any."""
    source_attributes: dict[str, str] = field(default_factory=dict)
    """The attributes that its table last gave it."""
    name: str = ""
    """The file's own name, where a dump has stored it under another."""
    sighting: str = ""
    taken: str = ""
    flaw: str = ""
    """What makes it a poor photo, such as "dark"."""

    @property
    def file_name(self) -> str:
        return self.name or os.path.basename(self.path)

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
    id: int = 0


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
    last_sample: int = 0
    last_source: int = 0
    last_change: int = 0
    """The newest entry of the history."""
    model_name: str = ""
    """The embedder's bundle; empty until images choose one. The next three are its own."""
    width: int = 0
    fingerprint: str = ""
    description: str = ""
    finder_name: str = ""
    approximate: bool = False
    indexed_images: int = 0
    """How many images the structure for approximate search was built on; 0 if there is none."""
    probes: int = 0
    search_failure: str = ""
    """Why that structure could not be built. It is not tried again until it is asked for."""
    changes: int = 0
    """Images and sample queries that were ever added, removed or relabelled."""
    changes_at_fit: int | None = None
    """The same count when the decision rule was fitted."""
    expired_at: int = 0
    """When the history and the trash were last cleared of what is too old."""
    rows_checksum: int = 0
    """Of all the images' rows together. Pages from different times do not add up to it."""
    seal: str = ""
    """Tells the folder that was written from a copy of it."""
    read_only: bool = False
    """Whether it is an exported gallery."""


def box_suffix(box: Sequence[int] | None) -> str:
    return f"#{','.join(map(str, box))}" if box else ""


def sealed(content: bytes) -> bytes:
    return xxhash.xxh3_64_digest(content) + content


def unsealed(stored: Any) -> memoryview:
    view = memoryview(stored if isinstance(stored, bytes) else b"")
    if xxhash.xxh3_64_digest(view[_CHECKSUM_BYTES:]) != view[:_CHECKSUM_BYTES]:
        raise Damaged("a checksum does not match")
    return view[_CHECKSUM_BYTES:]


def packed(value: Any) -> bytes:
    return sealed(json.dumps(value, separators=(",", ":")).encode())


def unpacked(stored: Any) -> Any:
    return json.loads(bytes(unsealed(stored)))


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def decoded(stored: bytes) -> str:
    return stored.decode(errors="surrogatepass")


def hashed(*texts: str) -> bytes:
    return hashlib.sha256(json.dumps(texts).encode()).digest()[:16]
