"""Trains recipes on real data, beside the SigLIP 2 script: scores, and times of whole commands.

    python benchmarks/accuracy.py DATA [DATA ...] --recipes photos --peer_python PEER/bin/python

Each DATA is a folder of lists, as siglip_peer.py reads them. Scores are the last iteration's. The
commands run one after another, each on all the cores, so download the weights beforehand.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

HERE = Path(__file__).resolve().parent


def timed(*words):
    """A command's output, and its seconds."""
    environment, started = os.environ | {"PYTHONPATH": str(HERE.parent)}, time.perf_counter()
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout, time.perf_counter() - started


def trained(data, recipe, seed):
    with tempfile.TemporaryDirectory() as folder:
        flags = "--data", data, "--config", recipe, "--seed", seed, "--model_save_dir", folder
        _, seconds = timed(sys.executable, "-m", "metric_learning", "train", *flags)
        [metrics] = Path(folder).glob("*/metrics.jsonl")
        rows = map(json.loads, metrics.read_text().splitlines())
        last = [row for row in rows if row["part"] == "test"][-1]
        return last | {"seconds": seconds, "model": metrics.parent.name}


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--recipes", nargs="+", default=["photos"])
    parser.add_argument("--seeds", type=int, default=1, help="runs of each recipe")
    parser.add_argument("--peer_python", help="left out, the script is not run")
    options = parser.parse_args()
    print_row("Data", "Run", "recall@1", "MAP@R", "Seconds", "Of the script's time")
    print_row(*["---"] * 6)
    for data in options.data:
        peers_seconds = None
        if options.peer_python:
            output, peers_seconds = timed(options.peer_python, HERE / "siglip_peer.py", data)
            recalls = "{whitened:.3f} ({untuned:.3f} unwhitened)".format(**json.loads(output))
            print_row(data.name, "The SigLIP 2 script", recalls, "", f"{peers_seconds:.0f}", "1")
        for recipe in options.recipes:
            runs = [trained(data, recipe, seed) for seed in range(options.seeds)]
            recall, map_at_r, seconds = (
                mean(run[name] for run in runs) for name in ("recall@1", "map@r", "seconds")
            )
            models = ", ".join(sorted({run["model"] for run in runs}))
            share = f"{seconds / peers_seconds:.2f}" if peers_seconds else ""
            figures = f"{recall:.3f}", f"{map_at_r:.3f}", f"{seconds:.0f}", share
            print_row(data.name, f"`{recipe}`: {models}", *figures)


if __name__ == "__main__":
    main()
