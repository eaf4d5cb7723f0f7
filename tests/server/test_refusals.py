"""Bad input, limits and access."""

import io
import socket
import struct
import zlib

import pytest
from PIL import Image, ImageFile

from metric_learning import RunError
from metric_learning.server.access import download_pass
from tests.commands import refusal
from tests.server.servers import noise, ok, refused, send, serving

TOKEN = "a-token-for-the-tests"


def png_that_claims(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + noise(0)[24:29]
    return noise(0)[:12] + header + struct.pack(">I", zlib.crc32(header)) + noise(0)[33:]


def routes(client, **headers):
    paths = ok(client.get("/openapi.json", headers=headers))["paths"]
    return [(method, path.replace("{id}", "1")) for path in paths for method in paths[path]]


def test_bad_input_gets_a_sentence_that_names_it_and_changes_nothing(client, index):
    before, photo = index.records(), noise(0)
    nested = {"content": "[" * 100_000, "headers": {"Content-Type": "application/json"}}
    for response, status, words in [
        (send(client, "search", ("notes.txt", b"hello")), 400, "notes.txt"),
        (send(client, "search", ("none.png", b"")), 400, "none.png"),
        (send(client, "images", photo, ("cut.png", photo[:200]), label="a"), 400, "cut.png"),
        (client.post("/v1/search", content=photo), 400, "multipart"),
        (client.post("/v1/search", files={"file": photo}), 400, "`image`"),
        (send(client, "search", photo, top_k=0), 400, "top_k"),
        (send(client, "search", photo, topk=3), 400, "topk"),
        (send(client, "search?top_k=2", photo, top_k=3), 400, "two values"),
        (send(client, "search", photo, false_match_rate="nan"), 400, "false_match_rate"),
        (send(client, "search", photo, box="1,2,3"), 400, "box"),
        (send(client, "search", photo, box="90,90,99,99"), 400, "box"),
        (send(client, "search", photo, box="9,9,2,2"), 400, "box"),
        (send(client, "search", photo, photo, box=["0,0,9,9"] * 501), 413, "1000 boxes"),
        (send(client, "search", photo, box=["0,0,9,9"] * 2001), 413, "fields"),
        (send(client, "search", photo, find=True), 400, "finder"),
        (send(client, "images", photo, box=["0,0,9,9", "1,1,9,9"]), 400, "two values"),
        (send(client, "matched_points", photo), 400, "id is missing"),
        (send(client, "matched_points", photo, id=999), 404, "999"),
        (send(client, "matched_points", photo, photo, id=1), 400, "one image"),
        (send(client, "search", photo, where="colour"), 400, "KEY=VALUE"),
        (send(client, "search", photo, where='{"a":' * 10_000), 400, "where"),
        (send(client, "embed", photo, label="a"), 400, "label"),
        (client.patch("/v1/images/1", json={}), 400, "Nothing to change"),
        (client.patch("/v1/images/1", json={"lable": "a"}), 400, "lable"),
        (client.patch("/v1/images/1", content="label=a"), 400, "JSON"),
        (client.patch("/v1/images/1", **nested), 400, "body"),
        (client.patch("/v1/images", json={"ids": [1, 999], "label": "a"}), 404, "999"),
        (client.post("/v1/labels/rename", json={"old": "absent", "new": "a"}), 400, "absent"),
        (client.post("/v1/review", json={"first": 1, "second": 999, "same": True}), 404, "999"),
        (client.get("/v1/review?kind=other"), 400, "kind"),
        (client.get(f"/v1/images/{10**30}"), 400, "id"),
        (client.get("/v1/search"), 405, "/openapi.json"),
        (client.get("/v2"), 404, "/openapi.json"),
    ]:
        assert words in refused(response, status)
    assert (index.records(), index.reviews()) == (before, {})
    assert send(client, "images", b"hello").json()["code"] == "unreadable"
    reply = send(client, "images", photo[:200]).json()
    assert "truncated" in reply["error"] and "--" not in reply["error"] and reply["advice"]
    assert reply["code"] == "unreadable"


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_uploads_past_a_limit_are_refused_before_they_are_decoded(index, monkeypatch):
    decoded, load = [], ImageFile.ImageFile.load
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda self: decoded.append(1) or load(self))
    with serving(index, max_images=2, max_upload_mb=0.1, max_megapixels=1) as client:
        for route in ("search", "embed", "images"):
            assert "2 images" in refused(send(client, route, *[noise(0)] * 3), 413)
            assert "0.1 MB" in refused(send(client, route, noise(0, (200, 200))), 413)
            for side in (1001, 25_000, 1_000_000):
                large = ("large.png", png_that_claims(side, side))
                assert "large.png" in refused(send(client, route, noise(0), large), 413)
        whole = client.build_request("POST", "/v1/embed", files={"image": noise(0, (200, 200))})
        kind = {"Content-Type": whole.headers["Content-Type"]}
        refused(client.post("/v1/embed", content=iter([whole.read()]), headers=kind), 413)
        assert not decoded
        Image.new("L", (1000, 1000)).save(file := io.BytesIO(), "PNG")
        assert len(ok(send(client, "search", noise(0), file.getvalue()))) == 2
        assert decoded


def test_no_path_or_url_in_a_request_is_opened(client, tmp_path):
    Image.new("RGB", (20, 20), "red").save(private := tmp_path / "private.png")
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        for name in (str(private), f"http://127.0.0.1:{bystander.getsockname()[1]}/a.png"):
            assert "file" in refused(client.post("/v1/search", files={"image": (None, name)}), 400)
            refused(send(client, "search", (name, name.encode())), 400)
        bystander.setblocking(False)
        with pytest.raises(BlockingIOError):
            bystander.accept()
    (id,) = ok(send(client, "images", (str(private), noise(0)), label="a"), 201)["ids"]
    picture = Image.open(io.BytesIO(client.get(f"/v1/images/{id}/picture").content))
    assert picture.getextrema()[1][1] > 100  # the upload, which has some green
    refused(client.patch(f"/v1/images/{id}", json={"path": str(private)}), 400)
    for path in ("/page/..%2Fapp.py", "/page/%2E%2E"):
        refused(client.get(path), 404)


def test_without_a_token_only_this_machine_and_its_own_page_may_ask(client, index):
    port = client.base_url.port
    for host in (f"localhost:{port}", f"127.0.0.1:{port}", f"[::1]:{port}", "LOCALHOST"):
        ok(client.get("/v1/index", headers={"Host": host, "Origin": f"http://{host}"}))
    for host in (f"shop.example:{port}", "127.0.0.1.example", "localhost.example"):
        own_site = {"Host": host, "Origin": f"http://{host}"}
        assert "Host" in refused(client.get("/v1/index", headers=own_site), 403)
    for origin in ("https://shop.example", "null", f"http://127.0.0.1:{port + 1}"):
        response = send(client, "images", noise(0), headers={"Origin": origin}, label="a")
        assert "Origin" in refused(response, 403)
    assert len(index) == 60


def test_without_a_token_nothing_is_answered_through_a_proxy(client):
    for name in ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via"):
        assert "proxy" in refused(client.get("/v1/images.zip", headers={name: "10.0.0.7"}), 403)
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as as_nginx:
        as_nginx.sendall(b"GET /v1/labels HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        assert as_nginx.recv(4096).startswith(b"HTTP/1.1 403")


def test_with_a_token_only_health_and_the_pages_files_are_open(index):
    right = {"Authorization": f"Bearer {TOKEN}", "Host": "shop.example", "Via": "1.1 proxy"}
    with serving(index, TOKEN) as client:
        others = [("get", "/openapi.json"), ("get", "/page/settings"), ("get", "/absent")]
        for method, path in {*routes(client, **right), *others} - {("get", "/health")}:
            for sent in ("Bearer wrong", f"Basic {TOKEN}", "Bearer", None):
                headers = {"Authorization": sent} if sent else {}
                assert "token" in refused(client.request(method, path, headers=headers), 401)
        for path in ("/health", "/", "/page/app.js", "/page/base.css"):
            response = client.get(path)
            assert response.status_code == 200
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        ok(send(client, "search", noise(0), headers=right))


def test_a_pass_opens_the_downloads_alone_and_for_a_moment(index):
    with serving(index, TOKEN) as client:
        given = ok(client.get("/page/download_pass", headers={"Authorization": f"Bearer {TOKEN}"}))
        assert client.get("/v1/images.zip", params=given).status_code == 200
        refused(client.get("/v1/images", params=given), 401)
        later = given | {"until": int(given["until"]) + 1}
        for wrong in (later, download_pass(TOKEN, "1000"), download_pass("another"), {}):
            refused(client.get("/v1/images.zip", params=wrong), 401)


def test_a_table_is_read_as_a_spreadsheet_saved_it_or_refused(client):
    def read(text, encoding="utf-8"):
        return client.post("/page/table", files={"table": text.encode(encoding)})

    (row,) = ok(read("path;label;price\r\nimages/1.png;café;1,5\r\n"))
    assert (row["label"], row["box"], row["attributes"]) == ("café", None, {"price": "1,5"})
    assert "UTF-8" in refused(read("path,label\na.png,café\n", "cp1252"), 400)
    for text in ("", "file,class\na.png,x", "path,label\na.png", "path,label,xmin\na.png,x,1"):
        assert "labels.csv" in refused(read(text), 400)


def test_read_only_refuses_every_change(index):
    revision = index.revision
    with serving(index, read_only=True) as client:
        for method, path in routes(client):
            if path in ("/v1/search", "/v1/embed", "/v1/stored"):
                ok(send(client, path.removeprefix("/v1/"), noise(0)))
            elif path == "/v1/matched_points":
                ok(send(client, "matched_points", noise(0), id=1))
            elif path == "/v1/trash/1/picture":
                refused(client.get(path), 404)
            elif method == "get":
                assert client.get(path).status_code == 200
            else:
                assert "read-only" in refused(client.request(method, path), 403)
    assert index.revision == revision


def test_a_store_that_is_down_gives_503(client, index, monkeypatch):
    def down(*_):
        raise RunError("the database at db.example cannot be reached.")

    for method in ("__len__", "info"):
        monkeypatch.setattr(type(index), method, down)
    assert "db.example" in refused(response := client.get("/v1/index"), 503)
    assert response.headers["Retry-After"]
    assert "db.example" not in refused(client.get("/health"), 503)
    assert "metric_learning_gallery_images NaN" in client.get("/metrics").text


def test_the_command_refuses_before_the_long_work(tmp_path, monkeypatch):
    assert "METRIC_LEARNING_TOKEN" in refusal("serve", "--host", "0.0.0.0")
    assert "cannot be read" in refusal("serve", "--token_file", tmp_path / "absent")
    assert "--index" in refusal("serve", "--model", "Conv4")
    assert "absent" in refusal("serve", "--port", 0, "--read_only", "--index", tmp_path / "absent")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal("serve", "--port", taken.getsockname()[1])
    monkeypatch.setenv("METRIC_LEARNING_TOKEN", "")
    assert "must hold the token" in refusal("serve")
