"""Many requests at once, and the ends of the process."""

import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

from metric_learning.server import gate
from tests.runs import wait_until
from tests.server.servers import PATIENCE, noise, ok, refused, send, serve_command, serving


@contextmanager
def held(monkeypatch, owner, method):
    """Calls of the method wait until the block ends. Gives their first arguments as they come."""
    release, calls, original = threading.Event(), [], getattr(owner, method)

    def waiting(first, *others, **options):
        calls.append(first)
        release.wait(PATIENCE)
        return original(first, *others, **options)

    monkeypatch.setattr(owner, method, waiting)
    try:
        yield calls
    finally:
        release.set()


def wait_for_queue(client, kind, length):
    line = f'queue_length{{kind="{kind}"}} {length}.0'
    wait_until(lambda: line in client.get("/metrics").text, PATIENCE)


@contextmanager
def half_sent(client, route, image):
    """A connection with an upload under way, and the bytes that finish it."""
    request = client.build_request("POST", route, files={"image": image}, data={"label": "late"})
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    body = request.read()
    with socket.create_connection(("127.0.0.1", client.base_url.port), PATIENCE) as connection:
        connection.sendall(f"POST {route} HTTP/1.1\r\n{head}\r\n".encode() + body[:200])
        yield connection, body[200:]


def test_requests_that_arrive_together_share_a_batch(client, embedder, monkeypatch):
    images = [noise(seed) for seed in range(12)]
    alone = ok(send(client, "embed", *images))["embeddings"]
    with ThreadPoolExecutor(13) as pool, held(monkeypatch, embedder.runtime, "run") as batches:
        answers = [pool.submit(send, client, "embed", image) for image in images]
        wait_for_queue(client, "searches", 12)
        refused(send(client, "embed", images[0][:200]), 400)
    together = [ok(answer.result())["embeddings"][0] for answer in answers]
    np.testing.assert_allclose(together, alone, atol=1e-4)
    assert sum(map(len, batches)) == 12 and len(batches) <= 6


def test_past_the_bound_it_answers_503_and_then_recovers(index, monkeypatch):
    with serving(index, max_queue=2) as client:
        with ThreadPoolExecutor(2) as pool, held(monkeypatch, index, "search"):
            answers = [pool.submit(send, client, "search", noise(0)) for _ in range(2)]
            wait_for_queue(client, "searches", 2)
            assert "busy" in refused(response := send(client, "search", noise(0)), 503)
            assert int(response.headers["Retry-After"]) > 0
            ok(client.get("/health"))
        assert [answer.result().status_code for answer in answers] == [200, 200]
        wait_for_queue(client, "searches", 0)
        ok(send(client, "search", noise(0)))


def test_more_stuck_writes_than_threads_do_not_stall_a_search(client, index, monkeypatch):
    with ThreadPoolExecutor(45) as pool, held(monkeypatch, index, "apply"):
        writes = [pool.submit(client.patch, "/v1/images/1", json={"label": "a"}) for _ in range(45)]
        wait_for_queue(client, "changes", 45)
        ok(send(client, "search", noise(0)))
        assert not any(write.done() for write in writes)
    assert {write.result().status_code for write in writes} == {200}


def test_an_upload_that_stops_gives_up_its_place(client, monkeypatch):
    with half_sent(client, "/v1/images", noise(0)):
        wait_for_queue(client, "changes", 1)
    wait_for_queue(client, "changes", 0)
    monkeypatch.setattr(gate, "_SILENT_SECONDS", 0.1)
    with half_sent(client, "/v1/images", noise(0)) as (connection, _):
        assert connection.recv(4096).startswith(b"HTTP/1.1 408")


def test_a_201_survives_kill_and_sigterm_finishes_what_is_under_way(run, tmp_path):
    flags = ["--index", tmp_path / "new", "--checkpoint", run.checkpoint]
    with serve_command(*flags) as (process, client):
        assert client.base_url.host == "127.0.0.1"
        assert ok(client.get("/v1/index"))["images"] == 0
        (id,) = ok(send(client, "images", noise(0), label="kept"), 201)["ids"]
        process.kill()
    (tmp_path / "token").write_text("\ufeffthe-token-of-this-test\r\n", "utf-8")
    with serve_command(*flags[:2], "--token_file", tmp_path / "token") as (process, client):
        refused(client.get("/v1/index"), 401)
        client.headers["Authorization"] = "Bearer the-token-of-this-test"
        best = ok(send(client, "search", noise(0)))[0]["matches"][0]
        assert (best["id"], best["label"]) == (id, "kept")
        with half_sent(client, "/v1/images", noise(1)) as (connection, rest):
            wait_for_queue(client, "changes", 1)
            process.terminate()
            wait_until(lambda: not is_listening(client), PATIENCE)
            connection.sendall(rest)
            assert connection.recv(4096).startswith(b"HTTP/1.1 201")
        assert process.wait(PATIENCE) == 128 + signal.SIGTERM
        assert "Traceback" not in process.stderr.read()


def test_an_exported_gallery_is_served_read_only_and_without_paddle(index, tmp_path):
    pytest.importorskip("paddle2onnx")
    index.export(tmp_path / "shipped", format="onnx")
    with serve_command("--index", tmp_path / "shipped") as (process, client):
        (answer,) = ok(send(client, "search", noise(0)))
        assert answer["matches"][0]["id"] == index.search([noise(0)])[0].matches[0].id
        assert ok(client.get("/page/settings"))["read_only"]
        assert "read-only" in refused(client.delete("/v1/images/1"), 403)
        for route in ("index", "labels", "images", "changes", "trash"):
            ok(client.get(f"/v1/{route}"))
        ok(send(client, "stored", noise(0)))
        libraries = [each.path for each in psutil.Process(process.pid).memory_maps()]
        assert any("onnxruntime" in x for x in libraries)
        assert not any("libpaddle" in x for x in libraries)


def is_listening(client):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", client.base_url.port)) == 0
