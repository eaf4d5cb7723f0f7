"""A student's loss: its unit vectors should be the teacher's."""

from paddle.pir import Value


def distillation_loss(embeddings: Value, teachers: Value) -> dict[str, Value]:
    return {"loss": 1 - (embeddings * teachers).sum(axis=1).mean()}
