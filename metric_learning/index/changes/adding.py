"""Puts offered images into an index. They are embedded first, so that no writer waits for that."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from metric_learning.index.changes.offers import Offer
from metric_learning.index.changes.planning import Step, plan
from metric_learning.index.model import IndexModel, keep_model
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.inputs import readable
from metric_learning.store.base import NoIndex, Store
from metric_learning.store.tables import Tables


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
    """By `sync`, because their files are gone."""
    ids: list[int | None] = field(default_factory=list, compare=False, repr=False)
    """One for each given image, in order; None for one that was left out."""
    new_ids: list[int] = field(default_factory=list, compare=False, repr=False)

    def __str__(self) -> str:
        counts = {kind: n for kind, n in vars(self).items() if isinstance(n, int)}
        return ", ".join(f"{n} {kind}" for kind, n in counts.items() if n or kind == "new")


@dataclass(frozen=True)
class Outcome:
    added: Added
    steps: list[Step]
    new_labels: list[str]


def add_offers(
    store: Store,
    model: IndexModel,
    offers: Sequence[Offer],
    *,
    skip_unreadable: bool,
    syncing: bool = False,
    approximate: bool | None = None,
    also: Callable[[Tables], int | None],
) -> Outcome:
    """One transaction, which `also` joins. It returns how many images it removed."""
    wanted = _each_once(offers)
    count_offered = len(wanted)
    vectors: dict[str, np.ndarray] = {}
    pictures: dict[str, bytes] = {}
    embedder, fingerprint = model.current()
    while True:  # again only if another writer has changed these images, or the model
        try:
            with store.reading() as tables:
                steps = plan(tables, list(wanted.values()), syncing)
                store.check_width(tables.state.width, bool(approximate))
        except NoIndex:
            steps = plan(None, list(wanted.values()), syncing)
            store.check_width(embedder.width, bool(approximate))
        lacking = [x.offer for x in steps if x.needs_vector and x.offer.row.identity not in vectors]
        others_remain = syncing or len(lacking) < len(wanted)
        vectors |= _embedded(embedder, lacking, skip_unreadable, others_remain)
        for identity in {offer.row.identity for offer in lacking} - vectors.keys():
            del wanted[identity]
        for step in steps:
            if step.needs_picture and (identity := step.offer.row.identity) in wanted:
                pictures[identity] = step.offer.content()
        with store.writing() as tables:
            if not tables.exists:
                keep_model(tables, embedder)
                tables.set_state(home=tables.home)
            steps = plan(tables, list(wanted.values()), syncing)
            is_ready = all(x.offer.row.identity in vectors for x in steps if x.needs_vector)
            if is_ready and tables.state.fingerprint == fingerprint:
                set_search_method(tables, approximate)
                ids, new_labels = _carry_out(tables, steps, vectors, pictures)
                removed = also(tables) or 0
                break
        if (latest := model.current())[1] != fingerprint:
            (embedder, fingerprint), vectors = latest, {}
    added = Added(
        **Counter(step.kind for step in steps if step.kind),
        skipped=count_offered - len(wanted),
        removed=removed,
        ids=[ids.get(offer.row.identity) for offer in offers],
        new_ids=[ids[step.offer.row.identity] for step in steps if step.kind == "new"],
    )
    return Outcome(added, steps, new_labels)


def set_search_method(tables: Tables, approximate: bool | None) -> None:
    if approximate is not None:
        tables.set_state(approximate=bool(approximate))
        if not approximate:
            tables.drop_search_structure()


def _each_once(offers: Sequence[Offer]) -> dict[str, Offer]:
    """Of two offers of one image the later counts, and the earlier fills its blanks."""
    found: dict[str, Offer] = {}
    for offer in offers:
        if earlier := found.get(offer.row.identity):
            row = replace(
                offer.row,
                source_label=offer.row.source_label or earlier.row.source_label,
                attributes=earlier.row.attributes | offer.row.attributes,
            )
            offer = replace(offer, row=row)
        found[offer.row.identity] = offer
    return found


def _embedded(
    embedder: Embedder, offers: list[Offer], skip_unreadable: bool, others_remain: bool
) -> dict[str, np.ndarray]:
    indices = defaultdict(list)
    for offer in offers:
        indices[offer.part].append(offer.index)
    parts = [part.take(chosen) for part, chosen in indices.items()]
    parts = readable(parts, skip_unreadable, others_remain)
    identities = [identity for part in parts for identity in part.identities.tolist()]
    return dict(zip(identities, embedder.embed(parts), strict=True)) if parts else {}


def _carry_out(
    tables: Tables, steps: list[Step], vectors: dict[str, np.ndarray], pictures: dict[str, bytes]
) -> tuple[dict[str, int], list[str]]:
    """Returns the ids by identity, and the labels that are new to the gallery."""
    fresh = count(tables.state.last_id + 1)
    ids, rows, embedded = {}, [], {}
    for step in steps:
        if step.new is None:
            continue
        row = replace(
            step.new, id=step.new.id or next(fresh), home="" if step.new.kept else tables.home
        )
        if not row.removed:
            ids[row.identity] = row.id
        if row != step.old:
            rows.append(row)
        if step.needs_vector:
            embedded[row.id] = vectors[row.identity]
        if step.needs_picture:
            tables.images.keep_picture(row.id, pictures[row.identity])
    labels = {row.label for row in rows if row.label and not row.removed}
    new_labels = sorted(labels - tables.labels.sizes(labels).keys())
    tables.labels.revive(new_labels)
    tables.images.put(rows, embedded)
    return ids, new_labels
