"""Embedding ready pixels, for speed.py: speed_runtimes.py RUNTIME ROW EXPORT PRECISION.

RUNTIME is ours, which also writes the ONNX export, or openvino or onnxruntime, which run it. It
prints the images a second, of the fastest settings that it tried.
"""

import os
import sys
import time
from itertools import count
from pathlib import Path

import numpy as np
from speed_rows import RUNTIME_ROWS

SECONDS = 3


def speed(run, batch):
    run(batch)
    start = time.perf_counter()
    for done in count(1):
        run(batch)
        if (seconds := time.perf_counter() - start) > SECONDS:
            return done * len(batch) / seconds


def ours(row, export, precision, batch):
    from metric_learning import Embedder

    model = {"model": row.model, "pretrained_model": "none", "image_shape": (3, row.side, row.side)}
    embedder = Embedder.load(**model, precision=precision, kernels="fused", use_gpu=False)
    if not export.exists():
        embedder.export(export, format="onnx")
    return speed(embedder.runtime.run, batch)


def openvino(row, export, precision, batch):
    """With fixed shapes: the batch as one request, and its images as requests side by side."""
    import openvino as ov

    def compiled(hint, images):
        model = ov.Core().read_model(export / "model.onnx")
        model.reshape([images, *batch.shape[1:]])
        hints = {"PERFORMANCE_HINT": hint, "INFERENCE_PRECISION_HINT": precision.replace("fp", "f")}
        return ov.Core().compile_model(model, "CPU", hints)

    def side_by_side(images):
        for image in images:
            queue.start_async([image[None]])
        queue.wait_all()

    speeds = [speed(compiled("LATENCY", len(batch)), batch)]
    if len(batch) > 1:
        queue = ov.AsyncInferQueue(compiled("THROUGHPUT", 1))
        speeds.append(speed(side_by_side, batch))
    return max(speeds)


def onnxruntime(row, export, precision, batch):
    """It has no bf16 on a CPU, so this is always fp32."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = ort.InferenceSession(export / "model.onnx", options, ["CPUExecutionProvider"])
    return speed(lambda images: session.run(None, {"inputs": images}), batch)


def main(runtime, name, export, precision):
    row = RUNTIME_ROWS[name]
    shape = row.batch, row.side, row.side, 3
    batch = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    run = {"ours": ours, "openvino": openvino, "onnxruntime": onnxruntime}[runtime]
    print(run(row, Path(export), precision, batch))


if __name__ == "__main__":
    main(*sys.argv[1:])
