"""What a gallery has learnt about telling known queries from unknown ones."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load, save

from metric_learning.index.decision.correction import Correction
from metric_learning.index.decision.evidence import GalleryScale
from metric_learning.index.decision.impostors import bar_at
from metric_learning.messages import counted

_CHANGES_BEFORE_REFITTING = 0.1


class Judge(NamedTuple):
    """Scores the candidates for one kind of query, and knows what a score is worth."""

    correction: Correction
    scale: GalleryScale
    weights: np.ndarray
    bars: np.ndarray
    """The score that a match needs, for each of the false match rates."""
    floor: float
    """Few known queries score below this."""
    slope: float
    even_score: float
    """The log odds that the first candidate is right are `slope * (score - even_score)`."""
    expected: np.ndarray
    """Of known queries, the shares named rightly and wrongly: with no bar, and then at each."""

    def as_arrays(self) -> dict[str, np.ndarray]:
        values = self._asdict() | self.correction._asdict() | self.scale._asdict()
        del values["correction"], values["scale"]
        return {name: np.array(value, np.float32, order="C") for name, value in values.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Judge":
        values: dict[str, Any] = {k: x if x.ndim else float(x) for k, x in arrays.items()}
        correction = Correction(*map(values.pop, Correction._fields))
        return cls(correction, GalleryScale(*map(values.pop, GalleryScale._fields)), **values)


@dataclass(frozen=True)
class Basis:
    """What a rule was fitted on."""

    images: int = 0
    labels: int = 0
    trained_labels: int = 0
    samples: int = 0
    made_views: int = 0
    held_out: int = 0
    """The model's own vectors of classes that it never saw."""

    def __str__(self) -> str:
        parts = [f"{counted(self.images, 'image')} of {counted(self.labels, 'label')}"]
        parts[0] += f" ({self.trained_labels:,} of them trained on)" * bool(self.trained_labels)
        for count, name in (
            (self.samples, "sample query"),
            (self.made_views, "made view"),
            (self.held_out, "held-out vector"),
        ):
            parts += [counted(count, name)] * bool(count)
        return ", ".join(parts)


@dataclass(frozen=True, eq=False)
class Rule:
    usual: Judge
    plain: Judge | None
    """In a catalogue, for the queries that have a plain background too. They score higher."""
    cosine_bars: np.ndarray
    """As a judge's bars, for the nearest image's cosine alone."""
    basis: Basis = field(default_factory=Basis)

    def judge_for(self, is_plain: bool) -> Judge:
        return self.plain if self.plain and is_plain else self.usual

    def threshold(self, false_match_rate: float) -> float:
        return round(bar_at(self.cosine_bars, false_match_rate), 6)

    def __str__(self) -> str:
        return "the labels' votes and means" + (
            ", corrected for the sample queries" * bool(len(self.usual.correction.damped))
        )

    def is_stale(self, changes: int) -> bool:
        """Whether to fit again, now that so many images were added, removed or relabelled."""
        return changes > _CHANGES_BEFORE_REFITTING * self.basis.images

    def to_bytes(self) -> bytes:
        facts = json.dumps(asdict(self.basis))
        arrays = {"cosine_bars": self.cosine_bars, "basis": np.frombuffer(facts.encode(), np.uint8)}
        for kind, judge in (("usual", self.usual), ("plain", self.plain)):
            arrays |= (
                {f"{kind}.{name}": x for name, x in judge.as_arrays().items()} if judge else {}
            )
        return save(arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Rule":
        arrays = load(content)
        facts = json.loads(arrays["basis"].tobytes())
        usual, plain = (
            {name.removeprefix(kind): x for name, x in arrays.items() if name.startswith(kind)}
            for kind in ("usual.", "plain.")
        )
        return cls(
            Judge.from_arrays(usual),
            Judge.from_arrays(plain) if plain else None,
            arrays["cosine_bars"],
            Basis(**facts),
        )
