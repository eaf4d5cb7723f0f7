import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from metric_learning.inference.shared_batches import SharedBatches
from tests.runs import wait_until


def test_threads_that_wait_share_a_pass_and_get_their_own_rows():
    shared, sizes, go = SharedBatches(batch_size=4), [], threading.Event()

    def forward(inputs):
        sizes.append(len(inputs))
        go.wait(60)
        return {"embeddings": 2 * inputs}

    with ThreadPoolExecutor(7) as pool:
        calls = [pool.submit(shared.run, forward, np.array([0]))]
        wait_until(lambda: sizes)
        calls += [pool.submit(shared.run, forward, np.array([n])) for n in range(1, 7)]
        wait_until(lambda: len(shared._waiting) == 6)
        go.set()
    assert [call.result()["embeddings"].tolist() for call in calls] == [[2 * n] for n in range(7)]
    assert sizes == [1, 4, 2]


def test_a_failed_pass_does_not_block_the_next():
    shared = SharedBatches(batch_size=4)
    with pytest.raises(ZeroDivisionError):
        shared.run(lambda inputs: 1 / 0, np.ones(1))
    assert shared.run(lambda inputs: {"embeddings": inputs}, np.ones(1))["embeddings"] == 1
