"""Options as an ordered list of named layers, in which the later ones win."""

from collections.abc import Collection, Mapping
from typing import Any

from metric_learning.config.loss import LossSettings
from metric_learning.config.training import MUTUALLY_EXCLUSIVE


class Layer(dict[str, Any]):
    """Values of options. `sources` says what set each, as in "the recipe photos"."""

    def __init__(self, source: str = "", values: Mapping[str, Any] | None = None) -> None:
        super().__init__(values or {})
        self.sources = dict.fromkeys(self, source)

    def without(self, names: Collection[str]) -> "Layer":
        rest = Layer("", {name: value for name, value in self.items() if name not in names})
        rest.sources = {name: self.sources[name] for name in rest}
        return rest


def fold(*layers: Layer, keeps_dependents: bool = False) -> Layer:
    """One layer in place of these, the weakest first. Each value keeps its source.

    A default that depends on a replaced value, such as one loss's margin, goes with that value.
    `keeps_dependents` is for what the user wrote, which gets a warning instead.
    """
    folded = Layer()
    for layer in layers:
        replaced = {name for pair in MUTUALLY_EXCLUSIVE if layer.keys() & pair for name in pair}
        if "total_iter_num" in layer or ("epochs" in layer and not keeps_dependents):
            replaced.add("iter_num_range")
        changes_loss = any(
            layer[n] != folded.get(n) for n in layer.keys() & {"loss_name", "losses"}
        )
        if changes_loss and not keeps_dependents:
            replaced |= LossSettings.model_fields.keys()
        folded = folded.without(replaced)
        folded.update(layer)
        folded.sources |= layer.sources
    return folded
