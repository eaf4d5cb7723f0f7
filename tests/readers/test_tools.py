"""What is particular to each labelling tool's or shop's files."""

import csv
import json
import math
import resource
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from metric_learning import InputError
from metric_learning.inference.inputs import as_parts, boxed
from metric_learning.readers.cells import BOX_COLUMNS, attribute_column, guarded
from metric_learning.readers.decode import decode
from metric_learning.readers.layouts import read_dataset, read_images, read_photos
from tests.readers.pictures import contents, entries, photo, write
from tests.readers.test_boxes import SCENE, YOLO, coco, cvat, labelme, objects, put, roboflow, voc

LEVEL = (28, 26, 68, 46)


def rotated_corners(degrees):
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(-20, -10), (20, -10), (20, 10), (-20, 10)]
    return [[48 + x * cos - y * sin, 36 + x * sin + y * cos] for x, y in offsets]


def rotated_files(degrees):
    corners, theta = rotated_corners(degrees), math.radians(degrees)
    shares = " ".join(f"{x / 96:.6f} {y / 72:.6f}" for x, y in corners[2:] + corners[:2])
    box = f'<box label="no" xtl="28" ytl="26" xbr="68" ybr="46" rotation="{degrees}"/>'
    return {
        "CVAT's COCO": {"a.json": coco(bbox=[28, 26, 40, 20], attributes={"rotation": degrees})},
        "Wildbook's COCO": {"a.json": coco(bbox=[28, 26, 40, 20], theta=theta)},
        "CVAT": {"annotations.xml": cvat(box)},
        "X-AnyLabeling": {"a.json": labelme(shape_type="rotation", points=corners)},
        "YOLO": {"a.txt": f"0 {shares}", "classes.txt": "no"},
        "table": {"t.csv": f"path,label,x,y,w,h,theta\na.jpg,no,28,26,40,20,{theta}"},
    }


@pytest.mark.parametrize("tool", rotated_files(0))
@pytest.mark.parametrize("degrees", [30, 340])
def test_a_rotated_box_is_cut_upright(tmp_path, tool, degrees):
    # Pillow turns anticlockwise, so this leaves the thing turned clockwise.
    photo(1).rotate(-degrees, Image.Resampling.BICUBIC).save(tmp_path / "a.jpg", quality=98)
    put(tmp_path, rotated_files(degrees)[tool])
    images = read_images(tmp_path)
    last = len(images) - 1
    assert images.box(last) == (*LEVEL, degrees)
    difference = np.asarray(images.open(last), int) - np.asarray(photo(1).crop(LEVEL))
    assert np.abs(difference).mean() < 6


def test_a_rotated_box_is_the_same_from_a_jpeg_that_is_decoded_small(tmp_path):
    photo(2, (960, 720)).save(tmp_path / "a.jpg")
    path, box = str(tmp_path / "a.jpg"), (280, 260, 680, 460, 125)
    small = decode(path, box, lambda width, height: 0.2)
    assert small.size == (100, 50)
    assert np.abs(np.asarray(small, int) - np.asarray(decode(path, box).reduce(4))).mean() < 3
    with pytest.raises(InputError, match="far smaller"):
        decode(path, (0, 0, 10**8, 10**8, 1))


def test_a_bbox_that_already_lies_around_the_rotated_outline_is_not_rotated_again(tmp_path):
    outline = [[48, 30, 80, 18, 96, 60, 60, 72]]
    put(tmp_path, {"a.jpg": None})
    put(tmp_path, {"a.json": coco(bbox=[48, 18, 48, 54], rotation=20, segmentation=outline)})
    assert objects(read_images(tmp_path)) == SCENE


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("tool", ["table", "COCO"])
def test_boxes_drawn_on_the_stored_pixels_are_cut_where_they_were_drawn(
    tmp_path, orientation, tool
):
    def tagged(image, tag):
        image.getexif()[0x0112] = tag
        return image

    for name, tag in (("a.png", orientation), ("b.png", 6)):
        photo(3).save(tmp_path / name, exif=tagged(photo(3), tag).getexif())
    document = json.loads(coco("a.png"))
    document["images"].append({"id": 8, "file_name": "b.png", "width": 96, "height": 72})
    document["annotations"].append({"image_id": 8, "category_id": 0, "bbox": [1, 1, 5, 5]})
    table = roboflow("a.png") + "\nb.png,96,72,no,1,1,6,6"
    put(tmp_path, {"t.csv": table} if tool == "table" else {"a.json": json.dumps(document)})
    expected = ImageOps.exif_transpose(tagged(photo(3).crop(SCENE[0][1]), orientation))
    assert read_images(tmp_path).open(0).tobytes() == expected.tobytes()


def test_boxes_drawn_on_the_upright_photo_stay(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo(0, (72, 96)).save(tmp_path / "a.jpg", exif=exif)
    put(tmp_path, {"t.csv": roboflow("a.jpg")})
    assert objects(read_images(tmp_path)) == SCENE


def test_an_empty_bbox_is_named_but_no_bbox_at_all_labels_the_photo(tmp_path):
    put(tmp_path, {"a.jpg": None, "a.json": coco(bbox=[], segmentation=[])})
    dataset = read_dataset(tmp_path)
    assert objects(dataset.train) == SCENE[:1]
    assert "no box and no outline: 1" in dataset.notes()[0]
    put(tmp_path, {"a.json": coco(bbox=[]).replace(', "bbox": []', "")})
    assert objects(read_images(tmp_path)) == [SCENE[0], ("no", None)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_a_small_coco_file_needs_little_address_space(tmp_path):
    put(tmp_path, {"a.jpg": None, "a.json": coco()})
    code = (
        "import sys, metric_learning.readers.layouts as x; print(len(x.read_images(sys.argv[1])))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9)),
    )
    assert printed == b"2\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "file_name,label\na.jpg,1.5 l\nb.jpg,image\n"),
        ("_classes.csv", "filename, 1.5 l, image, label\na.jpg, 1, 0, 0\nb.jpg, 0, 1, 0\n"),
        (
            "metadata.jsonl",
            '{"file_name": "a.jpg", "label": "1.5 l"}\n\n{"label": "image", "file_name": "b.jpg"}',
        ),
    ],
)
def test_a_table_of_labels_in_each_part(tmp_path, name, text):
    for part in ("train", "valid"):
        put(tmp_path / part, {"a.jpg": None, "b.jpg": None, name: text})
    write(tmp_path, "test/c.jpg")
    dataset = read_dataset(tmp_path)
    assert contents(dataset, tmp_path) == {
        part: [(f"{folder}/a.jpg", "1.5 l"), (f"{folder}/b.jpg", "image")]
        for part, folder in (("train", "train"), ("validation", "valid"))
    }
    assert "test, which has no table" in dataset.notes()[0]
    assert len(read_images(tmp_path)) == 5


def test_rows_with_no_class_or_several_are_named(tmp_path):
    rows = "filename, cat, dog\na.jpg, 0, 1\nb.jpg, 0, 0\nc.jpg, 1, 1\nd.jpg, 1, 1\n"
    put(tmp_path, {"train/_classes.csv": rows})
    dataset = read_dataset(tmp_path)
    assert contents(dataset, tmp_path) == {"train": [("train/a.jpg", "dog")]}
    assert '1 row with a 1 under no class ("b.jpg")' in dataset.notes()[0]
    assert '2 rows with a 1 under several ("c.jpg", "d.jpg")' in dataset.notes()[1]


@pytest.mark.parametrize("inner", [("", ""), ("images/", "labels/")])
def test_yolo_numbers_mean_their_own_folders_names(tmp_path, inner):
    for day, names in (("monday", "mug\ncup"), ("tuesday", "cup\nmug")):
        photos, labels = (tmp_path / day / name for name in inner)
        write(photos, "a.jpg")
        put(labels, {"a.txt": YOLO, "classes.txt": names})
    assert read_images(tmp_path).labels.tolist() == ["mug", "cup", "cup", "mug"]
    assert read_images(tmp_path, label_column="folder").categories.tolist()[2] == "cup"
    put(tmp_path, {"data.yaml": "train: [monday, tuesday]\nnames: [mug, cup]"})
    assert read_images(tmp_path).labels.tolist() == ["mug", "cup", "cup", "mug"]
    (tmp_path / "data.yaml").unlink()
    put(tmp_path, {"wednesday/a.jpg": None, "wednesday/a.txt": YOLO})
    with pytest.raises(InputError, match=r"wednesday has no classes\.txt"):
        read_images(tmp_path)


def test_yolo_without_names_and_labelled_by_track(tmp_path):
    lines = YOLO.replace("\n", " 17\n")
    put(tmp_path, {"x/a.jpg": None, "x/a.txt": lines, "data.yaml": "train: x\nnc: 2"})
    assert read_images(tmp_path).labels.tolist() == ["0", "1"]
    assert read_images(tmp_path, label_column="track").labels.tolist() == ["17", "17"]
    with pytest.raises(InputError, match='Give one of "track", "folder"'):
        read_images(tmp_path, label_column="animal")


def test_labelme_circles_pieces_lines_and_flags(tmp_path):
    shapes = [
        {"label": "ball", "shape_type": "circle", "points": [[20, 20], [23, 24]]},
        {"label": "cat", "group_id": 0, "points": [[1, 1], [9, 1], [5, 9]]},
        {"label": "cat", "group_id": 0, "points": [[31, 1], [39, 1], [35, 19]]},
        {"label": "tail", "shape_type": "line", "points": [[1, 1], [9, 9]]},
    ]
    flagged = {"shapes": [], "flags": {"cat": False, "dog": True}, "imagePath": "b.jpg"}
    put(tmp_path, {"a.jpg": None, "a.json": json.dumps({"shapes": shapes})})
    put(tmp_path, {"b.jpg": None, "b.json": json.dumps(flagged), "c.jpg": None})
    dataset = read_dataset(tmp_path)
    expected = [("ball", (15, 15, 25, 25)), ("cat", (1, 1, 39, 19)), ("dog", None)]
    assert objects(dataset.train) == expected
    assert "point or line: 1" in dataset.notes()[0]
    assert "c.jpg" in dataset.notes()[1]


def detections(**more):
    def found(category, conf):
        return {"category": category, "conf": conf, "bbox": [0.125, 0.125, 0.375, 0.5]}

    images = [
        {"file": "zebra 7\\a.jpg", "detections": [found("1", 0.9), found("1", 0.3), found("2", 1)]},
        {"file": "zebra 7/b.jpg", "detections": [found("1", 0.1)]},
        {"file": "zebra 7/c.jpg", "failure": "Failure image access", "detections": None},
    ]
    return json.dumps({"images": images} | more)


def test_megadetectors_animals_are_unlabelled_boxes(tmp_path, caplog):
    put(tmp_path, {"zebra 7/a.jpg": None, "zebra 7/b.jpg": None, "md.json": detections()})
    images = read_images(tmp_path)
    assert (images.labels, images.boxes.tolist()) == (None, [[12, 9, 48, 45]] * 2)
    assert "confidence of 0.2 or more" in caplog.text and "c.jpg" in caplog.text
    with pytest.raises(InputError, match=r"(?s)have no labels.*--label_column folder"):
        read_dataset(tmp_path)
    info = {"detector_metadata": {"typical_detection_threshold": 0.8}}
    put(tmp_path, {"md.json": detections(info=info)})
    dataset = read_dataset(tmp_path / "md.json", label_column="folder")
    assert objects(dataset.train) == [("zebra 7", SCENE[0][1])]


SHOP = """{},Title,Body (HTML),Variant SKU,{},Variant Image
mug,Big mug,"<p>A mug,
see a.jpg</p>",M1,https://cdn.example.com/s/files/1/mug%20front.jpg?v=123,
mug,,,M2,,https://cdn.example.com/s/files/1/mug%20front.jpg?v=123
mug,,,,https://cdn.example.com/s/files/1/back.png?v=124,
card,Gift card,,G1,,
cup,Cup,,C1,https://cdn.example.com/s/files/1/cup.jpg?v=5,https://cdn.example.com/s/red.jpg
"""


@pytest.mark.parametrize("names", [("Handle", "Image Src"), ("URL handle", "Product image URL")])
def test_a_shops_export_is_labelled_by_handle(tmp_path, names):
    files = ["mug front.jpg", "pictures/back.png", "cup/cup.jpg", "red.jpg"]
    put(tmp_path, {"products_export.csv": SHOP.format(*names)} | dict.fromkeys(files))
    dataset = read_dataset(tmp_path)
    assert entries(dataset.train, tmp_path) == list(
        zip(files, ["mug", "mug", "cup", "cup"], strict=True)
    )
    assert dataset.train.attributes_of(1) == {"Title": "Big mug"}
    assert 'no picture: 1 ("card")' in dataset.notes()[0]
    assert read_images(tmp_path, label_column="Title").labels[1] == "Big mug"
    put(tmp_path, {"products_export.csv": SHOP.format(*names).replace("red.jpg", "back.png")})
    with pytest.raises(InputError, match=r"line 7: .* have one file name"):
        read_dataset(tmp_path)


def test_mpo_photos_are_read_and_raw_files_are_named(tmp_path):
    write(tmp_path, "a/1.jpg")
    photo(5).save(tmp_path / "a/2.MPO", "MPO", save_all=True, append_images=[photo(6)], quality=98)
    for name in ("3.NEF", "4.raf", "5.CR3"):
        photo(7).save(tmp_path / "a" / name, "TIFF")
    dataset = read_dataset(tmp_path)
    assert np.abs(np.asarray(dataset.train.open(1), int) - np.asarray(photo(5))).mean() < 6
    assert "3 pictures in camera RAW" in dataset.notes()[0]
    put(tmp_path, {"train.txt": "a/1.jpg a"})
    assert "3 pictures in camera RAW" in read_dataset(tmp_path).notes()[0]
    with pytest.raises(InputError, match="must be converted"):
        decode(str(tmp_path / "a/3.NEF"))


def with_an_empty_photo():
    document = json.loads(coco())
    document["images"].append({"id": 8, "file_name": "b.jpg"})
    return json.dumps(document)


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": with_an_empty_photo()},
        {"a.txt": YOLO, "b.txt": "", "classes.txt": "mug\nno"},
        {"a.xml": voc(), "b.xml": ""},
        {"a.json": labelme(), "b.json": '{"shapes": [], "imagePath": "b.jpg"}'},
        {"annotations.xml": cvat(more='<image name="b.jpg"/>')},
        {"t.csv": roboflow("a.jpg") + "\nb.jpg,96,72,,,,,\nc.jpg,96,72,mug,,,,"},
    ],
)
def test_each_photo_comes_with_all_its_boxes_or_none(tmp_path, files):
    put(tmp_path, {"a.jpg": None, "b.jpg": None} | files)
    [(part, found)] = read_photos(tmp_path).items()
    assert (part, found.photos.paths) == ("train", [f"{tmp_path}/a.jpg", f"{tmp_path}/b.jpg"])
    assert found.boxes == [[box for _, box in SCENE], []]
    assert found.take([1, 0]).labels == [[], ["mug", "no"]]
    assert found.photos.open(0).size == (96, 72)


def test_photos_keep_their_parts_without_labels_and_class_folders_have_none(tmp_path):
    put(tmp_path, {"t.csv": "path,split,x,y,w,h\na.jpg,train,1,1,5,5\nb.jpg,test,1,1,5,5"})
    assert list(read_photos(tmp_path / "t.csv")) == ["test", "train"]
    write(tmp_path, "plain/mug/a.jpg")
    assert read_photos(tmp_path / "plain") == {}


awkward = st.sampled_from(["-80 ginger", "'=x", "62.0", '[{"a', "# x", "path", " a \r\n b ", "x"])
cells = awkward | st.text("'=+-@ \t\n\",;a1.", min_size=1, max_size=6)
keys = st.sampled_from([*"xywh", "path", "Split", "angle", "theta", "attribute path", "=a", "id"])
boxes = st.sampled_from([[], [0, 0, 1, 1], [-3, 2, 30, 40, 350]])


@given(
    st.lists(
        st.tuples(cells.map(str.strip), boxes, st.dictionaries(keys, cells)), min_size=1, max_size=4
    )
)
def test_our_own_table_is_read_back_unchanged(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("own")
    names = sorted({key for _, _, attributes in rows for key in attributes})
    edges = BOX_COLUMNS[: max(len(box) for _, box, _ in rows)]
    with open(folder / "t.csv", "w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["path", "label", *edges, *map(attribute_column, names)])
        for n, (label, box, attributes) in enumerate(rows):
            others = [guarded(attributes.get(name, "")) for name in names]
            blanks = [""] * (len(edges) - len(box))
            writer.writerow([guarded(f"-{n}.jpg"), guarded(label), *box, *blanks, *others])
    images = read_images(folder / "t.csv")
    labels = [""] * len(rows) if images.labels is None else images.labels.tolist()
    assert images.paths == [f"{folder}/-{n}.jpg" for n in range(len(rows))]
    assert rows == [
        (label, list(images.box(n) or ()), images.attributes_of(n))
        for n, label in enumerate(labels)
    ]


def test_a_results_rotated_box_can_be_given_again(tmp_path):
    write(tmp_path, "a.jpg")
    [images] = boxed(as_parts(tmp_path / "a.jpg"), (-3, 2, 30, 40, 350))
    assert images.open(0).size == (33, 38)
    with pytest.raises(InputError, match="no part of an image"):
        boxed(as_parts(tmp_path / "a.jpg"), (-3, 2, 30, 40))
