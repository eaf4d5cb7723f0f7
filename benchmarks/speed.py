"""Our trainer against PyTorch's, in turn on the same cores, from JPEG files to updated weights;
and our embedding against OpenVINO's and ONNX Runtime's, on our own ONNX export.

    python benchmarks/speed.py --peer_python PEER/bin/python
    python benchmarks/speed.py --peer_python PEER/bin/python --rows conv4 embed --rounds 3
    python benchmarks/speed.py --memory --rows conv4

The peer's environment is described in speed_requirements.txt. Training starts from random weights.
The runtimes take the pretrained ones, and their recall means something only with --photos. Needs
Linux.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np
from speed_images import glyph, photo, write_images
from speed_rows import CLASS_SAMPLES, ROWS, RUNTIME_ROWS
from speed_runtimes import OURS, PEERS, SCORED

from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.scores import score
from metric_learning.readers.fit import Fit
from metric_learning.readers.layouts import read_images
from metric_learning.readers.loader import test_batches

HERE = Path(__file__).resolve().parent
CHECKOUT = {**os.environ, "PYTHONPATH": str(HERE.parent)}
MEMORY_MARKS = (200, 500, 1000, 1500, 2000)
RUNTIME_SECONDS = 1.5
BEST_PRECISION = """
import metric_learning.graph
from metric_learning.kernels.choice import choose_operators
print(choose_operators("fused").precision)
"""


@dataclass
class Run:
    """What was seen of a process from outside. Memory is in MiB."""

    times: dict[int, float] = field(default_factory=dict)
    memory: dict[int, float] = field(default_factory=dict)
    peak_memory: float = 0
    last_line: str = ""

    def images_per_second(self, row):
        last = max(self.times)
        return (last - row.warm_up) * row.batch / (self.times[last] - self.times[row.warm_up])


def watch(*command):
    run, words = Run(), [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=errors, text=True, env=CHECKOUT
        )
        for run.last_line in child.stdout:
            if step := re.search(r"(?:^step|\] trainbatch) (\d+)", run.last_line):
                run.times[int(step[1])] = time.perf_counter()
                pages = int(Path(f"/proc/{child.pid}/statm").read_text().split()[1])
                run.memory[int(step[1])] = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(f"{' '.join(words)} failed:\n{errors.read()}")
    run.peak_memory = usage.ru_maxrss / 1024  # the peer's reader process is not added to it
    return run


def ours(name, listing, precision, steps):
    row = ROWS[name]
    if row.loss is None:
        return watch(sys.executable, HERE / "speed_embed.py", name, listing, precision, steps)
    flags = {
        "data": listing,
        "test_fraction": 0,
        "model": row.model,
        "pretrained_model": "none",
        "image_shape": f"3,{row.side},{row.side}",
        "embedding_size": row.embedding_size,
        "bn_neck": False,
        "freeze_bn": row.freeze_bn,
        "loss_name": row.loss,
        "train_batch_size": row.batch,
        "samples_each_class": CLASS_SAMPLES,
        "optimizer": "adamw",
        "lr": row.lr,
        "total_iter_num": steps,
        "display_iter_step": 1,
        "test_iter_step": 0,
        "save_iter_step": 0,
        "cached_views": 0,
        "whitening": 0,
        "ema_decay": 0,
        "precision": precision,
        "kernels": "fused",
    }
    flags |= {"tuned_stages": row.tuned_blocks} if row.tuned_blocks else {"frozen_stages": 0}
    if row.tuned_blocks and precision == "bf16":
        flags["precision"] = "int8"  # for the frozen blocks, as auto takes it after its check
    if row.glyphs:
        flags |= {"crop_scale": "1,1", "flip": False, "rotation": 10, "zoom": 0.15, "shift": 0.07}
    else:
        flags |= {"crop_scale": "0.25,1", "flip": True}
    with tempfile.TemporaryDirectory() as output:
        words = [f"--{flag}={value}" for flag, value in flags.items()]
        return watch(
            sys.executable, "-m", "metric_learning", "train", *words, "--model_save_dir", output
        )


def compare(options, listings, precision):
    peer = (options.peer_python, HERE / "speed_peer.py")
    peak = float(watch(*peer, "peak", precision).last_line)
    print(f"\n{precision}: large matrix products reach {peak / 1e9:.0f} GFLOP/s.\n")
    print("| Work | Images/s | Peer's | Ratio | Target | Peak MiB | Peer's | Share of peak |")
    print("| --- " * 8 + "|")
    for name, listing in listings.items():
        row = ROWS[name]
        work = (name, listing, precision, row.warm_up + row.steps * options.length)
        turns = [(ours(*work), watch(*peer, *work)) for _ in range(options.rounds)]
        sides = list(zip(*turns, strict=True))
        speed, peers = (median(run.images_per_second(row) for run in side) for side in sides)
        memory = " | ".join(f"{max(run.peak_memory for run in side):.0f}" for side in sides)
        share = speed * float(turns[0][1].last_line) / peak
        print(
            f"| {name} | {speed:.1f} | {peers:.1f} | {speed / peers:.2f} | {row.target} "
            f"| {memory} | {share:.0%} |",
            flush=True,
        )


def write_pixels(options, folder):
    """Returns their labels."""
    images = read_images(options.photos)
    images = images.take(np.argsort(images.labels, kind="stable")[: options.scored_photos])
    if not (folder / "pixels.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        batches = test_batches(images, Fit((3, 224, 224), "stretch"), 64, workers=0)
        np.save(folder / "pixels.npy", np.concatenate(list(batches)))
    return images.labels


def compare_runtimes(options, model, folder):
    labels, seconds = write_pixels(options, folder), RUNTIME_SECONDS * options.length
    pythons = dict.fromkeys(OURS, sys.executable) | dict.fromkeys(PEERS, options.peer_python)

    def speeds_of(runtime):
        run = watch(pythons[runtime], HERE / "speed_runtimes.py", runtime, model, folder, seconds)
        return [float(word) for word in run.last_line.split()]

    speeds = np.median([[*map(speeds_of, pythons)] for _ in range(options.rounds)], axis=0)
    print(f"\n| {model} | Images/s | One by one | Our ratio | One by one | recall@1 |")
    print("| --- " * 6 + "|")
    for runtime, own in zip(pythons, speeds, strict=True):
        vectors = np.load(folder / f"{runtime if runtime in SCORED else 'our floats'}.npy")
        recall = score(Embeddings(vectors, labels)).as_dict()["recall@1"]
        cells = *(f"{x:.1f}" for x in own), *(f"{x:.2f}" for x in speeds[0] / own), f"{recall:.3f}"
        print(f"| {runtime} | {' | '.join(cells)} |", flush=True)


def check_memory(listings, precision):
    for name, listing in listings.items():
        memory = ours(name, listing, precision, MEMORY_MARKS[-1]).memory
        marks = ", ".join(f"{memory[mark]:.0f} at {mark}" for mark in MEMORY_MARKS)
        print(f"{name}, {precision}: MiB in memory by iteration: {marks}", flush=True)


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peer_python", help="the Python of an environment with PyTorch")
    parser.add_argument(
        "--rows", nargs="+", choices=[*ROWS, *RUNTIME_ROWS], help="all, or conv4 with --memory"
    )
    parser.add_argument("--precision", choices=["fp32", "bf16"], help="each that the CPU has")
    parser.add_argument("--photos", type=Path, help="a list of `path label`, for made-up photos")
    parser.add_argument("--glyphs", type=Path, help="the same, for the conv4 row")
    parser.add_argument("--scored_photos", type=int, default=600, help="for the runtimes' recall")
    parser.add_argument("--keep", help="a folder for the runtimes' models and vectors, used again")
    parser.add_argument("--rounds", type=int, default=1, help="turns each; the median counts")
    parser.add_argument("--length", type=int, default=1, help="times as many timed steps")
    parser.add_argument("--memory", action="store_true", help="ours alone, over 2,000 iterations")
    options = parser.parse_args()
    if not (options.memory or options.peer_python):
        parser.error("give --peer_python, or --memory")
    options.rows = options.rows or (["conv4"] if options.memory else [*ROWS, *RUNTIME_ROWS])
    if options.memory and {"embed", *RUNTIME_ROWS} & set(options.rows):
        parser.error("--memory is for the rows that train")
    return options


def main():
    options = parse_options()
    best = watch(sys.executable, "-c", BEST_PRECISION).last_line.strip()  # builds the kernels too
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    print(f"{len(os.sched_getaffinity(0))} cores of {cpu}")
    with tempfile.TemporaryDirectory() as scratch:
        names = [name for name in options.rows if name in ROWS]
        kinds = {ROWS[name].glyphs for name in names}
        if not options.photos:
            options.photos = write_images(Path(scratch, "photos"), photo, classes=50)
        if True in kinds and not options.glyphs:
            options.glyphs = write_images(Path(scratch, "glyphs"), glyph, classes=500)
        listings = {n: options.glyphs if ROWS[n].glyphs else options.photos for n in names}
        for precision in (
            [options.precision] if options.precision else dict.fromkeys(["fp32", best])
        ):
            if options.memory:
                check_memory(listings, precision)
            elif listings:
                compare(options, listings, precision)
        for model in [RUNTIME_ROWS[name] for name in options.rows if name in RUNTIME_ROWS]:
            compare_runtimes(options, model, Path(options.keep or scratch, model))


if __name__ == "__main__":
    main()
