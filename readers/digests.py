"""Short names for images' content, wherever their files lie. Checkpoints store these."""

import base64
import hashlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from metric_learning.readers.images import Images
from metric_learning.readers.parallel import for_each_image

DIGEST_LENGTH = 8  # characters of base 64, which tell millions of photos apart


def photo_digests(images: Images) -> list[str]:
    @lru_cache(maxsize=8)  # the boxes of one photo follow each other
    def of_file(path: str) -> bytes:
        with suppress(OSError, ValueError):
            return hashlib.sha256(Path(path).read_bytes()).digest()
        return b""

    def digest(index: int) -> str:
        if images.arrays is not None and images.rows is not None:
            content = hashlib.sha256(images.arrays.pixels[images.rows[index]].data).digest()
        elif isinstance(file := images.file(index), str):
            content = of_file(file)
        else:
            content = hashlib.sha256(file.read() if file else b"").digest()
        whole = hashlib.sha256(content + repr(images.box(index)).encode()).digest()
        return base64.urlsafe_b64encode(whole).decode()[:DIGEST_LENGTH]

    return for_each_image(digest, len(images), "reading images")
