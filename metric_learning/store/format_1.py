"""Indexes of format 1: index.json names a model's folder, and one with the rows and the vectors."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from metric_learning.store import sqlite
from metric_learning.store.base import checksums
from metric_learning.store.location import FORMAT_1_FILE
from metric_learning.store.records import FORMAT_VERSION, Damaged, Row
from metric_learning.store.tables import LaterFormat

LOCK = "writer.lock"
PART = re.compile(r"(gallery|model)-[0-9a-f]{32}")
_COLUMNS = ("identity", "path", "label", "box", "stamp", "digest")


@dataclass(frozen=True)
class Contents:
    rows: list[Row]
    vectors: np.ndarray
    state: dict[str, Any]
    calibration: dict | None
    partition: tuple[np.ndarray, int, int] | None
    """The centroids, the number of vectors that they were trained on, and the probes."""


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
        if manifest["format_version"] > FORMAT_VERSION:
            raise LaterFormat(manifest["format_version"])
        return manifest if manifest["format_version"] == 1 else None


def read(folder: Path, manifest: dict) -> Contents:
    with _checked():
        name, model = manifest["gallery"], manifest["model"]
        if not (PART.fullmatch(name) and PART.fullmatch(model["folder"])):
            raise ValueError(f"{FORMAT_1_FILE} names a folder that is not its own")
        facts = json.loads((folder / name / "gallery.json").read_bytes())
        tensors = load_file(folder / name / "vectors.safetensors")
        vectors, home = tensors["vectors"], os.path.realpath(folder)
        items = zip(*(facts["items"][column] for column in _COLUMNS), strict=True)
        rows = [
            Row(
                id,
                **dict(zip(_COLUMNS, item, strict=True)),
                source_label=item[2],
                home=home if item[4] else "",
            )
            for id, item in enumerate(items, 1)
        ]
        if vectors.ndim != 2 or vectors.dtype != np.float32 or len(vectors) != len(rows):
            raise ValueError("its vectors do not fit its list of images")
        # The format has no checksums, but damage changes a vector's length.
        lengths = np.einsum("ij,ij->i", vectors, vectors)
        is_blank = lengths == 0  # as a model without biases embeds a black image
        if not (np.abs(lengths[~is_blank] - 1) < 0.02).all() or _has_zeroed_sector(
            is_blank, vectors
        ):
            raise ValueError("its vectors are not as they were written")
        partition = None
        if "partition" in facts:
            if tensors["centroids"].shape[1:] != vectors.shape[1:]:
                raise ValueError("its cells do not fit its vectors")
            cells = facts["partition"]
            partition = tensors["centroids"], cells["trained_on"], cells["probes"]
        state = {
            "epoch": name,
            "home": home,
            "width": vectors.shape[1],
            "approximate": facts["approximate"],
            "fingerprint": model["fingerprint"],
            "description": model["description"],
            "model_name": model["folder"],
            "model_checksums": checksums(folder / model["folder"] / "model"),
        }
        return Contents(rows, vectors, state, facts.get("calibration"), partition)


def _has_zeroed_sector(is_blank: np.ndarray, vectors: np.ndarray) -> bool:
    run = max(2, 512 // vectors[:1].nbytes) if len(vectors) else 1
    return b"\1" * run in is_blank.tobytes()


def convert(old: Contents, file: Path, folder: Path) -> None:
    with sqlite.writing(file, folder) as tables:
        tables.create()
        tables.set_state(**old.state)
        if old.partition:
            tables.set_centroids(*old.partition)
            tables.set_state(epoch=old.state["epoch"])
        tables.images.put(old.rows, dict(enumerate(old.vectors, 1)))
        if old.calibration:
            tables.set_setting("calibration", json.dumps(old.calibration).encode())
        tables.finish()
