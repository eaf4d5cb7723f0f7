"""How the time of every command and route grows with the number of images.

    python benchmarks/growth.py --images 10000 100000

The images are tiny files in class folders, ten a class, and the model is a tiny Conv4, so that the
time is the program's own. It is CPU time, in this process. Each row says what its job grows with:
`all` the images, a `search` through their vectors, every `pair` of them, or `nothing`.
"""

import argparse
import io
import logging
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from fastapi.testclient import TestClient
from PIL import Image

from metric_learning import Index
from metric_learning.cli.main import main as run_command
from metric_learning.config.server import ServerOptions
from metric_learning.server.app import create_app

CLASS_SIZE, TURNS = 10, 5
POWERS = {"nothing": 0, "search": 1, "all": 1, "pair": 2}
SLACK, NOISE_SECONDS = 2, 0.02
"""A row is marked if it takes this many times what its job explains, and this much more."""
TINY = "--model", "Conv4", "--image_shape", "3,16,16", "--block_channels", "8,8,8,64"


def picture(label, rng):
    pattern = np.random.default_rng(label).integers(256, size=(4, 4, 3)).repeat(4, 0).repeat(4, 1)
    noisy = (pattern + rng.normal(0, 30, pattern.shape)).clip(0, 255).astype(np.uint8)
    Image.fromarray(noisy).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write_classes(folder, count, rng):
    for label in range(count // CLASS_SIZE):
        (folder / f"c{label}").mkdir(parents=True)
        for number in range(CLASS_SIZE):
            (folder / f"c{label}" / f"{number}.png").write_bytes(picture(label, rng))
    return folder


def cpu_seconds(call, *arguments):
    start = time.process_time()
    call(*arguments)
    return time.process_time() - start


def command(words):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        status = run_command(list(map(str, words)))
    assert status == 0, errors.getvalue()


def commands(folder, photos, few):
    """Each as its name, what its job grows with, and its words."""
    index, data, one = ("--index", folder / "index"), ("--data", photos), few / "c1" / "0.png"
    model, other = (("--checkpoint", folder / name) for name in ("run", "other run"))
    short = *TINY, "--total_iter_num", 20, "--test_fraction", 0
    command(["train", "--data", few, *short, "--model_save_dir", other[1]])
    yield "train, 20 steps", "all", ["train", *data, *short, "--model_save_dir", model[1]]
    yield "check", "all", ["check", *data]
    yield "embed", "all", ["embed", *model, *data, "--output", folder / "vectors.npz"]
    yield "eval, leave-one-out", "pair", ["eval", "--embeddings", folder / "vectors.npz"]
    yield "group", "pair", ["group", *model, *data, "--output", folder / "groups.csv"]
    yield "index add, all", "all", ["index", "add", *index, *model, *data]
    yield "index add, one", "search", ["index", "add", *index, "--label", "new", one]
    yield "search", "search", ["search", *index, few / "c2" / "0.png"]
    yield "eval --index", "search", ["eval", *index]
    yield "index calibrate", "search", ["index", "calibrate", *index, "--data", few]
    for name, job, words in (
        ("sync", "all", []),
        ("rename", "nothing", ["c3", "renamed"]),
        ("remove", "nothing", ["--label", "c4"]),
        ("history", "nothing", []),
        ("undo", "nothing", []),
        ("info", "nothing", []),
        ("labels", "all", []),
        ("purge", "all", []),
        ("copy", "all", ["--output", folder / "copy"]),
        ("dump", "all", ["--output", folder / "dump"]),
        ("rebuild", "all", other),
    ):
        yield f"index {name}", job, ["index", name, *index, *words]
    yield "export --index", "all", ["export", *index, "--output", folder / "exported"]


def requests(turn, rng, client):
    """Each as its route, what its job grows with, its path's id, and what it sends."""

    def upload(**fields):
        return {"files": {"image": ("photo.png", picture(50 + turn, rng))}, "data": fields}

    def newest_change():
        return client.get("/v1/changes", params={"limit": 1}).json()[0]["id"]

    id = 200 + 10 * turn
    pair = {"first": id + 5, "second": id + 6, "same": True}
    yield "POST /v1/search", "search", None, upload()
    yield "POST /v1/embed", "nothing", None, upload()
    yield "POST /v1/matched_points", "nothing", None, upload(id=id)
    yield "POST /v1/images", "nothing", None, upload(label="c50")
    yield "POST /v1/samples", "nothing", None, upload(label=f"c{50 + turn}")
    yield "POST /v1/stored", "nothing", None, upload()
    yield "POST /v1/samples/remove", "search", None, {"json": {"ids": [turn + 1]}}
    for route in ("/v1/images", "/v1/index", "/v1/changes", "/v1/trash", "/v1/review/decisions"):
        yield f"GET {route}", "nothing", None, {}
    for route in ("/health", "/metrics", "/v1/images/{id}", "/v1/images/{id}/picture"):
        yield f"GET {route}", "nothing", id, {}
    yield "GET /v1/labels", "all", None, {"params": {"limit": 100, "containing": "9"}}
    yield "GET /v1/review", "search", None, {}
    yield "POST /v1/review", "nothing", None, {"json": pair}
    yield "PATCH /v1/images/{id}", "nothing", id, {"json": {"label": "c60"}}
    yield "PATCH /v1/images", "nothing", None, {"json": {"ids": [id + 1], "label": "c61"}}
    yield "POST /v1/labels/rename", "nothing", None, {"json": {"old": f"c7{turn}", "new": f"d{id}"}}
    yield "POST /v1/labels/remove", "nothing", None, {"json": {"label": f"c8{turn}"}}
    yield "GET /v1/changes/{id}", "nothing", newest_change(), {}
    yield "POST /v1/changes/{id}/undo", "nothing", newest_change(), {}
    yield "DELETE /v1/images/{id}", "nothing", id, {}
    yield "POST /v1/images/remove", "nothing", None, {"json": {"ids": [id + 1]}}
    yield "GET /v1/trash/{id}/picture", "nothing", id, {}
    yield "POST /v1/images/restore", "nothing", None, {"json": {"ids": [id]}}
    if not turn:
        for route in ("GET /v1/images.csv", "GET /v1/images.zip", "POST /v1/trash/purge"):
            yield route, "all", None, {}


def route_times(folder, rng):
    index, times = Index(folder / "index"), {}
    app = create_app(index, ServerOptions(), None)

    def ask(route, id, sent):
        method, path = route.format(id=id).split()
        reply = client.request(method, path, **sent)
        assert reply.is_success, (route, reply.text)

    client = TestClient(app, base_url="http://localhost")
    for turn in range(TURNS):
        for route, job, id, sent in requests(turn, rng, client):
            times.setdefault((route, job), []).append(cpu_seconds(ask, route, id, sent))
    index.close()
    paths = app.openapi()["paths"].items()
    every = {f"{verb.upper()} {path}" for path, verbs in paths for verb in verbs if "/v1" in path}
    assert not (untimed := every - {route for route, _ in times}), untimed
    return {row: median(each) for row, each in times.items()}


def measure(count):
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        photos, few = write_classes(folder / "photos", count, rng), folder / "few"
        listed = commands(folder, photos, write_classes(few, 100, rng))
        times = {(name, job): cpu_seconds(command, words) for name, job, words in listed}
        return times | route_times(folder, rng)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--images", type=int, nargs=2, default=[10_000, 100_000])
    few, many = parser.parse_args().images
    logging.getLogger("httpx").setLevel(logging.WARNING)
    measure(1000)  # so that every import is done
    small, large = measure(few), measure(many)
    print(f"| | Grows with | {few:,} images | {many:,} | Ratio |\n" + "| --- " * 5 + "|")
    for (name, job), before in small.items():
        after = large[name, job]
        is_over = after > SLACK * before * (many / few) ** POWERS[job] + NOISE_SECONDS
        ratio = f"{after / before:.1f}{', too much' * is_over}"
        print(f"| {name} | {job} | {before:.3f} s | {after:.3f} s | {ratio} |")


if __name__ == "__main__":
    main()
