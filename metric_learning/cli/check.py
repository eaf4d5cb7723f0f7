"""Says what a data set holds and what is wrong with it. A model adds suspect labels and crops."""

import json

from metric_learning.config.audit import CheckedSplit, CheckOptions
from metric_learning.config.data import DataLocation
from metric_learning.config.model import DeviceOptions, ModelChoice
from metric_learning.config.serving import JsonOption, ServingOptions, given_among
from metric_learning.errors import InputError


class Arguments(DataLocation, CheckedSplit, ModelChoice, DeviceOptions, JsonOption):
    pass


def run(arguments: Arguments) -> None:
    from metric_learning.audit.api import check_dataset
    from metric_learning.readers.layouts import read_dataset

    if arguments.data is None:
        raise InputError("which data? Give --data with a folder, a list, a table or an .npz file.")
    serving = given_among(arguments, ServingOptions)
    dataset, embed = read_dataset(arguments.data, **arguments.reading()), None
    if serving.keys() - {"num_workers", "threads"}:
        from metric_learning.inference.embedder import open_embedder

        embed = open_embedder(ServingOptions(**serving)).embed
    findings = check_dataset(dataset, CheckOptions(**given_among(arguments, CheckOptions)), embed)
    print(json.dumps(findings.as_dict()) if arguments.json else findings, flush=True)
