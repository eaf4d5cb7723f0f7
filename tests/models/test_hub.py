"""Downloads by Hugging Face's own client, from a hub that the test runs on 127.0.0.1."""

import hashlib
import json
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save

from metric_learning import InputError
from metric_learning.models import hub
from metric_learning.models.pretrained import read_weights
from metric_learning.models.table import PIXEL_MEAN

NAME, MAIN = "someone/model", "a" * 40
WEIGHTS = save({"conv1.weight": np.ones(300_000, np.float32)})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if "/resolve/" not in self.path:
            return self.reply(404, {})
        revision, file = self.path.split("/")[-2:]
        self.server.asked.append((revision, file))
        if self.server.faults:
            return self.reply(*self.server.faults.pop(0))
        commit = {"X-Repo-Commit": MAIN if revision == "main" else revision}
        if (body := self.server.files.get(file)) is None:
            return self.reply(404, commit | {"X-Error-Code": "EntryNotFound"})
        return self.reply(200, commit | {"ETag": hashlib.sha256(body).hexdigest()}, body)

    do_HEAD = do_GET

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def point_at(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(hub, "RETRY_SECONDS", (0, 0, 0))

    def point_at(port, scheme="http"):
        address, path = f"{scheme}://127.0.0.1:{port}", "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + path)

    return point_at


@contextmanager
def running_hub(tls=None):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.faults, server.files = [], [], {hub.HUB_FILE: WEIGHTS}
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server(point_at):
    with running_hub() as server:
        point_at(server.server_port)
        yield server


def test_a_pinned_name_gets_its_revision_and_says_the_size(server, caplog):
    with caplog.at_level("INFO", "metric_learning"):
        read_weights("facebook/dinov2-small")
    assert set(server.asked) == {(hub.REVISIONS["facebook/dinov2-small"], hub.HUB_FILE)}
    assert "1 MB" in caplog.text


@pytest.mark.parametrize("has_config", [True, False])
def test_the_settings_come_along_and_the_cache_then_needs_no_hub(server, has_config):
    server.files["preprocessor_config.json"] = json.dumps({"image_mean": [0.53] * 3}).encode()
    if has_config:
        server.files["config.json"] = b'{"model_type": "dinov2"}'
    first = read_weights(NAME)
    np.testing.assert_allclose(first[PIXEL_MEAN], 0.53)
    assert ("main", hub.HUB_FILE) not in server.asked, "main may have moved since the settings"
    server.asked.clear()
    np.testing.assert_equal(read_weights(NAME), first)
    assert server.asked == []


def test_another_architecture_is_refused_before_its_weights_are_downloaded(server):
    server.files["config.json"] = b'{"architecture": "resnetaa50"}'
    with pytest.raises(InputError, match="architecture resnetaa50"):
        read_weights(NAME)
    assert {file for _, file in server.asked} == {"config.json"}


def test_a_busy_hub_is_asked_again_when_it_says(server, monkeypatch):
    waits = []
    monkeypatch.setattr(hub.time, "sleep", waits.append)
    server.faults = [(429, {"Retry-After": 7}), (503, {}), (429, {"Retry-After": 9999})]
    assert "backbone.conv1.weight" in read_weights(NAME)
    assert waits == [7, 0, 60]


@pytest.mark.parametrize(
    ("status", "code", "requests", "cause"),
    [
        (429, "", 4, r"busy or down \(HTTP 429"),
        (503, "", 4, r"busy or down \(HTTP 503"),
        (401, "GatedRepo", 1, "gated.*HF_TOKEN"),
        (403, "GatedRepo", 1, "gated.*HF_TOKEN"),
        (401, "", 1, "no such model.*Check the name"),
        (404, "RepoNotFound", 1, "no such model"),
        (404, "RevisionNotFound", 1, "revision"),
        (403, "", 1, r"refused \(HTTP 403"),
    ],
)
def test_a_refusal_names_its_cause(server, status, code, requests, cause):
    server.faults = [(status, {"X-Error-Code": code})] * 50
    with pytest.raises(hub.DownloadError, match=f"(?s){cause}"):
        read_weights(NAME)
    assert len(server.asked) == requests


def test_a_repository_without_safetensors_is_named(server):
    server.files = {}
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        read_weights(NAME)


def test_a_hub_out_of_reach_says_how_to_work_offline(point_at):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point_at(deaf.getsockname()[1])
        with pytest.raises(hub.DownloadError, match=r"(?s)refused.*HF_ENDPOINT"):
            read_weights(NAME)


def test_offline_the_cache_is_used_and_named(server, monkeypatch):
    read_weights("facebook/dinov2-small")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    server.asked.clear()
    assert "backbone.conv1.weight" in read_weights("facebook/dinov2-small")
    with pytest.raises(hub.DownloadError, match=r"need no download: DINOv2-small\.$"):
        read_weights("google/siglip2-base-patch16-224")
    assert server.asked == []


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_certificate_that_is_not_trusted_is_named(point_at, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=proxy"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with running_hub(tls) as server:
        point_at(server.server_port, "https")
        with pytest.raises(InputError, match=r"(?s)not trusted.*SSL_CERT_FILE"):
            read_weights(NAME)
