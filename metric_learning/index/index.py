"""A gallery, in a folder or a database, that holds its own model."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from metric_learning.config.data import DataLocation
from metric_learning.config.search import DecisionOptions, MatchOptions, PolicyOptions
from metric_learning.config.serving import ExportOptions, RuntimeOptions
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.index import browsing, dump, evaluation
from metric_learning.index.arguments import (
    Boxes,
    Ids,
    checked_attributes,
    checked_count,
    checked_ids,
    cut_to,
)
from metric_learning.index.changes import editing, history
from metric_learning.index.changes.adding import Added, AddOutcome, add_images, warn_after_adding
from metric_learning.index.changes.history import Edit, Receipt
from metric_learning.index.changes.incoming import Attributes, ImageToAdd, digested, images_to_add
from metric_learning.index.changes.planning import AddMode
from metric_learning.index.changes.rebuilding import rebuild, undo_rebuild
from metric_learning.index.changes.samples import Calibrate, add_samples, require_labels
from metric_learning.index.changes.sync import settle, sync
from metric_learning.index.changes.undoing import Undo
from metric_learning.index.decision.refitting import Refitter
from metric_learning.index.decision.stored_rule import StoredRule, policy_of
from metric_learning.index.exporting import export_index
from metric_learning.index.finding import search_things
from metric_learning.index.local.upkeep import (
    allow_local_features,
    choose_local_features,
    forget_codebook,
)
from metric_learning.index.local.verified import points_between
from metric_learning.index.model import IndexModel
from metric_learning.index.results import Match, Record, SearchResult
from metric_learning.index.retrieval import neighbours_of
from metric_learning.index.review.pairs import DecidePair, past_decisions
from metric_learning.index.review.queue import ReviewQueue
from metric_learning.index.search import Searcher
from metric_learning.inference.bundle import write_bundle
from metric_learning.inference.embedder import Embedder, as_embedder
from metric_learning.inference.export import Exported
from metric_learning.inference.finder import Finder
from metric_learning.inference.inputs import Pictures, as_parts, labelled
from metric_learning.readers.images import Images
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

    def __init__(self, location: Place, model: ModelSource | None = None, **options: Any) -> None:
        self._store, self._options = open_store(location), options
        runtime = validated(RuntimeOptions, options)
        given = None if model is None else as_embedder(model, **options)
        self._model = IndexModel(self._store, given, runtime)
        self._rule = StoredRule(self._store, self._model)
        self._searcher = Searcher(self._store, self._model, self._rule)
        self._refitter = Refitter(self._store, self._rule)
        self._review = ReviewQueue(self._store, self._searcher.nominator)
        self._model.given_for(self._store.state())

    # Changes

    def add(
        self,
        images: Pictures,
        labels: Iterable | str | None = None,
        *,
        attributes: Attributes = None,
        box: Sequence[int] | None = None,
        approximate: bool | None = None,
        local_features: bool | None = None,
        skip_unreadable: bool = False,
        match_files: bool = False,
        label_exists: bool = False,
        key: str | None = None,
        **reading: Any,
    ) -> Added:
        """Embeds the images that are new or changed, and keeps those that have no file.

        `labels` and `attributes` have one for each image, or one for all. `reading` says how to
        read a list or a table: image_root, label_column and so on. With `match_files`, bytes that
        the gallery holds as a file are that image. `label_exists` refuses to make a new label.
        """
        incoming, sources = images_to_add(images, labels, attributes, box, _reading(reading))
        self._prepare_to_write()

        def also(tables: Tables) -> None:
            for label in {x.row.label for x in incoming if label_exists and x.row.label}:
                editing.require_label(tables, label)
            if not tables.exists:
                allow_local_features(tables)
            choose_local_features(tables, local_features)
            tables.sources.add(replace(source, home=tables.home) for source in sources)

        outcome = add_images(
            *(self._store, self._model, digested(self._store, incoming)),
            AddMode(match_files=match_files),
            skip_unreadable=skip_unreadable,
            approximate=approximate,
            key=key,
            also=also,
        )
        warn_after_adding(self._store, outcome, sources)
        return self._refitted(outcome)

    def sync(self, *, skip_unreadable: bool = False, ignore_annotations: bool = False) -> Added:
        """Follows what was added from disk: new, changed, moved and deleted files."""
        self._state()
        self._prepare_to_write()
        return self._refitted(sync(self._store, self._model, skip_unreadable, ignore_annotations))

    def apply(self, edit: Edit, key: str | None = None) -> Receipt:
        """Makes one of the edits in `index.changes`. A `key` makes it take effect once."""
        before = self._state().changes
        self._prepare_to_write()
        receipt = history.apply(self._store, edit, key)
        if isinstance(edit, editing.Purge):
            with self._store.writing() as tables:
                forget_codebook(tables)
            self._store.erase_remains(thoroughly=True)
        with self._store.reading() as tables:
            changes, restored = tables.state.changes, history.restored_by(tables, receipt)
        self._refitter.after_write(changes - before, embedded=restored)
        return receipt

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
        return self.apply(editing.Restore(ids)).details["restored"]

    def purge(self) -> int:
        """Empties the trash for good. Returns how many images it held."""
        return self.apply(editing.Purge()).details["purged"]

    def review(self, first_id: int, second_id: int, same: bool | None) -> None:
        """Records whether two images show the same thing; None forgets it. No label changes."""
        self.apply(DecidePair(first_id, second_id, same, settle=True, relabel=False))

    def undo(
        self, change: int | None = None, *, skip_unreadable: bool = False, key: str | None = None
    ) -> Receipt:
        """Reverses an entry of the history, by default the newest. `details` has `skipped`."""
        newest = self._state().last_change
        if change is None and not newest:
            raise InputError(f"the history of {self} is empty, so there is nothing to undo.")
        edit = Undo(newest if change is None else checked_count(change, "change", 1))
        self._prepare_to_write()
        if receipt := undo_rebuild(self._store, self._model, edit, key, skip_unreadable):
            self._refitter.after_write(len(self))
        return receipt or self.apply(edit, key)

    def rebuild(
        self,
        model: ModelSource,
        *,
        approximate: bool | None = None,
        local_features: bool | None = None,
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

        def also(tables: Tables) -> None:
            allow_local_features(tables)
            choose_local_features(tables, local_features)

        rebuild(self._store, self._model, embedder, approximate, skip_unreadable, also)
        self._refitter.after_write(len(self))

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
        skip_unreadable: bool = False,
        **options: Any,
    ) -> dict[str, Any]:
        """Stores sample queries and how the index decides. Returns the shares to expect.

        `options` are `false_match_rate` or `closed_set`, and how to read a list or a table.
        """
        given = {name: options.pop(name) for name in PolicyOptions.model_fields & options.keys()}
        edit = Calibrate(validated(PolicyOptions, given), clear_samples)
        if images is None:
            _refuse_without_images(labels=labels, **options)
            self.apply(edit)
        else:
            incoming = images_to_add(images, labels, None, None, _reading(options))[0]
            require_labels(incoming)
            self._add_samples(incoming, skip_unreadable=skip_unreadable, also=edit.apply)
        rule = self._rule.current()
        with self._store.reading() as tables:
            return evaluation.expectation(rule, policy_of(tables))

    def add_samples(
        self,
        images: Pictures,
        labels: Iterable | str,
        *,
        box: Sequence[int] | None = None,
        key: str | None = None,
    ) -> Receipt:
        """As `calibrate`, for a confirmed or corrected answer. The label "" means unknown."""
        return self._add_samples(
            images_to_add(images, None if labels == "" else labels, None, box, {})[0], key=key
        )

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
        index._refitter.after_write(len(index))
        return index

    def dump(self, output: Place) -> int:
        """Writes the original photos and a table, which are valid data. Returns how many images."""
        return dump.write_dump(self._store, Path(output))

    def dump_as_zip(self) -> Iterator[bytes]:
        self._state()
        return dump.zipped_dump(self._store)

    def table(self) -> bytes:
        """Every image's path, label, box and attributes, as CSV."""
        return dump.table_of(self._store)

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
        return self.embedder.embed(images)

    def search(
        self,
        images: Pictures,
        top_k: int = 5,
        *,
        where: Mapping[str, Any] | None = None,
        box: Boxes = None,
        find: bool = False,
        **options: Any,
    ) -> list[SearchResult]:
        """A result for each image, for each box (left, top, right, bottom), or each thing found.

        Only images with all the attributes in `where` answer. `options` are `false_match_rate`,
        `closed_set` or `threshold`.
        """
        chosen = validated(MatchOptions, {"top_k": top_k, **options})
        wanted = checked_attributes(where, "where")
        if not self._state().images:
            raise InputError(f"the index {self} is empty. `index add` fills it.")
        if find and box is not None:
            raise InputError("box and find each say where the things are. Give one.")
        parts = cut_to(as_parts(images), box)
        search = partial(self._searcher.search, options=chosen, where=wanted)
        if not find:
            return search(parts)
        with self._store.reading() as tables:
            policy = policy_of(tables, chosen)
        return list(search_things(self._model.finder(), search, parts, policy))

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
        self, images: Pictures | None = None, labels: Iterable | str | None = None, **options: Any
    ) -> dict[str, Any]:
        """What `eval --index --json` prints. Without `images`, it is estimated from the gallery."""
        chosen = validated(DecisionOptions, options)
        if images is None:
            _refuse_without_images(labels=labels)
            rule, nominator = self._rule.current(), self._searcher.nominator
            with self._store.searching() as tables:
                policy = policy_of(tables, chosen)
                outcomes = evaluation.estimated_outcomes(tables, rule, policy, nominator)
            return evaluation.summary(outcomes, estimated=True)
        parts, truth = _labelled_queries(images, labels)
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
        self, ids: Ids, top_k: int = 5, *, where: Mapping[str, Any] | None = None
    ) -> list[list[Match]]:
        """For each of these gallery images, the nearest others."""
        k, wanted = checked_count(top_k, "top_k", 1), checked_attributes(where, "where")
        with self._store.searching() as tables:
            editing.present(tables, chosen := checked_ids(ids))
            return neighbours_of(tables, chosen, k, wanted)

    # Reading

    def get(self, id: int) -> Record:
        with self._store.reading() as tables:
            return Record.of(editing.present(tables, checked_ids([id]))[0])

    def records(
        self,
        label: str | None = None,
        *,
        where: Mapping[str, Any] | None = None,
        after: int = 0,
        limit: int | None = None,
    ) -> list[Record]:
        """Those of one label ("" for none) or of all, by id, starting after the id `after`."""
        wanted, page = checked_attributes(where, "where"), _page(after, limit, "after")
        with self._store.reading() as tables:
            rows = tables.images.listed(None if label is None else str(label), wanted, *page)
        return list(map(Record.of, rows))

    def picture(self, id: int, size: int | None = None, *, in_trash: bool = False) -> Image.Image:
        """In RGB, upright and cut to its box, with no side longer than `size`."""
        side = None if size is None else checked_count(size, "size", 1)
        return browsing.picture(self._store, checked_ids([id])[0], side, in_trash)

    def vectors(self, ids: Ids) -> np.ndarray:
        """float32 [N, D], as stored."""
        with self._store.searching() as tables:
            editing.present(tables, chosen := checked_ids(ids))
            return tables.vectors(chosen).copy()

    def labels(
        self, containing: str = "", *, offset: int = 0, limit: int | None = None
    ) -> list[dict[str, Any]]:
        """What `index labels --json` prints: those with this text in any letter case."""
        with self._store.reading() as tables:
            return browsing.labels(tables, containing, *_page(offset, limit))

    def history(self, *, before: int | None = None, limit: int | None = None) -> list[dict]:
        """What `index history --json` prints: the entries below the id `before`, newest first."""
        with self._store.reading() as tables:
            page = _page(2**62 if before is None else before, limit, "before")
            return list(map(history.described, tables.history.newest(*page)))

    def change(self, id: int, limit: int | None = None) -> dict[str, Any]:
        """One entry of the history, with its `edits`: the values before and after."""
        with self._store.reading() as tables:
            return history.described_whole(tables, *_page(id, limit, "id"))

    def trash(self, *, offset: int = 0, limit: int | None = None) -> list[dict[str, Any]]:
        """The removed images that `restore` can bring back, newest first."""
        with self._store.reading() as tables:
            return browsing.trash(tables, *_page(offset, limit))

    def reviews(self) -> dict[tuple[int, int], bool]:
        """The latest decision on each pair of ids, the lower first."""
        with self._store.reading() as tables:
            return {(each.low, each.high): each.same for each in tables.reviews.listed()}

    def pairs_to_review(
        self, kind: str | None = None, limit: int = 10, reviewer: str = ""
    ) -> dict[str, Any]:
        """What `GET /v1/review` gives."""
        return self._review.pending(kind, checked_count(limit, "limit"), reviewer)

    def decisions(
        self, reviewer: str | None = None, *, offset: int = 0, limit: int | None = None
    ) -> list[dict[str, Any]]:
        """The review's past decisions, newest first."""
        with self._store.reading() as tables:
            return past_decisions(tables, tables.reviews.newest(reviewer, *_page(offset, limit)))

    def info(self) -> dict[str, Any]:
        """What `index info --json` prints."""
        self._state()
        rule = self._rule.current()
        with self._store.reading() as tables:
            return browsing.info(tables, rule)

    @property
    def revision(self) -> int:
        """Grows with every change, by anyone."""
        return (self._store.state() or State()).revision

    def close(self) -> None:
        """Waits for a fit that is under way, and frees memory and connections."""
        self._refitter.wait()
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
        settle(self._store)

    def _add_samples(self, incoming: list[ImageToAdd], **options: Any) -> Receipt:
        self._state()
        self._prepare_to_write()
        receipt = add_samples(self._store, self._model, digested(self._store, incoming), **options)
        self._refitter.after_write(len(incoming))
        return receipt

    def _refitted(self, outcome: AddOutcome) -> Added:
        changed = sum(each.kind != "unchanged" for each in outcome.plan.images)
        ids = {
            *outcome.added.new_ids,
            *(x.new.id for x in outcome.plan.images if x.needs_vector and x.new),
        }
        self._refitter.after_write(changed + outcome.added.removed, outcome.new_labels, ids)
        return outcome.added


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


def _page(start: int, limit: int | None, name: str = "offset") -> tuple[int, int]:
    return checked_count(start, name), 2**62 if limit is None else checked_count(limit, "limit")
