"""Real servers on 127.0.0.1, on a thread of this process or as a process of their own."""

import io
import socket
import threading
from contextlib import contextmanager

import httpx
import numpy as np
import uvicorn
from PIL import Image

from metric_learning.config.server import ServerOptions
from metric_learning.server.running import uvicorn_config
from tests.runs import start

PATIENCE = 300


def client_of(url):
    return httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False)


@contextmanager
def serving(index, token=None, **options):
    server = uvicorn.Server(uvicorn_config(index, ServerOptions(**options), token))
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with client_of(url) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


@contextmanager
def serve_command(*flags, **environment):
    """The process, once it is ready, and a client of it."""
    with start(["serve", "--port", 0, *flags], **environment) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Serving "), line + process.stderr.read()
            with client_of(line.split()[-1]) as client:
                yield process, client
        finally:
            process.terminate()
            process.wait(PATIENCE)


def noise(seed, size=(20, 20)):
    """A PNG file that no gallery of the tests holds."""
    pixels = np.random.default_rng(seed).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def send(client, route, *images, headers=None, **fields):
    """Each image is a file's content, or its name and content."""
    named = [image if isinstance(image, tuple) else ("photo.png", image) for image in images]
    files = [("image", image) for image in named]
    return client.post(f"/v1/{route}", files=files, data=fields, headers=headers)


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refused(response, status):
    reply = ok(response, status)
    assert reply["code"]
    return reply["error"]
