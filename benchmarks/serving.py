"""What the server costs: latency over Python's, throughput against `embed`, and memory.

    python benchmarks/serving.py speed  [--data PHOTOS]    # about two minutes
    python benchmarks/serving.py memory                    # Linux; about three minutes

speed: --model and a gallery of 10,000 images. Only the photos that are searched for go
through the model; the other rows are those vectors plus noise, which cost a search as much.
Python and HTTP take turns, so that a drift of the machine hits both.

memory: 20,000 requests (searches, embeddings, pictures, labels and refused uploads) to the
demonstration gallery, whose small model lets them finish in minutes.

The clients run on the server's machine, and so take some of its CPU.
"""

import argparse
import http.client
import io
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import httpx
import numpy as np
import psutil
from PIL import Image
from speed_images import photo

from metric_learning import Embedder, Index

CLIENTS, WARM_UP = 16, 5


@contextmanager
def server(*flags):
    command = [sys.executable, "-m", "metric_learning", "serve", "--port", "0", *map(str, flags)]
    environment = psutil.Process().environ()  # as it was before Paddle set OMP_NUM_THREADS to 1
    environment.pop("METRIC_LEARNING_TOKEN", None)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield int(process.stdout.readline().rsplit(":", 1)[1])
        finally:
            process.terminate()


def upload(route, content):
    """A request, encoded ahead of the clock."""
    request = httpx.Request("POST", "http://localhost", files={"image": ("q.jpg", content)})
    return "POST", route, request.read(), {"Content-Type": request.headers["Content-Type"]}


def connect(port):
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600))


def ask(connection, request, status=200):
    connection.request(*request)
    response = connection.getresponse()
    body = response.read()
    assert response.status == status, body
    return body


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def together(port, requests, clients):
    """The latency of each (request, status), sent by clients that each wait for their answer."""

    def client(number):
        with connect(port) as connection:
            return [seconds(ask, connection, *each) for each in requests[number::clients]]

    with ThreadPoolExecutor(clients) as pool:
        return np.concatenate(list(pool.map(client, range(clients))))


def percentiles(latencies):
    return "p50 {:.1f} ms, p99 {:.1f} ms".format(*1000 * np.percentile(latencies, [50, 99]))


def small_and_large(path, rng):
    """The photo at two sizes. The large one has a sensor's grain, which takes time to decode."""
    with Image.open(path) as picture:
        large = np.asarray(picture.convert("RGB").resize((4000, 3000)))
    grain = rng.integers(-6, 7, (3000, 4000, 1), np.int16)
    large = Image.fromarray((large + grain).clip(0, 255).astype(np.uint8))
    for each in (large.resize((640, 480)), large):
        each.save(file := io.BytesIO(), "JPEG", quality=90)
        yield file.getvalue()


def fill(index, embedder, files, size):
    real, rng = embedder.embed(files), np.random.default_rng(0)
    index.add(files, [f"photo {row // 5}" for row in range(len(files))], local_features=False)

    def made_up(_, inputs):
        vectors = real[rng.integers(len(real), size=len(inputs))]
        vectors = vectors + 0.03 * rng.standard_normal(vectors.shape, np.float32)
        return {"embeddings": vectors / np.linalg.norm(vectors, axis=1, keepdims=True)}

    tiny = rng.integers(256, size=(size - len(files), 8, 8, 3), dtype=np.uint8)
    with patch("metric_learning.graph.encoder.Encoder.run", made_up):
        index.add(tiny, [f"filler {row // 10}" for row in range(len(tiny))])


def speed(options, folder):
    rng = np.random.default_rng(0)
    files = sorted(options.data.rglob("*.jpg"))[:32] if options.data else []
    for number in range(0 if files else 32):
        files.append(folder / f"{number}.jpg")
        photo(rng).save(files[-1])
    embedder = Embedder.load(model=options.model, image_shape=options.image_shape)
    index = Index(folder / "index", embedder)
    fill(index, embedder, files, options.gallery)
    print(f"{index.info()['model']}, {len(index):,} gallery images, {os.cpu_count()} cores")
    queries = list(islice(cycle(files), options.queries))
    searches = [upload("/v1/search", path.read_bytes()) for path in queries]
    with server("--index", folder / "index") as port, connect(port) as connection:
        both = list(zip(queries, searches, strict=True))
        turns = [
            (seconds(index.search, [path.read_bytes()]), seconds(ask, connection, request))
            for path, request in both[:WARM_UP] + both
        ]
        python, over_http = np.array(turns[WARM_UP:]).T
        print(f"one search in Python: {percentiles(python)}")
        print(f"one client: {percentiles(over_http)}")
        print(f"  {1000 * (np.median(over_http) - np.median(python)):+.1f} ms at the median")
        pairs = [
            [upload("/v1/search", x) for x in small_and_large(path, rng)] for path in files[:8]
        ]
        times = [[seconds(ask, connection, request) for request in pair] for pair in 4 * pairs]
        small, large = 1000 * np.median(times, axis=0)
        megabytes = np.median([len(request[2]) for _, request in pairs]) / 1e6
        print(f"640 x 480: {small:.0f} ms; 4000 x 3000, of {megabytes:.1f} MB: {large:.0f} ms")
        load = [(request, 200) for request in searches]
        together(port, load[: 2 * CLIENTS], CLIENTS)
        embedding, serving, latencies = 0, 0, []
        for _ in range(2):
            embedding += seconds(embedder.embed, queries)
            serving += seconds(lambda: latencies.extend(together(port, load, CLIENTS)))
    print(f"embed: {len(latencies) / embedding:.1f} images/s")
    print(f"{CLIENTS} clients: {len(latencies) / serving:.1f} images/s, {percentiles(latencies)}")
    print(f"  {embedding / serving:.0%} of embed's")


def memory(options, _):
    with server() as port:
        with connect(port) as connection:
            pictures = [ask(connection, ("GET", f"/v1/images/{id}/picture")) for id in range(1, 21)]
        mix = [(upload("/v1/search", picture), 200) for picture in pictures[:14]]
        mix += [(upload("/v1/embed", picture), 200) for picture in pictures[14:17]]
        mix += [(("GET", "/v1/images/1/picture"), 200), (("GET", "/v1/labels"), 200)]
        mix += [(upload("/v1/search", pictures[0][:900]), 400)]
        step = options.requests // 10
        for done in range(step, options.requests + 1, step):
            together(port, list(islice(cycle(mix), step)), CLIENTS)
            with connect(port) as connection:
                metrics = ask(connection, ("GET", "/metrics")).decode()
            resident = re.search(r"^process_resident_memory_bytes (.+)", metrics, re.MULTILINE)
            print(f"after {done:,} requests: {float(resident[1]) / 2**20:.0f} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("--data", type=Path, help="a folder with JPEG files; else made-up ones")
    parser.add_argument("--model", default="DINOv2-small")
    parser.add_argument("--image_shape")
    parser.add_argument("--gallery", type=int, default=10_000)
    parser.add_argument("--queries", type=int, default=128)
    parser.add_argument("--requests", type=int, default=20_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"speed": speed, "memory": memory}[options.what](options, Path(folder))


if __name__ == "__main__":
    main()
