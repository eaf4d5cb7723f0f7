"""The right, wrong and unanswered shares that a gallery's users will see."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from metric_learning.config.serving import DecisionOptions
from metric_learning.errors import InputError
from metric_learning.index.deciding.decision import decide
from metric_learning.index.deciding.probes import ProbedGallery
from metric_learning.index.deciding.rule import Rule
from metric_learning.index.results import SearchResult
from metric_learning.metrics.calibration import SAME_PICTURE
from metric_learning.metrics.embeddings import NO_LABEL
from metric_learning.metrics.scores import aligned
from metric_learning.readers.wording import counted, printable

_KINDS = ("right", "wrong", "unanswered")
_WORST_SHOWN, _MOST_ESTIMATED = 10, 5000

logger = logging.getLogger(__name__)


class QueryOutcome(NamedTuple):
    label: str
    is_known: bool
    """Whether the gallery had the label."""
    answer: str | None

    @property
    def kind(self) -> str:
        if self.answer is None:
            return "unanswered"
        return "right" if self.answer == self.label else "wrong"


def outcomes_of(
    true_labels: Iterable[str], results: Sequence[SearchResult], gallery_labels: Collection[str]
) -> list[QueryOutcome]:
    """Of the labelled queries. One that is itself in the gallery would only find itself."""
    labelled = [pair for pair in zip(true_labels, results, strict=True) if pair[0] != NO_LABEL]
    new = [(label, result) for label, result in labelled if not _found_itself(result)]
    if not new:
        raise InputError(
            "all these images are in the gallery, and would only find themselves. Give other "
            "photos, or leave them out for an estimate from the gallery."
        )
    if copies := len(labelled) - len(new):
        logger.warning("Left out %s that the gallery holds.", counted(copies, "query"))
    return [QueryOutcome(label, label in gallery_labels, result.label) for label, result in new]


def estimated_outcomes(
    rule: Rule, vectors: np.ndarray, labels: Sequence[str], options: DecisionOptions
) -> list[QueryOutcome]:
    """Gallery images ask twice: with their burst hidden, and with their whole label hidden."""
    gallery = ProbedGallery(vectors, np.array(labels, str))
    if not gallery.members:
        raise InputError("the gallery has no labels, so its answers cannot be judged. Add some.")
    return [
        QueryOutcome(probe.label, is_known, decide(rule, around, options).label)
        for probe in gallery.probes(gallery.images(True, _MOST_ESTIMATED))
        for is_known, around in ((True, probe.as_known()), (False, probe.as_unknown()))
        if around
    ]


def _found_itself(result: SearchResult) -> bool:
    query = os.path.realpath(result.query), result.box
    return any(x.score >= SAME_PICTURE or (x.path, x.box) == query for x in result.matches)


def assessment(outcomes: Sequence[QueryOutcome], estimated: bool) -> dict[str, Any]:
    """The shares of the known queries, overall and by label, and the same of the `unknown`."""
    known, unknown = ([x for x in outcomes if x.is_known == wanted] for wanted in (True, False))
    return {**_summary(known), "unknown": _summary(unknown), "estimated": estimated}


def _summary(outcomes: Sequence[QueryOutcome]) -> dict[str, Any]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.label].append(outcome)
    by_label = {}
    for label, own in sorted(groups.items()):
        mistakes = Counter(x.answer for x in own if x.kind == "wrong")
        by_label[label] = _shares(own) | {
            "taken_for": max(mistakes, key=mistakes.__getitem__, default=None)
        }
    return _shares(outcomes) | {"by_label": by_label}


def _shares(outcomes: Sequence[QueryOutcome]) -> dict[str, Any]:
    counts, total = Counter(outcome.kind for outcome in outcomes), len(outcomes)
    return {"queries": total} | {kind: counts[kind] / total if total else None for kind in _KINDS}


def assessment_text(found: dict[str, Any], every_label: bool) -> str:
    sides = {"label in the gallery": found, "label not in the gallery": found["unknown"]}
    blocks = [aligned([["", "queries", *_KINDS], *(_row(*side) for side in sides.items())])]
    for title, side in sides.items():
        rows = sorted(side["by_label"].items(), key=lambda x: (x[1]["right"], -x[1]["wrong"]))
        shown = rows if every_label else rows[:_WORST_SHOWN]
        table = [[*_row(*row), printable(row[1]["taken_for"] or "")] for row in shown]
        if table:
            blocks.append(aligned([[title, "queries", *_KINDS, "taken for"], *table]))
        if len(shown) < len(rows):
            blocks[-1] += f"\nThe worst {len(shown)} of {len(rows)}; --by class shows all."
    if found["estimated"]:
        blocks.append(
            "Estimated from the gallery's own images. Photos from another day or camera may do "
            "worse; --data measures them."
        )
    elif not found["unknown"]["queries"]:
        blocks.append("Add photos of things that the gallery lacks, to measure false matches.")
    return "\n\n".join(blocks)


def _row(name: str, shares: dict[str, Any]) -> list[str]:
    cells = ("-" if shares[kind] is None else f"{shares[kind]:.1%}" for kind in _KINDS)
    return [printable(name), str(shares["queries"]), *cells]
