"""Two models on the same queries: is the difference more than noise?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from metric_learning.errors import InputError
from metric_learning.metrics.bootstrap import Interval, intervals
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.scores import Scores, aligned, metric_title

DifferingOptions = dict[str, tuple[Any, Any]]
"""For each option, the model's value and the baseline's."""


@dataclass(frozen=True)
class Difference:
    value: float
    baseline: float
    interval: Interval | None
    """Of value - baseline, paired class by class."""
    is_by_seed: bool = False
    """Between two runs that differ in their seed alone, which says nothing of their options."""

    @property
    def significant(self) -> bool:
        low, high = self.interval or (0, 0)
        return not (self.is_by_seed or low <= 0 <= high)

    @property
    def verdict(self) -> str:
        if self.is_by_seed:
            return "another seed"
        if self.interval is None:
            return "not tested"
        if not self.significant:
            return "within noise"
        return "better" if self.value > self.baseline else "worse"


@dataclass(frozen=True)
class Comparison:
    baseline_name: str
    differences: dict[str, Difference]
    options: DifferingOptions | None = None
    """None unless both models come from runs."""

    @property
    def remark(self) -> str:
        if not self.options:
            return "" if self.options is None else "The runs have the same options."
        listed = ", ".join(f"{name} ({a} against {b})" for name, (a, b) in self.options.items())
        if self.options.keys() == {"seed"}:
            return f"The runs differ only in {listed}. A seed alone moves a score this far."
        return (
            f"The runs differ in {listed}. The intervals do not cover another seed; "
            "`runs` compares several."
        )

    def as_dict(self) -> dict[str, Any]:
        metrics = {
            name: {
                "baseline": each.baseline,
                "difference": each.value - each.baseline,
                "interval": each.interval,
                "significant": each.significant,
            }
            for name, each in self.differences.items()
        }
        options = {} if self.options is None else {"options": self.options}
        return {"baseline": self.baseline_name, "metrics": metrics} | options

    def table(self) -> list[list[str]]:
        return [["", "this", "baseline", "difference", "95% interval", "this is"]] + [
            [
                metric_title(name),
                f"{each.value:.4f}",
                f"{each.baseline:.4f}",
                f"{each.value - each.baseline:+.4f}",
                "{:+.4f} to {:+.4f}".format(*each.interval) if each.interval else "",
                each.verdict,
            ]
            for name, each in self.differences.items()
        ]

    def __str__(self) -> str:
        return f"Against {self.baseline_name}:\n{aligned(self.table())}\n{self.remark}".rstrip()


def compare(
    scores: Scores, baseline: Scores, baseline_name: str, options: DifferingOptions | None = None
) -> Comparison:
    if not np.array_equal(scores.rows, baseline.rows):
        raise InputError(
            f"{baseline_name} was not scored on the same queries. Embed the same data."
        )
    gains = {name: each - baseline.per_query[name] for name, each in scores.per_query.items()}
    spans = intervals(gains, scores.labels, paired=True)
    differences = {
        name: Difference(
            value, baseline.metrics[name], spans.get(name), [*(options or ())] == ["seed"]
        )
        for name, value in scores.metrics.items()
    }
    return Comparison(baseline_name, differences, options)


def in_order_of(reference: Embeddings, other: Embeddings, name: str) -> Embeddings:
    """`other`'s vectors with `reference`'s order and columns. Both must be of the same images."""
    ours, theirs = _image_names(reference, other)
    if np.array_equal(np.sort(ours), np.sort(theirs)):
        places = np.argsort(np.argsort(ours, kind="stable"))
        other = other.take(np.argsort(theirs, kind="stable")[places])
        if np.array_equal(reference.labels, other.labels):
            return Embeddings(other.vectors, **reference.columns(), model=other.model)
    raise InputError(
        f"{name} does not hold the same images with the same labels ({len(other)} rows against "
        f"{len(reference)}). Embed the same data with both models, by the same paths."
    )


def _image_names(*sets: Embeddings) -> list[np.ndarray]:
    """What identifies each row's image: without paths, its position."""
    if all(each.identities is not None for each in sets):
        return [each.identities for each in sets]
    if all(each.paths is not None for each in sets):
        return [each.boxed_paths() for each in sets]
    return [np.arange(len(each)) for each in sets]
