"""Our trainer against PyTorch's, in turn on the same cores, from JPEG files to updated weights;
and our embedding against OpenVINO's and ONNX Runtime's, on our own ONNX export.

    python benchmarks/speed.py --peer_python PEER/bin/python
    python benchmarks/speed.py --peer_python PEER/bin/python --rows conv4 embed --rounds 3
    python benchmarks/speed.py --memory --rows conv4

The peer's environment is described in speed_requirements.txt. Both sides start from random weights,
so nothing is downloaded. Needs Linux.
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

from speed_images import glyph, photo, write_images
from speed_rows import CLASS_SAMPLES, ROWS, RUNTIME_ROWS

HERE = Path(__file__).resolve().parent
CHECKOUT = {**os.environ, "PYTHONPATH": str(HERE.parent)}
MEMORY_MARKS = (200, 500, 1000, 1500, 2000)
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


def compare_runtimes(options, names, precision, scratch):
    print(f"\n| Work, in {precision} | Images/s | Times OpenVINO's | Times ONNX Runtime's |")
    print("| --- " * 4 + "|")
    for name in names:
        row = RUNTIME_ROWS[name]
        work = name, scratch / f"{row.model}-{row.side}", precision
        sides = [(sys.executable, "ours")]
        sides += [(options.peer_python, peer) for peer in ("openvino", "onnxruntime")]
        turns = [
            [
                float(watch(python, HERE / "speed_runtimes.py", side, *work).last_line)
                for python, side in sides
            ]
            for _ in range(options.rounds)
        ]
        speed, *peers = map(median, zip(*turns, strict=True))
        ratios = " | ".join(f"{speed / peer:.2f}" for peer in peers)
        print(f"| {name} | {speed:.1f} | {ratios} |", flush=True)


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
        if False in kinds and not options.photos:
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
            if others := [name for name in options.rows if name in RUNTIME_ROWS]:
                compare_runtimes(options, others, precision, Path(scratch))


if __name__ == "__main__":
    main()
