"""An index copied whole, from either database to either."""

import shutil
import uuid
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from metric_learning.store.history import now
from metric_learning.store.schema import TABLES
from metric_learning.store.sql import batches, marks
from metric_learning.store.tables import Tables

_REWRITTEN = ("gallery_images", "gallery_sources")
"""These hold paths, which go by the index's folder."""


def copy_tables(old: Tables, new: Tables, with_models: bool = True) -> None:
    """Into empty tables. They get their own structure for approximate search, later."""
    new.state = replace(
        old.state,
        home=new.home,
        epoch=uuid.uuid4().hex,
        indexed_images=0,
        probes=0,
        search_failure="",
        rows_checksum=0,
        expired_at=now(),  # so that an old backup's trash is there for a day at least
    )
    copy_rows(old, new, (table for table in TABLES if table not in _REWRITTEN))
    for ids in batches(old.images.all_ids(), 10_000):
        rows = list(old.images.by_id(ids).values())
        new.images.write([replace(row, home=new.home if row.has_file else "") for row in rows])
        present = [row.id for row in rows if not row.removed]
        new.write_vectors(dict(zip(present, old.vectors(present), strict=True)), [])
    new.sources.add(replace(source, home=new.home) for source in old.sources.listed())
    copy_files(old, new, with_models)


def copy_rows(old: Tables, new: Tables, tables: Iterable[str]) -> None:
    for table in tables:
        for some in batches(old.sql.stream(f"SELECT * FROM {table}"), 500):
            new.sql.run_each(f"INSERT INTO {table} VALUES ({marks(len(some[0]))})", some)
    new.set_setting("centroids", None)


def copy_files(old: Tables, new: Tables, with_models: bool = True) -> None:
    for digest, name in old.originals.names().items():
        new.files.put(name, old.originals.get(digest) or b"")
    for name in old.bundles.listed() if with_models else ():
        folder = old.bundles.folder(name)
        new.files.put_folder(name, partial(shutil.copytree, folder, copy_function=shutil.copyfile))
