"""Indexes of format 2: each image's row was one JSON record, and uploads lay in the database."""

import json
import time
from dataclasses import replace

from metric_learning.store.files import BUNDLE_NAME, Bundle, FolderWriter
from metric_learning.store.images import unpacked_vector
from metric_learning.store.records import Damaged, Row, Source, decoded, unpacked, unsealed
from metric_learning.store.sql import batches
from metric_learning.store.tables import Tables


def convert(old: Tables, write_model: FolderWriter, new: Tables) -> None:
    """Its vectors and settings are read as ours are. What was in the trash gets our full time."""
    state, sql = old.state, old.sql
    if not BUNDLE_NAME.fullmatch(state.model_name):
        raise Damaged("it names a model that is not its own")
    checksums = json.loads(old.setting("state") or "")["model_checksums"]
    bundle = Bundle(state.model_name, state.fingerprint, state.description, state.width, checksums)
    new.files.put_folder(bundle.name, write_model)
    new.bundles.register(bundle)
    new.use_embedder(bundle)

    former = sql.query("SELECT label, successor FROM gallery_former_labels")
    successors = {decoded(label): decoded(successor) for label, successor in former}
    for label, successor in successors.items():
        new.labels.set_successor(label, successor)
    for records in batches(sql.stream("SELECT record FROM gallery_images ORDER BY id"), 10_000):
        rows = [Row(**unpacked(record)) for (record,) in records]
        rows = [
            replace(x, label=successors.get(x.label) or x.label) if x.removed else x for x in rows
        ]
        present = [row.id for row in rows if not row.removed]
        new.put(rows, dict(zip(present, old.vectors(present), strict=True)))
        for row in rows:
            picture = row.kept and sql.value(
                "SELECT content FROM gallery_pictures WHERE id = $1", row.id
            )
            if picture:
                new.originals.keep(row.digest, bytes(unsealed(picture)))
    if new.state.images != state.images:
        raise Damaged("rows are missing")

    trash = {
        id: unpacked_vector(x) for id, x in sql.query("SELECT id, embedding FROM gallery_trash")
    }
    new.trash.keep(trash, state.fingerprint, int(time.time()))
    for low, high, same in sql.query("SELECT low, high, same FROM gallery_reviews"):
        new.reviews.set(low, high, "", bool(same))
    sources = sql.query("SELECT record FROM gallery_sources ORDER BY revision")
    new.sources.add(Source(**unpacked(record)) for (record,) in sources)
    confusions = sql.query("SELECT label, confused_with FROM gallery_labels")
    new.labels.set_confusions({decoded(x): decoded(other) for x, other in confusions if other})
    for name in ("rule", "calibration"):
        new.set_setting(name, old.setting(name))
    kept = ("revision", "home", "last_id", "approximate", "changes", "changes_at_fit")
    new.set_state(**{name: getattr(state, name) for name in kept})
