"""The weighted sum of losses that a run minimises."""

from collections import Counter
from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import Any

import paddle
from paddle.pir import Value

from metric_learning.errors import InputError
from metric_learning.losses.mined import MinedLoss
from metric_learning.losses.pairs import batch_recall
from metric_learning.losses.result import Loss
from metric_learning.losses.table import LOSSES, LossTerm, is_own

__all__ = ["CustomLoss", "Loss", "Objective"]

CustomLoss = Callable[..., Any]
"""A function (embeddings, labels) -> scalar or Loss; or a Layer subclass with that `forward`,
which is built with (class_dim, width), and whose parameters are trained and saved."""


class Objective(paddle.nn.Layer):
    """Sums the terms. `custom` is the user's own loss, which one of them may name and weigh."""

    def __init__(
        self,
        terms: Sequence[LossTerm],
        class_dim: int,
        width: int,
        custom: CustomLoss | None = None,
    ) -> None:
        super().__init__()
        self.parts: dict[str, tuple[float, Callable[[Value, Value], Any]]] = {}
        occurrences: Counter[str] = Counter()
        own_weight = next((term.weight for term in terms if is_own(term.name)), 1.0)
        terms = [term for term in terms if not is_own(term.name)]
        for term in terms:
            occurrences[term.name] += 1
            suffix = f"_{occurrences[term.name]}" if occurrences[term.name] > 1 else ""
            self._add(term.name + suffix, term.weight, _build(term, class_dim, width))
        if custom is not None:
            self._add("custom", own_weight, _build_custom(custom, class_dim, width))
        self.has_pair_loss = any(LOSSES[term.name].kind == "pair" for term in terms)

    def _add(self, name: str, weight: float, loss: Callable[[Value, Value], Any]) -> None:
        self.parts[name] = (weight, loss)
        if isinstance(loss, paddle.nn.Layer):
            self.add_sublayer(name, loss)

    def forward(self, embeddings: Value, labels: Value) -> Loss:
        values: dict[str, Value] = {}
        logged: dict[str, Value] = {}
        for name, (_, loss) in self.parts.items():
            result = _checked(loss(embeddings, labels))
            values[name] = result.value
            logged |= {key: value for key, value in result.logged.items() if key not in logged}
        if self.has_pair_loss or "acc1" not in logged:
            logged = {"recall": batch_recall(embeddings, labels)} | logged
        # A log line starts with the accuracies, where there are any.
        logged = {key: logged[key] for key in ("acc1", "acc5") if key in logged} | logged
        first, *rest = (weight * values[name] for name, (weight, _) in self.parts.items())
        return Loss(sum(rest, first), logged | values if rest else logged)


def _build(term: LossTerm, class_dim: int, width: int) -> Callable[[Value, Value], Loss]:
    entry = LOSSES[term.name]
    make = resolve_name(f"{__package__}.{entry.path.replace('.', ':')}")
    arguments = dict(term.arguments)
    if entry.kind == "classification":
        return make(class_dim, width, **arguments)
    if "miner" not in arguments:
        return make(**arguments)
    keys = arguments.keys() & {"miner", "miner_margin", "memory_size"}
    mining = {key: arguments.pop(key) for key in keys}
    return MinedLoss(make(**arguments), width, **mining)


def _build_custom(custom: CustomLoss, class_dim: int, width: int) -> Callable[[Value, Value], Any]:
    if isinstance(custom, type) and issubclass(custom, paddle.nn.Layer):
        return custom(class_dim, width)
    if isinstance(custom, paddle.nn.Layer):
        raise InputError(
            "loss: a layer must be made inside the training program. Pass the class "
            f"{type(custom).__name__} itself; it is built with (class_dim, width)."
        )
    return custom


def _checked(result: Any) -> Loss:
    loss = result if isinstance(result, Loss) else Loss(result)
    values = {"value": loss.value} | {f'logged "{key}"': v for key, v in loss.logged.items()}
    for name, value in values.items():
        if not isinstance(value, Value) or any(size != 1 for size in value.shape):
            found = f"shape {[*value.shape]}" if isinstance(value, Value) else type(value).__name__
            raise InputError(
                f"loss: its {name} must be a Paddle scalar, not {found}. "
                "Compute it with Paddle's functions, and end with .mean()."
            )
    return Loss(loss.value.reshape([]), loss.logged)
