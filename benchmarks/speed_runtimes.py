"""One runtime's side of speed.py's embedding rows: speed_runtimes.py RUNTIME MODEL FOLDER SECONDS.

FOLDER has the photos as `pixels.npy`. It is given the export, the quantised models and each
runtime's vectors, unless it has them. This prints the images a second, in batches and one by one.
"""

import os
import sys
import time
from itertools import count
from pathlib import Path

import numpy as np

BATCH = 16
CALIBRATION_IMAGES = 64


def speed(run, batch, seconds):
    run(batch)
    start = time.perf_counter()
    for done in count(1):
        run(batch)
        if (passed := time.perf_counter() - start) > seconds:
            return done * len(batch) / passed


def ours(model, folder, pixels):
    from metric_learning import Embedder
    from metric_learning.inference.inputs import as_parts

    embedder = Embedder.load(model=model, use_gpu=False)
    if not (folder / "export").exists():
        embedder.export(folder / "export", format="onnx")
    embedder.choose_precision(*as_parts(pixels))
    return lambda images: embedder.runtime.run(images)["embeddings"]


def our_floats(model, folder, pixels):
    from metric_learning import Embedder

    runtime = Embedder.load(model=model, use_gpu=False).runtime
    return lambda images: runtime.run(images)["embeddings"]


def openvino(model, folder, pixels, file="export/model.onnx"):
    import openvino as ov

    compiled = ov.Core().compile_model(folder / file, "CPU")
    return lambda images: compiled(images)[0]


def openvino_tuned(model, folder, pixels, file="export/model.onnx"):
    """With a fixed shape, and a batch's images as requests side by side."""
    import openvino as ov

    fixed = ov.Core().read_model(folder / file)
    fixed.reshape([1, *pixels.shape[1:]])
    alone, together = (
        ov.Core().compile_model(fixed, "CPU", {"PERFORMANCE_HINT": hint})
        for hint in ("LATENCY", "THROUGHPUT")
    )
    queue, vectors = ov.AsyncInferQueue(together), {}
    queue.set_callback(
        lambda done, row: vectors.update({row: done.get_output_tensor().data[0] + 0})
    )

    def run(images):
        if len(images) == 1:
            return alone(images)[0]
        for row, image in enumerate(images):
            queue.start_async([image[None]], row)
        queue.wait_all()
        return np.stack([vectors[row] for row in range(len(images))])

    return run


def openvino_int8(model, folder, pixels):
    """NNCF's quantisation for transformers, calibrated on the same photos."""
    if not (folder / "nncf.xml").exists():
        import nncf
        import openvino as ov

        sample = pixels[:: -(-len(pixels) // CALIBRATION_IMAGES), None]
        quantised = nncf.quantize(
            ov.Core().read_model(folder / "export/model.onnx"),
            nncf.Dataset(list(sample)),
            model_type=nncf.ModelType.TRANSFORMER,
            subset_size=len(sample),
        )
        ov.save_model(quantised, folder / "nncf.xml", compress_to_fp16=False)
    return openvino_tuned(model, folder, pixels, "nncf.xml")


def onnxruntime(model, folder, pixels, file="export/model.onnx"):
    """It has no bf16 on a CPU, so this is fp32."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = ort.InferenceSession(folder / file, options, ["CPUExecutionProvider"])
    return lambda images: session.run(None, {"inputs": images})[0]


def onnxruntime_int8(model, folder, pixels):
    """Dynamic quantisation, which its manual advises for transformers."""
    if not (quantised := folder / "dynamic.onnx").exists():
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(folder / "export/model.onnx", quantised, ["MatMul"], per_channel=True)
    return onnxruntime(model, folder, pixels, quantised.name)


OURS = {"ours": ours, "our floats": our_floats}
PEERS = {
    "OpenVINO": openvino,
    "OpenVINO, tuned": openvino_tuned,
    "OpenVINO, int8": openvino_int8,
    "ONNX Runtime": onnxruntime,
    "ONNX Runtime, int8": onnxruntime_int8,
}
SCORED = (*OURS, "OpenVINO, int8", "ONNX Runtime, int8")
"""The others give the floats' vectors."""


def main(runtime, model, folder, seconds):
    folder = Path(folder)
    pixels = np.load(folder / "pixels.npy")
    run = (OURS | PEERS)[runtime](model, folder, pixels)
    if runtime in SCORED and not (vectors := folder / f"{runtime}.npy").exists():
        starts = range(0, len(pixels), BATCH)
        np.save(vectors, np.concatenate([run(pixels[start : start + BATCH]) for start in starts]))
    if float(seconds):
        print(*(speed(run, pixels[:size], float(seconds)) for size in (BATCH, 1)))


if __name__ == "__main__":
    main(*sys.argv[1:])
