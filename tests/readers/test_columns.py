"""Tables as competitions and labelling tools write them, and the options that say how to read."""

import pytest

from metric_learning import Dataset, InputError, check
from metric_learning.readers.layouts import read_dataset, read_images
from tests.commands import refusal, run_command
from tests.readers.pictures import contents, entries, write


def table(folder, text, name="data.csv", encoding="utf-8"):
    (folder / name).write_text(text, encoding)
    return folder / name


def test_columns_are_chosen_by_name_and_the_others_become_attributes(tmp_path):
    file = table(tmp_path, "shot,label,Tag No,site\na.jpg,seal,7,north\nb.jpg,seal,8,\n")
    images = read_images(file, path_column="shot", label_column="tag_no")
    assert entries(images, tmp_path) == [("a.jpg", "7"), ("b.jpg", "8")]
    turned = images.take([1, 0])
    assert [turned.attributes_of(i) for i in (0, 1)] == [
        {"label": "seal"},
        {"label": "seal", "site": "north"},
    ]
    with pytest.raises(InputError, match=r'no column "sight".*Did you mean site'):
        read_images(file, path_column="shot", label_column="sight")


def test_an_id_that_never_repeats_is_no_label_in_a_gallery(tmp_path, caplog):
    assert read_images(table(tmp_path, "id,path\n1,a.jpg\n2,b.jpg\n")).labels is None
    assert "--label_column id" in caplog.text
    assert read_images(table(tmp_path, "id,path\n1,a.jpg\n1,b.jpg\n")).class_sizes == {"1": 2}


@pytest.mark.parametrize("flag", ["--label_column", "--path_column", "--encoding"])
def test_an_option_that_cannot_apply_is_refused(tmp_path, flag):
    write(tmp_path, "a/1.jpg")
    assert f"{flag} is for" in refusal("check", "--data", tmp_path, flag, "gbk")
    assert "no encoding" in refusal("check", "--data", tmp_path, "--encoding", "base64")


@pytest.mark.parametrize(("inner", "suffix"), [("train", ".jpg"), ("train_images", "")])
def test_a_competitions_folder(tmp_path, inner, suffix):
    write(tmp_path, f"{inner}/a.jpg", f"{inner}/b.jpg", "test/c.jpg")
    table(tmp_path, f"Image,Id\na{suffix},w_1\nb{suffix},w_1\n", "train.csv")
    table(tmp_path, "Image\nc.jpg\n", "test.csv")
    table(tmp_path, "Image,Id\nc.jpg,new_whale w_1\n", "sample_submission.csv")
    expected = [(f"{inner}/a.jpg", "w_1"), (f"{inner}/b.jpg", "w_1")]
    assert contents(read_dataset(tmp_path), tmp_path) == {"train": expected}


@pytest.fixture
def whales(tmp_path):
    def listed(catch_all):
        labels = [*"aabbccddeeff", *[catch_all] * 6]
        write(tmp_path, *(f"{row}.jpg" for row in range(len(labels))))
        return table(
            tmp_path, "Image,Id\n" + "".join(f"{r}.jpg,{x}\n" for r, x in enumerate(labels))
        )

    return listed


@pytest.mark.parametrize("label", ["new_whale", "unknown", "misc"])
def test_a_catch_all_class_is_named_and_can_be_ignored(whales, label):
    file = whales(label)
    warning = run_command("check", "--data", file)[1]
    assert "6 of the 18 images (33%)" in warning and f'--ignore_label "{label}"' in warning
    assert any("--ignore_label" in note for note in check(file).notes)
    assert list(read_dataset(file, ignore_label=[label]).train.class_sizes) == list("abcdef")
    assert check(file, ignore_label=f"{label},a", test_fraction=0).parts["train"]["images"] == 10
    assert read_images(file, ignore_label=label).labels.tolist()[11:] == ["f", *[""] * 6]


def test_rows_without_a_label_are_of_no_class(whales):
    dataset = read_dataset(whales(""))
    assert dataset.train.labels.tolist() == list("aabbccddeeff")
    assert all(word in dataset.notes()[0] for word in ("6 images", "--ignore_label", "line 14"))


def test_even_classes_get_no_warning_and_a_mistyped_label_gets_one(tmp_path, caplog):
    file = table(tmp_path, "1.jpg mug\n2.jpg cup\n3.jpg jug\n", "all.txt")
    read_dataset(file)
    assert caplog.text == ""
    read_dataset(file, ignore_label=["mugs"])
    assert "Did you mean mug?" in caplog.text
    with pytest.raises(InputError, match="leaves no image"):
        read_dataset(file, ignore_label=["mug,cup,jug"])


def test_a_gallery_keeps_images_of_no_class_as_distractors(tmp_path):
    for part in ("query", "gallery"):
        table(tmp_path, f"{part}1.jpg a\n{part}2.jpg -1\n", f"{part}.txt")
    test = read_dataset(tmp_path, ignore_label=["-1"]).test
    assert (test.query.labels.tolist(), test.gallery.labels.tolist()) == (["a"], ["a", ""])


def test_a_dataset_from_python_can_ignore_a_label():
    dataset = Dataset.from_paths(["1.jpg", "2.jpg", "3.jpg"], [4, -1, 4], ignore_label=-1)
    assert dataset.train.paths == ["1.jpg", "3.jpg"]


@pytest.mark.parametrize("source", ["folders", "list", "table", "python"])
def test_labels_that_look_the_same_are_one_class(tmp_path, source):
    labels = ["mug", "mug\u00a0", "mug\u200b", "caf\u00e9 cup", "cafe\u0301\u00a0cup"]
    paths = [f"{label}/1.jpg" for label in labels]
    rows = "".join(f"{row}.jpg,{label}\n" for row, label in enumerate(labels))
    if source == "folders":
        write(tmp_path, *paths)
    elif source != "python":
        table(tmp_path, "path,label\n" * (source == "table") + rows, "train.txt")
    dataset = Dataset.from_paths(paths, labels) if source == "python" else read_dataset(tmp_path)
    assert dataset.train.class_sizes == {"café cup": 2, "mug": 3}


@pytest.mark.parametrize("other", ["Big Mug", "big mug.", "big  mug", "big \uff4d\uff55\uff47"])
def test_labels_that_may_be_one_are_named(tmp_path, caplog, other):
    file = table(tmp_path, f"path,label\n1.jpg,big mug\n2.jpg,{other}\n")
    assert other in read_dataset(file).notes()[-1]
    read_images(file)
    assert other in caplog.text


@pytest.mark.parametrize(
    ("listed", "stored"),
    [
        ("/data/upload/1/3f2a-cat.jpg", "upload/1/3f2a-cat.jpg"),
        ("/data/upload/1/3f2a-cat.jpg", "3f2a-cat.jpg"),
        ("/data/upload/1/3f2a-cat.jpg", "cat.jpg"),
        ("/data/local-files/?d=pets/my%20cat.jpg", "pets/my cat.jpg"),
        ("C:\\Users\\me\\pets\\cat.jpg", "pets/cat.jpg"),
    ],
)
def test_paths_from_label_studio_or_another_machine(tmp_path, listed, stored):
    write(tmp_path / "media", stored)
    (tmp_path / "away").mkdir()
    file = table(tmp_path / "away", f"annotation_id,choice,id,image\n1,Cat,1,{listed}\n")
    images = read_dataset(file, tmp_path / "media").train
    assert entries(images, tmp_path / "media") == [(stored, "Cat")]
    assert "--image_root" in refusal("train", "--data", file, "--model", "Conv4")


def test_no_image_is_taken_for_another_of_the_same_name(tmp_path):
    write(tmp_path, "1.jpg", "a/1.jpg", "a/2.jpg")
    file = table(tmp_path, "/old/a/1.jpg a\n/old/a/2.jpg a\n/old/b/1.jpg b\n", "all.txt")
    assert read_images(file).paths[2] == f"{tmp_path}/b/1.jpg"


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(("name", "header"), [("train.txt", ""), ("shoes.csv", "path,label\n")])
def test_another_encoding_is_named_and_then_read(tmp_path, encoding, name, header):
    write(tmp_path, "1.jpg")
    file = table(tmp_path, header + "1.jpg,凉鞋\n", name, encoding)
    for data in (file, tmp_path):
        assert "--encoding" in refusal("check", "--data", data)
        assert read_dataset(data, encoding=encoding).train.labels.tolist() == ["凉鞋"]
