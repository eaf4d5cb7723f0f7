"""The right, wrong and unanswered shares that a gallery's users will see."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from metric_learning.errors import InputError
from metric_learning.index.decision.calibration_data import CalibrationData, current_spellings
from metric_learning.index.decision.rule import SAME_PICTURE, Decision, Policy, Rule, at_rate
from metric_learning.index.local.shortlist import Shortlister
from metric_learning.index.results import SearchResult
from metric_learning.messages import counted, printable
from metric_learning.metrics.embeddings import NO_LABEL
from metric_learning.metrics.scores import aligned
from metric_learning.store.tables import Tables

_KINDS = ("right", "wrong", "unanswered")
_SHARES = (*_KINDS, "no_match", "first_right")
_TITLES = (*_KINDS, "told no match", "first right")
_WORST_SHOWN = 10  # labels
_MOST_ESTIMATED = 5000  # images, which give a share to within about a point

logger = logging.getLogger(__name__)


class QueryOutcome(NamedTuple):
    label: str
    is_known: bool
    """Whether the gallery had the label."""
    answer: str | None
    verdict: str
    is_first: bool
    """Whether its label was the first candidate."""

    @property
    def kind(self) -> str:
        if self.answer is None:
            return "unanswered"
        return "right" if self.answer == self.label else "wrong"


def outcomes_of(
    tables: Tables, truth: Sequence[str], results: Sequence[SearchResult]
) -> list[QueryOutcome]:
    """Of the labelled queries that are new to the index: neither its images nor its samples."""
    gallery_labels, spelt = tables.labels.sizes(), current_spellings(tables, truth)
    pairs = zip(truth, results, strict=True)
    labelled = [(spelt[label], result) for label, result in pairs if label != NO_LABEL]
    digests = {result.digest for result in results}
    images = {(x.digest, str(x.box)) for x in tables.images.by_digest(digests) if not x.removed}
    samples = {(sample.digest, str(sample.box)) for sample in tables.samples.listed()}
    left_out, outcomes = Counter[str](), []
    for label, result in labelled:
        content = result.digest, str(result.box)
        if content in images or any(match.score >= SAME_PICTURE for match in result.matches):
            left_out["the gallery holds"] += 1
        elif content in samples:
            left_out["the rule was calibrated on"] += 1
        else:
            outcomes.append(_outcome(label, label in gallery_labels, result))
    if not outcomes:
        raise InputError(
            "all these images are in the gallery or among its sample queries, so they cannot "
            "test it. Give other photos, or leave them out for an estimate from the gallery."
        )
    for reason, count in left_out.items():
        logger.warning("Left out %s that %s.", counted(count, "query"), reason)
    return outcomes


def estimated_outcomes(
    tables: Tables, rule: Rule, policy: Policy, shortlister: Shortlister
) -> list[QueryOutcome]:
    """Each image is a query twice: with its own sighting hidden, and with its whole label."""
    data = CalibrationData.read(tables)
    gallery, photos = data.gallery, data.gallery.photos
    if not (photos.labels != NO_LABEL).any():
        raise InputError("the gallery has no labels, so its answers cannot be scored. Add some.")
    singly = replace(gallery, photos=replace(photos, groups=np.full(len(photos), "")))
    if gallery.share_of_single_sightings == 1 > singly.share_of_single_sightings:
        logger.warning(
            "Each label has only one sighting, so photos that were taken together answer each "
            "other. This cannot show how photos from another day would do."
        )
        data = replace(data, gallery=singly)
    probes = data.probes(tables, shortlister, _MOST_ESTIMATED)
    return [_outcome(x.label, x.is_known, rule.decide(x.evidence, policy)) for x in probes]


def _outcome(label: str, is_known: bool, answer: SearchResult | Decision) -> QueryOutcome:
    is_first = answer.candidates[:1] == [label]
    return QueryOutcome(label, is_known, answer.label, answer.verdict, is_first)


def expectation(rule: Rule, policy: Policy) -> dict[str, Any]:
    """The shares that the rule's probes met with."""
    rate, shares = policy.false_match_rate, dict.fromkeys(_KINDS)
    if (expected := rule.expected).size:
        right, wrong = (
            float(x[0]) if policy.closed_set else at_rate(x[1:], rate) for x in expected
        )
        shares = {"right": right, "wrong": wrong, "unanswered": max(1 - right - wrong, 0)}
    return shares | {
        "false_match_rate": None if policy.closed_set else rate,
        "closed_set": policy.closed_set,
        "samples": int(rule.samples),
        "calibrated_on": str(rule.basis),
    }


def expectation_text(found: dict[str, Any]) -> str:
    lines = [f"The rule rests on {found['calibrated_on']}."]
    if found["right"] is not None:
        lines.append(
            "Of the queries whose label is in the gallery, expect {right:.0%} to be named rightly, "
            "{wrong:.0%} wrongly and {unanswered:.0%} not at all.".format(**found)
        )
    lines.append(
        "The first candidate is always a match, also for a thing that the gallery lacks."
        if found["closed_set"]
        else f"Of the other queries, about {100 * found['false_match_rate']:g}% will get a label."
    )
    if not found["samples"]:
        lines.append("Real queries may fare worse than these. --data measures them.")
    return "\n".join(lines)


def summary(outcomes: Sequence[QueryOutcome], estimated: bool) -> dict[str, Any]:
    """The shares of the known queries, overall and by label, and the same of the `unknown`."""
    known, unknown = ([x for x in outcomes if x.is_known == wanted] for wanted in (True, False))
    return {**_side(known), "unknown": _side(unknown), "estimated": estimated}


def _side(outcomes: Sequence[QueryOutcome]) -> dict[str, Any]:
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
    counts["no_match"] = sum(outcome.verdict == "no_match" for outcome in outcomes)
    counts["first_right"] = sum(outcome.is_first for outcome in outcomes)
    return {"queries": total} | {name: counts[name] / total if total else None for name in _SHARES}


def assessment_text(found: dict[str, Any], every_label: bool) -> str:
    sides = {"label in the gallery": found, "label not in the gallery": found["unknown"]}
    blocks = [aligned([["", "queries", *_TITLES], *(_row(*side) for side in sides.items())])]
    for title, side in sides.items():
        rows = sorted(side["by_label"].items(), key=lambda x: (x[1]["right"], -x[1]["wrong"]))
        shown = rows if every_label else rows[:_WORST_SHOWN]
        table = [[*_row(*row), printable(row[1]["taken_for"] or "")] for row in shown]
        if table:
            blocks.append(aligned([[title, "queries", *_TITLES, "taken for"], *table]))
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
    cells = ("-" if shares[kind] is None else f"{shares[kind]:.1%}" for kind in _SHARES)
    return [printable(name), str(shares["queries"]), *cells]
