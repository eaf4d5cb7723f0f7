"""Puts images into an index. They are embedded first, so that no writer waits for that."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from itertools import count
from pathlib import Path
from typing import Any

from metric_learning.index.changes import editing
from metric_learning.index.changes.describing import Descriptions
from metric_learning.index.changes.history import Done, Edit, Receipt, Skipped, Unprepared
from metric_learning.index.changes.incoming import ImageToAdd, digested
from metric_learning.index.changes.planning import AddMode, AddPlan
from metric_learning.index.local.upkeep import allow_local_features, choose_local_features
from metric_learning.index.model import IndexModel
from metric_learning.messages import counted, examples, quoted
from metric_learning.store.base import NoIndex, Store
from metric_learning.store.disk import is_gone
from metric_learning.store.records import BY_USER, MISSING, UNLISTED, Row, Source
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
    """Unreadable, or uploads that had been deleted."""
    moved: int = 0
    updated: int = 0
    """Only their attributes differ."""
    retired: int = 0
    """Left out, because their label was retired."""
    removed: int = 0
    """Put in the trash, because their files or rows are gone, or now hold other pictures."""
    away: int = 0
    """Kept by `sync`, though their files cannot be reached."""
    receipt: Receipt = field(default=Receipt(None, ""), compare=False, repr=False)

    @classmethod
    def of(cls, receipt: Receipt) -> "Added":
        return cls(**receipt.details.get("counts", {}), receipt=receipt)

    @property
    def ids(self) -> list[int | None]:
        """One for each given image, in order; None for one that was left out."""
        return self.receipt.details["ids"]

    @property
    def new_ids(self) -> list[int]:
        return self.receipt.details.get("new_ids", [])

    @property
    def labels(self) -> list[str | None]:
        """One for each given image, as the gallery spells it."""
        return self.receipt.details.get("labels", [])

    @property
    def change(self) -> int | None:
        return self.receipt.change

    def as_dict(self) -> dict[str, Any]:
        return self.receipt.as_dict()

    def __str__(self) -> str:
        counts = ((x.name, getattr(self, x.name)) for x in fields(self) if x.compare)
        return ", ".join(f"{n} {kind}" for kind, n in counts if n or kind == "new")


@dataclass(repr=False)
class Add(Edit):
    incoming: Sequence[ImageToAdd]
    sources: Sequence[Source] = ()
    mode: AddMode = field(default_factory=AddMode)
    skip_unreadable: bool = False
    approximate: bool | None = None
    local_features: bool | None = None
    label_exists: bool = False
    replaces: int | None = None
    """An image that hands its attributes to these, and goes to the trash."""
    plan: AddPlan = field(init=False)

    def __repr__(self) -> str:
        rows = [(x.row.identity, x.row.label, x.row.attributes) for x in self.incoming]
        return repr((rows, self.mode.move, self.replaces))

    def __post_init__(self) -> None:
        self._described = Descriptions(self.skip_unreadable)
        self._lacking: list[ImageToAdd] | None = None
        self._wanted: list[ImageToAdd] = []
        self._twice: list[Skipped] = []

    def prepare(self, store: Store, model: IndexModel) -> None:
        if self._lacking is None:
            self._wanted, self._twice = _each_once(digested(store, self.incoming))
            self._lacking = self._wanted
            with suppress(NoIndex), store.reading() as tables:
                planned = AddPlan(tables, self._wanted, self.mode, {}).images
                self._lacking = [each.image for each in planned if each.needs_vector]
        others_remain = self.mode.syncing or len(self._lacking) < len(self._wanted)
        self._described.describe(store, model, self._lacking, others_remain, self.approximate)

    def apply(self, tables: Tables) -> Done:
        described = self._described
        if not tables.exists:
            tables.set_state(home=tables.home)
            allow_local_features(tables)
        described.require_its_model(tables)
        for label in {x.row.label for x in self._wanted if self.label_exists and x.row.label}:
            editing.require_label(tables, label)
        choose_local_features(tables, self.local_features)
        tables.set_approximate(self.approximate)
        wanted = self._with_sources(tables)
        self.plan = AddPlan(tables, wanted, self.mode, described.vectors, may_write=True)
        needing = (each.image for each in self.plan.images if each.needs_vector)
        self._lacking = [image for image in needing if image.row.identity not in described.vectors]
        if self._lacking:
            raise Unprepared
        placed, removed = self._carry_out(tables)
        given = [placed.get(image.row.identity) for image in self.incoming]
        counts = Counter(each.kind for each in self.plan.images if each.kind)
        counts.update(removed=removed, skipped=len(described.unreadable))
        new = (each.image.row.identity for each in self.plan.images if each.kind == "new")
        details = {
            "counts": dict(counts),
            "ids": [row.id if row else None for row in given],
            "new_ids": [placed[identity].id for identity in new],
            "labels": [row.label or None if row else None for row in given],
        }
        skipped = [each.skipped for each in self.plan.images if each.skipped]
        skipped = [*skipped, *self._twice, *described.unreadable.values()]
        return Done("sync" if self.mode.syncing else "add", details=details, skipped=skipped)

    def _with_sources(self, tables: Tables) -> list[ImageToAdd]:
        """Records the sources, and gives the readable images their ids."""
        tables.sources.add(replace(x, home=tables.home) for x in tables.numbered(self.sources))
        ids = {source.path: source.id for source in tables.sources.recorded()}
        inherited = {}
        if self.replaces is not None:
            inherited = editing.present(tables, [self.replaces], {})[0].attributes
        return [
            x.with_row(source=ids.get(x.source, 0), attributes=inherited | x.row.attributes)
            for x in self._wanted
            if x.row.identity not in self._described.unreadable
        ]

    def _carry_out(self, tables: Tables) -> tuple[dict[str, Row], int]:
        """Returns the rows by the given identities, and how many others went to the trash."""
        fresh, described = count(tables.state.last_id + 1), self._described
        placed, rows, vectors = {}, [], {}
        for each in self.plan.images:
            if each.new is None:
                continue
            identity, home = each.image.row.identity, "" if each.new.kept else tables.home
            row = replace(each.new, id=each.new.id or next(fresh), home=home)
            if each.needs_vector:
                row = replace(row, **described.facts[identity])
                vectors[row.id] = described.vectors[identity]
            if each.needs_picture:
                tables.originals.keep(row.digest, each.image.content())
            if not row.removed:
                placed[identity] = row
            if row != each.old:
                rows.append(row)
        lost = self._lost(tables, {each.new.id for each in self.plan.images if each.new})
        tables.put(rows + lost, vectors)
        tables.tombstones.drop(self.plan.erased)
        tables.tombstones.add(self.plan.erased if self.mode.syncing else [])
        return placed, len(lost)

    def _lost(self, tables: Tables, found: set[int]) -> list[Row]:
        reasons = dict.fromkeys(self.mode.unlisted, UNLISTED)
        missing = tables.images.by_id(self.mode.missing).values()
        reasons |= {row.id: MISSING for row in missing if is_gone(row.path)}
        reasons |= {row.id: MISSING for row in self.plan.displaced}
        reasons |= {} if self.replaces is None else {self.replaces: BY_USER}
        rows = tables.images.by_id(reasons.keys() - found).values()
        return [replace(row, removed=reasons[row.id]) for row in rows if not row.removed]


def _each_once(incoming: Sequence[ImageToAdd]) -> tuple[list[ImageToAdd], list[Skipped]]:
    """Within one folder or list the first mention counts, but a link never against its file.

    Between them the later counts, and the earlier fills its blanks.
    """
    mentions, wanted, twice = defaultdict(list), [], []
    for image in incoming:
        mentions[image.row.identity].append(image)
    for image, *others in mentions.values():
        for other in others:
            row, later = image.row, other.row
            if (links := _links_to(row)) != _links_to(later) and other.part is image.part:
                image = other if links > _links_to(later) else image
            elif other.part is not image.part or not image.label:
                image = other.with_row(
                    source_label=later.source_label or row.source_label,
                    attributes=row.attributes | later.attributes,
                    source_attributes=row.source_attributes | later.source_attributes,
                )
            elif other.label not in ("", image.label):
                both = f"as {quoted(image.label)} and as {quoted(other.label)}"
                reason = f"is given {both}; only the first counts"
                twice.append(editing.skip("twice", replace(row, label=image.label), reason, later))
        wanted.append(image)
    return wanted, twice


def _links_to(row: Row) -> int:
    """How many links its path goes through."""
    path = Path(row.path)
    return 0 if row.kept else sum(map(os.path.islink, [path, *path.parents]))


def _warn_of_poor_photos(store: Store, ids: Sequence[int]) -> None:
    """A flaw that most of the gallery has is just what its photos are like."""
    with store.reading() as tables:
        rows = tables.images.by_id(tables.images.flaws_by_id(ids)).values()
        usual = Counter(tables.images.flaws_by_id().values() if rows else ())
    for flaw in sorted({row.flaw for row in rows if 2 * usual[row.flaw] < tables.state.images}):
        paths = [row.path for row in rows if row.flaw == flaw]
        logger.warning(
            "Too %s to be recognised well: %s, such as %s. Better photos give better answers.",
            *(flaw, counted(len(paths), "image"), examples(paths)),
        )


def warn_after_adding(store: Store, edit: Add, added: Added) -> None:
    """What a user who has added or synced these should know."""
    if not hasattr(edit, "plan"):  # a repeated request
        return
    images, naming = edit.plan.images, edit.plan.naming
    arrivals = {x.image.label for x in images if x.kind in ("new", "relabelled", "moved")}
    respelt = naming.spellings.keys() & arrivals
    if pairs := [f"{label} -> {naming.spellings[label]}" for label in sorted(respelt)]:
        logger.warning("Labels that look the same are one label: %s.", examples(pairs))
    if naming.told_apart.intersection(added.receipt.details["new_labels"]):
        logger.warning(
            "These labels look the same, but the data tells them apart, and so does the index: "
            "%s. If they are one thing, `index rename` merges them.",
            examples(sorted(naming.told_apart, key=str.casefold), 4),
        )
    _warn_of_poor_photos(store, added.receipt.embedded)
    if edit.mode.syncing:
        return
    followed = sorted(naming.followed.items())
    with store.reading() as tables:
        has_labels = tables.labels.any()
        folders = [os.path.join(os.path.realpath(each.path), "") for each in edit.sources]
        under = [row for folder in folders for row in tables.images.starting("identity", folder)]
    if renamed := [f"{old} -> {new}" for old, new in followed if new]:
        logger.warning("Labels that were renamed keep their new names: %s.", examples(renamed))
    if retired := [old for old, new in followed if not new]:
        logger.warning(
            "Labels that were retired stay out: %s. Adding one image by its own name with that "
            "--label brings a label back.",
            examples(retired),
        )
    new = (each.new for each in images if each.kind == "new" and each.new)
    if has_labels and (unlabelled := sum(row.has_file and not row.label for row in new)):
        logger.warning(
            "%s got no label, though the gallery has labels. To give them one, add them again "
            "with --label NAME.",
            counted(unlabelled, "image"),
        )
    if added.moved:
        logger.warning(
            "The stale paths of %s that had moved or been renamed were fixed, as by `index sync`.",
            counted(added.moved, "image"),
        )
    if stale := [row.path for row in under if is_gone(row.path)]:
        logger.warning(
            "Stale: the index still answers with %s that are no longer there (%s). "
            "`index sync` drops them.",
            *(counted(len(stale), "file"), examples(stale)),
        )
