"""Indexes of format 2: there was no history, and the uploads lay in the database."""

import json
import shutil
from functools import partial
from pathlib import Path

from metric_learning.store.files import BUNDLE_NAME, Bundle, write_parts
from metric_learning.store.history import now
from metric_learning.store.images import unpacked_vector
from metric_learning.store.records import Damaged, Row, unpacked, unsealed
from metric_learning.store.reviews import PairDecision
from metric_learning.store.sql import batches
from metric_learning.store.tables import Tables
from metric_learning.store.upgrade.format_3 import (
    Spellings,
    keep_decisions,
    keep_sources_and_confusions,
)


def convert(old: Tables, new: Tables) -> None:
    """Its vectors are read as ours are. What was in the trash gets our full time."""
    state, sql = old.state, old.sql
    if not BUNDLE_NAME.fullmatch(state.model_name):
        raise Damaged("it names a model that is not its own")
    checksums = json.loads(old.setting("state") or "")["model_checksums"]
    bundle = Bundle(state.model_name, state.fingerprint, state.description, state.width, checksums)
    new.files.put_folder(bundle.name, partial(_write_model, old))
    new.bundles.register(bundle)
    new.use_embedder(bundle)

    spellings = Spellings(sql, new)
    for records in batches(sql.stream("SELECT record FROM gallery_images ORDER BY id"), 10_000):
        rows = [spellings.of_row(Row(**unpacked(record))) for (record,) in records]
        present = [row.id for row in rows if not row.removed]
        new.put(rows, dict(zip(present, old.vectors(present), strict=True)))
        for row in (row for row in rows if row.kept):
            if picture := sql.value("SELECT content FROM gallery_pictures WHERE id = $1", row.id):
                new.originals.keep(row.digest, bytes(unsealed(picture)))
    if new.state.images != state.images:
        raise Damaged("rows are missing")

    trash = sql.query("SELECT id, embedding FROM gallery_trash")
    new.trash.keep({id: unpacked_vector(x) for id, x in trash}, state.fingerprint, now())
    decisions = sql.query("SELECT low, high, same FROM gallery_reviews")
    keep_decisions(new, [PairDecision(low, high, "", bool(x), 0) for low, high, x in decisions])
    keep_sources_and_confusions(sql, new, "revision")
    kept = ("revision", "home", "last_id", "approximate", "changes")
    new.set_state(**{name: getattr(state, name) for name in kept})


def _write_model(old: Tables, folder: Path) -> None:
    if not old.sql.has_table("gallery_model"):
        source = old.files.folder(old.state.model_name)
        shutil.copytree(source, folder, copy_function=shutil.copyfile)
        return
    parts = old.sql.query("SELECT name, content FROM gallery_model ORDER BY name, part")
    write_parts(parts, folder)
