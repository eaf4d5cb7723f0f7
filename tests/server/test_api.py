"""The routes give what the commands and Python give."""

import csv
import io
import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from metric_learning import Index
from metric_learning.server import schema
from tests.commands import output_of
from tests.server.servers import noise, ok, refused, send, serving
from tests.tiny_finder import photo_with, write_bright_finder


def labels_of(client, **query):
    return {row["label"]: row["images"] for row in ok(client.get("/v1/labels", params=query))}


def test_search_info_and_labels_are_what_the_commands_print(client, folder, tmp_path):
    (tmp_path / "q.png").write_bytes(noise(0))
    (printed,) = json.loads(output_of("search", "--index", folder, tmp_path / "q.png", "--json"))
    first, second = ok(send(client, "search", ("q.png", noise(0)), ("ü.png", noise(1))))
    assert (first["query"], second["query"]) == ("q.png", "ü.png")
    assert first.keys() == printed.keys() <= schema.AnswerReply.model_fields.keys()
    assert {*first["matches"][0], "matched_points"} == schema.Match.__dataclass_fields__.keys()
    schema.AnswerReply.model_validate(first)
    assert (first["label"], first["candidates"]) == (printed["label"], printed["candidates"])
    for ours, theirs in zip(first["matches"], printed["matches"], strict=True):
        assert ours == theirs | {"score": pytest.approx(theirs["score"], abs=1e-4)}
    for route, command in (("index", "info"), ("labels", "labels")):
        printed = json.loads(output_of("index", command, "--index", folder, "--json"))
        assert ok(client.get(f"/v1/{route}")) == printed


def test_embed_gives_the_models_vectors_in_order(client, embedder):
    images = [noise(seed) for seed in range(3)]
    expected = embedder.embed([Image.open(io.BytesIO(image)) for image in images])
    np.testing.assert_allclose(
        ok(send(client, "embed", *images))["embeddings"], expected, atol=1e-4
    )


def test_a_box_asks_about_that_part_alone(client, patterns):
    scene = Image.open(io.BytesIO(noise(0, (60, 40))))
    scene.paste(Image.open(patterns / "class 4" / "2.png"), (30, 10))
    scene.save(file := io.BytesIO(), "PNG")
    for box in ("30,10,50,30", "[30, 10, 50, 30]"):
        (answer,) = ok(send(client, "search", file.getvalue(), box=box))
        assert answer["box"] == [30, 10, 50, 30]
        assert answer["matches"][0]["path"].endswith("2.png")
        assert answer["matches"][0]["score"] == pytest.approx(1, abs=1e-4)


def test_each_box_and_each_found_thing_gets_an_answer(client, index, tmp_path):
    pixels, boxes = photo_with([(1, 1), (5, 3)])
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    texts = [",".join(map(str, box)) for box in boxes]
    given = ok(send(client, f"search?box={texts[0]}", file.getvalue(), box=texts[1]))
    assert [tuple(answer["box"]) for answer in given] == boxes
    index.set_finder(write_bright_finder(tmp_path / "finder"))
    found = ok(send(client, "search", file.getvalue(), find=True))
    np.testing.assert_allclose(sorted(answer["box"] for answer in found), boxes, atol=1)
    assert all(0.5 <= answer["found"] <= 1 for answer in found)
    Image.new("RGB", (64, 64)).save(dark := io.BytesIO(), "PNG")
    assert ok(send(client, "search", dark.getvalue(), find=True)) == []


def test_a_search_takes_the_thousand_boxes_that_it_promises(client):
    boxes = [[0, 0, 5 + number % 40, 5 + number // 40] for number in range(1000)]
    texts = [",".join(map(str, box)) for box in boxes]
    answers = ok(send(client, "search", noise(0, (50, 50)), box=texts, top_k=1))
    assert [answer["box"] for answer in answers] == boxes


def test_every_way_to_ask_gives_what_python_gives(client, index):
    for id in range(1, 21):
        index.update(id, attributes={"price": id, "odd": id % 2})
    photos = [(f"{seed}.png", noise(seed)) for seed in range(3)]
    for images, fields in [
        (photos, {"together": True}),
        (photos, {"by_sequence": True}),
        (photos[:1], {"one_per_label": True, "where": ["price<=15", "odd!=1"]}),
        ([], {"like": 3, "top_k": 7}),
    ]:
        answers = ok(send(client, "search", *images, **fields))
        for answer, wanted in zip(answers, index.search(images or None, **fields), strict=True):
            assert [x["id"] for x in answer["matches"]] == [x.id for x in wanted.matches]
            assert answer.get("queries") == wanted.queries
    assert len(ok(client.post("/v1/search?like=3&top_k=2"))[0]["matches"]) == 2
    mixed = ok(send(client, "search", noise(0), where=['{"odd": 1}', "price>16"]))
    assert {x["id"] for x in mixed[0]["matches"]} == {17, 19}
    assert [x["id"] for x in ok(client.get("/v1/images", params={"where": "price>18"}))] == [19, 20]
    assert "999" in refused(send(client, "search", like=999), 404)
    assert "no words" in refused(send(client, "search", text="oat milk"), 400)
    assert "colour" in refused(send(client, "search", noise(0), where="colour=red"), 400)


def test_only_a_flag_that_is_given_overrides_the_stored_decision(client, folder):
    def verdicts(**flags):
        return {x["verdict"] for x in ok(send(client, "search", *map(noise, range(8)), **flags))}

    at_first = verdicts()
    assert at_first != {"match"} == verdicts(closed_set=True)
    output_of("index", "calibrate", "--index", folder, "--closed_set")
    assert (verdicts(), verdicts(closed_set=False)) == ({"match"}, at_first)


def test_a_sample_stays_out_of_the_gallery_and_can_be_undone(client):
    kept = ok(send(client, "samples", noise(0), noise(1), label="class 1", box="0,0,9,9"), 201)
    ok(send(client, "samples", noise(2)), 201)
    assert [ok(client.get("/v1/index"))[key] for key in ("images", "samples")] == [60, 3]
    ok(client.post(f"/v1/changes/{kept['change']}/undo"))
    assert ok(client.get("/v1/index"))["samples"] == 1


def test_fields_may_come_in_the_form_or_the_url(client):
    ids = ok(send(client, "images", noise(0), label="a", attributes=["shop=1", "row=x=y"]), 201)
    ok(send(client, "images", noise(1), label="a", attributes='{"shop": 1}'), 201)
    for where in (["shop=1", "row=x=y"], '{"row": "x=y"}'):
        (answer,) = ok(send(client, "search", noise(2), where=where))
        assert [match["id"] for match in answer["matches"]] == ids["ids"]
    assert len(ok(send(client, "search?where=shop%3D1", noise(2)))[0]["matches"]) == 2
    assert len(ok(send(client, "search?top_k=7", noise(2)))[0]["matches"]) == 7
    strict, loose = (ok(send(client, "search", noise(2), false_match_rate=x)) for x in (0.02, 0.9))
    assert strict[0]["threshold"] > loose[0]["threshold"]


def test_an_image_is_added_changed_removed_and_restored(client):
    added = ok(send(client, "images", ("mug.png", noise(0)), noise(1), label="红 mug"), 201)
    first, second = added["ids"]
    assert added["new_ids"] == [first, second]
    again = ok(send(client, "images", noise(1), label="红 mug"), 201)
    schema.AddReply.model_validate(again)
    assert (again["ids"], again["new_ids"], again["labels"]) == ([second], [], ["红 mug"])
    assert (again["change"], again["summary"]) == (None, "Nothing was changed.")
    url = f"/v1/images/{first}"
    record = {"id": first, "path": "mug.png", "label": "红 mug", "box": None, "attributes": {}}
    assert ok(client.get(url)) == record
    assert ok(send(client, "search", noise(0)))[0]["matches"][0]["id"] == first
    record["attributes"] = {"b": "2"}
    ok(client.patch(url, json={"attributes": {"a": "1", "b": "2"}}))
    for number, change in ((4, {"attributes": {"a": None}}), (5, {"label": None})):
        reply, entry = ok(client.patch(url, json=change)), ok(client.get(f"/v1/changes/{number}"))
        said = {"change": number, "summary": entry["summary"]}
        assert reply == record | ({"label": None} if "label" in change else {}) | said
    assert [each["id"] for each in ok(client.get("/v1/images?label="))] == [first]
    assert ok(client.delete(url))["change"] == 6
    for gone in (client.get(url), client.delete(url), client.get(f"{url}/picture")):
        assert str(first) in refused(gone, 404)
    assert ok(send(client, "search", noise(0)))[0]["matches"][0]["id"] != first
    assert ok(client.post("/v1/images/restore", json={"ids": [first]}))["restored"] == 1
    assert ok(client.get(url)) == record | {"label": None}


def test_labels_are_renamed_merged_removed_and_paged(client):
    moved = ok(client.post("/v1/labels/rename", json={"old": "class 0", "new": "class 1"}))
    assert labels_of(client, limit=2) == {"class 1": 12, "class 2": 6}
    ok(client.patch("/v1/images", json={"ids": moved["ids"], "label": "Zero"}))
    assert labels_of(client, containing="zer") == {"Zero": 6}
    assert ok(client.post("/v1/labels/remove", json={"label": "Zero"}))["ids"] == moved["ids"]
    assert list(labels_of(client, offset=7)) == ["class 8", "class 9"]
    everything = ok(client.get("/v1/images"))
    page = ok(client.get("/v1/images", params={"after": everything[9]["id"], "limit": 5}))
    assert len(everything) == 54 and page == everything[10:15]


def test_a_picture_is_cut_to_its_box_and_its_size(client):
    scene = Image.new("RGB", (400, 200), "blue")
    scene.paste("red", (0, 0, 200, 100))
    scene.save(file := io.BytesIO(), "PNG")
    (id,) = ok(send(client, "images", file.getvalue(), label="red", box="0,0,200,100"), 201)["ids"]
    picture = Image.open(io.BytesIO(client.get(f"/v1/images/{id}/picture?size=50").content))
    assert (picture.format, picture.size) == ("JPEG", (50, 25))
    assert np.abs(np.asarray(picture, int) - (255, 0, 0)).max() < 8


def test_changes_from_the_command_line_and_another_server_show(client, folder, embedder):
    output_of("index", "rename", "--index", folder, "class 3", "three")
    assert labels_of(client)["three"] == 6
    with closing(Index(folder, embedder)) as same, serving(same) as other:
        (id,) = ok(send(other, "images", noise(0), label="new"), 201)["ids"]
    assert ok(send(client, "search", noise(0)))[0]["matches"][0]["id"] == id


def test_a_new_gallery_is_filled_through_the_server(embedder, tmp_path):
    with closing(Index(tmp_path / "new", embedder)) as new:
        new.add([])
        with serving(new) as client:
            assert ok(client.get("/v1/index"))["images"] == 0
            assert ok(client.get("/v1/review"))["pairs"] == ok(client.get("/v1/labels")) == []
            assert "empty" in refused(send(client, "search", noise(0)), 400)
            ok(send(client, "images", noise(0), label="first"), 201)
            assert ok(send(client, "search", noise(0)))[0]["matches"][0]["label"] == "first"


def test_a_decision_is_saved_in_the_index(client, folder, embedder):
    ok(send(client, "images", noise(0), noise(1)), 201)

    def asked(server):
        pairs = ok(server.get("/v1/review?limit=1000"))["pairs"]
        return [{"first": x["first"]["id"], "second": x["second"]["id"]} for x in pairs]

    pair = asked(client)[0]
    ok(client.post("/v1/review", json=pair | {"same": False}))
    with closing(Index(folder, embedder)) as same, serving(same) as other:
        assert set(pair.values()) not in [set(each.values()) for each in asked(other)]
        assert ok(other.get("/v1/review"))["decided"] == 1
        ok(other.post("/v1/review", json=pair | {"same": None}))
    assert asked(client)[0] == pair
    change = ok(client.post("/v1/review", json=pair | {"same": True}))
    assert {ok(client.get(f"/v1/images/{id}"))["label"] for id in pair.values()} == {
        change["after"]
    }


def test_the_csv_keeps_text_from_running_and_is_valid_data(client, tmp_path):
    (tmp_path / "labels.csv").write_bytes(client.get("/v1/images.csv").content)
    found = json.loads(output_of("check", "--data", tmp_path / "labels.csv", "--json"))
    assert sum(part["images"] for part in found["parts"].values()) == 60
    ok(send(client, "images", ("@a.png", noise(0)), label='=1+"é"', attributes="+k=-v,\nw"), 201)
    rows = list(
        csv.DictReader(io.StringIO(client.get("/v1/images.csv").content.decode("utf-8-sig")))
    )
    assert rows[-1].pop("sighting") and Path(rows[-1].pop("path")).read_bytes() == noise(0)
    assert rows[-1] == {"label": '\'=1+"é"', "'+k": "'-v,\nw", "original name": "'@a.png"}


def test_metrics_count_by_route_and_the_schema_lists_the_routes(client):
    ok(send(client, "search", noise(0)))
    for path in ("/v1/images/1", "/v1/images/2", "/typed-by-a-client", "/health"):
        client.get(path)
    text = client.get("/metrics").text
    values = {
        (sample.name.removeprefix("metric_learning_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert values["requests_total", "GET /v1/images/{id}", "200"] == 2
    assert values["request_seconds_count", "POST /v1/search"] == 1
    assert values["gallery_images",] == 60 and "typed" not in text
    paths = (described := ok(client.get("/openapi.json")))["paths"]
    form = paths["/v1/search"]["post"]["requestBody"]["content"]["multipart/form-data"]
    fields = described["components"]["schemas"][form["schema"]["$ref"].split("/")[-1]]
    assert {"image", "top_k", "false_match_rate", "where", "box"} <= set(fields["properties"])
    assert set(paths["/v1/images/{id}"]) == {"get", "patch", "delete"}
