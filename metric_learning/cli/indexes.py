"""What the index commands and `search` share."""

from pathlib import Path

from metric_learning.config.serving import RuntimeOptions, ServingOptions, given_among
from metric_learning.index.changes.history import Receipt
from metric_learning.index.index import Index
from metric_learning.inference.embedder import open_embedder
from metric_learning.messages import counted, printable

_MOST_SHOWN = 20  # lines of what was skipped


def open_index(location: str | Path, options: ServingOptions) -> Index:
    own = Index(location, **given_among(options, RuntimeOptions))
    if not options.names_a_model:
        return own
    if options.resize_mode is None and not options.checkpoint and len(own):
        # The default may have changed since the index was made.
        options = options.model_copy(update={"resize_mode": own.embedder.model.fit.mode})
    return Index(location, open_embedder(options))


def report(index: Index, receipt: Receipt, counts: str = "") -> None:
    """Prints what a change did, what it skipped, and what the index holds now."""
    print(printable(receipt.summary))
    skipped = receipt.details["skipped"][1:]  # the summary has the first
    for each in skipped[:_MOST_SHOWN]:
        print(f"  {printable(each['reason'])}")
    if len(skipped) > _MOST_SHOWN:
        print(f"  and {len(skipped) - _MOST_SHOWN:,} more.")
    print(f"{counts}. {holdings(index)}" if counts else holdings(index))


def holdings(index: Index) -> str:
    facts = index.info()
    images, classes = counted(facts["images"], "image"), counted(facts["classes"], "class")
    return f"{index} holds {images} of {classes}."
