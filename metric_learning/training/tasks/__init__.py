"""What differs between training an embedding, a student and a finder. All else is shared."""

from collections.abc import Mapping
from typing import Any

from metric_learning.training.tasks.base import Task
from metric_learning.training.tasks.distil import Distil
from metric_learning.training.tasks.embed import Embed
from metric_learning.training.tasks.find import Find


def task_of(options: Mapping[str, Any]) -> type[Task]:
    return Find if options.get("task") == "find" else Distil if options.get("teacher") else Embed
