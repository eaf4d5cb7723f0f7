"""A gallery, in a folder or a database, that holds its own model."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from metric_learning.config.data import DataLocation
from metric_learning.config.search import DecisionOptions, PolicyOptions
from metric_learning.config.serving import ExportOptions, RuntimeOptions
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.index import browsing, evaluation
from metric_learning.index.arguments import (
    Boxes,
    Ids,
    checked_count,
    checked_ids,
    cut_to,
)
from metric_learning.index.changes import editing, history
from metric_learning.index.changes.adding import Add, Added, warn_after_adding
from metric_learning.index.changes.history import Edit, Receipt
from metric_learning.index.changes.incoming import Attributes, images_to_add
from metric_learning.index.changes.planning import AddMode
from metric_learning.index.changes.rebuilding import Rebuild
from metric_learning.index.changes.samples import AddSamples, Calibrate, require_fitting_labels
from metric_learning.index.changes.sync import settle, sync
from metric_learning.index.changes.undoing import Undo
from metric_learning.index.decision.refitting import Refitter
from metric_learning.index.decision.stored_rule import StoredRule, policy_of
from metric_learning.index.exporting import export_index
from metric_learning.index.finding import score_things
from metric_learning.index.local.verification import points_between
from metric_learning.index.model import IndexModel
from metric_learning.index.querying import Querying
from metric_learning.index.results import Match, SearchResult
from metric_learning.index.retrieval import neighbours_of
from metric_learning.index.review.pairs import DecidePair
from metric_learning.index.review.queue import ReviewQueue
from metric_learning.index.search import Searcher
from metric_learning.inference.bundle import write_bundle
from metric_learning.inference.embedder import Embedder, as_embedder
from metric_learning.inference.export import Exported
from metric_learning.inference.finder import Finder
from metric_learning.inference.inputs import Pictures, as_parts, labelled
from metric_learning.readers.images import Images
from metric_learning.readers.stored import read_index
from metric_learning.store.filters import Conditions, parse_filter
from metric_learning.store.opening import open_store
from metric_learning.store.records import State

Place = str | os.PathLike
ModelSource = Embedder | Place

logger = logging.getLogger(__name__)


class Index(browsing.Browsing):
    """The index in a folder, or at a postgresql:// URL. Any number of threads may call it.

    Every change is durable, and whole, when its method returns, and every call sees the changes of
    other processes. An id that the index lacks raises KeyError.

    A new index takes `model`, or lets its first photos choose one. An existing one refuses any but
    its own. `options` say how the model runs: batch_size, use_gpu, precision, kernels and
    num_workers.
    """

    def __init__(self, location: Place, model: ModelSource | None = None, **options: Any) -> None:
        self._store, self._options = open_store(location), options
        runtime = validated(RuntimeOptions, options)
        given = None if model is None else as_embedder(model, **options)
        self._model = IndexModel(self._store, given, runtime)
        self._rule = StoredRule(self._store, self._model)
        searcher = Searcher(self._store, self._model, self._rule)
        self._querying = Querying(self._store, self._model, searcher)
        self._refitter = Refitter(self._store, self._rule)
        self.review_queue = ReviewQueue(self._store, self._rule.shortlister)
        self._model.given_for(self._store.state())

    # Changes

    def apply(self, edit: Edit, key: str | None = None, batch: str | None = None) -> Receipt:
        """Makes one of the edits in `index.changes`, as every other change does.

        A `key` makes it take effect once. The edits of one `batch` share an entry of the history.
        """
        if not isinstance(edit, Add):
            self._state()
        self._store.check_writable()
        settle(self._store)
        if edit.erases:
            self._refitter.wait()  # or it would store a fit to what is erased
        receipt = history.apply(self._store, edit, key, batch, self._model)
        if self._model.is_stored:
            new_labels = receipt.details.get("new_labels", ())
            self._refitter.after_write(receipt.touched, new_labels, receipt.embedded)
        return receipt

    def add(
        self,
        images: Pictures,
        labels: Iterable | str | None = None,
        *,
        attributes: Attributes = None,
        box: Sequence[int] | None = None,
        move: bool = False,
        replaces: int | None = None,
        approximate: bool | None = None,
        local_features: bool | None = None,
        skip_unreadable: bool = False,
        match_files: bool = False,
        label_exists: bool = False,
        key: str | None = None,
        batch: str | None = None,
        **reading: Any,
    ) -> Added:
        """Embeds the images that are new or changed, and keeps those that have no file.

        `labels` and `attributes` have one for each image, or one for all. `reading` says how to
        read a list or a table: image_root, label_column and so on. What was corrected or deleted
        in the index stays so, unless `move` is given. With `match_files`, bytes that the gallery
        holds as a file are that image. `label_exists` refuses to make a new label.
        """
        incoming, sources = images_to_add(images, labels, attributes, box, _reading(reading))
        mode = AddMode(match_files=match_files, move=move or bool(replaces), as_folder=bool(batch))
        choices = approximate, local_features
        edit = Add(incoming, sources, mode, skip_unreadable, *choices, label_exists, replaces)
        return self._added(edit, key, batch)

    def sync(self, *, skip_unreadable: bool = False, ignore_annotations: bool = False) -> Added:
        """Follows what was added from disk: new, changed, moved and deleted files and rows."""
        self._store.check_writable()
        settle(self._store)
        edit, away = sync(self._store, skip_unreadable, ignore_annotations)
        return replace(self._added(edit), away=away)

    def update(
        self, ids: Ids, *, label: Any = None, attributes: Mapping[str, Any] | None = None
    ) -> None:
        """The label "" takes the label off. `attributes` are merged in, and None deletes one."""
        self.apply(editing.Update(ids, label, attributes))

    def rename(self, old: str, new: str) -> list[int]:
        """Onto a label that exists, it merges the two. Returns the ids that had the old one."""
        return self.apply(editing.Rename(old, new)).details["ids"]

    def remove(
        self, paths: Place | Iterable[Place] = (), *, ids: Ids = (), label: str | None = None
    ) -> int:
        """Takes out images or whole folders, or retires a label. Returns how many images."""
        names = [paths] if isinstance(paths, str | os.PathLike) else paths
        edit = editing.Remove(ids, [os.fspath(name) for name in names], label)
        return len(self.apply(edit).details["ids"])

    def restore(self, ids: Ids) -> int:
        """Brings images back from the trash. Returns how many."""
        return _warned(self.apply(editing.Restore(ids))).details["restored"]

    def purge(self, ids: Ids | None = None) -> int:
        """Erases these images in the trash, or all of it, for good. Returns how many."""
        return _warned(self.apply(editing.Purge(ids))).details["purged"]

    def review(self, first_id: int, second_id: int, same: bool | None) -> None:
        """Records whether two images show the same thing; None forgets it.

        Unnamed photos join or part accordingly. No named label is split or joined.
        """
        self.apply(DecidePair(first_id, second_id, same, settle=True, confirm=False))

    def undo(
        self, change: int | None = None, *, skip_unreadable: bool = False, key: str | None = None
    ) -> Receipt:
        """Reverses an entry of the history, by default the newest. `details` has `skipped`."""
        id = None if change is None else checked_count(change, "change", 1)
        return self.apply(Undo(id, skip_unreadable), key)

    def rebuild(
        self,
        model: ModelSource | None = None,
        *,
        approximate: bool | None = None,
        local_features: bool | None = None,
        skip_unreadable: bool = False,
        **options: Any,
    ) -> Receipt:
        """Embeds every image again with `model`, or with the one that the images choose.

        A model that is given by its path is loaded with the index's options, and these.
        """
        self._store.check_writable()
        if model is None:
            model = self._model.choose(read_index(self._store)).embedder
        inherited = {} if isinstance(model, Embedder) else self._options
        embedder = as_embedder(model, **inherited | options)
        return self.apply(Rebuild(embedder, approximate, local_features, skip_unreadable))

    def set_finder(self, finder: Finder | Place) -> Receipt:
        """Stores the finder with which `search(find=True)` looks for things."""
        loaded = finder if isinstance(finder, Finder) else Finder.load(finder, **self._options)
        if self._store.state() is None:
            self.add([])
        with TemporaryDirectory() as scratch:
            write_bundle(loaded, folder := Path(scratch, "finder"))
            model = loaded.model
            return self.apply(editing.SetFinder(folder, model.fingerprint, model.description))

    def calibrate(
        self,
        images: Pictures | None = None,
        labels: Iterable | str | None = None,
        *,
        clear_samples: bool = False,
        all_unknown: bool = False,
        skip_unreadable: bool = False,
        **options: Any,
    ) -> dict[str, Any]:
        """Stores sample queries and how the index decides. Returns the shares to expect.

        `options` are `false_match_rate` or `closed_set`, and how to read a list or a table.
        """
        given = {name: options.pop(name) for name in PolicyOptions.model_fields & options.keys()}
        edit = Calibrate(validated(PolicyOptions, given), clear_samples)
        if images is None:
            _refuse_without_images(labels=labels, all_unknown=all_unknown or None, **options)
            self.apply(edit)
        else:
            incoming = images_to_add(images, labels, None, None, _reading(options))[0]
            with self._store.reading() as tables:
                require_fitting_labels(tables, incoming, all_unknown)
            self.apply(AddSamples(incoming, skip_unreadable, first=edit))
        rule = self._rule.current()
        with self._store.reading() as tables:
            return evaluation.expectation(rule, policy_of(tables))

    def add_samples(
        self,
        images: Pictures,
        labels: Iterable | str,
        *,
        box: Sequence[int] | None = None,
        replaces: int | None = None,
        key: str | None = None,
    ) -> Receipt:
        """As `calibrate`, for a confirmed or corrected answer. The label "" means unknown."""
        incoming = images_to_add(images, None if labels == "" else labels, None, box, {})[0]
        first = None if replaces is None else editing.RemoveSamples(replaces)
        return self.apply(AddSamples(incoming, first=first), key)

    def follow_rebuilds(self, **options: Any) -> None:
        """From now on it takes up whichever model a rebuild brings, and runs it with `options`."""
        self._model.follows_rebuilds = True
        if options:
            self._model.runtime = validated(RuntimeOptions, options)

    # Copies

    def copy(self, to: Place) -> "Index":
        """The same index in another folder or database, as it is at one moment: a backup."""
        target = open_store(to)
        target.check_writable()
        self._store.copy_to(target)
        target.close()
        index = Index(to, **self._options)
        if len(index) and not index.read_only:
            index._refitter.after_write(len(index))
        return index

    def export(self, output: Place, **options: Any) -> Exported:
        """As `Embedder.export`, with the gallery's vectors, its labels and its rule."""
        chosen = validated(ExportOptions, {"output": output, **options})
        return export_index(self._store, self.embedder, self._rule.current(), chosen)

    # Searching

    @property
    def embedder(self) -> Embedder:
        """The index's own model."""
        return self._model.current()[0]

    def embed(self, images: Pictures) -> np.ndarray:
        """float32 [N, D], by the index's model."""
        if not (parts := as_parts(images)) and not self._state().model_name:
            return np.empty((0, 0), np.float32)
        return self.embedder.embed(parts)

    def search(
        self,
        images: Pictures | None = None,
        top_k: int = 5,
        *,
        where: Conditions = None,
        box: Boxes = None,
        **options: Any,
    ) -> list[SearchResult]:
        """A result for each image, box (left, top, right, bottom), sighting or thing found.

        `where` holds conditions such as "price<=50", or a dict of values. `options` are the other
        flags of `search`: together, by_sequence, one_per_label, like, text, find,
        false_match_rate, closed_set and threshold.
        """
        return self._querying.search(images, where, box, top_k=top_k, **options)

    def matched_points(
        self, image: Pictures, id: int, *, box: Sequence[int] | None = None
    ) -> dict[str, list[list[float]]]:
        """The same spots in a query and in a gallery image, as shares of their width and height."""
        (part, *others), (chosen,) = cut_to(as_parts(image), box), checked_ids([id])
        if others or len(part) != 1:
            raise InputError("matched points are those of one image. Give one.")
        with self._store.reading() as tables:
            editing.present(tables, [chosen])
            return points_between(tables, part, chosen)

    def evaluate(
        self,
        images: Pictures | None = None,
        labels: Iterable | str | None = None,
        *,
        find: bool = False,
        **options: Any,
    ) -> dict[str, Any]:
        """What `eval --index --json` prints. Without `images`, it is estimated from the gallery."""
        chosen = validated(DecisionOptions, options)
        if images is None:
            _refuse_without_images(labels=labels, find=find or None)
            rule, shortlister = self._rule.current(), self._rule.shortlister
            with self._store.searching() as tables:
                policy = policy_of(tables, chosen)
                outcomes = evaluation.estimated_outcomes(tables, rule, policy, shortlister)
            return evaluation.summary(outcomes, estimated=True)
        parts, truth = _labelled_queries(images, labels)
        if find:
            known = {each["label"] for each in self.labels()}
            return score_things(partial(self.search, find=True, **options), parts, known)
        results = self.search(parts, **options)
        with self._store.reading() as tables:
            outcomes = evaluation.outcomes_of(tables, truth, results)
        return evaluation.summary(outcomes, estimated=False)

    def compare(
        self,
        models: ModelSource | Iterable[ModelSource],
        images: Pictures | None = None,
        labels: Iterable | str | None = None,
        *,
        false_match_rate: float | None = None,
    ) -> list[dict[str, Any]]:
        """Scores other models on this gallery beside its own, and changes nothing."""
        from metric_learning.index.comparison import compare_models

        given = {} if false_match_rate is None else {"false_match_rate": false_match_rate}
        with self._store.reading() as tables:
            rate = policy_of(tables, validated(PolicyOptions, given)).false_match_rate
        listed = [models] if isinstance(models, Embedder | str | os.PathLike) else models
        others = [x if isinstance(x, Embedder) else as_embedder(x, **self._options) for x in listed]
        if images is None:
            _refuse_without_images(labels=labels)
        parts = [] if images is None else _labelled_queries(images, labels)[0]
        return compare_models(self._store, self.embedder, others, parts, rate)

    def neighbours(
        self, ids: Ids, top_k: int = 5, *, where: Conditions = None
    ) -> list[list[Match]]:
        """For each of these gallery images, the nearest others."""
        k, wanted = checked_count(top_k, "top_k", 1), parse_filter(where)
        with self._store.searching() as tables:
            editing.present(tables, chosen := checked_ids(ids))
            wanted.check(tables.sql)
            return neighbours_of(tables, chosen, k, wanted)

    def info(self) -> dict[str, Any]:
        """What `index info --json` prints."""
        rule = self._rule.current() if self._state().model_name else None
        with self._store.reading() as tables:
            return browsing.info(tables, rule)

    def close(self) -> None:
        """Waits for a fit that is under way, and frees memory and connections."""
        self._refitter.wait()
        self._store.close()

    def __repr__(self) -> str:
        return f"<Index: {self}>"

    def _state(self) -> State:
        with self._store.reading() as tables:
            self._model.given_for(tables.state)
            return tables.state

    def _added(self, edit: Add, key: str | None = None, batch: str | None = None) -> Added:
        added = Added.of(self.apply(edit, key, batch))
        warn_after_adding(self._store, edit, added)
        return added


def _warned(receipt: Receipt) -> Receipt:
    """For the methods that return only a count."""
    if receipt.details["skipped"]:
        logger.warning("%s", receipt.summary)
    return receipt


def _labelled_queries(
    images: Pictures, labels: Iterable | str | None
) -> tuple[list[Images], list[str]]:
    parts = labelled(as_parts(images), labels)
    truth = [label for part in parts if part.labels is not None for label in part.labels.tolist()]
    if not any(truth) or len(truth) < sum(map(len, parts)):
        raise InputError("the queries have no labels. Give class folders, a list or a table.")
    return parts, truth


def _refuse_without_images(**options: Any) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"{given[0]} is no option here, or goes with images. Leave it out.")


def _reading(options: Mapping[str, Any]) -> dict[str, Any]:
    if "data" in options:
        raise InputError("data is not an option. Give it as the images.")
    return validated(DataLocation, options).reading() if options else {}
