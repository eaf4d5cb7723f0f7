"""Keeps a gallery's local features in step with its images, where it uses them."""

import json
import uuid
from collections.abc import Collection, Mapping
from dataclasses import replace

from metric_learning.index.local.shortlist import CODEBOOK, CODES, LocalUse, in_use
from metric_learning.index.local.verification import KEYPOINTS, stored_features
from metric_learning.index.local.votes import TRAINING_IMAGES, LocalVotes, train_codebook
from metric_learning.inference.local_features import LocalFeatures, local_features_of
from metric_learning.readers.decode import UnreadableImage
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.stored import StoredImages, replaced_files
from metric_learning.store.base import Store
from metric_learning.store.records import Row
from metric_learning.store.sql import batches
from metric_learning.store.tables import Tables

_CHOICE = "local features chosen"  # a setting in the store
_MAY_TRY = "local features may be tried"  # another
_WRITTEN_AT_ONCE = 256  # images, whose features take 16 MB


def allow_local_features(tables: Tables) -> None:
    """For a new or rebuilt index. In an earlier release's, one more image must not start it."""
    tables.set_setting(_MAY_TRY, b"", lasting=True)


def choose_local_features(tables: Tables, choice: bool | None) -> None:
    """None leaves it as it is."""
    if choice is not None:
        tables.choose_setting(_CHOICE, json.dumps(bool(choice)).encode())


def chosen(tables: Tables) -> bool | None:
    """What --local_features said, if anything."""
    return json.loads(tables.setting(_CHOICE) or "null")


def may_try(tables: Tables) -> bool:
    return tables.setting(_MAY_TRY) is not None


def set_local_features(
    store: Store, on: bool, reason: str, described: Mapping[int, LocalFeatures] | None = None
) -> None:
    """What is stored is dropped only at the user's word: the photos may not be readable later."""
    with store.writing() as tables:
        replace(LocalUse.read(tables), is_on=on, reason=reason).keep(tables)
        if chosen(tables) is False:
            tables.features.drop_kind(KEYPOINTS)
            _drop_codes(tables)
    describe_gallery(store, None, described)


def _drop_codes(tables: Tables) -> None:
    tables.features.drop_kind(CODES)
    tables.set_setting(CODEBOOK, None)
    replace(LocalUse.read(tables), codebook="", codebook_images=0).keep(tables)


def describe_gallery(
    store: Store, ids: Collection[int] | None, described: Mapping[int, LocalFeatures] | None = None
) -> None:
    """Gives these images, or all, the features that they lack, if the gallery uses any."""
    with store.reading() as tables:
        if not in_use(tables):
            return
        lacking = (
            tables.features.lacking(CODES)
            if ids is None
            else sorted(set(ids) - tables.features.by_id(CODES, ids).keys())
        )
    for some in batches(lacking, _WRITTEN_AT_ONCE):
        _describe(store, some, described or {})


def still_there(tables: Tables, rows: list[Row]) -> set[int]:
    """Those that were neither removed nor given another picture since they were read."""
    now = {
        x.id: x.digest for x in tables.images.by_id(x.id for x in rows).values() if not x.removed
    }
    return {row.id for row in rows if now.get(row.id) == row.digest}


def forget_codebook(tables: Tables) -> None:
    """After a purge. One that was trained on few images holds some of their descriptors."""
    if (use := LocalUse.read(tables)).codebook and use.codebook_images < TRAINING_IMAGES:
        _drop_codes(tables)
        tables.set_state(changes_at_fit=None)


def _describe(store: Store, ids: list[int], described: Mapping[int, LocalFeatures]) -> None:
    with store.reading() as tables:
        rows = [row for row in tables.images.by_id(ids).values() if not row.removed]
        stored = stored_features(tables, ids)
    known = {**described, **stored}
    # A file that has changed may show another thing. It is described when `sync` has seen it.
    changed = {row.id for row in replaced_files([row for row in rows if row.id not in stored])}
    rows = [row for row in rows if row.id not in changed]
    pictures = StoredImages.of(store, rows)

    def features_of(place: int) -> LocalFeatures | None:
        try:
            return known.get(rows[place].id) or local_features_of(pictures, place)
        except UnreadableImage:
            return None

    found = zip(rows, for_each_image(features_of, len(rows), "finding keypoints"), strict=True)
    if new := [(row, features) for row, features in found if features is not None]:
        with store.writing() as tables:
            _keep(tables, new)


def _keep(tables: Tables, new: list[tuple[Row, LocalFeatures]]) -> None:
    if not (use := LocalUse.read(tables)).is_on:
        return
    same = still_there(tables, [row for row, _ in new])
    features = {row.id: each for row, each in new if row.id in same}
    tables.features.put(KEYPOINTS, {id: each.to_bytes() for id, each in features.items()})
    count = use.codebook_images
    if count < TRAINING_IMAGES and tables.state.images >= min(2 * count, TRAINING_IMAGES):
        features = {id: LocalFeatures.from_bytes(x) for id, x in tables.features.each(KEYPOINTS)}
        sample = [*features.values()][:: max(1, len(features) // TRAINING_IMAGES)]
        tables.features.drop_kind(CODES)
        tables.set_setting(CODEBOOK, train_codebook(sample), lasting=True)
        replace(use, codebook=uuid.uuid4().hex, codebook_images=tables.state.images).keep(tables)
    votes = LocalVotes(tables.setting(CODEBOOK) or b"")
    tables.features.put(CODES, {id: votes.encode(each) for id, each in features.items()})
