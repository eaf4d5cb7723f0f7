"""What is particular to each labelling tool's or shop's files."""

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
from metric_learning.readers.cells import own_table
from metric_learning.readers.decode import decode
from metric_learning.readers.images import Images
from metric_learning.readers.labels import MAX_ATTRIBUTE_LENGTH, MAX_ATTRIBUTES, MAX_LABEL_BYTES
from metric_learning.readers.layouts import read_dataset, read_images, read_photos
from metric_learning.readers.verify import verified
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
    assert "no table of labels: 1" in dataset.notes()[0]
    assert len(read_images(tmp_path)) == 5


def test_rows_with_no_class_or_several_are_named(tmp_path):
    rows = "filename, cat, dog\na.jpg, 0, 1\nb.jpg, 0, 0\nc.jpg, 1, 1\nd.jpg, 1, 1\n"
    put(tmp_path, {"train/_classes.csv": rows})
    dataset = read_dataset(tmp_path)
    assert contents(dataset, tmp_path) == {"train": [("train/a.jpg", "dog")]}
    assert 'a 1 under no class: 1 ("b.jpg")' in dataset.notes()[0]
    assert 'a 1 under several classes: 2 ("c.jpg", "d.jpg")' in dataset.notes()[1]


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
    with pytest.raises(InputError, match=r"back.png.* have one file name"):
        read_dataset(tmp_path)


def test_products_that_share_a_picture_are_named(tmp_path):
    export = SHOP.format("Handle", "Image Src").replace("s/red.jpg", "s/files/1/back.png")
    put(tmp_path, {"a.csv": export, "mug front.jpg": None, "back.png": None, "cup.jpg": None})
    note = read_dataset(tmp_path).notes()[1]
    assert "back.png" in note and '"cup", "mug"' in note


@pytest.mark.parametrize("between", [", ", ",", " ", "|", "; "])
@pytest.mark.parametrize("sku", ["sku", ""])
def test_each_link_of_a_cell_is_a_picture(tmp_path, between, sku):
    files = ["2026/01/a,1.jpg", "2026/02/a,1.jpg", "other/b.webp"]
    links = [f"https://shop.example/uploads/{name}" for name in (*files[:2], "b?w=3,4")]
    rows = [
        "ID,SKU,Name,Images",
        f'7,{sku and "mug"},Mug,"{between.join(links[:2])}"',
        f"8,{sku and 'card'},Gift card,",
        f'9,{sku and "cup"},Cup,"{links[2]}"',
    ]
    put(tmp_path, {"products.csv": "\n".join(rows)} | dict.fromkeys(files))
    expected = list(zip(files, ["mug", "mug", "cup"] if sku else "779", strict=True))
    dataset = read_dataset(tmp_path)
    assert entries(dataset.train, tmp_path) == entries(read_images(tmp_path), tmp_path) == expected
    assert dataset.train.attributes_of(1)["Name"] == "Mug"
    assert "with no picture: 1" in dataset.notes()[0]


@pytest.mark.parametrize("is_polygon", [False, True])
def test_label_studio_draws_on_the_upright_photo_but_writes_the_stored_size(tmp_path, is_polygon):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo(0, (96, 72)).save(tmp_path / "a.jpg", exif=exif)
    # The left half of the top quarter. A polygon's shares are multiplied by the stored size.
    drawn = {"bbox": [0, 0, 36, 24], "segmentation": []}
    if is_polygon:
        drawn = {"bbox": [0, 0, 48, 18], "segmentation": [[0, 0, 48, 0, 48, 18]]}
    document = json.loads(coco(**drawn)) | {"info": {"contributor": "Label Studio"}}
    put(tmp_path, {"result.json": json.dumps(document)})
    assert objects(read_images(tmp_path)) == [SCENE[0], ("no", (0, 0, 36, 24))]


def test_cvats_masks_are_things_and_cocos_crowds_are_regions_to_ignore(tmp_path):
    mask = {"iscrowd": 1, "segmentation": {"counts": [1, 2], "size": [72, 96]}}
    put(tmp_path, {"a.jpg": None, "a.json": coco(**mask, attributes={"occluded": False})})
    assert objects(read_images(tmp_path)) == SCENE
    assert read_photos(tmp_path)["train"].crowds_of(0) == []
    put(tmp_path, {"a.json": coco(**mask)})
    found = read_photos(tmp_path)["train"].take([0])
    assert (found.boxes, found.crowds_of(0)) == ([[SCENE[0][1]]], [SCENE[1][1]])


@pytest.mark.parametrize("degrees", [0, 30, 200])
@pytest.mark.parametrize("first", range(4))
@pytest.mark.parametrize("way", [1, -1])
def test_x_anylabeling_starts_at_any_corner(tmp_path, degrees, first, way):
    points = [rotated_corners(degrees)[(first + way * n) % 4] for n in range(4)]
    shape = {"shape_type": "rotation", "points": points, "direction": math.radians(degrees)}
    put(tmp_path, {"a.jpg": None, "a.json": labelme(**shape)})
    assert read_images(tmp_path).box(1) == ((*LEVEL, degrees) if degrees else LEVEL)


def test_cvats_tracks_through_photos_count_the_photos_and_not_their_names(tmp_path):
    write(tmp_path, *(f"images/frame_{n:06}.jpg" for n in (1, 2, 3)))
    meta = "<meta><task><mode>annotation</mode><size>3</size></task></meta>"
    track = '<track id="0" label="a"><box frame="1" xtl="1" ytl="1" xbr="9" ybr="9"/></track>'
    put(tmp_path, {"annotations.xml": f"<annotations>{meta}{track}</annotations>"})
    assert read_images(tmp_path).paths == [f"{tmp_path}/images/frame_000002.jpg"]
    (tmp_path / "images/frame_000001.jpg").unlink()
    with pytest.raises(InputError, match="CVAT for images"):
        read_images(tmp_path)


@pytest.mark.parametrize(("detector", "found"), [("md_v4.1.0.pb", 1), ("md_v5a.0.0.pt", 2)])
def test_megadetectors_threshold_is_its_versions_own(tmp_path, detector, found):
    put(tmp_path, {"zebra 7/a.jpg": None, "md.json": detections(info={"detector": detector})})
    assert len(read_images(tmp_path)) == found


def test_a_video_is_named_with_a_way_to_its_frames(tmp_path):
    put(tmp_path, {"a/1.jpg": None, "a/2.MP4": "ftyp"})
    assert "ffmpeg" in read_dataset(tmp_path).notes()[0]
    with pytest.raises(InputError, match=r"(?s)videos are not read.*ffmpeg") as refusal:
        verified(Images([f"{tmp_path}/a/{name}" for name in ("1.jpg", "2.MP4")]), False)
    assert "--skip_unreadable" not in str(refusal.value)


def test_mpo_photos_are_read_and_raw_files_are_named(tmp_path):
    write(tmp_path, "a/1.jpg")
    photo(5).save(tmp_path / "a/2.MPO", "MPO", save_all=True, append_images=[photo(6)], quality=98)
    for name in ("3.NEF", "4.raf", "5.CR3"):
        photo(7).save(tmp_path / "a" / name, "TIFF")
    dataset = read_dataset(tmp_path)
    assert np.abs(np.asarray(dataset.train.open(1), int) - np.asarray(photo(5))).mean() < 6
    assert "camera RAW or another unread format: 3" in dataset.notes()[0]
    put(tmp_path, {"train.txt": "a/1.jpg a"})
    assert "camera RAW or another unread format: 3" in read_dataset(tmp_path).notes()[0]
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
cells = awkward | st.text("'=+-@ \t\n\r\",;a1.\0\udce9\ufeff", max_size=6)
keys = cells.filter(bool) | st.sampled_from(
    [*"xywh", "Split", "angle", "theta", "attribute path", "id", "Handle", "Image Src", "sequence"]
)
boxes = st.sampled_from([[], [0, 0, 1, 1], [-3, 2, 30, 40, 350]])
labels = cells.map(lambda label: label.rstrip("\0"))


def read_back(folder, rows):
    entries = [(f"-{n}, a.jpg,b.jpg", *row) for n, row in enumerate(rows)]
    (folder / "t.csv").write_bytes(own_table(entries))
    images = read_images(folder)
    assert images.paths == [f"{folder}/{path}" for path, *_ in entries]
    names = [""] * len(rows) if images.labels is None else images.labels.tolist()
    return [(x, list(images.box(n) or ()), images.attributes_of(n)) for n, x in enumerate(names)]


@given(st.lists(st.tuples(labels, boxes, st.dictionaries(keys, cells)), min_size=1, max_size=4))
def test_our_own_table_is_read_back_unchanged(tmp_path_factory, rows):
    assert read_back(tmp_path_factory.mktemp("own"), rows) == rows


def test_our_own_table_is_read_back_at_an_indexs_limits(tmp_path):
    write(tmp_path, "images/a.jpg")
    value = '"' * (MAX_ATTRIBUTE_LENGTH - 10)
    rows = [("x" * MAX_LABEL_BYTES, [], {f"{n}": value for n in range(MAX_ATTRIBUTES)})]
    rows += [("y", [], {f"{row} {n}": "1" for n in range(MAX_ATTRIBUTES)}) for row in range(25)]
    assert read_back(tmp_path, rows) == rows


def test_a_results_rotated_box_can_be_given_again(tmp_path):
    write(tmp_path, "a.jpg")
    [images] = boxed(as_parts(tmp_path / "a.jpg"), (-3, 2, 30, 40, 350))
    assert images.open(0).size == (33, 38)
    with pytest.raises(InputError, match="no part of an image"):
        boxed(as_parts(tmp_path / "a.jpg"), (-3, 2, 30, 40))
