"""The store at a location."""

import os
from importlib.util import find_spec
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.store.base import Store
from metric_learning.store.folder import FolderStore
from metric_learning.store.location import full_url, is_url


def open_store(location: str | os.PathLike) -> Store:
    if not is_url(location):
        if scheme := os.fspath(location).partition("://")[0].removesuffix(os.fspath(location)):
            raise InputError(f"--index: {scheme}:// is not known. Give a folder, or postgresql://.")
        return FolderStore(Path(location))
    if not (find_spec("psycopg") and find_spec("psycopg_pool")):
        raise InputError(
            "PostgreSQL needs psycopg and its pool: pip install 'paddle-metric-learning[postgres]'."
        )
    from metric_learning.store.postgres import PostgresStore

    return PostgresStore(full_url(location))
