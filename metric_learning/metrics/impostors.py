"""Held-out vectors that travel with a model, to calibrate galleries of trained classes."""

import json

import numpy as np
from safetensors.numpy import load, save

from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.task import sample

IMPOSTORS_FILE = "strangers.safetensors"
_MOST_KEPT = 1000


def pack_impostors(impostors: Embeddings) -> bytes:
    kept = impostors.take(sample(np.arange(len(impostors)), _MOST_KEPT))
    labels = np.frombuffer(json.dumps(kept.labels.tolist()).encode(), np.uint8)
    return save({"vectors": kept.vectors.astype(np.float16), "labels_json": labels})


def unpack_impostors(content: bytes) -> Embeddings:
    tensors = load(content)
    return Embeddings(tensors["vectors"], json.loads(tensors["labels_json"].tobytes()))
