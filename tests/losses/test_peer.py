"""Values and gradients that pytorch-metric-learning 2.9.0 gave for the same batches."""

import json

import numpy as np
import pytest

from metric_learning.losses.table import loss_term
from tests.losses.peer_cases import BATCH, CLASSES, VALUES, WIDTH, batches, seeded, sketch
from tests.losses.program import LossProgram


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        pytest.param(case, expected, id="-".join(map(str, case.values())))
        for case, expected in json.loads(VALUES.read_text())
    ],
)
def test_matches_pytorch_metric_learning(case, expected):
    run = LossProgram([loss_term(**case)], BATCH, WIDTH, CLASSES)
    for key in run.names:
        if key.endswith(".centres"):
            run.write(key, np.float32(seeded(run.read(key).shape)))
    for (embeddings, labels), (value, *gradient) in zip(batches(), expected, strict=True):
        result = run(embeddings, labels)
        assert result["loss"] == pytest.approx(value, rel=1e-4, abs=1e-5)
        if gradient:
            tolerance = 1e-3 * np.abs(gradient).max()
            np.testing.assert_allclose(sketch(result["d_embeddings"]), gradient, atol=tolerance)
