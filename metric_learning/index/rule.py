"""What a gallery has learnt about telling known queries from unknown ones."""

import json
from dataclasses import asdict, dataclass

from metric_learning.evaluation.calibration import Calibration

_CHANGES_BEFORE_REFITTING = 0.1


@dataclass(frozen=True, eq=False)
class Rule:
    calibration: Calibration | None = None
    """For the cosine of the nearest image. Without it, that image always counts."""
    images: int = 0
    """The gallery's size when this was fitted."""

    def is_stale(self, changes: int) -> bool:
        """Whether to fit again, now that so many images were added, removed or relabelled."""
        return changes > _CHANGES_BEFORE_REFITTING * self.images

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Rule":
        stored = json.loads(content)
        return cls(
            stored["calibration"] and Calibration.from_dict(stored["calibration"]), stored["images"]
        )

    def __str__(self) -> str:
        return "the nearest image's cosine"
