"""A gallery on disk that carries its own model."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.config.serving import DEFAULT_FALSE_MATCH_RATE, MatchOptions, RuntimeOptions
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.evaluation.embeddings import NO_LABEL
from metric_learning.index.changes import Added, with_images
from metric_learning.index.gallery import Gallery
from metric_learning.index.items import describe, images_of, rows_under
from metric_learning.index.results import Match, SearchResult
from metric_learning.index.store import State, Store, StoredModel
from metric_learning.index.threshold import match_threshold
from metric_learning.inference.bundle import open_bundle, write_bundle
from metric_learning.inference.embedder import Embedder, as_embedder, model_of
from metric_learning.inference.inputs import Pictures, as_parts, labelled
from metric_learning.readers.verify import verified

ModelSource = Embedder | str | os.PathLike


class Index:
    """The index in a folder. Every change is on the disk, whole, when its method returns.

    A new index needs `model`; an existing one refuses any but its own. `options` say how its
    own model runs: batch_size, use_gpu, precision, kernels and num_workers.
    """

    def __init__(
        self, folder: str | os.PathLike, model: ModelSource | None = None, **options: Any
    ) -> None:
        self._store = Store(Path(folder))
        self._runtime = validated(RuntimeOptions, options)
        if options and isinstance(model, Embedder):
            raise InputError(f"{', '.join(options)}: give this to Embedder.load instead.")
        if model is not None and not isinstance(model, Embedder):
            model = Embedder.load(model, **options)
        self._given = None if model is None else as_embedder(model)
        self._bundled: tuple[str, Embedder] | None = None
        if self._given is None or self._store.exists():
            self._read()

    def add(
        self,
        images: Pictures,
        labels: Iterable | str | None = None,
        *,
        approximate: bool | None = None,
        skip_unreadable: bool = False,
    ) -> Added:
        """Embeds the images that are new or changed. `labels` has one for each, or one for all."""
        parts = labelled(as_parts(images), labels)
        with self._store.writing():
            state = self._read() if self._store.exists() else None
            model = self._model(state)
            before = state.gallery if state else Gallery(np.empty((0, 0), np.float32))
            gallery, added = with_images(before, parts, model, approximate, skip_unreadable)
            if gallery is not before:
                self._commit(gallery, model, state.model if state else self._bundle(model))
        return added

    def remove(self, paths: str | os.PathLike | Iterable[str | os.PathLike]) -> int:
        """Takes out these images, and all that are under these folders. Returns how many."""
        names = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        self._read()
        with self._store.writing():
            state = self._read()
            items = state.gallery.items
            if gone := rows_under(items, [os.fspath(name) for name in names]):
                kept = np.delete(np.arange(len(items)), list(gone))
                gallery = state.gallery.changed(kept, [items[row] for row in kept])
                self._commit(gallery, self._model(state), state.model)
        return len(gone)

    def rebuild(
        self, model: ModelSource, *, approximate: bool | None = None, skip_unreadable: bool = False
    ) -> None:
        """Embeds every image's file again with `model`, which becomes the index's own."""
        served = as_embedder(model)
        self._read()
        with self._store.writing():
            old = self._read().gallery
            gallery = Gallery(np.empty((0, served.width), np.float32), [], old.approximate)
            gallery = gallery.changed(np.arange(0), [], None, approximate)
            if old.items:
                images = verified(images_of(old.items), skip_unreadable)
                items = describe(images, {item.identity: item for item in old.items})
                gallery = gallery.changed(np.arange(0), items, served.embed(images))
            self._commit(gallery, served, self._bundle(served))
        self._given = served

    def search(self, images: Pictures, top_k: int = 5, **options: Any) -> list[SearchResult]:
        """A result for each image. `options` are `false_match_rate` or `threshold`."""
        chosen = validated(MatchOptions, {"top_k": top_k, **options})
        state = self._read()
        gallery, model, results = state.gallery, self._model(state), []
        if not gallery.items:
            raise InputError(f"the index {self._store.folder} is empty. `index add` fills it.")
        threshold = match_threshold(gallery.calibration, chosen, len(gallery.items))
        for part in as_parts(images):
            rows, scores = gallery.search(model.embed(part), chosen.top_k)
            for query, found, best in zip(part.paths, rows, scores.clip(-1, 1), strict=True):
                items = (gallery.items[row] for row in found.tolist())
                matches = [
                    Match(item.path, item.label or None, score, item.box)
                    for item, score in zip(items, best.tolist(), strict=True)
                ]
                results.append(SearchResult(query, matches, threshold))
        return results

    def info(self) -> dict[str, Any]:
        """What `index info --json` prints."""
        state = self._read()
        gallery, calibration = state.gallery, state.gallery.calibration
        return {
            "images": len(gallery.items),
            "classes": len({item.label for item in gallery.items} - {NO_LABEL}),
            "dimensions": gallery.vectors.shape[1],
            "search": "approximate" if gallery.approximate else "exact",
            "model": state.model.description,
            "fingerprint": state.model.fingerprint,
            "threshold": calibration and calibration.threshold(DEFAULT_FALSE_MATCH_RATE),
            "false_match_rate": calibration and DEFAULT_FALSE_MATCH_RATE,
            "calibrated_on": calibration and str(calibration),
        }

    def __len__(self) -> int:
        return len(self._read().gallery.items) if self._store.exists() else 0

    def _read(self) -> State:
        state = self._store.read()
        if self._given and model_of(self._given).fingerprint != state.model.fingerprint:
            raise InputError(
                f"the index {self._store.folder} holds vectors of {state.model.description}, and "
                f"{model_of(self._given).description} has other weights or another image shape.\n"
                "Leave the model out to use the index's own, or move to it with `index rebuild`."
            )
        return state

    def _model(self, state: State | None) -> Embedder:
        if self._given:
            return self._given
        stored = (state or self._read()).model
        if self._bundled is None or self._bundled[0] != stored.folder:
            self._bundled = (
                stored.folder,
                open_bundle(self._store.folder / stored.folder / "model", self._runtime),
            )
        return self._bundled[1]

    def _bundle(self, embedder: Embedder) -> StoredModel:
        model = model_of(embedder)
        return self._store.add_model(
            lambda folder: write_bundle(embedder, folder / "model"),
            model.fingerprint,
            model.description,
        )

    def _commit(self, gallery: Gallery, model: Embedder, stored: StoredModel) -> None:
        facts = model_of(model)
        calibrated = gallery.calibrated(facts.data.classes, facts.calibration, facts.impostors)
        self._store.commit(calibrated, stored)
