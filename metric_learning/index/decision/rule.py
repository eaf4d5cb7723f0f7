"""Match, unsure or no match: a gallery's fitted rule, applied to one query.

This module needs only NumPy, and an exported gallery holds a copy of it:

    rule = Rule.load("rule.npz")
    decision = rule.answer(query_vectors, gallery_vectors, gallery_labels)
"""

import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

NEIGHBOURS = 128
"""The nearest gallery images, by their cosine, that a decision looks at."""
CANDIDATES = 5
"""The labels that a decision lists."""
RATES = 1 / (1 + np.exp(np.linspace(-4, 12, 65)))
"""The false match rates for which a rule holds thresholds, from 0.98 down to 6e-6."""
USUAL_RATE = 0.05
LEAST_CONFIDENCE = 0.2
"""A match has at least this at the usual rate, and "no match" always has less."""
SAME_PICTURE = 0.99999
"""The cosine from which two vectors are of one picture."""
CLEAR_POINTS = 20
"""So many matched points say that two pictures share a design."""

_FEW_POINTS = 4  # matched points count linearly up to about here, and then by their logarithm
_OTHER_COLOUR = 0.3  # photos of a cover stay below this colour difference; another hue is at 0.65
_SAME_FRAME = 0.8  # the whitened cosine from which two photos of one query count as one
_POOLING = 0.25  # how far the mean of several photos is scaled back to unit length, from 0 to 1
_LEAST_LEAD = 0.5  # in log odds over the runner-up; a smaller lead is a tie
_WEAK_RESPONSE = 0.7  # standard deviations below the gallery's own; from here scores are scaled up
_GAIN = 0.6  # the logarithm of that scale, for each further standard deviation
_MOST_GAIN = 3.0  # what phone photos need against studio pictures

Verdict = Literal["match", "unsure", "no_match"]


@dataclass(frozen=True)
class Policy:
    """How the user wants a gallery to decide."""

    false_match_rate: float = USUAL_RATE
    threshold: float | None = None
    closed_set: bool = False


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    label: str | None
    confidence: float
    candidates: list[str]
    threshold: float


class Shortlist(NamedTuple):
    """A query's photos, and the gallery images that were retrieved for them."""

    photos: np.ndarray
    vectors: np.ndarray
    labels: Sequence[str]
    """An image without a label has ""."""
    local: np.ndarray | None = None
    """[photos, images, 3]: the matched points, those of them that no other label shares, and the
    colour difference over them. All are 0 where nothing was compared."""
    is_mirrored: bool = False
    """Whether those points are of the query's mirror image."""


class Evidence(NamedTuple):
    """What speaks for each candidate label. The arrays have one entry a candidate."""

    candidates: list[str]
    similarity: np.ndarray
    """The whitened cosine between the query and the mean of the label's retrieved images."""
    tightness: np.ndarray
    """By how much those images are more alike than a label's usually are."""
    local: np.ndarray
    """[candidates, 3], as in a shortlist."""
    rival: float
    """Its similarity to the second label of the cohort, which no filter hides."""
    response: float
    """The logarithm of the query's typical similarity to labels other than its best."""
    nearest: tuple[str, float]
    """The label and the plain cosine of the nearest image."""
    unlabelled_points: float
    """The best evidence for an image without a label."""
    is_mirrored: bool
    is_verified: bool
    """Whether local features were compared."""

    @property
    def shares_design(self) -> np.ndarray:
        return self.local[:, 0] >= CLEAR_POINTS

    @property
    def is_other_variant(self) -> np.ndarray:
        """The same design in other colours, which is never a match."""
        return self.shares_design & (self.local[:, 2] > _OTHER_COLOUR)


class Space(NamedTuple):
    """A whitening, with some of the gallery's label means in its coordinates."""

    mean: np.ndarray
    matrix: np.ndarray
    cohort: np.ndarray
    tightness: float
    """The usual cosine between two images of a label."""

    def whitened(self, vectors: np.ndarray) -> np.ndarray:
        return _unit((vectors - self.mean) @ self.matrix)

    def shares(self, photos: np.ndarray) -> np.ndarray:
        """Each photo's part in its query. Near-identical frames split one part between them."""
        if len(photos) == 1:
            return np.ones(1, np.float32)
        whitened = self.whitened(photos)
        parts = 1 / np.maximum((whitened @ whitened.T > _SAME_FRAME).sum(axis=1), 1)
        return (parts / parts.sum()).astype(np.float32)

    def evidence(self, found: Shortlist, whitened: np.ndarray | None = None) -> Evidence:
        """`whitened` are the photos and then the images, for a caller who has them already."""
        if whitened is None:
            whitened = self.whitened(np.vstack([found.photos, found.vectors]))
        photos, images = np.split(whitened, [len(found.photos)])
        shares = self.shares(found.photos)
        query = shares @ photos
        query /= max(float(np.linalg.norm(query)), 1e-6) ** _POOLING
        names, first, classes = np.unique(found.labels, return_index=True, return_inverse=True)
        members = classes == np.arange(len(names))[:, None]
        sums, sizes = members.astype(np.float32) @ images, members.sum(axis=1)
        similarity = _unit(sums) @ query
        excess = np.square(sums).sum(axis=1) / sizes - 1 - (sizes - 1) * self.tightness

        local = np.zeros((len(names), 3))
        if found.local is not None:
            by_label = found.local[:, None] * members[:, :, None]
            best = (by_label[..., 0] + by_label[..., 1]).argmax(axis=2)[..., None, None]
            local = np.tensordot(shares, np.take_along_axis(by_label, best, 2)[:, :, 0], 1)
        order = np.lexsort((first, -similarity))
        order = order[names[order] != ""]
        kept = order[(np.arange(len(order)) < CANDIDATES) | (local[order, 0] > 0)]

        others = np.sort(photos @ self.cohort.T, axis=1)[:, :-1]
        response = np.log(np.square(others).sum(axis=1) / max(others.shape[1], 1) + 1e-12) / 2
        cosines = found.vectors @ _unit(shares @ found.photos)
        return Evidence(
            names[kept].tolist(),
            similarity[kept],
            (excess / (sizes + 1))[kept],
            local[kept],
            float(np.sort([0, 0, *self.cohort @ query])[-2]),
            float(shares @ response),
            (found.labels[int(cosines.argmax())], float(cosines.max().clip(-1, 1))),
            float(local[names == "", 1].sum()),
            found.is_mirrored,
            found.local is not None,
        )


def strength_of(points: np.ndarray) -> np.ndarray:
    return np.log1p(points / _FEW_POINTS)


class Response(NamedTuple):
    """How the gallery's own images respond, as unknown queries."""

    mean: float = 0
    deviation: float = np.inf
    is_made_up_for: bool = False
    """Whether a weaker query's similarities are scaled up."""

    def weakness(self, evidence: Evidence) -> float:
        """In standard deviations."""
        return (self.mean - evidence.response) / self.deviation


def columns_of(evidence: Evidence, usual: Response) -> np.ndarray:
    """[candidates, 4]: its similarity, its best rival's, its tightness, and its matched points.

    A photo of another kind than the gallery's is less similar to every label, right or wrong. Its
    response shows that, and its similarities are scaled up to make them comparable. That would
    also favour a picture that merely looks like a photo, so it takes matched points where it can.
    """
    weakness = usual.is_made_up_for * (usual.weakness(evidence) - _WEAK_RESPONSE)
    gain = np.exp(np.clip(_GAIN * weakness, 0, np.log(_MOST_GAIN)))
    is_unsupported = evidence.is_verified & (evidence.local[:, 0] == 0)
    own = evidence.similarity * np.where(is_unsupported, 1, gain)
    second, best = np.sort([0, 0, *own])[-2:]
    rivals = np.maximum(np.where(own == best, second, best), evidence.rival)
    points = strength_of(evidence.local[:, 1])
    return np.column_stack([own, rivals, evidence.tightness, points])


class Scorer(NamedTuple):
    weights: np.ndarray
    """Of the columns. The first is 1, so a score is a similarity."""
    thresholds: np.ndarray
    """The score that a match needs, for each of RATES."""
    floor: float
    """Few known queries score below this."""
    slope: float
    even_score: float
    """A candidate's log odds against "none of them" are `slope * (score - even_score)`."""


class Rule(NamedTuple):
    space: Space
    usual_response: Response
    scorer: Scorer
    cosine_thresholds: np.ndarray
    """As a scorer's, for the nearest image's plain cosine."""
    expected: np.ndarray
    """Of known probes, the shares named rightly and wrongly: with no threshold, then at RATES."""
    names_mirror_images: bool
    """Whether probes have shown that a mirror image is the same thing."""
    usual_flaws: Collection[str] = ()
    """Those that most of the gallery's pictures have, and that thus count against no picture."""
    samples: int = 0
    basis: str = ""
    """What it was fitted on."""

    def __str__(self) -> str:
        return "the labels' whitened means"

    def answer(
        self,
        photos: np.ndarray,
        vectors: np.ndarray,
        labels: Sequence[str],
        false_match_rate: float = USUAL_RATE,
        closed_set: bool = False,
    ) -> Decision:
        """For the vectors of one or more photos of one thing, and those of the whole gallery."""
        photos = np.atleast_2d(photos)
        cosines = vectors @ _unit(self.space.shares(photos) @ photos)
        rows = np.argsort(-cosines, kind="stable")[:NEIGHBOURS]
        evidence = self.space.evidence(Shortlist(photos, vectors[rows], [labels[x] for x in rows]))
        copies = {str(labels[row]) for row in rows[cosines[rows] >= SAME_PICTURE]}
        return self.decide(evidence, Policy(false_match_rate, None, closed_set), copies)

    def threshold(self, false_match_rate: float) -> float:
        """The cosine that would keep the rate by itself."""
        return round(at_rate(self.cosine_thresholds, false_match_rate), 6)

    def cosine_needed(self, policy: Policy) -> float:
        own = self.threshold(policy.false_match_rate)
        return own if policy.threshold is None else policy.threshold

    def decide(
        self,
        evidence: Evidence,
        policy: Policy,
        copies: Collection[str] = (),
    ) -> Decision:
        """`copies` are the labels under which the gallery holds this very picture."""
        verdict, confidence, names = self._weighed(evidence, policy)
        (nearest, cosine), needed = evidence.nearest, self.cosine_needed(policy)
        label = names[0] if verdict == "match" else None
        if copies:
            own = sorted(set(copies) - {""})
            confidence = 1 / max(len(own), 1)
            if len(own) > 1 and not policy.closed_set and policy.threshold is None:
                return Decision("unsure", None, confidence, own[:CANDIDATES], needed)
            label = min(own, default="")
        elif policy.threshold is not None:
            label = nearest if cosine >= needed else None
        elif label is None and evidence.unlabelled_points >= CLEAR_POINTS:
            label = ""
        elif label is None and not nearest:  # only its cosine can speak for an unlabelled image
            label = "" if cosine >= needed or policy.closed_set else None
            verdict = verdict if cosine < self.cosine_thresholds[0] else "unsure"
        if label is None:
            verdict = "unsure" if verdict == "match" else verdict
            return Decision(verdict, None, confidence, names, needed)
        names = list(dict.fromkeys([label, *names]))[:CANDIDATES] if label else names
        return Decision("match", str(label) or None, confidence, names, needed)

    def _weighed(self, evidence: Evidence, policy: Policy) -> tuple[Verdict, float, list[str]]:
        if not evidence.candidates:
            return "no_match", 0.0, []
        scorer, rate = self.scorer, policy.false_match_rate
        columns = columns_of(evidence, self.usual_response)
        scores = columns @ scorer.weights
        first, shares_design = int(scores.argmax()), evidence.shares_design
        if evidence.is_mirrored and not self.names_mirror_images:  # its points are only a hint
            scores = columns[:, :-1] @ scorer.weights[:-1]
        order = np.lexsort((-scores, ~shares_design, np.arange(len(scores)) != first))
        names = [evidence.candidates[place] for place in order[:CANDIDATES]]
        odds = scorer.slope * (scores - scorer.even_score)
        alternatives = odds if policy.closed_set else np.append(odds, 0)
        confidence = float(np.exp(odds[first] - np.logaddexp.reduce(alternatives)))
        if policy.closed_set:
            return "match", confidence, names
        if evidence.is_other_variant[first]:
            return "unsure", min(confidence, 0.5), names
        is_tie = (odds > odds[first] - _LEAST_LEAD).sum() > 1
        is_likely = confidence >= LEAST_CONFIDENCE or rate > USUAL_RATE
        if scores[first] >= at_rate(scorer.thresholds, rate) and is_likely and not is_tie:
            return "match", confidence, names
        is_absent = scores[first] < scorer.floor and confidence < LEAST_CONFIDENCE
        return "no_match" if is_absent and not shares_design.any() else "unsure", confidence, names

    def to_bytes(self) -> bytes:
        """An .npz file without pickles."""
        arrays: dict[str, Any] = {}
        for name, part in self._asdict().items():
            fields = part._asdict() if isinstance(part, Space | Response | Scorer) else {"": part}
            arrays |= {f"{name}.{field}".rstrip("."): x for field, x in fields.items()}
        np.savez(file := io.BytesIO(), **arrays)
        return file.getvalue()

    @classmethod
    def load(cls, file: Any) -> "Rule":
        """From a path or a binary file."""
        with np.load(file) as arrays:

            def part(kind: Any, name: str) -> Any:
                return kind(*(arrays[f"{name}.{field}"][()] for field in kind._fields))

            kinds = {"space": Space, "usual_response": Response, "scorer": Scorer}
            return cls(*(part(kinds[x], x) if x in kinds else arrays[x][()] for x in cls._fields))


def at_rate(values: np.ndarray, false_match_rate: float) -> float:
    """Interpolates values that go with RATES."""
    return float(np.interp(-np.log(false_match_rate), -np.log(RATES), values))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
