"""The history, conflicts and downloads over HTTP, and what proxies and other clients do."""

import io
import socket
import zipfile

import httpx
import pytest

from metric_learning import Index
from tests.server.servers import noise, ok, refused, send, serving


def test_changes_are_listed_undone_and_purged(client):
    added = ok(send(client, "images", noise(0), label="mug"), 201)
    (id,) = added["ids"]
    removed = ok(client.post("/v1/images/remove", json={"ids": [1, id]}))
    listed = ok(client.get("/v1/changes?limit=2"))
    assert [x["id"] for x in listed] == [removed["change"], added["change"]]
    assert [x["id"] for x in ok(client.get("/v1/trash"))] == [id, 1]
    assert client.get(f"/v1/trash/{id}/picture").headers["Content-Type"] == "image/jpeg"
    undone = ok(client.post(url := f"/v1/changes/{removed['change']}/undo"))
    assert (undone["skipped"], ok(client.get("/v1/trash"))) == ([], [])
    assert "already" in refused(client.post(url), 409)
    ok(client.post(f"/v1/changes/{undone['change']}/undo"))
    assert ok(client.post("/v1/trash/purge"))["purged"] == 2
    refused(client.post("/v1/changes/99/undo"), 404)


def test_a_stale_tab_gets_409(client, index):
    ok(client.patch("/v1/images", json={"ids": [1, 2], "label": "class 1"}))
    ok(client.post("/v1/labels/rename", json={"old": "class 2", "new": "two"}))
    before, seen = index.records(), {"expected": {"label": "class 0"}}
    for response in (
        client.post("/v1/images/remove", json={"ids": [1, 2, 3]} | seen),
        client.patch("/v1/images/1", json={"label": "mug"} | seen),
        client.delete("/v1/images/1?expected_label=class 0"),
        client.post("/v1/labels/remove", json={"label": "class 1", "ids": [7, 8, 9, 10, 11, 12]}),
        client.post("/v1/labels/rename", json={"old": "class 0", "new": "two", "merge": False}),
        send(client, "images", noise(0), label="class 2", label_exists="true"),
        client.post(
            "/v1/review", json={"first": 1, "second": 60, "same": True, "labels": ["class 0", None]}
        ),
    ):
        refused(response, 409)
    assert index.records() == before


def test_a_request_with_a_key_takes_effect_once(client):
    key = {"Idempotency-Key": "one"}
    first = ok(client.delete("/v1/images/1", headers=key))
    ok(client.post("/v1/images/restore", json={"ids": [1]}))
    assert ok(client.delete("/v1/images/1", headers=key)) == first
    ok(client.get("/v1/images/1"))


def test_an_upload_of_a_file_that_the_gallery_has_is_that_image(client, index, patterns):
    photo, before = (patterns / "class 0/0.png").read_bytes(), index.records()
    same = ok(send(client, "images", photo, label="class 0"), 201)
    assert (same["ids"], same["new_ids"], same["change"]) == ([1], [], None)
    held = ok(send(client, "images", photo, label="mug"), 201)
    assert (held["change"], held["skipped"][0]["code"], index.records()) == (None, "held", before)
    moved = ok(send(client, "images", photo, label="mug", move=True), 201)
    index.sync()
    assert (len(index), index.get(1).label, index.get(1).path) == (60, "mug", before[0].path)
    ok(client.post(f"/v1/changes/{moved['change']}/undo"))
    assert index.records() == before


def test_the_zip_holds_the_originals(client):
    ok(send(client, "images", noise(0), label="mug"), 201)
    with zipfile.ZipFile(io.BytesIO(client.get("/v1/images.zip").content)) as archive:
        *_, upload, table = archive.namelist()
        assert (archive.read(upload), table, len(archive.namelist())) == (
            noise(0),
            "labels.csv",
            62,
        )


def test_a_server_with_a_given_model_follows_a_rebuild(client, folder, run):
    Index(folder).rebuild(run.folder / "3")
    assert client.head("/health").status_code == 200
    (id,) = ok(send(client, "images", noise(0)), 201)["ids"]
    best = Index(folder).search(noise(0))[0].matches[0]
    assert (best.id, best.score) == (id, pytest.approx(1, abs=1e-3))


@pytest.mark.parametrize("chunked", [False, True])
def test_an_upload_is_read_despite_an_upgrade_to_http_2(client, chunked):
    whole = client.build_request("POST", "/v1/search", files={"image": noise(0, (200, 200))})
    headers = {"Content-Type": whole.headers["Content-Type"], "HTTP2-Settings": "AAMAAABk"}
    headers |= {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}
    for _ in range(2):
        body = iter([whole.read()]) if chunked else whole.read()
        assert ok(client.post("/v1/search", content=body, headers=headers))[0]["matches"]


def test_an_idle_connection_is_closed_after_the_chosen_time(index):
    with serving(index, keep_alive_seconds=1) as client:
        url = httpx.URL(client.base_url)
        with socket.create_connection((url.host, url.port), timeout=40) as idle:
            idle.sendall(b"HEAD /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert idle.makefile("rb").read().startswith(b"HTTP/1.1 200")
