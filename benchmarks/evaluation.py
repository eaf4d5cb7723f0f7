"""`eval --embeddings` against pytorch-metric-learning with faiss, whole process against whole.

    python benchmarks/evaluation.py --peer_python PEER/bin/python           # a tenth of the size
    python benchmarks/evaluation.py --peer_python PEER/bin/python --full

--full is the size of Stanford Online Products' test set: 60,502 vectors of 512 dimensions in
11,316 classes of 2 to 12. The vectors are synthetic.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import Process
from pathlib import Path

import numpy as np

PEER = """
import json, sys
import numpy as np, torch
from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
names = {"precision_at_1": "recall@1", "r_precision": "r_precision",
         "mean_average_precision_at_r": "map@r"}
file = np.load(sys.argv[1])
calculator = AccuracyCalculator(include=tuple(names), k="max_bin_count", device=torch.device("cpu"))
scores = calculator.get_accuracy(file["embeddings"], file["labels"])
print(json.dumps({names[name]: value for name, value in scores.items()}))
"""


def write_vectors(path, count, classes):
    rng = np.random.default_rng(0)
    places = rng.choice(10 * classes, count - 2 * classes, replace=False)
    labels = np.sort(np.concatenate([np.arange(2 * classes) // 2, places // 10]))
    vectors = rng.standard_normal((classes, 512), np.float32)[labels]
    vectors += 2.1 * rng.standard_normal(vectors.shape, np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.savez(path, embeddings=vectors, labels=labels)


def run(name, command):
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{name} failed.")
    scores = {key: json.loads(output)[key] for key in ("recall@1", "r_precision", "map@r")}
    figures = ", ".join(f"{key} {value:.5f}" for key, value in scores.items())
    print(f"{name}: {seconds:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB, {figures}", flush=True)
    return seconds, usage.ru_maxrss, list(scores.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer_python", help="a Python with pytorch-metric-learning and faiss")
    parser.add_argument("--full", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder) / "vectors.npz")
        size = (60502, 11316) if options.full else (6050, 1132)
        # In another process, since a child's peak memory starts from its parent's.
        writer = Process(target=write_vectors, args=(file, *size))
        writer.start()
        writer.join()
        command = [sys.executable, "-m", "metric_learning", "eval", "--json", "--embeddings", file]
        ours = run("ours", command)
        if options.peer_python:
            peer = run("peer", [options.peer_python, "-c", PEER, file])
            print(f"{peer[0] / ours[0]:.1f}x as fast, in {ours[1] / peer[1]:.2f} of the memory")
            if not np.allclose(ours[2], peer[2], atol=1e-4, rtol=0):
                sys.exit("The scores differ.")


if __name__ == "__main__":
    main()
