"""The rate of `index add`, as a share of `embed`'s on the same photos with the same model.

    python benchmarks/adding.py --data PHOTOS --model DINOv2-small

Each is a whole command. `index add` makes a new index without local features, so it also copies
the model, finds sightings and poor photos, and fits the rule.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

COMMAND = [sys.executable, "-c", "from metric_learning.cli.main import main; exit(main())"]


def seconds(*words):
    """Of the wall clock, and of the processor."""

    def now():
        return np.array(
            [time.perf_counter(), os.times().children_user + os.times().children_system]
        )

    start = now()
    subprocess.run([*COMMAND, *map(str, words)], check=True, capture_output=True)
    return now() - start


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", required=True)
    parser.add_argument("--model", default="DINOv2-small")
    given = parser.parse_args()
    flags = "--data", given.data, "--model", given.model
    with TemporaryDirectory() as scratch:
        embed = seconds("embed", *flags, "--output", Path(scratch, "vectors.npz"))
        index = "--index", Path(scratch, "index"), "--local_features", "False"
        add = seconds("index", "add", *flags, *index)
    for name, ours, theirs in zip(("wall clock", "processor"), add, embed, strict=True):
        print(f"{name}: embed {theirs:.1f} s, index add {ours:.1f} s, share {theirs / ours:.0%}")


if __name__ == "__main__":
    main()
