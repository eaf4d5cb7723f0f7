"""Says what a data set holds and what is wrong with it. A model adds suspect labels and crops.

--report draws the boxes, and a finder given as --checkpoint adds those that it finds.
"""

import json
from pathlib import Path

from metric_learning.config.audit import CheckedSplit, CheckOptions
from metric_learning.config.data import DataLocation
from metric_learning.config.model import DeviceOptions, ModelChoice
from metric_learning.config.serving import JsonOption, ServingOptions, given_among
from metric_learning.errors import InputError


class Arguments(DataLocation, CheckedSplit, ModelChoice, DeviceOptions, JsonOption):
    report: Path | None = None
    """Write an HTML page that draws the boxes. With a finder, its boxes are drawn beside them."""


def run(arguments: Arguments) -> None:
    from metric_learning.audit.api import check_dataset
    from metric_learning.readers.layouts import read_dataset

    if arguments.data is None:
        raise InputError("which data? Give --data with a folder, a list, a table or an .npz file.")
    serving = given_among(arguments, ServingOptions)
    embed, finder = None, None
    if serving.keys() - {"num_workers", "threads"}:
        from metric_learning.evaluation.models import opened
        from metric_learning.inference.finder import Finder

        model = opened(ServingOptions(**serving))
        embed, finder = (None, model) if isinstance(model, Finder) else (model.embed, None)
    if arguments.report or finder:
        from metric_learning.audit.boxes import draw_boxes

        dataset = draw_boxes(arguments.data, arguments.reading(), arguments.report, finder)
    else:
        dataset = read_dataset(arguments.data, **arguments.reading())
    findings = check_dataset(dataset, CheckOptions(**given_among(arguments, CheckOptions)), embed)
    print(json.dumps(findings.as_dict()) if arguments.json else findings, flush=True)
