"""The model that an index embeds with: the caller's, if it is the same, or its own copy."""

import logging
import threading
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from metric_learning.config.serving import RuntimeOptions
from metric_learning.errors import InputError
from metric_learning.inference.bundle import read_bundle, write_bundle
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.finder import Finder
from metric_learning.readers.images import Images
from metric_learning.store.base import NoIndex, Store
from metric_learning.store.files import Bundle
from metric_learning.store.records import State
from metric_learning.store.tables import Tables

if TYPE_CHECKING:
    from metric_learning.evaluation.choosing import Choice

GUESS = "model was guessed"
"""A setting, there while the index has a model that too few labels have chosen."""

logger = logging.getLogger(__name__)


class IndexModel:
    def __init__(self, store: Store, given: Embedder | None, runtime: RuntimeOptions) -> None:
        self._store, self.runtime = store, runtime
        self._given = [given] if given else []  # two during a rebuild
        self.follows_rebuilds = given is None
        self._bundled: tuple[str, Embedder] | None = None
        self._finder: tuple[str, Finder] | None = None
        self._guessed: Embedder | None = None
        self.chosen_by: dict[str, np.ndarray] = {}
        """The vectors of the images that chose the first model, by identity, until it is stored."""
        self._opening, self._choosing = threading.Lock(), threading.Lock()

    def given_for(self, state: State | None) -> Embedder | None:
        """Refuses a caller's model that is not the index's."""
        given = self._given
        if not (state and state.model_name):
            return given[0] if given else None
        for embedder in given:
            if embedder.model.fingerprint == state.fingerprint:
                if len(given) > 1 and embedder is given[-1]:  # the rebuild is done
                    self._given, self._bundled = [embedder], None
                return embedder
        if not self.follows_rebuilds:
            raise InputError(
                f"the index {self._store.name} holds vectors of {state.description}, and "
                f"{given[0].model.description} has other weights or another image shape.",
                "\nLeave the model out to use the index's own, or move to it with `index rebuild`.",
            )
        return None

    def current(self) -> tuple[Embedder, str]:
        """The model, and the fingerprint that the index has or will have. Not in a transaction."""
        state = self._store.state()
        if given := self.given_for(state):
            return given, given.model.fingerprint
        if state is None:
            raise NoIndex(self._store.name)
        if not state.model_name:
            raise InputError(f"the index {self._store.name} has no model until photos are added.")
        with self._opening:
            if self._bundled is None or self._bundled[0] != state.model_name:
                self._bundled = state.model_name, self.open(state.model_name)
            return self._bundled[1], state.fingerprint

    @property
    def is_stored(self) -> bool:
        return bool((self._store.state() or State()).model_name)

    def for_adding(self, parts: Sequence[Images]) -> tuple[Embedder | None, str]:
        """As `current`. Where there is no model yet, these images choose one, if there are any."""
        with self._choosing:
            if self.is_stored:
                self.chosen_by = {}
            else:
                if not (self._given or parts):
                    return None, ""
                if not self._given:
                    choice = self.choose(images := max(parts, key=len))
                    identities = images.identities[choice.rows].tolist()
                    self.chosen_by = dict(zip(identities, choice.vectors, strict=True))
                    self._given = [choice.embedder]
                if parts:
                    self._given[0].choose_precision(max(parts, key=len))
        return self.current()

    def choose(self, images: Images) -> "Choice":
        from metric_learning.evaluation.choosing import choose_backbone

        choice = choose_backbone(images, self.runtime)
        logger.info("%s", choice.summary)
        self._guessed = choice.embedder if choice.is_guess else None
        return choice

    def adopt(self, tables: Tables, embedder: Embedder) -> None:
        """Makes it the first model of the index."""
        tables.use_embedder(keep_model(tables, embedder))
        if embedder is self._guessed:
            tables.set_setting(GUESS, tables.state.model_name.encode(), lasting=True)

    def finder(self) -> Finder:
        if not (name := (self._store.state() or State()).finder_name):
            raise InputError(
                f"the index {self._store.name} has no finder.",
                "Train one with `train --task find`, and store it with `index add --finder`.",
            )
        with self._opening:
            if self._finder is None or self._finder[0] != name:
                stored = read_bundle(self._store.bundle_folder(name))
                self._finder = name, Finder(stored, self.runtime)
            return self._finder[1]

    def open(self, bundle_name: str) -> Embedder:
        return Embedder(read_bundle(self._store.bundle_folder(bundle_name)), self.runtime)

    def expect(self, embedder: Embedder) -> None:
        """A rebuild is about to make this the index's model."""
        self._given = [*(each for each in self._given if each is not embedder), embedder]


def keep_model(tables: Tables, embedder: Embedder) -> Bundle:
    model, write = embedder.model, partial(write_bundle, embedder)
    return tables.bundles.add(write, model.fingerprint, model.description, embedder.width)
