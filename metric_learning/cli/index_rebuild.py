"""Moves an index to another model, by embedding all its images again. Ids and labels stay.

If no model is named, the images choose one.
"""

from metric_learning.config.serving import (
    IndexLocation,
    RuntimeOptions,
    SearchMethod,
    ServingOptions,
    given_among,
)


class Arguments(IndexLocation, ServingOptions, SearchMethod):
    skip_unreadable: bool = False
    """Drop the images whose files are gone or unreadable, in place of stopping."""


def run(arguments: Arguments) -> None:
    from metric_learning.cli.indexes import report
    from metric_learning.index.index import Index
    from metric_learning.inference.embedder import open_embedder

    index = Index(arguments.index, **given_among(arguments, RuntimeOptions))
    receipt = index.rebuild(
        open_embedder(arguments) if arguments.names_a_model else None,
        approximate=arguments.approximate,
        local_features=arguments.local_features,
        skip_unreadable=arguments.skip_unreadable,
    )
    report(index, receipt)
