"""Trains the recipes and the losses on real data, and prints the table in docs/recipes.md.

    python benchmarks/accuracy.py --grocery G --omniglot O --peer_python PEER/bin/python

G holds train.txt, query.txt and gallery.txt; O holds train.txt and test.txt. Scores are the last
iteration's, and nothing is tested while it trains. A recipe's first seed runs alone, and its whole
`train` process is timed against the peer's steps: a few of those, multiplied up. All other runs go
side by side, on a core each. Needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from statistics import mean

from speed import BEST_PRECISION, CHECKOUT, HERE, watch
from speed_rows import ROWS

from metric_learning.losses.table import LOSSES

RECIPES = {  # the data, and the peer's work and its number of steps
    "quick": ("grocery", "dinov2", 100),
    "photos": ("grocery", "dinov2-154", 150),
    "glyphs": ("omniglot", "conv4", 2000),
}
# Turned classes are off, since a classifier cannot have them.
SHORT_RUN = "--config glyphs --image_shape 1,32,32 --total_iter_num 500 --turned_classes False"


def command(*words):
    line = [sys.executable, "-m", "metric_learning", *map(str, words)]
    done = subprocess.run(line, capture_output=True, text=True, env=CHECKOUT)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def trained(data, flags):
    """recall@1, MAP@R and the seconds of one run."""
    with tempfile.TemporaryDirectory() as run:
        started = time.perf_counter()
        command(
            "train", "--data", data, "--model_save_dir", run, "--test_iter_step", 0, *flags.split()
        )
        seconds = time.perf_counter() - started
        scores = json.loads(command("eval", "--checkpoint", run, "--data", data, "--json"))
    figures = scores["recall@1"], scores["map@r"], seconds
    print(flags, *figures, file=sys.stderr, flush=True)
    return figures


def side_by_side(runs):
    """`trained` for each. A thread keeps to one core, and the processes that it starts do too."""
    free = SimpleQueue()
    for core in os.sched_getaffinity(0):
        free.put({core})
    pool = ThreadPoolExecutor(free.qsize(), initializer=lambda: os.sched_setaffinity(0, free.get()))
    with pool:
        return list(pool.map(lambda run: trained(*run), runs))


def peer_seconds(python, data, name, steps, precision):
    row = ROWS[name]
    work = name, data / "train.txt", precision, row.warm_up + 2 * row.steps
    return steps * row.batch / watch(python, HERE / "speed_peer.py", *work).images_per_second(row)


def spread(values):
    return f"{mean(values):.3f}" + f" ({min(values):.3f} to {max(values):.3f})" * (len(values) > 1)


def print_row(title, data_name, runs, share=""):
    recalls, precisions, _ = zip(*runs, strict=True)
    cells = title, data_name.title(), spread(recalls), spread(precisions), share
    print(f"| {' | '.join(cells)} |", flush=True)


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
    recipes, losses = ([name for name in rows if name in kind] for kind in (RECIPES, LOSSES))
    if recipes and not options.peer_python:
        parser.error("the recipes' rows need --peer_python")
    precision = watch(sys.executable, "-c", BEST_PRECISION).last_line.strip()  # builds the kernels
    print(
        "| Run | Data | recall@1 | MAP@R | Time, as a share of the peer's |\n" + "| --- " * 5 + "|"
    )
    for name in recipes:
        data_name, peers_work, steps = RECIPES[name]
        data = getattr(options, data_name)
        first = trained(data, f"--config {name} --seed 0")
        ours, peers = (
            first[2],
            peer_seconds(options.peer_python, data, peers_work, steps, precision),
        )
        rest = side_by_side((data, f"--config {name} --seed {n}") for n in range(1, options.seeds))
        share = f"{ours / peers:.2f} ({ours:.0f} s of {peers:.0f} s)"
        print_row(f"`{name}`", data_name, [first, *rest], share)
    runs = side_by_side((options.omniglot, f"{SHORT_RUN} --loss_name {name}") for name in losses)
    for name, run in zip(losses, runs, strict=True):
        print_row(f"Short run, `{name}`", "omniglot", [run])


if __name__ == "__main__":
    main()
