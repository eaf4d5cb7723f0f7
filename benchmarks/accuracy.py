"""Trains the recipes and the losses on real data, and prints the table in docs/recipes.md.

    python benchmarks/accuracy.py --grocery G --omniglot O --peer_python PEER/bin/python

G holds train.txt, query.txt and gallery.txt; O holds train.txt and test.txt. Scores are the last
iteration's, and nothing is tested while it trains. Time is the whole `train` process, against the
peer's steps alone: a few of those are timed, and multiplied up.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

from speed import BEST_PRECISION, CHECKOUT, HERE, watch
from speed_rows import ROWS

from metric_learning.losses.table import LOSSES

RECIPES = {  # the data, and the peer's work and its number of steps
    "quick": ("grocery", "dinov2", 100),
    "photos": ("grocery", "dinov2-154", 150),
    "glyphs": ("omniglot", "conv4", 2000),
}
LOSS_ITERATIONS = 500


def command(*words):
    line = [sys.executable, "-m", "metric_learning", *map(str, words)]
    done = subprocess.run(line, capture_output=True, text=True, env=CHECKOUT)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def trained(data, *flags):
    """recall@1, MAP@R and the seconds of one run."""
    with tempfile.TemporaryDirectory() as run:
        started = time.perf_counter()
        command("train", "--data", data, "--model_save_dir", run, "--test_iter_step", 0, *flags)
        seconds = time.perf_counter() - started
        scores = json.loads(command("eval", "--checkpoint", run, "--data", data, "--json"))
    figures = scores["recall@1"], scores["map@r"], seconds
    print(*flags, *figures, file=sys.stderr, flush=True)
    return figures


def peer_seconds(python, data, name, steps, precision):
    row = ROWS[name]
    work = name, data / "train.txt", precision, row.warm_up + row.steps
    return steps * row.batch / watch(python, HERE / "speed_peer.py", *work).images_per_second(row)


def spread(values):
    return f"{mean(values):.3f}" + f" ({min(values):.3f} to {max(values):.3f})" * (len(values) > 1)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--grocery", type=Path, required=True)
    parser.add_argument("--omniglot", type=Path, required=True)
    parser.add_argument("--peer_python", help="needed for the recipes' rows")
    parser.add_argument("--rows", nargs="+", choices=[*RECIPES, *LOSSES], help="all")
    parser.add_argument("--seeds", type=int, default=3, help="for each recipe")
    options = parser.parse_args()
    rows = options.rows or [*RECIPES, *LOSSES]
    if RECIPES.keys() & set(rows) and not options.peer_python:
        parser.error("the recipes' rows need --peer_python")
    precision = watch(sys.executable, "-c", BEST_PRECISION).last_line.strip()  # builds the kernels
    print(
        "| Run | Data | recall@1 | MAP@R | Time, as a share of the peer's |\n" + "| --- " * 5 + "|"
    )
    for name in rows:
        if name in RECIPES:
            data_name, peers_work, steps = RECIPES[name]
            data = getattr(options, data_name)
            runs = [trained(data, "--config", name, "--seed", n) for n in range(options.seeds)]
            peers = peer_seconds(options.peer_python, data, peers_work, steps, precision)
            seconds = mean(run[2] for run in runs)
            title, share = f"`{name}`", f"{seconds / peers:.2f} ({seconds:.0f} s of {peers:.0f} s)"
        else:
            flags = "--config", "glyphs", "--loss_name", name, "--total_iter_num", LOSS_ITERATIONS
            runs = [trained(options.omniglot, *flags)]
            title, data_name, share = f"`glyphs`, short, {name}", "omniglot", ""
        recalls, precisions, _ = zip(*runs, strict=True)
        cells = title, data_name, spread(recalls), spread(precisions), share
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
