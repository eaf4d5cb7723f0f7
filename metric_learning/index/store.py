"""An index's folder. Nothing in it is ever rewritten: a change is made beside the old state, and
takes effect when index.json, which names the state and the model, is replaced.
"""

import json
import logging
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from metric_learning.atomic import replacing, sync_folder
from metric_learning.errors import InputError, RunError
from metric_learning.evaluation.calibration import Calibration
from metric_learning.index.gallery import Gallery, Item
from metric_learning.index.vector_search import Partition
from metric_learning.writable import check_folder_writable

FORMAT_VERSION = 1
MANIFEST, LOCK = "index.json", "writer.lock"
_OWN_PART = re.compile(r"(gallery|model)-[0-9a-f]{32}|\.[0-9a-f]{32}\.partial")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredModel:
    folder: str
    fingerprint: str
    description: str


@dataclass(frozen=True)
class State:
    folder: str
    gallery: Gallery
    model: StoredModel


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._state: State | None = None

    def exists(self) -> bool:
        return (self.folder / MANIFEST).is_file()

    def read(self) -> State:
        """The current state. Readers take no lock, and load only what has changed."""
        if not self.exists():
            raise InputError(
                f"{self.folder} is not an index. `index add --checkpoint C` makes one."
            )
        while True:
            text = (self.folder / MANIFEST).read_bytes()
            try:
                self._state = self._load(json.loads(text))
                return self._state
            except InputError:
                raise
            except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
                # A writer may have replaced the state while it was being read.
                if (self.folder / MANIFEST).read_bytes() == text:
                    raise InputError(
                        f"the index {self.folder} is damaged ({type(error).__name__}: {error}). "
                        "Restore it from a copy, or add the images to a new one."
                    ) from None

    def _load(self, manifest: dict) -> State:
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"the index {self.folder} has format {manifest['format_version']}, from a later "
                "release. Upgrade paddle-metric-learning to use it."
            )
        name, model = manifest["gallery"], StoredModel(**manifest["model"])
        if not (_OWN_PART.fullmatch(name) and _OWN_PART.fullmatch(model.folder)):
            raise ValueError(f"{MANIFEST} names a folder that is not its own")
        if self._state is not None and self._state.folder == name:
            return self._state
        return State(name, _read_gallery(self.folder / name), model)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One writer at a time; another waits. The lock dies with its process."""
        check_folder_writable(self.folder, "--index")
        self.folder.mkdir(parents=True, exist_ok=True)
        names = (name for name in os.listdir(self.folder) if name != LOCK and name[0] != ".")
        if not all(map(_OWN_PART.fullmatch, names)) and not self.exists():
            raise InputError(f"{self.folder} holds other files and is no index. Give a new folder.")
        lock = FileLock(self.folder / LOCK)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            logger.warning("Another process is changing %s; waiting for it.", self.folder)
            lock.acquire()
        try:
            yield
        finally:
            with suppress(InputError):  # of a damaged or newer index, nothing is removed
                self._remove_unused()
            lock.release()

    def add_model(
        self, write: Callable[[Path], None], fingerprint: str, description: str
    ) -> StoredModel:
        """Stores a model for a later `commit` to name."""
        return StoredModel(self._new_part("model", write), fingerprint, description)

    def commit(self, gallery: Gallery, model: StoredModel) -> None:
        name = self._new_part("gallery", lambda folder: _write_gallery(folder, gallery))
        manifest = {"format_version": FORMAT_VERSION, "gallery": name, "model": asdict(model)}
        with replacing(self.folder / MANIFEST) as file:
            file.write(json.dumps(manifest, indent=2).encode())
        sync_folder(self.folder)
        self._state = State(name, gallery, model)

    def _new_part(self, kind: str, write: Callable[[Path], None]) -> str:
        folder = self.folder / f"{kind}-{uuid.uuid4().hex}"
        try:
            folder.mkdir()
            write(folder)
            sync_folder(folder, with_files=True)
        except (OSError, SafetensorError) as error:
            raise RunError(
                f"{self.folder} could not be written, and is as it was: {error}"
            ) from None
        return folder.name

    def _remove_unused(self) -> None:
        """Earlier states, and whatever a killed writer left."""
        state = self.read() if self.exists() else None
        used = (state.folder, state.model.folder) if state else ()
        for path in self.folder.iterdir():
            if _OWN_PART.fullmatch(path.name) and path.name not in used:
                shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()


def _write_gallery(folder: Path, gallery: Gallery) -> None:
    tensors = {"vectors": gallery.vectors}
    facts: dict = {"approximate": gallery.approximate}
    if partition := gallery.partition:
        tensors |= {"centroids": partition.centroids, "cells": partition.cells}
        facts["partition"] = {"trained_on": partition.trained_on, "probes": partition.probes}
    if gallery.calibration:
        facts["calibration"] = asdict(gallery.calibration)
    facts["items"] = {
        name: [item[i] for item in gallery.items] for i, name in enumerate(Item._fields)
    }
    (folder / "gallery.json").write_text(json.dumps(facts))
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    save_file(contiguous, folder / "vectors.safetensors")
    # safetensors makes its files private, which would shut other users out of the index.
    shutil.copymode(folder / "gallery.json", folder / "vectors.safetensors")


def _read_gallery(folder: Path) -> Gallery:
    facts = json.loads((folder / "gallery.json").read_bytes())
    tensors = load_file(folder / "vectors.safetensors")
    vectors = tensors["vectors"]
    columns = (facts["items"][name] for name in Item._fields)
    items = list(map(Item._make, zip(*columns, strict=True)))
    if vectors.ndim != 2 or vectors.dtype != np.float32 or len(vectors) != len(items):
        raise ValueError("its vectors do not fit its list of images")
    partition = None
    if "partition" in facts:
        centroids, cells = tensors["centroids"], tensors["cells"]
        fits = cells.shape == (len(items),) and centroids.shape[1:] == vectors.shape[1:]
        if not (fits and 0 <= cells.min() <= cells.max() < len(centroids)):
            raise ValueError("its cells do not fit its vectors")
        partition = Partition(vectors, centroids, cells, **facts["partition"])
    calibration = Calibration.from_dict(facts["calibration"]) if "calibration" in facts else None
    return Gallery(vectors, items, facts["approximate"], partition, calibration)
