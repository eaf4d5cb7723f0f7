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
from metric_learning.inference.embedder import Embedder, model_of, runtime_of
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings, unit_length
from metric_learning.readers.decode import UnreadableImage
from metric_learning.readers.images import Images
from metric_learning.readers.made_views import clutter, made_view
from metric_learning.readers.stored import StoredImages, replaced_files
from metric_learning.store.base import Store
from metric_learning.store.records import Row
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
        now = tables.images.by_id(row.id for row, _ in self._new_views)
        same = {
            row.id: x for row, x in self._new_views if now.get(row.id, row).digest == row.digest
        }
        tables.features.put(_VIEWS, {id: x for id, x in same.items() if id in now})


def stand_ins(
    store: Store, embedder: Embedder, ids: Sequence[int], labels: Sequence[str]
) -> StandIns:
    """For a gallery with these images. The first image of each of its first labels has views."""
    firsts: dict[str, int] = {}
    for id, label in zip(ids, labels, strict=True):
        if label != NO_LABEL and len(firsts) < LABELS_WITH_VIEWS:
            firsts.setdefault(label, id)
    with store.reading() as tables:
        facts = json.loads(tables.setting(_FACTS) or "{}")
        rows = list(tables.images.by_id(firsts.values()).values())
        kept = tables.features.by_id(_VIEWS, firsts.values())
        samples = tables.samples.listed()
        vectors = tables.samples.vectors([sample.id for sample in samples])
    mark = model_of(embedder).fingerprint.encode()
    lacking = [row for row in rows if not kept.get(row.id, b"").startswith(mark)]
    new = [(row, mark + x.tobytes()) for row, x in _made_views(store, embedder, lacking)]
    kept |= {row.id: content for row, content in new}
    views = _views(
        [(x.label, kept[x.id][len(mark) :]) for x in rows if kept.get(x.id, b"").startswith(mark)]
    )
    plain = facts.setdefault("plain samples", {})
    unseen = [sample for sample in samples if views and str(sample.id) not in plain]
    pictures = StoredImages.of(store, [sample.as_row() for sample in unseen])
    plain |= {str(x.id): cut_out_thing(pictures, row) is not None for row, x in enumerate(unseen)}
    is_plain = np.array([plain.get(str(sample.id), False) for sample in samples])
    real = (
        Samples(Embeddings(vectors, [x.label or f"\0{x.id}" for x in samples]), is_plain)
        if samples
        else None
    )
    if "spread" not in facts:
        facts["spread"] = spread_of_made_pictures(embedder)
    return StandIns(_prior(embedder, facts["spread"]), real, views, facts, new)


def _prior(embedder: Embedder, spread: float) -> ModelPrior:
    model = model_of(embedder)
    held_out = model.impostors and Embeddings(
        unit_length(model.impostors.vectors), model.impostors.labels
    )
    if held_out:
        spread = (
            spread * ProbedGallery(held_out.vectors, held_out.labels, spread).scale.spread
        ) ** 0.5
    return ModelPrior(spread, held_out, not model.data.measured, set(model.data.classes))


def spread_of_made_pictures(embedder: Embedder) -> float:
    """Any model can show this much: how far apart it puts pictures that are much alike."""
    (channels, height, width), rng = model_of(embedder).fit.shape, np.random.default_rng(0)
    pictures = [clutter((width, height), rng)[..., :channels] for _ in range(_MADE_PICTURES)]
    vectors = runtime_of(embedder).run(np.ascontiguousarray(pictures))["embeddings"]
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
