"""What a finished run gives its caller."""

from dataclasses import dataclass
from pathlib import Path

from metric_learning.checkpoint.format import Progress


@dataclass(frozen=True)
class TrainResult:
    folder: Path
    """The run's folder."""
    iteration: int
    checkpoint: Path | None
    """The last iteration's checkpoint, unless saving was off. With `final`, the final model's."""
    best: Path | None
    recall_before: float | None
    """recall@1, or a finder's ap50, on the test part at the first test; None without tests."""
    recall: float | None
    """The same at the last test."""


def result_of(progress: Progress, folder: Path) -> TrainResult:
    last, best = folder / str(progress.iteration), folder / "best"
    return TrainResult(
        folder,
        progress.iteration,
        last if last.exists() else None,
        best if best.exists() else None,
        progress.first.test_recall if progress.first else None,
        progress.last.test_recall if progress.last else None,
    )
