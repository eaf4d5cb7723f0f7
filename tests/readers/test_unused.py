"""Annotation files that no reader used stop the work. Other files do not."""

import json

import pytest

from metric_learning import InputError, check
from metric_learning.readers.layouts import read_dataset, read_images
from tests.commands import refusal
from tests.readers.test_boxes import YOLO, coco, labelme, put

PHOTOS = dict.fromkeys(["cat/tom.jpg", "cat/kit.jpg", "dog/rex.jpg", "dog/fly.jpg"])
LIST = "".join(f"{path} {path[:3]}\n" for path in PHOTOS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cat/tom.txt", YOLO),
        ("cat/tom.txt", "a cat on a mat"),
        ("ann/tom.jpg.json", '{"objects": [{"points": {"exterior": [[1, 2], [3, 4]]}}]}'),
        ("cat/tom.json", labelme("tom.jpg")),
        ("via.json", '{"tom.jpg1234": {"filename": "tom.jpg", "regions": []}}'),
        ("cat/sheet.csv", "shot,who\ntom.jpg,Tom\n"),
        ("breeds.csv", "id,breed\ntom,manx\nkit,manx\nrex,pug\n"),
        ("all.txt", LIST),
        ("gt.xml", "<frames><frame n='1'><bbox x='1'/></frame></frames>"),
        ("sheet.xlsx", "PK"),
        pytest.param("t.csv", f"path,label,x\n1,1,{'x' * 200_000}\n", id="long line"),
        ("annotations.xml", ""),
        ("export.ndjson", '{"data_row": {"external_id": "rex.jpg"}}'),
    ],
)
@pytest.mark.parametrize("read", [read_dataset, read_images])
def test_an_unread_annotation_is_named_with_a_way_on(tmp_path, name, text, read):
    put(tmp_path, PHOTOS | {name: text})
    with pytest.raises(InputError, match=f"(?s)class folders.*{name}.*pass --ignore_annotations"):
        read(tmp_path)
    dataset = read_dataset(tmp_path, ignore_annotations=True)
    assert dataset.train.class_sizes == {"cat": 2, "dog": 2}
    assert name in dataset.remarks[-1]


@pytest.mark.parametrize(
    "files",
    [
        {"README.txt": "See cat/tom.jpg", "LICENSE.txt": "tom.jpg: CC0", "notes.txt": "by Tuesday"},
        {"cat/tom.xmp": "<x:xmpmeta/>", "cat/tom.xml": "<x:xmpmeta/>", "cat/tom.AAE": "<plist/>"},
        {"cat/tom.jpg.json": '{"title": "tom.jpg", "photoTakenTime": {}}', "cat/kit.txt": ""},
        {"md5.txt": "0" * 32 + "  cat/tom.jpg", "dataset-metadata.json": '{"title": "Pets"}'},
        {"output/Conv4/config.yaml": "", "output/Conv4/train.log": ""}
        | {"output/Conv4/split.json": '["tom", "kit", "rex"]'},
        {"gallery/index.sqlite": "", "gallery/originals/ab/cd.jpg": None},
        {"export/embedder.json": "{}", "export/inference.json": '{"bbox": 1}'},
        {"matches.csv": "\ufeffquery,answer,matched,rank,path,label\nq.jpg,a,1,1,cat/tom.jpg,a\n"},
        {
            "out/groups.csv": '\ufeff"path","label"\n"../cat/tom.jpg","1"\n',
            "report.html": "tom.jpg",
        },
        {"found.json": json.dumps([{"query": "cat/tom.jpg"}], indent=1)},
    ],
)
def test_other_files_and_our_own_outputs_change_nothing(tmp_path, files):
    put(tmp_path, PHOTOS | files)
    dataset = read_dataset(tmp_path)
    assert (dataset.layout, dataset.train.class_sizes) == ("class folders", {"cat": 2, "dog": 2})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("metadata.csv", "file_name,who\na.jpg,Tom", "no column is named `label`.*--label_column"),
        ("_classes.csv", "filename,cat,dog\na.jpg,1,0\nb.jpg,n/a,1", 'line 3: cat is "n/a"'),
        ("metadata.jsonl", '{"file_name": "a.jpg",}', "line 1, column .*: not JSON"),
    ],
)
def test_the_stop_says_why_a_table_was_not_read(tmp_path, name, text, cause):
    put(tmp_path / "train", {"a.jpg": None, name: text})
    with pytest.raises(InputError, match=cause):
        read_dataset(tmp_path)


def test_more_lists_beside_the_lists_get_a_note_but_boxes_stop(tmp_path):
    put(tmp_path, PHOTOS | {"train.txt": LIST, "studio_train.txt": LIST})
    assert "studio_train.txt" in read_dataset(tmp_path).notes()[0]
    put(tmp_path, {"boxes.json": coco("cat/tom.jpg")})
    with pytest.raises(InputError, match=r"read as lists.*1 file .*boxes\.json"):
        read_dataset(tmp_path)
    assert len(read_images(tmp_path / "train.txt")) == 4
    assert len(read_images(tmp_path / "boxes.json")) == 2
    assert check(tmp_path, ignore_annotations=True).layout == "lists"


@pytest.mark.parametrize(
    "command",
    [
        "check",
        "train --model Conv4 --model_save_dir {out}",
        "eval --model Conv4",
        "embed --model Conv4 --output {out}.npz",
        "group --model Conv4 --output {out}.csv",
        "index add --model Conv4 --index {out}",
    ],
)
def test_every_command_stops_before_it_writes(tmp_path, command):
    put(tmp_path / "pets", PHOTOS | {"cat/tom.txt": YOLO})
    words = [word.format(out=tmp_path / "out") for word in command.split()]
    assert "--ignore_annotations" in refusal(*words, "--data", tmp_path / "pets")
    assert [path.name for path in tmp_path.iterdir()] == ["pets"]
