"""Stores how an index decides, and prints the shares of answers to expect.

--data takes labelled queries as they really come. They stay out of the gallery, and a label that
the gallery lacks marks an unknown query.
"""

import json

from metric_learning.config.data import DataOptions
from metric_learning.config.search import PolicyOptions
from metric_learning.config.serving import IndexLocation, JsonOption, RuntimeOptions, given_among
from metric_learning.errors import InputError


class Arguments(IndexLocation, PolicyOptions, DataOptions, RuntimeOptions, JsonOption):
    clear_samples: bool = False
    """Forget the sample queries that were stored before."""
    all_unknown: bool = False
    """Take --data although the gallery has none of its labels: all are unknown queries."""


def run(arguments: Arguments) -> None:
    if not arguments.data and (reading := given_among(arguments, DataOptions)):
        raise InputError(f"--{min(reading)} says how to read --data. Give --data too.")
    from metric_learning.index.evaluation import expectation_text
    from metric_learning.index.index import Index

    index = Index(arguments.index, **given_among(arguments, RuntimeOptions))
    expected = index.calibrate(
        arguments.data,
        clear_samples=arguments.clear_samples,
        all_unknown=arguments.all_unknown,
        skip_unreadable=arguments.skip_unreadable,
        **given_among(arguments, PolicyOptions),
        **(arguments.reading() if arguments.data else {}),
    )
    print(json.dumps(expected) if arguments.json else expectation_text(expected))
