"""Moves an index to another model, by embedding all its images again. Ids and labels stay."""

from metric_learning.config.serving import IndexLocation, SearchMethod, ServingOptions


class Arguments(IndexLocation, ServingOptions, SearchMethod):
    skip_unreadable: bool = False
    """Drop the images whose files are gone or unreadable, in place of stopping."""


def run(arguments: Arguments) -> None:
    from metric_learning.cli.indexes import holdings
    from metric_learning.index.index import Index
    from metric_learning.inference.embedder import open_embedder

    index = Index(arguments.index)
    index.rebuild(
        open_embedder(arguments),
        approximate=arguments.approximate,
        local_features=arguments.local_features,
        skip_unreadable=arguments.skip_unreadable,
    )
    print(f"Rebuilt with {index.info()['model']}. {holdings(index)}")
