"""What a rule is fitted on besides the gallery's vectors: the model's prior, views and samples.

What takes the model or the pictures to work out is kept in the store, for the next fit.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from metric_learning.index.decision.fitting import ModelPrior, Samples, Views
from metric_learning.index.decision.probes import ProbedGallery
from metric_learning.index.description.pictures import cut_out_thing
from metric_learning.index.evaluation import current_spellings
from metric_learning.index.local.upkeep import still_there
from metric_learning.index.model import IndexModel
from metric_learning.inference.embedder import Embedder
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings, unit_length
from metric_learning.readers.decode import UnreadableImage
from metric_learning.readers.images import Images
from metric_learning.readers.made_views import clutter, made_view
from metric_learning.readers.stored import StoredImages, replaced_files
from metric_learning.store.base import Store
from metric_learning.store.records import Row
from metric_learning.store.samples import SampleQuery
from metric_learning.store.tables import Tables

_VIEWS, _FACTS = "views", "stand-ins"
LABELS_WITH_VIEWS, _VIEWS_A_PICTURE, _VIEW_SIZE = 60, 3, (280, 280)
_MADE_PICTURES = 6


@dataclass
class StandIns:
    prior: ModelPrior
    samples: Samples | None
    views: Views | None
    _facts: dict
    _new_views: list[tuple[Row, bytes]] = field(default_factory=list)

    def keep(self, tables: Tables) -> None:
        tables.set_setting(_FACTS, json.dumps(self._facts).encode())
        same = still_there(tables, [row for row, _ in self._new_views])
        tables.features.put(_VIEWS, {row.id: x for row, x in self._new_views if row.id in same})


def stand_ins(
    store: Store, model: IndexModel, fingerprint: str, ids: Sequence[int], labels: Sequence[str]
) -> StandIns | None:
    """For a gallery with these images; None if its model is no longer that of `fingerprint`."""
    firsts: dict[str, int] = {}  # the first image of each of the first labels has views
    for id, label in zip(ids, labels, strict=True):
        if label != NO_LABEL and len(firsts) < LABELS_WITH_VIEWS:
            firsts.setdefault(label, id)
    embedder, current = model.current()
    with store.reading() as tables:
        if not tables.state.fingerprint == current == fingerprint:
            return None
        facts = json.loads(tables.setting(_FACTS) or "{}")
        rows = list(tables.images.by_id(firsts.values()).values())
        kept = tables.features.by_id(_VIEWS, firsts.values())
        samples = tables.samples.listed()
        vectors = tables.samples.vectors([sample.id for sample in samples])
        held_out, trained = _classes_known_to(embedder, tables)
    mark = fingerprint.encode()
    kept = {id: content for id, content in kept.items() if content.startswith(mark)}
    made = _made_views(store, embedder, [row for row in rows if row.id not in kept])
    new = [(row, mark + each.tobytes()) for row, each in made]
    kept |= {row.id: content for row, content in new}
    views = _views([(row.label, kept[row.id][len(mark) :]) for row in rows if row.id in kept])

    facts["plain"] = _which_are_plain(store, samples if views else [], facts.get("plain", {}))
    is_plain = np.array([facts["plain"].get(x.as_row().identity, False) for x in samples])
    names = [sample.label or f"\0{sample.id}" for sample in samples]  # each unknown is its own
    real = Samples(Embeddings(vectors, names), is_plain) if samples else None

    spread = facts["spread"] = facts.get("spread") or spread_of_made_pictures(embedder)
    if held_out:
        measured = ProbedGallery(held_out.vectors, held_out.labels, spread).scale.spread
        spread = (spread * measured) ** 0.5
    prior = ModelPrior(spread, held_out, not embedder.model.data.measured, trained)
    return StandIns(prior, real, views, facts, new)


def _classes_known_to(embedder: Embedder, tables: Tables) -> tuple[Embeddings | None, set[str]]:
    """Its held-out vectors and its trained classes, under the names that the gallery has now."""
    held_out, trained = embedder.model.impostors, embedder.model.data.classes
    names = held_out.labels.tolist() if held_out else []
    now = current_spellings(tables, {*trained, *names})
    renamed = held_out and Embeddings(unit_length(held_out.vectors), [now[x] for x in names])
    return renamed, {now[label] for label in trained}


def _which_are_plain(
    store: Store, samples: list[SampleQuery], known: dict[str, bool]
) -> dict[str, bool]:
    rows = [sample.as_row() for sample in samples]
    pictures = StoredImages.of(store, rows)
    return {
        row.identity: known[row.identity]
        if row.identity in known
        else cut_out_thing(pictures, place) is not None
        for place, row in enumerate(rows)
    }


def spread_of_made_pictures(embedder: Embedder) -> float:
    """Any model can show this much: how far apart it puts pictures that are much alike."""
    (channels, height, width), rng = embedder.model.fit.shape, np.random.default_rng(0)
    pictures = [clutter((width, height), rng)[..., :channels] for _ in range(_MADE_PICTURES)]
    vectors = embedder.runtime.run(np.ascontiguousarray(pictures))["embeddings"]
    return max(1 - float((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].mean()), 1e-4)


def views_of(pictures: Images, row: int, seed: int) -> list[np.ndarray]:
    """A picture without a plain background has none."""
    if (thing := cut_out_thing(pictures, row)) is None:
        return []
    rng = np.random.default_rng(seed)
    return [made_view(thing, _VIEW_SIZE, rng) for _ in range(_VIEWS_A_PICTURE)]


def _made_views(store: Store, embedder: Embedder, rows: list[Row]) -> list[tuple[Row, np.ndarray]]:
    """Their vectors. A picture that cannot be read now is left out."""
    replaced = {row.id for row in replaced_files(rows)}
    pictures, found = StoredImages.of(store, rows), []
    for place, row in enumerate(rows):
        with suppress(UnreadableImage):
            if row.id not in replaced:
                views = views_of(pictures, place, seed=row.id)
                found.append((row, (embedder.embed(views) if views else np.empty(0)).astype("<f2")))
    return found


def _views(stored: list[tuple[str, bytes]]) -> Views | None:
    if not (made := [(label, content) for label, content in stored if content]):
        return None
    vectors = np.frombuffer(b"".join(content for _, content in made), "<f2")
    labels = np.repeat([label for label, _ in made], _VIEWS_A_PICTURE)
    photos = Embeddings(unit_length(vectors.reshape(len(labels), -1).astype(np.float32)), labels)
    return Views(photos, len(made) / len(stored))
