"""The cross-batch memory: embeddings of earlier batches, as more images to compare with."""

import paddle
from paddle.pir import Value

from metric_learning.losses.masked import detached
from metric_learning.losses.pairs import NO_LABEL


class Memory(paddle.nn.Layer):
    """The last `size` unit vectors and their labels, newest first."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.vectors = self._state([size, width], "float32", 0)
        self.labels = self._state([size], "int64", NO_LABEL)

    def _state(self, shape: list[int], dtype: str, start: int) -> Value:
        initializer = paddle.nn.initializer.Constant(start)
        attr = paddle.ParamAttr(initializer=initializer, trainable=False)
        state = self.create_parameter(shape, attr, dtype)
        state.stop_gradient = True
        return state

    def forward(self, vectors: Value, labels: Value) -> tuple[Value, Value]:
        """The batch followed by the memory. In training, the batch is then remembered."""
        vectors = paddle.concat([vectors, self.vectors])
        labels = paddle.concat([labels, self.labels])
        if self.training:
            size = self.labels.shape[0]
            paddle.assign(detached(vectors)[:size], self.vectors)
            paddle.assign(labels[:size], self.labels)
        return vectors, labels
