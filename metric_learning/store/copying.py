"""An index copied whole, from either store to either."""

import shutil
from dataclasses import replace

from metric_learning.errors import InputError
from metric_learning.store.base import Store
from metric_learning.store.tables import Tables

_ROWS_AT_ONCE = 10_000
_PLAIN_TABLES = {"gallery_trash": 3, "gallery_former_labels": 2, "gallery_reviews": 3}


def copy_store(source: Store, target: Store) -> None:
    """The target builds its own structure for approximate search, later."""
    taken = InputError(f"{target.name} holds an index already. Give a new folder or database.")
    with source.reading() as old:
        state = old.state
    if target.state():
        raise taken
    target.check_width(state.width, state.approximate)
    model = source.model_folder(state)
    with source.reading() as old, target.writing() as new:
        if new.exists:
            raise taken
        if old.state.model_name != state.model_name:
            raise InputError(f"{source.name} was rebuilt meanwhile. Copy it again.")
        state = old.state
        new.set_model(
            lambda folder: shutil.copytree(model, folder, copy_function=shutil.copyfile),
            state.fingerprint,
            state.description,
            state.width,
        )
        _copy_images(old, new)
        for table, columns in _PLAIN_TABLES.items():
            insert = f"INSERT INTO {table} VALUES ({','.join('?' * columns)})"
            new.change(insert, old.query(f"SELECT * FROM {table}"))
        details = old.labels.details(old.labels.sizes())
        new.labels.set_confusions({label: other for label, (_, other) in details.items() if other})
        new.add_sources([replace(each, home=new.home) for each in old.sources()])
        for name in ("rule", "calibration"):
            new.set_setting(name, old.setting(name))
        new.set_state(home=new.home, approximate=state.approximate, last_id=state.last_id)
        new.set_state(changes=state.changes, changes_at_fit=state.changes_at_fit)


def _copy_images(old: Tables, new: Tables) -> None:
    ids = old.images.all_ids()
    for start in range(0, len(ids), _ROWS_AT_ONCE):
        rows = old.images.by_id(ids[start : start + _ROWS_AT_ONCE]).values()
        present = [row.id for row in rows if not row.removed]
        rehomed = [replace(row, home=new.home if row.has_file else "") for row in rows]
        new.images.put(rehomed, dict(zip(present, old.vectors(present), strict=True)))
        for row in rows:
            if row.kept and (picture := old.images.picture(row.id)):
                new.images.keep_picture(row.id, picture)
