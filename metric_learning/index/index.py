"""A gallery, in a folder or a database, that holds its own model."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from metric_learning.config.data import DataLocation
from metric_learning.config.serving import (
    DEFAULT_FALSE_MATCH_RATE,
    DecisionOptions,
    ExportOptions,
    MatchOptions,
    RuntimeOptions,
)
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.index.answering import answers, neighbours_of, record_of
from metric_learning.index.arguments import (
    Ids,
    checked_attributes,
    checked_count,
    checked_ids,
    checked_label,
)
from metric_learning.index.assessment import assessment, estimated_outcomes, outcomes_of
from metric_learning.index.changes import editing, following
from metric_learning.index.changes.adding import Added, Outcome, add_offers
from metric_learning.index.changes.offers import Attributes, digested, offered
from metric_learning.index.changes.rebuilding import rebuild
from metric_learning.index.deciding.rate import check_rate
from metric_learning.index.model import IndexModel
from metric_learning.index.results import Match, Record, SearchResult
from metric_learning.index.searching.gallery import Galleries
from metric_learning.index.upkeep import Upkeep
from metric_learning.inference.embedder import Embedder, as_embedder, model_of
from metric_learning.inference.export import export_model
from metric_learning.inference.inputs import Pictures, as_parts, boxed, labelled
from metric_learning.metrics.calibration import Calibration
from metric_learning.readers.stored import StoredImages
from metric_learning.store.copying import copy_store
from metric_learning.store.opening import open_store
from metric_learning.store.records import State
from metric_learning.store.tables import Tables

Place = str | os.PathLike
ModelSource = Embedder | Place


class Index:
    """The index in a folder, or at a postgresql:// URL. Any number of threads may call it.

    Every change is durable, and whole, when its method returns, and every call sees the changes of
    other processes. An id that the index lacks raises KeyError.

    A new index needs `model`; an existing one refuses any but its own. `options` say how its
    model runs: batch_size, use_gpu, precision, kernels and num_workers.
    """

    def __init__(self, folder: Place, model: ModelSource | None = None, **options: Any) -> None:
        self._store, self._options = open_store(folder), options
        runtime = validated(RuntimeOptions, options)
        given = None if model is None else as_embedder(model, **options)
        self._model = IndexModel(self._store, given, runtime)
        self._galleries = Galleries(self._store)
        self._upkeep = Upkeep(self._galleries, self._model)
        self._model.given_for(self._store.state())

    def add(
        self,
        images: Pictures,
        labels: Iterable | str | None = None,
        *,
        attributes: Attributes = None,
        box: Sequence[int] | None = None,
        approximate: bool | None = None,
        skip_unreadable: bool = False,
        **reading: Any,
    ) -> Added:
        """Embeds the images that are new or changed, and keeps those that have no file.

        `labels` and `attributes` have one for each image, or one for all. `reading` says how to
        read a list or a table: image_root, label_column and so on.
        """
        offers, sources = offered(images, labels, attributes, box, _reading(reading))
        self._prepare_to_write()
        outcome = add_offers(
            self._store,
            self._model,
            digested(self._store, offers),
            skip_unreadable=skip_unreadable,
            approximate=approximate,
            also=lambda tables: tables.add_sources([replace(x, home=tables.home) for x in sources]),
        )
        following.report(self._store, outcome, sources)
        return self._tended(outcome)

    def sync(self, *, skip_unreadable: bool = False) -> Added:
        """Follows what was added from disk: new, changed, moved and deleted files."""
        self._state()
        self._prepare_to_write()
        return self._tended(following.sync(self._store, self._model, skip_unreadable))

    def update(
        self, ids: Ids, *, label: Any = None, attributes: Mapping[str, Any] | None = None
    ) -> None:
        """The label "" takes the label off. `attributes` are merged in, and None deletes one."""
        pairs = attributes.items() if isinstance(attributes, Mapping) else ()
        dropped = {key for key, value in pairs if value is None}
        given = checked_attributes(
            {k: x for k, x in pairs if k not in dropped} if dropped else attributes
        )
        chosen, name = checked_ids(ids), None if label is None else checked_label(label)
        with self._editing() as tables:
            editing.update(tables, chosen, name, given, dropped)

    def rename(self, old: str, new: str) -> list[int]:
        """Onto a label that exists, it merges the two. Returns the ids that had the old one."""
        with self._editing() as tables:
            return editing.rename(tables, old, checked_label(new))

    def remove(
        self, paths: Place | Iterable[Place] = (), *, ids: Ids = (), label: str | None = None
    ) -> int:
        """Takes out images or whole folders, or retires a label. Returns how many images."""
        names = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        with self._editing() as tables:
            return editing.remove(tables, [os.fspath(x) for x in names], checked_ids(ids), label)

    def restore(self, ids: Ids) -> int:
        """Brings back images that were removed in the last 24 hours. Returns how many."""
        with self._editing() as tables:
            return editing.restore(tables, checked_ids(ids))

    def rebuild(
        self,
        model: ModelSource,
        *,
        approximate: bool | None = None,
        skip_unreadable: bool = False,
        **options: Any,
    ) -> None:
        """Embeds every image again with `model`, which becomes the index's own.

        A model that is given by its path is loaded with the index's options, and these.
        """
        inherited = {} if isinstance(model, Embedder) else self._options
        embedder = as_embedder(model, **inherited | options)
        self._state()
        self._prepare_to_write()
        with self._model.changing_to(embedder):
            rebuild(self._store, embedder, approximate, skip_unreadable)
        self._upkeep.after_write(len(self))

    def copy(self, to: Place) -> "Index":
        """The same index in another folder or database, with its ids, pictures and model."""
        target = open_store(to)
        target.check_writable()
        copy_store(self._store, target)
        target.close()
        index = Index(to, **self._options)
        index._upkeep.after_write(len(index))
        return index

    def export(self, output: Place, **options: Any) -> None:
        """As `Embedder.export`, with a threshold that is calibrated on this gallery."""
        chosen = validated(ExportOptions, {"output": output, **options})
        calibration, embedder = calibration_and_model(self)
        export_model(model_of(embedder), chosen, calibration)

    def embed(self, images: Pictures) -> np.ndarray:
        """float32 [N, D], by the index's model."""
        return self._model.current()[0].embed(images)

    def search(
        self,
        images: Pictures,
        top_k: int = 5,
        *,
        where: Mapping[str, Any] | None = None,
        box: Sequence[int] | None = None,
        **options: Any,
    ) -> list[SearchResult]:
        """A result for each image, or for this box (left, top, right, bottom) of each.

        Only images with all the attributes in `where` answer. `options` are `false_match_rate` or
        `threshold`.
        """
        chosen = validated(MatchOptions, {"top_k": top_k, **options})
        wanted, size = checked_attributes(where, "where"), self._state().images
        if not size:
            raise InputError(f"the index {self} is empty. `index add` fills it.")
        parts = boxed(as_parts(images), box)
        while True:  # again only if it is rebuilt meanwhile
            (embedder, fingerprint), rule = self._model.current(), self._upkeep.rule()
            check_rate(rule.calibration, chosen, size)
            queries = embedder.embed(parts)
            with self._galleries.current() as gallery:
                if gallery.state.fingerprint == fingerprint:
                    return answers(gallery, rule, parts, queries, chosen, wanted)

    def evaluate(
        self, images: Pictures | None = None, labels: Iterable | str | None = None, **options: Any
    ) -> dict[str, Any]:
        """What `eval --index --json` prints. Without `images`, it is estimated from the gallery."""
        chosen = validated(DecisionOptions, options)
        if images is None:
            rule = self._upkeep.rule()
            with self._galleries.current() as gallery:
                vectors, own = gallery.everything()
            check_rate(rule.calibration, chosen, len(own))
            return assessment(estimated_outcomes(rule, vectors, own, chosen), estimated=True)
        parts = labelled(as_parts(images), labels)
        truth = [
            label for part in parts if part.labels is not None for label in part.labels.tolist()
        ]
        if not any(truth) or len(truth) < sum(map(len, parts)):
            raise InputError("the queries have no labels. Give class folders, a list or a table.")
        results = self.search(parts, **options)
        with self._store.reading() as tables:
            known, successors = tables.labels.sizes(), tables.labels.successors(truth)
        outcomes = outcomes_of([successors.get(x) or x for x in truth], results, known)
        return assessment(outcomes, estimated=False)

    def get(self, id: int) -> Record:
        with self._store.reading() as tables:
            return record_of(editing.present(tables, checked_ids([id]))[0])

    def records(
        self,
        label: str | None = None,
        *,
        where: Mapping[str, Any] | None = None,
        after: int = 0,
        limit: int | None = None,
    ) -> list[Record]:
        """Those of one label ("" for none) or of all, by id, starting after the id `after`."""
        page = (
            checked_count(after, "after"),
            None if limit is None else checked_count(limit, "limit"),
        )
        wanted = checked_attributes(where, "where")
        with self._store.reading() as tables:
            rows = tables.images.listed(None if label is None else str(label), wanted, *page)
        return list(map(record_of, rows))

    def picture(self, id: int, size: int | None = None) -> Image.Image:
        """In RGB, upright and cut to its box, with no side longer than `size`."""
        with self._store.reading() as tables:
            images = StoredImages.of(self._store, editing.present(tables, checked_ids([id])))
        if size is None:
            return images.open(0)
        side = checked_count(size, "size", 1)
        picture = images.decode(0, lambda *sides: side / max(sides)).convert("RGB")
        picture.thumbnail((side, side))
        return picture

    def labels(
        self, containing: str = "", *, offset: int = 0, limit: int | None = None
    ) -> list[dict[str, Any]]:
        """What `index labels --json` prints: those with this text in any letter case, sorted."""
        start, text = checked_count(offset, "offset"), containing.casefold()
        end = None if limit is None else start + checked_count(limit, "limit")
        with self._store.reading() as tables:
            sizes = tables.labels.sizes()
            found = sorted((x.casefold(), x) for x in sizes if x and text in x.casefold())[
                start:end
            ]
            details = tables.labels.details(label for _, label in found)
        return [
            {
                "label": x,
                "images": sizes[x],
                "example": details[x][0],
                "confused_with": details[x][1],
            }
            for _, x in found
        ]

    def vectors(self, ids: Ids) -> np.ndarray:
        """float32 [N, D], as stored."""
        with self._galleries.current() as gallery:
            editing.present(gallery.tables, chosen := checked_ids(ids))
            return gallery.vectors(chosen).copy()

    def neighbours(
        self, ids: Ids, top_k: int = 5, *, where: Mapping[str, Any] | None = None
    ) -> list[list[Match]]:
        """For each of these gallery images, the nearest others."""
        k, wanted = checked_count(top_k, "top_k", 1), checked_attributes(where, "where")
        with self._galleries.current() as gallery:
            editing.present(gallery.tables, chosen := checked_ids(ids))
            return neighbours_of(gallery, chosen, k, wanted)

    def review(self, first_id: int, second_id: int, same: bool | None) -> None:
        """Records whether two images show the same thing; None forgets it. No label changes."""
        first, second = checked_ids([first_id, second_id])
        with self._editing() as tables:
            editing.present(tables, [] if same is None else [first, second])
            tables.set_review(first, second, same)

    def reviews(self) -> dict[tuple[int, int], bool]:
        """By the pair of ids, the lower first."""
        with self._store.reading() as tables:
            return tables.reviews()

    def info(self) -> dict[str, Any]:
        """What `index info --json` prints."""
        with self._store.reading() as tables:
            state, sizes = tables.state, tables.labels.sizes()
        self._model.given_for(state)
        rule = self._upkeep.rule()
        calibration = rule.calibration
        return {
            "images": state.images,
            "classes": len(sizes.keys() - {""}),
            "unlabelled": sizes.get("", 0),
            "dimensions": state.width,
            "search": "approximate" if state.approximate else "exact",
            "model": state.description,
            "fingerprint": state.fingerprint,
            "rule": str(rule),
            "threshold": calibration and calibration.threshold(DEFAULT_FALSE_MATCH_RATE),
            "false_match_rate": calibration and DEFAULT_FALSE_MATCH_RATE,
            "calibrated_on": calibration and str(calibration),
        }

    @property
    def revision(self) -> int:
        """Grows with every change, by anyone."""
        return (self._store.state() or State()).revision

    def close(self) -> None:
        """Waits for a fit that is under way, and lets go of memory and connections."""
        self._upkeep.wait()
        self._galleries.forget()
        self._store.close()

    def __len__(self) -> int:
        return (self._store.state() or State()).images

    def __str__(self) -> str:
        return self._store.name

    def __repr__(self) -> str:
        return f"<Index: {self}>"

    def _state(self) -> State:
        with self._store.reading() as tables:
            self._model.given_for(tables.state)
            return tables.state

    def _prepare_to_write(self) -> None:
        self._store.check_writable()
        following.settle(self._store)

    @contextmanager
    def _editing(self) -> Iterator[Tables]:
        self._state()
        self._prepare_to_write()
        with self._store.writing() as tables:
            before = tables.state.changes
            yield tables
        self._upkeep.after_write(tables.state.changes - before)

    def _tended(self, outcome: Outcome) -> Added:
        changed = sum(step.kind != "unchanged" for step in outcome.steps) + outcome.added.removed
        self._upkeep.after_write(changed, outcome.new_labels)
        return outcome.added


def calibration_and_model(index: Index) -> tuple[Calibration, Embedder]:
    """For an export: the cosine threshold that suits this very gallery."""
    embedder = index._model.current()[0]
    calibration = index._upkeep.rule().calibration
    if calibration is None or calibration == model_of(embedder).calibration:
        raise InputError(
            f"{index} has too few labelled images to calibrate a threshold on. Add images of "
            "more classes, or export the checkpoint without the index."
        )
    return calibration, embedder


def _reading(options: Mapping[str, Any]) -> dict[str, Any]:
    if "data" in options:
        raise InputError("data is not an option. Give it as the images.")
    return validated(DataLocation, options).reading() if options else {}
