"""Indexes of format 1: index.json names a model's folder, and one with the rows and the vectors."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from metric_learning.store.files import Bundle
from metric_learning.store.location import FORMAT_1_FILE
from metric_learning.store.records import Damaged, Row
from metric_learning.store.tables import Tables

_PART = re.compile(r"(gallery|model)-[0-9a-f]{32}")
_COLUMNS = ("identity", "path", "label", "box", "stamp", "digest")


@contextmanager
def _checked() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise Damaged(f"{type(error).__name__}: {error}") from None


def manifest_in(folder: Path) -> dict | None:
    """None unless the folder holds an index of format 1."""
    if not os.path.isfile(folder / FORMAT_1_FILE):
        return None
    with _checked():
        manifest = json.loads((folder / FORMAT_1_FILE).read_bytes())
        return manifest if manifest["format_version"] == 1 else None


def convert(folder: Path, manifest: dict, new: Tables) -> None:
    with _checked():
        name, model = manifest["gallery"], manifest["model"]
        if not (_PART.fullmatch(name) and _PART.fullmatch(model["folder"])):
            raise ValueError(f"{FORMAT_1_FILE} names a folder that is not its own")
        facts = json.loads((folder / name / "gallery.json").read_bytes())
        vectors = load_file(folder / name / "vectors.safetensors")["vectors"]
        items = zip(*(facts["items"][column] for column in _COLUMNS), strict=True)
        rows = [
            Row(
                id,
                **dict(zip(_COLUMNS, item, strict=True)),
                source_label=item[2],
                home=new.home if item[4] else "",
            )
            for id, item in enumerate(items, 1)
        ]
        _check(vectors, len(rows))
        files = folder / model["folder"] / "model"
        write = partial(shutil.copytree, files, copy_function=shutil.copyfile)
        bundle = Bundle(
            *(model["folder"], model["fingerprint"], model["description"], vectors.shape[1]),
            checksums=new.files.put_folder(model["folder"], write),
        )
        new.set_state(home=new.home, approximate=facts["approximate"])
    new.bundles.register(bundle)
    new.use_embedder(bundle)
    new.put(rows, dict(enumerate(vectors, 1)))


def _check(vectors: np.ndarray, count: int) -> None:
    """The format has no checksums, but damage changes a vector's length."""
    if vectors.ndim != 2 or vectors.dtype != np.float32 or len(vectors) != count:
        raise ValueError("its vectors do not fit its list of images")
    lengths = np.einsum("ij,ij->i", vectors, vectors)
    is_blank = lengths == 0  # as a model without biases embeds a black image
    sector = max(2, 512 // vectors[:1].nbytes) if count else 1
    if not (np.abs(lengths[~is_blank] - 1) < 0.02).all() or b"\1" * sector in is_blank.tobytes():
        raise ValueError("its vectors are not as they were written")
