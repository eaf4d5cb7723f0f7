"""What becomes of each offered image, given what the index holds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from metric_learning.index.changes.offers import Offer, is_gone
from metric_learning.store.records import BY_USER, Row
from metric_learning.store.tables import Tables


@dataclass(frozen=True)
class Step:
    kind: str
    """A field of `Added`, or "" for what is not counted."""
    offer: Offer
    old: Row | None = None
    new: Row | None = None
    """Its id is 0 unless the index has had the image. None leaves everything as it is."""

    @property
    def needs_vector(self) -> bool:
        return self.kind in ("new", "changed")

    @property
    def needs_picture(self) -> bool:
        return bool(
            self.new and self.new.kept and (self.needs_vector or not (self.old and self.old.kept))
        )


def plan(tables: Tables | None, offers: Sequence[Offer], syncing: bool) -> list[Step]:
    """`offers` differ in identity. `tables` is None before the index exists."""
    if tables is None:
        return [_step(offer, None, {}, syncing) for offer in offers]
    known = _known_rows(tables, [offer.row for offer in offers])
    labels = {offer.row.source_label for offer in offers} | {row.label for row in known.values()}
    successors = tables.labels.successors(labels)
    return [_step(offer, known.get(offer.row.identity), successors, syncing) for offer in offers]


def _known_rows(tables: Tables, offered: list[Row]) -> dict[str, Row]:
    """By the offered identity: that file's row, or else that of the same bytes, now gone."""
    identities = {row.identity for row in offered}
    found = sorted(tables.images.by("identity", identities), key=lambda row: not row.removed)
    known = {row.identity: row for row in found if row.identity in identities}
    arrivals = [
        row
        for row in offered
        if row.has_file and (row.identity not in known or known[row.identity].removed)
    ]
    departures = defaultdict(list)
    same_bytes = tables.images.by("digest", (row.digest for row in arrivals))
    for row in sorted(same_bytes, key=lambda row: (not row.removed, -row.id)):
        if row.identity in identities:  # as it is once it has been moved with the index
            known.setdefault(row.identity, row)
        elif row.has_file and is_gone(row.path):
            departures[row.digest, str(row.box)].append(row)
    for row in arrivals:
        twins, own = departures[row.digest, str(row.box)], known.get(row.identity)
        if twins and (own is None or (own.removed and not twins[-1].removed)):
            known[row.identity] = twins.pop()
    return known


def _step(offer: Offer, old: Row | None, successors: dict[str, str], syncing: bool) -> Step:
    given = offer.row
    if old and old.removed == BY_USER and syncing and old.digest == given.digest:
        return Step("", offer)
    present = old if old and not old.removed else None
    # What was known of a file that went missing holds again when it comes back.
    base = old if old and old.removed != BY_USER else Row(old.id if old else 0, "", given.path)
    moved = bool(base.identity) and base.identity != given.identity
    label, corrected = base.label, base.corrected
    if given.label:
        label, corrected = given.label, False
    else:
        takes_label = _takes_source_label(given, base, moved, syncing)
        wanted = given.source_label if takes_label else base.label
        successor = successors.get(wanted, wanted)
        if successor or not wanted:
            label, corrected = successor, corrected and not takes_label
        elif present is None:
            return Step("retired", offer)
        elif moved:
            return Step("retired", offer, old, replace(present, removed=BY_USER))
    # Edits made in the index outlast a sync.
    keeps_attributes = syncing and bool(base.identity) and not moved
    new = replace(
        given,
        id=base.id,
        path=base.path if given.kept else given.path,
        label=label,
        attributes=base.attributes | ({} if keeps_attributes else given.attributes),
        source_label=given.source_label or base.source_label,
        corrected=corrected,
    )
    return Step(_kind(present, new), offer, old, new)


def _takes_source_label(given: Row, old: Row, moved: bool, syncing: bool) -> bool:
    """A correction holds until the folder or list itself says something new."""
    if not given.source_label:
        return False
    is_news = given.source_label != old.source_label
    if syncing:
        return is_news and (moved or bool(old.source_label) or not old.label)
    return is_news or not old.corrected


def _kind(old: Row | None, new: Row) -> str:
    if old is None:
        return "new"
    differences = {
        "changed": old.digest != new.digest,
        "moved": old.identity != new.identity,
        "relabelled": old.label != new.label,
        "updated": old.attributes != new.attributes,
    }
    return next((kind for kind, differs in differences.items() if differs), "unchanged")
