"""The model that an index embeds with: the caller's, if it is the same, or its own copy."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from metric_learning.config.serving import RuntimeOptions
from metric_learning.errors import InputError
from metric_learning.inference.bundle import open_bundle, open_finder_bundle, write_bundle
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.finder import Finder
from metric_learning.store.base import NoIndex, Store
from metric_learning.store.files import Bundle
from metric_learning.store.records import State
from metric_learning.store.tables import Tables


class IndexModel:
    def __init__(self, store: Store, given: Embedder | None, runtime: RuntimeOptions) -> None:
        self._store, self.runtime = store, runtime
        self._given = [given] if given else []  # two during a rebuild
        self.follows_rebuilds = given is None
        self._bundled: tuple[str, Embedder] | None = None
        self._finder: tuple[str, Finder] | None = None
        self._opening = threading.Lock()

    def given_for(self, state: State | None) -> Embedder | None:
        """Refuses a caller's model that is not the index's."""
        given = self._given
        for embedder in given:
            if state is None or embedder.model.fingerprint == state.fingerprint:
                return embedder
        if state is None:
            raise NoIndex(self._store.name)
        if not self.follows_rebuilds:
            raise InputError(
                f"the index {self._store.name} holds vectors of {state.description}, and "
                f"{given[0].model.description} has other weights or another image shape.\n"
                "Leave the model out to use the index's own, or move to it with `index rebuild`."
            )
        return None

    def current(self) -> tuple[Embedder, str]:
        """The model, and the fingerprint that the index has or will have. Not in a transaction."""
        state = self._store.state()
        if given := self.given_for(state):
            return given, given.model.fingerprint
        assert state is not None
        with self._opening:
            if self._bundled is None or self._bundled[0] != state.model_name:
                self._bundled = state.model_name, self.open(state.model_name)
            return self._bundled[1], state.fingerprint

    def finder(self) -> Finder:
        if not (name := (self._store.state() or State()).finder_name):
            raise InputError(
                f"the index {self._store.name} has no finder. Train one with `train --task find`, "
                "and store it with `index add --finder`."
            )
        with self._opening:
            if self._finder is None or self._finder[0] != name:
                self._finder = (
                    name,
                    open_finder_bundle(self._store.bundle_folder(name), self.runtime),
                )
            return self._finder[1]

    def open(self, bundle_name: str) -> Embedder:
        return open_bundle(self._store.bundle_folder(bundle_name), self.runtime)

    @contextmanager
    def changing_to(self, embedder: Embedder) -> Iterator[None]:
        before = self._given
        self._given = [*before, embedder]
        try:
            yield
        except BaseException:
            self._given = before
            raise
        self._given, self._bundled = [embedder], None


def keep_model(tables: Tables, embedder: Embedder) -> Bundle:
    model, write = embedder.model, partial(write_bundle, embedder)
    return tables.bundles.add(write, model.fingerprint, model.description, embedder.width)
