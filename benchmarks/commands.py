"""Whole commands: `eval` in int8 against floats, and a cold `search` against Paddle's import.

    python benchmarks/commands.py int8 RUN=DATA [RUN=DATA ...]
    python benchmarks/commands.py cold RUN=DATA

int8 also says how int8 queries do against a float gallery, as when one index is searched both ways.
"""

import argparse
import compileall
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import metric_learning
from metric_learning.metrics.embeddings import load_embeddings
from metric_learning.metrics.scores import score
from metric_learning.readers.layouts import read_dataset

OURS = "-m", "metric_learning"


def timed(*words):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, check=True)
    return time.perf_counter() - start, done.stdout


def embedded(run, data, precision, folder):
    """The queries and the gallery, which are one file where each image searches the others."""
    names = ["test"] if (data / "test.txt").exists() else ["query", "gallery"]
    outputs = [folder / f"{data.name}-{name}-{precision}.npz" for name in names]
    for name, output in zip(names, outputs, strict=True):
        if not output.exists():
            files = "--data", data / f"{name}.txt", "--output", output
            timed(*OURS, "embed", "--checkpoint", run, "--precision", precision, *files)
    return [load_embeddings(outputs[0]), load_embeddings(outputs[-1])]


def int8(run, data, folder, options):
    floats, rounded = (
        embedded(run, data, each, options.keep or folder) for each in ("auto", "int8")
    )
    pairs = floats, rounded, (rounded[0], floats[1])
    recalls = " | ".join(f"{score(*pair).as_dict()['recall@1']:.4f}" for pair in pairs)
    print(f"| {data.name} | {recalls} |", flush=True)
    if options.timed:
        words = *OURS, "eval", "--checkpoint", run, "--data", data, "--precision"
        slow, fast = (timed(*words, each)[0] for each in ("auto", "int8"))
        print(f"eval: {slow:.1f} s, and in int8 {fast:.1f} s: {slow / fast:.2f} times as fast")


def cold(run, data, folder, _):
    paths = read_dataset(data).train.paths[:101]
    timed(*OURS, "index", "add", "--index", folder / "index", "--checkpoint", run, *paths[1:])
    search = *OURS, "search", "--index", folder / "index", "--json", paths[0]
    for package in (metric_learning, metric_learning.readers):  # as an install does
        compileall.compile_dir(Path(package.__file__).parent, quiet=1)
    turns = [(timed(*search), timed("-c", "import paddle")) for _ in range(5)]
    assert json.loads(turns[0][0][1])[0]["matches"]
    ours, paddles = (median(seconds for seconds, _ in side) for side in zip(*turns, strict=True))
    print(f"search: {ours:.2f} s, {ours / paddles:.2f} times importing Paddle ({paddles:.2f} s)")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["int8", "cold"])
    parser.add_argument("pairs", nargs="+", metavar="RUN=DATA")
    parser.add_argument("--timed", action="store_true", help="also time `eval` both ways")
    parser.add_argument("--keep", type=Path, help="keep the vectors here, and use those in it")
    options = parser.parse_args()
    if options.what == "int8":
        print("| recall@1 | Floats | int8 | int8 queries, float gallery |\n" + "| --- " * 4 + "|")
    for pair in options.pairs:
        with tempfile.TemporaryDirectory() as folder:
            measure = {"int8": int8, "cold": cold}[options.what]
            measure(*map(Path, pair.split("=")), Path(folder), options)


if __name__ == "__main__":
    main()
