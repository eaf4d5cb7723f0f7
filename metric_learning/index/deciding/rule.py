"""What a gallery has learnt about telling known queries from unknown ones."""

import json
from dataclasses import asdict, dataclass

import numpy as np

from metric_learning.index.deciding.evidence import Neighbourhood, Scale, evidence_in
from metric_learning.metrics.calibration import Calibration

_CHANGES_BEFORE_REFITTING = 0.1


@dataclass(frozen=True)
class Judge:
    """A logistic regression: a candidate label's evidence -> the chance that it is right."""

    name: str
    scale: Scale
    weights: tuple[float, ...]
    bias: float
    calibration: Calibration
    """The highest log odds of unknown queries."""

    def log_odds(self, around: Neighbourhood) -> dict[str, float]:
        candidates, features = evidence_in(around, self.scale)
        odds = features @ np.array(self.weights) + self.bias
        return dict(zip(candidates, odds.tolist(), strict=True))

    @classmethod
    def from_dict(cls, stored: dict) -> "Judge":
        calibration = Calibration.from_dict(stored["calibration"])
        weights, scale = tuple(stored["weights"]), Scale(*stored["scale"])
        return cls(stored["name"], scale, weights, stored["bias"], calibration)


@dataclass(frozen=True, eq=False)
class Rule:
    calibration: Calibration | None = None
    """For the cosine of the nearest image. Without it, that image always counts."""
    images: int = 0
    """The gallery's size when this was fitted."""
    judge: Judge | None = None
    """None with too few labelled images to fit one on. The cosine then decides."""

    def is_stale(self, changes: int) -> bool:
        """Whether to fit again, now that so many images were added, removed or relabelled."""
        return changes > _CHANGES_BEFORE_REFITTING * self.images

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Rule":
        stored = json.loads(content)
        calibration, judge = stored["calibration"], stored.get("judge")
        return cls(
            calibration and Calibration.from_dict(calibration),
            stored["images"],
            judge and Judge.from_dict(judge),
        )

    def __str__(self) -> str:
        return (
            self.judge.name
            if self.judge
            else "the nearest image's cosine, with no fitted confidence"
        )
