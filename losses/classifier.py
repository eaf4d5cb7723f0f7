"""What the losses with a learned vector for each class share."""

import paddle
from paddle.pir import Value

from metric_learning.losses.distances import dot_products, normalize
from metric_learning.losses.masked import as_mask, detached
from metric_learning.losses.result import Loss


class Classifier(paddle.nn.Layer):
    """Scores each embedding against every class, by cosine unless a subclass says otherwise."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        initializer = paddle.nn.initializer.XavierUniform(fan_in=shape[-1], fan_out=shape[0])
        self.centres = self.create_parameter(list(shape), default_initializer=initializer)

    def scores(self, embeddings: Value) -> Value:
        return dot_products(normalize(embeddings), normalize(self.centres))

    def formula(self, scores: Value, target: Value) -> Value:
        """The loss, from the scores and the one-hot labels."""
        raise NotImplementedError

    def forward(self, embeddings: Value, labels: Value) -> Loss:
        scores = self.scores(embeddings)
        classes = scores.shape[1]
        target = paddle.nn.functional.one_hot(labels, classes)
        _, best = paddle.topk(detached(scores), min(5, classes))
        hits = as_mask(best == labels.unsqueeze(1)).mean(axis=0)
        return Loss(self.formula(scores, target), {"acc1": hits[0], "acc5": hits.sum()})


class LinearClassifier(Classifier):
    def __init__(self, class_dim: int, width: int) -> None:
        super().__init__(class_dim, width)
        self.bias = self.create_parameter([class_dim], is_bias=True)

    def scores(self, embeddings: Value) -> Value:
        return dot_products(embeddings, self.centres) + self.bias


def cross_entropy(logits: Value, target: Value) -> Value:
    """The mean over rows. Each row of `target` sums to one."""
    # Paddle's own softmax clips logits at 64 below the largest, which large scales go past.
    return (paddle.logsumexp(logits, axis=1) - (logits * target).sum(axis=1)).mean()
