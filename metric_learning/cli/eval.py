"""Scores a model on held-out images, a gallery's answers, or vectors from anywhere.

Without --data, a checkpoint is scored on the part that its run held out, and a gallery on its own
images.
"""

import json
import os
from typing import TYPE_CHECKING

from metric_learning.config.data import DataOptions
from metric_learning.config.evaluation import EvalArguments, GalleryOptions
from metric_learning.config.search import DecisionOptions
from metric_learning.config.serving import RuntimeOptions, ServingOptions, given_among
from metric_learning.errors import InputError

if TYPE_CHECKING:
    from metric_learning.index.index import Index
    from metric_learning.readers.images import Images

Arguments = EvalArguments


def run(arguments: EvalArguments) -> None:
    arguments.check_combination()
    if arguments.index:
        _score_gallery(arguments.index, arguments)
        return
    if idle := given_among(arguments, GalleryOptions):
        raise InputError(f"--{min(idle)} needs --index. Add that, or leave --{min(idle)} out.")
    from metric_learning.evaluation.evaluate import run_evaluation
    from metric_learning.evaluation.results import as_document

    def show(result: object) -> None:
        print(json.dumps(as_document(result)) if arguments.json else result, flush=True)

    run_evaluation(arguments, [show])


def _score_gallery(place: str, arguments: EvalArguments) -> None:
    groups = GalleryOptions, DataOptions, ServingOptions
    usable = {"json", "by", "compare"}.union(*(group.model_fields for group in groups))
    if idle := arguments.model_fields_set - usable:
        raise InputError(f"--index scores answers, not rankings, so leave out --{min(idle)}.")
    if arguments.compare and (
        idle := arguments.model_fields_set & {"by", "threshold", "closed_set"}
    ):
        raise InputError(f"--compare holds every model to one rate, so leave out --{min(idle)}.")
    if arguments.find and (idle := arguments.model_fields_set & {"by", "compare"}):
        raise InputError(f"--find gives one score for all things, so leave out --{min(idle)}.")
    if "category" in arguments.by:
        raise InputError("--by category: an index has labels only. Give --by class.")
    if not arguments.data and (reading := given_among(arguments, DataOptions)):
        raise InputError(f"--{min(reading)} says how to read --data. Give --data too.")
    from metric_learning.cli.indexes import open_index
    from metric_learning.index.evaluation import assessment_text
    from metric_learning.index.finding import things_text
    from metric_learning.readers.layouts import read_dataset
    from metric_learning.readers.verify import verified

    index, queries = open_index(place, arguments), None
    if arguments.data:
        dataset = read_dataset(arguments.data, **arguments.reading())
        part = dataset.test or dataset.validation
        queries = part.query if part else dataset.train
        assert queries is not None
        queries = verified(queries, arguments.skip_unreadable)
    if arguments.compare:
        _compare_on_gallery(index, queries, arguments)
        return
    found = index.evaluate(queries, find=arguments.find, **given_among(arguments, DecisionOptions))
    text = things_text(found) if arguments.find else assessment_text(found, bool(arguments.by))
    print(json.dumps(found) if arguments.json else text)


def _compare_on_gallery(index: "Index", queries: "Images | None", arguments: EvalArguments) -> None:
    from metric_learning.index.comparison import comparison_text
    from metric_learning.inference.embedder import Embedder

    runtime = given_among(arguments, RuntimeOptions)
    others = [
        Embedder.load(name, **runtime)
        if os.path.exists(name)
        else Embedder.load(model=name, **runtime)
        for name in arguments.compare
    ]
    found = index.compare(others, queries, **given_among(arguments, DecisionOptions))
    print(json.dumps(found) if arguments.json else "\n\n".join(map(comparison_text, found)))
