"""What the losses over cosines of pairs share: the memory, then the miner, then the formula."""

from collections.abc import Callable

import paddle
from paddle.pir import Value

from metric_learning.losses.distances import dot_products, normalize
from metric_learning.losses.memory import Memory
from metric_learning.losses.miners import MINER_FUNCTIONS
from metric_learning.losses.pairs import Pairs, pair_masks
from metric_learning.losses.result import Loss


class MinedLoss(paddle.nn.Layer):
    def __init__(
        self,
        formula: Callable[[Pairs], Value],
        width: int,
        miner: str,
        memory_size: int,
        miner_margin: float = 0.0,
    ) -> None:
        super().__init__()
        self.formula = formula
        self.miner = MINER_FUNCTIONS[miner]
        self.miner_margin = miner_margin
        self.memory = Memory(memory_size, width) if memory_size else None

    def forward(self, embeddings: Value, labels: Value) -> Loss:
        anchors = normalize(embeddings)
        others, their_labels = self.memory(anchors, labels) if self.memory else (anchors, labels)
        pairs = Pairs(dot_products(anchors, others), *pair_masks(labels, their_labels))
        return Loss(self.formula(self.miner(pairs, self.miner_margin)))
