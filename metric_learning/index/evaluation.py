"""The right, wrong and unanswered shares that a gallery's users will see."""

import logging
import os
from collections import ChainMap, Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from metric_learning.errors import InputError
from metric_learning.index.decision.evidence import MOST_A_LABEL, NEIGHBOURS
from metric_learning.index.decision.impostors import bar_at
from metric_learning.index.decision.probes import ProbedGallery
from metric_learning.index.decision.rule import Rule
from metric_learning.index.decision.verdict import Decider, Decision, Policy, Shortlist
from metric_learning.index.description.queries import DescribedQuery
from metric_learning.index.local.shortlist import KEYPOINTS, LocalUse, Nominator
from metric_learning.index.local.verified import verify
from metric_learning.index.results import SearchResult
from metric_learning.index.retrieval import Retrieved
from metric_learning.inference.local_features import LocalFeatures
from metric_learning.messages import counted, printable
from metric_learning.metrics.calibration import SAME_PICTURE
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings
from metric_learning.metrics.scores import aligned
from metric_learning.metrics.task import sample
from metric_learning.store.tables import Tables

_KINDS = ("right", "wrong", "unanswered")
_SHARES = (*_KINDS, "no_match", "first_right")
_TITLES = (*_KINDS, "told no match", "first right")
_WORST_SHOWN, _MOST_ESTIMATED, _MOST_ESTIMATED_LOCALLY = 10, 5000, 300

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
    """Of the labelled queries. One that is itself in the gallery would only find itself."""
    gallery_labels, spelt = tables.labels.sizes(), current_spellings(tables, truth)
    labelled = [
        (spelt[x], result) for x, result in zip(truth, results, strict=True) if x != NO_LABEL
    ]
    new = [(label, result) for label, result in labelled if not _found_itself(result)]
    if not new:
        raise InputError(
            "all these images are in the gallery, and would only find themselves. Give other "
            "photos, or leave them out for an estimate from the gallery."
        )
    if copies := len(labelled) - len(new):
        logger.warning("Left out %s that the gallery holds.", counted(copies, "query"))
    return [_outcome(label, label in gallery_labels, result) for label, result in new]


def current_spellings(tables: Tables, labels: Collection[str]) -> dict[str, str]:
    """What the gallery calls each of these labels now."""
    current = {label: label for label in labels} | tables.labels.look_alikes(set(labels))
    return current | {old: new for old, new in tables.labels.successors(labels).items() if new}


def estimated_outcomes(
    tables: Tables, rule: Rule, policy: Policy, nominator: Nominator
) -> list[QueryOutcome]:
    """Gallery images are searched for without their near-duplicates, and without their label."""
    (ids, vectors, labels), use = tables.everything(), LocalUse.read(tables)
    gallery, id_of = ProbedGallery(vectors, np.array(labels, str), 1), np.array(ids)
    if not gallery.members:
        raise InputError("the gallery has no labels, so its answers cannot be judged. Add some.")
    most = _MOST_ESTIMATED_LOCALLY if use.weight else _MOST_ESTIMATED
    rows, outcomes = sample(np.flatnonzero(gallery.labels != NO_LABEL), most), []
    probes = gallery.probes(Embeddings(vectors[rows], gallery.labels[rows]), are_its_own=True)
    for row, probe in zip(rows, probes, strict=True):
        stored = tables.features.by_id(KEYPOINTS, [ids[row]]).get(ids[row]) if use.weight else None
        local = LocalFeatures.from_bytes(stored) if stored else None
        query = DescribedQuery("", None, probe.query, is_plain=True, local=local)
        for own in (probe.own, probe.own[:0]) if len(probe.own) else (probe.own,):
            near = np.concatenate([own, probe.unknown])
            near = near[np.argsort(-vectors[near] @ probe.query, kind="stable")[:NEIGHBOURS]]
            scores = (vectors[near] @ probe.query).tolist()
            found = Retrieved(query, id_of[near].tolist(), scores, gallery.labels[near].tolist())
            hidden = id_of[np.setdiff1d(gallery.members[probe.label], own)].tolist()
            verified = verify(tables, nominator.with_nominees(tables, found, None, hidden), use)
            members = ChainMap({probe.label: own}, gallery.members)
            decide = Decider(rule, policy, partial(_vectors_of, vectors, members))
            decision = decide(Shortlist.of(tables, verified))
            outcomes.append(_outcome(probe.label, bool(len(own)), decision))
    return outcomes


def _vectors_of(vectors: np.ndarray, members: Mapping[str, np.ndarray], label: str) -> np.ndarray:
    return vectors[members[label][-MOST_A_LABEL:]]


def _outcome(label: str, is_known: bool, answer: SearchResult | Decision) -> QueryOutcome:
    is_first = answer.candidates[:1] == [label]
    return QueryOutcome(label, is_known, answer.label, answer.verdict, is_first)


def expectation(rule: Rule, policy: Policy) -> dict[str, Any]:
    """The shares that the rule's probes met with, each judged by a fit to the others."""
    rate, shares = policy.false_match_rate, dict.fromkeys(_KINDS)
    if (expected := rule.usual.expected).size:
        right, wrong = (float(x[0]) if policy.closed_set else bar_at(x[1:], rate) for x in expected)
        shares = {"right": right, "wrong": wrong, "unanswered": max(1 - right - wrong, 0)}
    return shares | {
        "false_match_rate": None if policy.closed_set else rate,
        "closed_set": policy.closed_set,
        "samples": rule.basis.samples,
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


def _found_itself(result: SearchResult) -> bool:
    query = os.path.realpath(result.query), result.box
    return any(x.score >= SAME_PICTURE or (x.path, x.box) == query for x in result.matches)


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
