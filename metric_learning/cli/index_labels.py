"""Lists each label, its number of images, and the label that it is most easily taken for."""

import json

from metric_learning.config.serving import IndexLocation, JsonOption


class Arguments(IndexLocation, JsonOption):
    pass


def run(arguments: Arguments) -> None:
    from metric_learning.index.index import Index
    from metric_learning.messages import printable
    from metric_learning.metrics.scores import aligned

    labels = Index(arguments.index).labels()
    rows = [
        [printable(each["label"]), str(each["images"]), printable(each["confused_with"] or "")]
        for each in labels
    ]
    header = ["label", "images", "most easily taken for"]
    print(json.dumps(labels) if arguments.json else aligned([header, *rows]))
