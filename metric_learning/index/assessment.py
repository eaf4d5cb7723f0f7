"""The right, wrong and unanswered shares that a gallery's users will see."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from metric_learning.config.serving import MatchOptions
from metric_learning.errors import InputError
from metric_learning.evaluation.calibration import Calibration
from metric_learning.evaluation.embeddings import NO_LABEL, Embeddings

if TYPE_CHECKING:
    from metric_learning.index.results import SearchResult


class Outcome(NamedTuple):
    label: str
    is_known: bool
    """Whether the gallery had the label."""
    answer: str | None


@dataclass(frozen=True)
class Assessment:
    outcomes: list[Outcome]
    estimated: bool = False

    def as_dict(self) -> dict[str, Any]:
        by_label = defaultdict(list)
        for outcome in self.outcomes:
            by_label[outcome.label].append(outcome)
        return {
            **_shares(self.outcomes),
            "estimated": self.estimated,
            "by_label": {label: _shares(by_label[label]) for label in sorted(by_label)},
        }


def _shares(outcomes: list[Outcome]) -> dict[str, Any]:
    counts = Counter(
        (known, "unanswered" if answer is None else "right" if answer == label else "wrong")
        for label, known, answer in outcomes
    )
    known = sum(outcome.is_known for outcome in outcomes)
    kinds = ("right", "wrong", "unanswered")
    return {"queries": known, **{k: counts[True, k] / known if known else None for k in kinds}}


def assess(
    true_labels: Iterable[str], results: Sequence["SearchResult"], gallery_labels: Collection[str]
) -> Assessment:
    known = set(gallery_labels)
    outcomes = [
        Outcome(str(label), label in known, result.label)
        for label, result in zip(true_labels, results, strict=True)
        if label != NO_LABEL
    ]
    return Assessment(outcomes)


def estimate(
    vectors: np.ndarray,
    labels: Sequence[str] | np.ndarray,
    options: MatchOptions,
    trained_classes: Collection[str] = (),
    models_own: Calibration | None = None,
    impostors: Embeddings | None = None,
) -> Assessment:
    raise InputError("which queries? Give --data with labelled images.")
