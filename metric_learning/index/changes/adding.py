"""Puts images into an index. They are embedded first, so that no writer waits for that."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from metric_learning.index.changes.history import Done, KeyedRequest, Receipt, record
from metric_learning.index.changes.incoming import ImageToAdd
from metric_learning.index.changes.planning import AddMode, AddPlan, plan, told_apart
from metric_learning.index.model import IndexModel, keep_model
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.inputs import readable
from metric_learning.messages import counted, examples, quoted
from metric_learning.store.base import NoIndex, Store
from metric_learning.store.disk import is_gone
from metric_learning.store.records import MISSING, Source
from metric_learning.store.tables import Tables

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Added:
    """How many of the given images were of each kind. Only the new and the changed are embedded."""

    new: int = 0
    changed: int = 0
    relabelled: int = 0
    unchanged: int = 0
    skipped: int = 0
    moved: int = 0
    updated: int = 0
    """Only their attributes differ."""
    retired: int = 0
    """Left out, because their label was retired."""
    removed: int = 0
    """Put in the trash, because their files are gone or now hold other pictures."""
    away: int = 0
    """Kept by `sync`, though their files cannot be reached."""
    ids: list[int | None] = field(default_factory=list, compare=False, repr=False)
    """One for each given image, in order; None for one that was left out."""
    new_ids: list[int] = field(default_factory=list, compare=False, repr=False)
    labels: list[str | None] = field(default_factory=list, compare=False, repr=False)
    """One for each given image, as the gallery spells it."""
    change: int | None = field(default=None, compare=False, repr=False)
    """Its entry in the history. None if it left everything as it was."""

    def __str__(self) -> str:
        counts = {kind: n for kind, n in vars(self).items() if isinstance(n, int)}
        counts.pop("change", None)
        return ", ".join(f"{n} {kind}" for kind, n in counts.items() if n or kind == "new")


@dataclass(frozen=True)
class AddOutcome:
    added: Added
    plan: AddPlan = field(default_factory=lambda: AddPlan([]))
    new_labels: list[str] = field(default_factory=list)


def add_images(
    store: Store,
    model: IndexModel,
    incoming: Sequence[ImageToAdd],
    mode: AddMode,
    *,
    skip_unreadable: bool,
    approximate: bool | None = None,
    key: str | None = None,
    also: Callable[[Tables], object] = lambda tables: None,
) -> AddOutcome:
    """One transaction, and one entry of the history, which `also` joins first."""
    request = KeyedRequest(key, [(x.row.identity, x.row.label, x.row.attributes) for x in incoming])
    wanted = _each_once(incoming)
    count_given = len(wanted)
    vectors: dict[str, np.ndarray] = {}
    pictures: dict[str, bytes] = {}
    embedder, fingerprint = model.current()
    try:
        with store.reading() as tables:
            if receipt := request.earlier_receipt(tables):
                return AddOutcome(_added(receipt))
            planned = plan(tables, list(wanted.values()), mode, {})
            store.check_width(tables.state.width, bool(approximate))
    except NoIndex:
        planned = plan(None, list(wanted.values()), mode, {})
        store.check_width(embedder.width, bool(approximate))
    while True:  # again only if another writer has changed these images, or the model
        lacking = _lacking(planned, vectors)
        others_remain = mode.syncing or len(lacking) < len(wanted)
        vectors |= embedded(embedder, lacking, skip_unreadable, others_remain)
        for identity in {image.row.identity for image in lacking} - vectors.keys():
            del wanted[identity]
        for each in planned.images:
            if each.needs_picture and (identity := each.image.row.identity) in wanted:
                pictures[identity] = each.image.content()
        with store.writing() as tables:
            if receipt := request.earlier_receipt(tables):
                return AddOutcome(_added(receipt))
            is_same_model = not tables.exists or tables.state.fingerprint == fingerprint
            planned = plan(tables, list(wanted.values()), mode, vectors if is_same_model else {})
            if is_same_model and not _lacking(planned, vectors):
                if not tables.exists:
                    tables.use_embedder(keep_model(tables, embedder))
                    tables.set_state(home=tables.home)
                also(tables)
                tables.set_approximate(approximate)
                added, new_labels = _carry_out(tables, planned, mode, incoming, vectors, pictures)
                added = replace(added, skipped=count_given - len(wanted))
                action = "sync" if mode.syncing else "add"
                label, *others = set(added.labels) or {None}
                under = f" under {quoted(label)}" if label and not (others or mode.syncing) else ""
                done = Done(action, f"{action.capitalize()}ed images{under}: {added}.", vars(added))
                return AddOutcome(_added(record(tables, done, request)), planned, new_labels)
        if (latest := model.current())[1] != fingerprint:
            (embedder, fingerprint), vectors = latest, {}


def embedded(
    embedder: Embedder, images: Sequence[ImageToAdd], skip_unreadable: bool, others_remain: bool
) -> dict[str, np.ndarray]:
    """By identity."""
    indices = defaultdict(list)
    for image in images:
        indices[image.part].append(image.index)
    parts = [part.take(chosen) for part, chosen in indices.items()]
    parts = readable(parts, skip_unreadable, others_remain)
    identities = [identity for part in parts for identity in part.identities.tolist()]
    return dict(zip(identities, embedder.embed(parts), strict=True)) if parts else {}


def _added(receipt: Receipt) -> Added:
    return replace(Added(**receipt.details), change=receipt.change)


def _lacking(planned: AddPlan, vectors: dict[str, np.ndarray]) -> list[ImageToAdd]:
    needing = (each.image for each in planned.images if each.needs_vector)
    return [image for image in needing if image.row.identity not in vectors]


def _each_once(incoming: Sequence[ImageToAdd]) -> dict[str, ImageToAdd]:
    """Of two mentions of one image the later counts, and the earlier fills its blanks."""
    found: dict[str, ImageToAdd] = {}
    for image in incoming:
        if earlier := found.get(image.row.identity):
            row = replace(
                image.row,
                source_label=image.row.source_label or earlier.row.source_label,
                attributes=earlier.row.attributes | image.row.attributes,
            )
            image = replace(image, row=row)
        found[image.row.identity] = image
    return found


def _carry_out(
    tables: Tables,
    planned: AddPlan,
    mode: AddMode,
    incoming: Sequence[ImageToAdd],
    vectors: dict[str, np.ndarray],
    pictures: dict[str, bytes],
) -> tuple[Added, list[str]]:
    """Returns the labels that are new to the gallery, too."""
    fresh = count(tables.state.last_id + 1)
    placed, rows, new_vectors = {}, [], {}
    for each in planned.images:
        if each.new is None:
            continue
        identity, home = each.image.row.identity, "" if each.new.kept else tables.home
        row = replace(each.new, id=each.new.id or next(fresh), home=home)
        if not row.removed:
            placed[identity] = row
        if row != each.old:
            rows.append(row)
        if each.needs_vector:
            new_vectors[row.id] = vectors[identity]
        if each.needs_picture:
            tables.originals.keep(row.digest, pictures.get(identity) or each.image.content())
    found = {each.new.id for each in planned.images if each.new}
    missing = tables.images.by_id(set(mode.missing) - found).values()
    lost = {x.id: x for x in missing if not x.removed and is_gone(x.path)}
    lost |= {row.id: row for row in planned.displaced}
    labels = {row.label for row in rows if row.label and not row.removed}
    new_labels = sorted(labels - tables.labels.sizes(labels).keys())
    tables.labels.revive(new_labels)
    tables.put(rows + [replace(row, removed=MISSING) for row in lost.values()], new_vectors)
    _move_samples_along(tables, planned)
    given = [placed.get(image.row.identity) for image in incoming]
    kinds = Counter(each.kind for each in planned.images if each.kind)
    added = Added(
        **kinds,
        removed=len(lost),
        ids=[row.id if row else None for row in given],
        new_ids=[placed[x.image.row.identity].id for x in planned.images if x.kind == "new"],
        labels=[row.label or None if row else None for row in given],
    )
    return added, new_labels


def _move_samples_along(tables: Tables, planned: AddPlan) -> None:
    """A label whose images have all taken one other label was renamed on disk."""
    went = defaultdict(set)
    for each in planned.images:
        if each.old and each.new and each.old.label:
            went[each.old.label].add(each.new.label)
    for old in went.keys() - tables.labels.sizes(went).keys():
        if len(went[old]) == 1 and (new := min(went[old])):
            tables.samples.put([replace(x, label=new) for x in tables.samples.labelled(old)])


def warn_of_spellings(outcome: AddOutcome) -> None:
    images = outcome.plan.images
    arrivals = (x.image.row for x in images if x.kind in ("new", "relabelled", "moved"))
    respelt = outcome.plan.spellings.keys() & {row.label or row.source_label for row in arrivals}
    if pairs := [f"{label} -> {outcome.plan.spellings[label]}" for label in sorted(respelt)]:
        logger.warning("Labels that look the same are one label: %s.", examples(pairs))
    alike = told_apart([each.image for each in images])
    if alike.intersection(outcome.new_labels):
        logger.warning(
            "These labels look the same, but the data tells them apart, and so does the index: "
            "%s. If they are one thing, `index rename` merges them.",
            examples(sorted(alike, key=str.casefold), 4),
        )


def warn_after_adding(store: Store, outcome: AddOutcome, sources: list[Source]) -> None:
    """What a user who has added these should know."""
    images = outcome.plan.images
    with store.reading() as tables:
        ended = tables.labels.successors(
            {x.image.row.source_label for x in images if not x.image.row.label}
        )
        has_labels = tables.labels.any()
        folders = [os.path.join(os.path.realpath(each.path), "") for each in sources]
        under = [row for folder in folders for row in tables.images.starting("identity", folder)]
    warn_of_spellings(outcome)
    if renamed := [f"{old} -> {new}" for old, new in sorted(ended.items()) if new]:
        logger.warning("Labels that were renamed keep their new names: %s.", examples(renamed))
    if retired := [old for old, new in sorted(ended.items()) if not new]:
        logger.warning(
            "Labels that were retired stay out: %s. Adding one image by its own name with that "
            "--label brings a label back.",
            examples(retired),
        )
    unlabelled = sum(
        x.kind == "new" and bool(x.new and x.new.has_file and not x.new.label) for x in images
    )
    if unlabelled and has_labels:
        logger.warning(
            "%s got no label, though the gallery has labels. To give them one, add them again "
            "with --label NAME.",
            counted(unlabelled, "image"),
        )
    if outcome.added.moved:
        logger.warning(
            "The stale paths of %s that had moved or been renamed were fixed, as by `index sync`.",
            counted(outcome.added.moved, "image"),
        )
    if stale := [row.path for row in under if is_gone(row.path)]:
        logger.warning(
            "Stale: the index still answers with %s that are no longer there (%s). "
            "`index sync` drops them.",
            *(counted(len(stale), "file"), examples(stale)),
        )
