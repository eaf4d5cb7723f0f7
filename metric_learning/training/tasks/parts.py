"""What each task gives the loop: its reader, its tester and its words."""

from typing import NamedTuple

from metric_learning.training.data.reading import BatchReader
from metric_learning.training.observers.console import LogLines
from metric_learning.training.observers.files import Report
from metric_learning.training.observers.opening import Opening
from metric_learning.training.observers.summary import Summary
from metric_learning.training.tasks import distil_parts, find_parts
from metric_learning.training.tasks.base import Task
from metric_learning.training.tasks.distil import Distil
from metric_learning.training.tasks.embed import Embed
from metric_learning.training.tasks.find import Find
from metric_learning.training.testing.tester import AnyTester, Tester


class RunParts(NamedTuple):
    reader: type[BatchReader] = BatchReader
    tester: type[AnyTester] = Tester
    opening: type[Opening] = Opening
    log_lines: type[LogLines] = LogLines
    report: type[Report] = Report
    summary: type[Summary] = Summary
    kpi: str = "test_recall"


PARTS: dict[type[Task], RunParts] = {
    Embed: RunParts(),
    Distil: RunParts(
        distil_parts.TaughtReader,
        distil_parts.StudentTester,
        distil_parts.StudentOpening,
        summary=distil_parts.StudentSummary,
    ),
    Find: RunParts(
        find_parts.SceneReader,
        find_parts.FinderTester,
        find_parts.FinderOpening,
        find_parts.FinderLogLines,
        find_parts.FinderReport,
        find_parts.FinderSummary,
        "test_ap50",
    ),
}
