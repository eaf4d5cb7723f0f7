"""Says what an index holds, which model it has, and what decides a match."""

import json

from metric_learning.config.serving import IndexLocation, JsonOption


class Arguments(IndexLocation, JsonOption):
    pass


def run(arguments: Arguments) -> None:
    from metric_learning.index.index import Index
    from metric_learning.metrics.scores import aligned

    facts = Index(arguments.index).info()
    rows = [[key.replace("_", " "), "none" if x is None else str(x)] for key, x in facts.items()]
    print(json.dumps(facts) if arguments.json else aligned(rows))
