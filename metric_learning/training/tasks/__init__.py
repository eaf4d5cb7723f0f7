"""What differs between training an embedding, a student and a finder: the feed, the test and words.

`Plan.nets` gives each task's net configs. All the rest of a run is shared.
"""

from collections.abc import Callable
from typing import NamedTuple

from metric_learning.config.training import Config
from metric_learning.training.data.reading import BatchReader
from metric_learning.training.observers.console import LogLines
from metric_learning.training.observers.files import Report
from metric_learning.training.observers.opening import Opening
from metric_learning.training.observers.summary import Summary
from metric_learning.training.tasks import distil, find
from metric_learning.training.testing.tester import AnyTester, Tester


class TrainingTask(NamedTuple):
    reader: type[BatchReader]
    tester: Callable[..., AnyTester]
    opening: type[Opening]
    log_lines: type[LogLines]
    report: type[Report]
    summary: type[Summary]


TASKS = {
    "embed": TrainingTask(BatchReader, Tester, Opening, LogLines, Report, Summary),
    "distil": TrainingTask(
        distil.TaughtReader, Tester, distil.StudentOpening, LogLines, Report, distil.StudentSummary
    ),
    "find": TrainingTask(
        find.SceneReader,
        find.FinderTester,
        find.FinderOpening,
        find.FinderLogLines,
        find.FinderReport,
        find.FinderSummary,
    ),
}


def task_of(config: Config) -> TrainingTask:
    return TASKS["distil" if config.teacher else config.task]
