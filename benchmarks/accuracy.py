"""Trains recipes on real data, and prints the tables in docs/recipes.md.

    python benchmarks/accuracy.py DATA [DATA ...] --peer_python PEER/bin/python
    python benchmarks/accuracy.py OMNIGLOT --recipes glyphs --losses --peer_python PEER/bin/python

Each DATA is a folder with train.txt, and test.txt or query.txt and gallery.txt. Scores are the last
iteration's. With --peer_python, a recipe's first seed runs alone and with no other flag, and that
whole command is timed against the peer's steps: a few of those just before it, multiplied up. All
other runs go side by side, on a core each. Needs Linux.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from statistics import mean
from typing import NamedTuple

from speed import BEST_PRECISION, CHECKOUT, HERE, watch
from speed_rows import ROWS

from metric_learning.losses.table import LOSSES


class Recipe(NamedTuple):
    seeds: int
    peers_work: str
    peers_steps: int


RECIPES = {
    "quick": Recipe(3, "dinov2", 100),
    "photos": Recipe(3, "dinov2-154", 150),
    "best": Recipe(1, "dinov2-154", 150),
    "glyphs": Recipe(3, "conv4", 2000),
}
# Turned classes are off, since a classifier cannot have them.
SHORT_RUN = "--config glyphs --image_shape 1,32,32 --total_iter_num 500 --turned_classes False"


def command(*words):
    line = [sys.executable, "-m", "metric_learning", *map(str, words)]
    done = subprocess.run(line, capture_output=True, text=True, env=CHECKOUT)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def trained(data, flags, folder, time_peer=None):
    """The scores of one run, and with `time_peer` its seconds. A finished run is not repeated."""
    if not (kept := folder / "scores.json").exists():
        words = "train", "--data", data, "--model_save_dir", folder, "--checkpoint", "latest"
        if time_peer:
            shutil.rmtree(folder, ignore_errors=True)  # a resumed run would look quick
            times = {"peers_seconds": time_peer(data)}
            started = time.perf_counter()
            command(*words, *flags.split())
            times["seconds"] = time.perf_counter() - started
            rows = map(json.loads, next(folder.glob("*/metrics.jsonl")).read_text().splitlines())
            scores = [row for row in rows if row["part"] == "test"][-1] | times
        else:
            command(*words, *flags.split(), "--test_iter_step", 0)
            scores = json.loads(command("eval", "--checkpoint", folder, "--data", data, "--json"))
        kept.write_text(json.dumps(scores))
    scores = json.loads(kept.read_text())
    print(folder.name, scores["recall@1"], scores["map@r"], file=sys.stderr, flush=True)
    return scores


def side_by_side(runs):
    """`trained` for each. A thread keeps to one core, and the processes that it starts do too."""
    free = SimpleQueue()
    for core in os.sched_getaffinity(0):
        free.put({core})
    pool = ThreadPoolExecutor(free.qsize(), initializer=lambda: os.sched_setaffinity(0, free.get()))
    with pool:
        return list(pool.map(lambda run: trained(*run), runs))


def peer_seconds(python, recipe, data):
    precision = watch(sys.executable, "-c", BEST_PRECISION).last_line.strip()  # builds the kernels
    row = ROWS[recipe.peers_work]
    work = recipe.peers_work, data / "train.txt", precision, row.warm_up + 2 * row.steps
    speed = watch(python, HERE / "speed_peer.py", *work).images_per_second(row)
    return recipe.peers_steps * row.batch / speed


def cell(runs):
    recalls = [run["recall@1"] for run in runs]
    spread = f" ({min(recalls):.3f} to {max(recalls):.3f})" * (len(runs) > 1)
    return f"{mean(recalls):.3f}{spread} / {mean(run['map@r'] for run in runs):.3f}"


def recipe_row(name, options, kept):
    seeds, share = options.seeds or RECIPES[name].seeds, ""
    runs = [
        (data, f"--config {name} --seed {seed}", kept / f"{data.name}-{name}-{seed}")
        for data in options.data
        for seed in range(seeds)
    ]
    if options.peer_python:
        time_peer = partial(peer_seconds, options.peer_python, RECIPES[name])
        timed = [trained(*run, time_peer) for run in runs[::seeds]]
        if all("seconds" in run for run in timed):
            ours, peers = (mean(run[key] for run in timed) for key in ("seconds", "peers_seconds"))
            share = f"{ours / peers:.2f} ({ours:.0f} s of {peers:.0f} s)"
    scores = side_by_side(runs)
    return f"`{name}`", *(cell(scores[n : n + seeds]) for n in range(0, len(runs), seeds)), share


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--recipes", nargs="*", choices=RECIPES, default=["photos", "best"])
    parser.add_argument("--losses", action="store_true", help="add a short glyphs run of each loss")
    parser.add_argument("--peer_python", help="left out, nothing is timed")
    parser.add_argument("--seeds", type=int, help="for each recipe; left out, 3, and 1 for best")
    parser.add_argument("--keep", type=Path, help="keep the runs here, and go on from those in it")
    options = parser.parse_args()
    options.data = [data.absolute() for data in options.data]
    if len({data.name for data in options.data}) < len(options.data):
        parser.error("the data folders' names head the columns, so they must differ")
    return options


def main():
    options = parse_options()
    print_row(
        "recall@1 / MAP@R", *(data.name for data in options.data), "Time, as a share of the peer's"
    )
    print_row(*["---"] * (len(options.data) + 2))
    with tempfile.TemporaryDirectory() as temporary:
        kept = options.keep or Path(temporary)
        for name in options.recipes:
            print_row(*recipe_row(name, options, kept))
        losses, count = [*LOSSES] * options.losses, len(options.data)
        scores = side_by_side(
            (data, f"{SHORT_RUN} --loss_name {loss}", kept / f"{data.name}-{loss}")
            for loss in losses
            for data in options.data
        )
        for number, loss in enumerate(losses):
            runs = scores[number * count : (number + 1) * count]
            print_row(f"Short run, `{loss}`", *(cell([run]) for run in runs), "")


if __name__ == "__main__":
    main()
