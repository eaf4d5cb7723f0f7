"""One scene in every layout of boxes, each written as its own specification says."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from metric_learning import InputError
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.layouts import read_dataset, read_images
from metric_learning.readers.split import apply_split, choose_split
from tests.readers.pictures import photo, write

# The photos are 96 x 72.
SCENE = [("mug", (12, 9, 48, 45)), ("no", (48, 18, 96, 72))]
YOLO = "0 0.3125 0.375 0.375 0.5\n1 0.75 0.625 0.5 0.75\n"


def objects(images):
    return [(label, images.box(row)) for row, label in enumerate(images.labels.tolist())]


def put(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        write(root, name) if text is None else (root / name).write_text(text)


def coco(name="a.jpg", **second):
    annotations = [
        {"id": 1, "image_id": 7, "category_id": 3, "bbox": [12, 9, 36, 36], "iscrowd": 0},
        {"id": 2, "image_id": 7, "category_id": 0, "bbox": [48.2, 18.9, 47.8, 52.3]} | second,
    ]
    images = [{"id": 7, "file_name": name, "width": 96, "height": 72}]
    categories = [{"id": 0, "name": "no"}, {"id": 3, "name": "mug", "supercategory": "kitchen"}]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def voc(xmax=96):
    def box(*corners):
        form = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
        return form.format(*corners)

    return (
        "<annotation><filename>renamed.jpg</filename>\n"
        "<size><width>96</width><height>72</height></size>\n"
        f"<object><part><name>handle</name>{box(1, 1, 5, 5)}</part>"
        f"<name>mug</name>{box(13, 10, 48, 45)}</object>\n"
        f"<object><name>no</name>{box(49.0, 19, xmax, 72)}</object></annotation>"
    )


def labelme(name="a.jpg", **second):
    shapes = [
        {"label": "mug", "points": [[48, 45], [12, 9]], "shape_type": "rectangle"},
        {"label": "no", "points": [[48, 18], [96, 30], [50, 72]], "group_id": None} | second,
    ]
    size = {"imageWidth": 96, "imageHeight": 72}
    return json.dumps({"flags": {}, "shapes": shapes, "imagePath": name, "imageData": None} | size)


def cvat(second='<polygon label="no" points="48.0,18;96,30;50,72"/>', more=""):
    return (
        '<annotations><version>1.1</version><image id="0" name="a.jpg" width="96" height="72">\n'
        f'<box label="mug" xtl="12.00" ytl="9" xbr="48" ybr="45" occluded="0"/>\n{second}</image>'
        f"{more}</annotations>"
    )


def roboflow(name):
    rows = [f"{name},96,72,{label},{','.join(map(str, box))}" for label, box in SCENE]
    return "\n".join(["filename,width,height,class,xmin,ymin,xmax,ymax", "", *rows])


@pytest.mark.parametrize(
    ("columns", "first", "second"),
    [
        ("xmin,ymin,xmax,ymax", "12,9,48,45", "48.5,18.0,95.2,72"),
        ("width,height,X1,Y1,X2,Y2", "96,72,12,9,48,45", "96,72,48,18,96,72"),
        ("Left,Right,Top,Bottom", "12,48,9,45", "48,96,18,72"),
        ("x0,y0,x1,y1", "12,9,48,45", "48,18,96,72"),
        ("x,y,w,h,width,height", "12,9,36,36,96,72", "48,18,48,54,96,72"),
        ("bbox_x,bbox_y,bbox_width,bbox_height,width", "12,9,36,36,96", "48,18,48,54,96"),
        ("x_center,y_center,width,height", "30,27,36,36", "72,45,48,54"),
        ("XMin,XMax,YMin,YMax", "0.125,0.5,0.125,0.625", '0.5,1,"0,250",1'),
    ],
)
def test_a_table_with_two_boxes_in_one_photo(tmp_path, columns, first, second):
    rows = f"filename,class,{columns}\na.jpg,mug,{first}\na.jpg,no,{second}\n"
    put(tmp_path, {"a.jpg": None, "boxes.csv": rows})
    images = read_images(tmp_path)
    assert objects(images) == SCENE
    assert len(set(images.identities)) == 2
    whole = Image.open(tmp_path / "a.jpg")
    assert images.open(1).tobytes() == whole.crop(SCENE[1][1]).tobytes()


@pytest.mark.parametrize(
    "columns", ["bbox", "x_1,x_2", "xmin,ymin,xmax,width,height", "box_a,box_b,box_c,box_d"]
)
def test_columns_like_a_box_are_named(tmp_path, columns):
    file, row = tmp_path / "a.csv", "a.jpg,mug" + ",5" * len(columns.split(",")) + "\n"
    file.write_text(f"path,label,{columns}\n{row}")
    assert f'"{columns.split(",")[0]}"' in read_dataset(file).notes()[0]
    file.write_text(f"path,label,{columns}\n{row}{row}")
    with pytest.raises(InputError, match="look like a box"):
        read_images(file)


def test_a_photos_size_is_not_a_box(tmp_path):
    put(tmp_path, {"a.csv": "path,label,width,height,box_id\na.jpg,mug,96,72,4\n"})
    assert read_dataset(tmp_path).remarks == ()


NAMES = "names: [mug, no]\n"
ONE_PART = {
    "COCO beside": {"a.jpg": None, "_annotations.coco.json": coco(), "other.json": "{}"},
    "COCO of CVAT": {"images/a.jpg": None, "annotations/instances_default.json": coco()},
    "COCO of Label Studio": {"images/a.jpg": None, "result.json": coco("/x/images/a.jpg")},
    "COCO with decimal ids and numbers as text": {
        "a.jpg": None,
        "a.json": coco(image_id=7.0, category_id="0", bbox=["48.2", 18.9, "47.8", "52.3"]),
    },
    "COCO polygon": {
        "a.jpg": None,
        "a.json": coco(bbox=[], segmentation=[[48, 18, 96, 30, 50, 72]]),
    },
    "YOLO": {"images/a.jpg": None, "labels/a.txt": YOLO, "classes.txt": "mug\nno\n"},
    "YOLO beside": {"a.jpg": None, "b.jpg": None, "a.txt": YOLO, "classes.txt": "mug\r\nno"},
    "YOLO listed": {
        "images/x/a.jpg": None,
        "labels/x/a.txt": YOLO.replace("\n", " 0.9\n"),
        "train.txt": "images/x/a.jpg\n",
        "data.yaml": "train: train.txt\nval: train.txt\nnames:\n  0: mug\n  1: no\n",
    },
    "YOLO polygon": {
        "images/a.jpg": None,
        "labels/a.txt": YOLO.splitlines()[0] + "\n1 0.5 0.25 1 0.5 0.6 1",
        "data.yaml": f"path: /elsewhere\ntrain: /elsewhere/images\n{NAMES}",
    },
    "YOLO pose": {
        "images/a.jpg": None,
        "labels/a.txt": YOLO.replace("\n", " 0.1 0.1 2 0.2 0.2 2\n"),
        "data.yaml": f"train: images\nkpt_shape: [2, 3]\n{NAMES}",
    },
    "Pascal VOC": {"JPEGImages/a.jpg": None, "Annotations/a.xml": voc()},
    "Pascal VOC beside": {"a.PNG": None, "a.xml": voc(), "train.txt": "a.PNG a.xml\n"},
    "Pascal VOC in a folder of the day": {"monday/a.jpg": None, "monday/a.xml": voc()}
    | {"tuesday/b.jpg": None, "tuesday/b.xml": "<annotation/>", "tuesday/c.jpg": None}
    | {"tuesday/c.xml": ""},
    **{
        f"COCO of Label Studio, {name}": {"images/cb0618f6-a.jpg": None, "result.json": coco(name)}
        for name in (
            "..\\..\\label-studio\\media\\upload\\4\\cb0618f6-a.jpg",
            "images\\1/cb0618f6-a.jpg",
            "/label-studio/data/media/upload/4/cb0618f6-a.jpg",
            "data/local-files/?d=pets/cb0618f6-a.jpg",
        )
    },
    "YOLO of CVAT": {
        "images/train/a.jpg": None,
        "labels/train/a.txt": YOLO,
        "train.txt": "data/images/train/a.jpg\n",
        "data.yaml": f"path: .\ntrain: train.txt\n{NAMES}",
    },
    "YOLO oriented, past the edge": {
        "images/a.jpg": None,
        "labels/a.txt": "0 .5 .125 .5 .625 .125 .625 .125 .125\n1 .5 .25 1.1 .25 1.1 1.1 .5 1.1 7",
        "classes.txt": "mug\nno",
    },
    **{
        f"YOLO tracked,{end}": {"a.jpg": None, "a.txt": YOLO.replace("\n", end + "\n")}
        | {"classes.txt": "mug\nno"}
        for end in (" 12", " 0.93 12", " 0.93 1")
    },
    "LabelMe": {"a.jpg": None, "a.json": labelme("..\\old\\name.jpg")},
    "LabelMe apart": {"images/a.jpg": None, "annotations/a.json": labelme("../images/a.jpg")},
    "LabelMe of X-AnyLabeling": {
        "a.jpg": None,
        "a.json": labelme(shape_type="rectangle", points=[[48, 18], [96, 18], [96, 72], [48, 72]]),
    },
    "CVAT": {"images/a.jpg": None, "annotations.xml": cvat()},
    "CVAT ellipse": {
        "images/a.jpg": None,
        "annotations.xml": cvat('<ellipse label="no" cx="72" cy="45" rx="24" ry="27"/>'),
    },
    "CVAT video": {
        "images/frame_000004.PNG": None,
        "annotations.xml": "<annotations>"
        + "".join(
            '<track id="0" label="{}"><box frame="4" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
            '<box frame="5" outside="1"/></track>'.format(label, *box)
            for label, box in SCENE
        )
        + "</annotations>",
    },
}
TWO_PARTS = {
    "a table in each part": {"train/a.jpg": None, "valid/b.jpg": None}
    | {"train/_annotations.csv": roboflow("a.jpg"), "valid/_annotations.csv": roboflow("b.jpg")},
    "LabelMe": {"train/x/a.jpg": None, "val/y/b.jpg": None}
    | {"train/x/a.json": labelme(), "val/y/b.json": labelme("b.jpg")},
    "YOLO with `validation`": {"images/train/a.jpg": None, "images/v/b.jpg": None}
    | {"labels/train/a.txt": YOLO, "labels/v/b.txt": YOLO}
    | {"data.yaml": f"train: images/train\nvalidation: images/v\n{NAMES}"},
    "YOLO with its own names in each folder": {"train/a.jpg": None, "val/b.jpg": None}
    | {"train/a.txt": YOLO, "train/classes.txt": "mug\nno", "val/classes.txt": "no\nmug"}
    | {"val/b.txt": "1 0.3125 0.375 0.375 0.5\n0 0.75 0.625 0.5 0.75"},
    "COCO": {"train2017/a.jpg": None, "val2017/b.jpg": None}
    | {"annotations/instances_train2017.json": coco(), "annotations/captions_val2017.json": coco()}
    | {"annotations/instances_val2017.json": coco("b.jpg")},
    "COCO of Roboflow": {"train/a.jpg": None, "valid/b.jpg": None}
    | {"train/_annotations.coco.json": coco(), "valid/_annotations.coco.json": coco("b.jpg")},
    "YOLO": {"images/train/a.jpg": None, "images/val/b.jpg": None, "classes.txt": "mug\nno"}
    | {"labels/train/a.txt": YOLO, "labels/val/b.txt": YOLO},
    "YOLO of Roboflow": {"train/images/a.jpg": None, "valid/images/b.jpg": None}
    | {"train/labels/a.txt": YOLO, "valid/labels/b.txt": YOLO}
    | {"data.yaml": f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\n{NAMES}"},
    "Pascal VOC": {"JPEGImages/a.jpg": None, "JPEGImages/b.jpg": None}
    | {"Annotations/a.xml": voc(), "Annotations/b.xml": voc()}
    | {"ImageSets/Main/train.txt": "a\n", "ImageSets/Main/val.txt": "b\n"},
    "Pascal VOC of Roboflow": {"train/a.jpg": None, "valid/b.jpg": None}
    | {"train/a.xml": voc(), "valid/b.xml": voc()},
}


@pytest.mark.parametrize("place", ["absolute", "here", "above"])
@pytest.mark.parametrize(
    ("name", "files", "parts"),
    [
        *(pytest.param(k, v, ["train"], id=k) for k, v in ONE_PART.items()),
        *(pytest.param(k, v, ["train", "validation"], id=f"{k}, 2") for k, v in TWO_PARTS.items()),
    ],
)
def test_every_layout_gives_the_same_boxes(tmp_path, monkeypatch, name, files, parts, place):
    put(tmp_path / "set", files)
    monkeypatch.chdir(tmp_path / "set")
    data = {"absolute": tmp_path / "set", "here": ".", "above": ".."}[place]
    dataset = read_dataset(data)
    assert name.startswith(dataset.layout)
    assert {part: objects(images) for part, images in dataset.parts().items()} == dict.fromkeys(
        parts, SCENE
    )
    assert all(images.open(0).size == (36, 36) for images in dataset.parts().values())
    assert not any("misplaced" in note for note in dataset.notes())
    assert objects(read_images(data)) == SCENE * len(parts)


def test_yolo_shares_are_of_the_upright_photo(tmp_path):
    put(tmp_path, {"labels/a.txt": YOLO, "images/b.jpg": None})
    exif = Image.Exif()
    exif[0x0112] = 6
    photo(0, (72, 96)).save(tmp_path / "images/a.jpg", exif=exif)
    dataset = read_dataset(tmp_path)
    assert objects(dataset.train) == [("0", SCENE[0][1]), ("1", SCENE[1][1])]
    assert "photo with no box: 1" in dataset.notes()[1]


@pytest.mark.parametrize(
    ("second", "note"), [({"iscrowd": 1}, "crowd"), ({"bbox": [5, 5, 0, 9]}, "no area")]
)
def test_crowds_and_empty_boxes_are_left_out_with_a_note(tmp_path, second, note):
    put(tmp_path, {"a.jpg": None, "a.json": coco(**second)})
    dataset = read_dataset(tmp_path / "a.json")
    assert objects(dataset.train) == SCENE[:1]
    assert note in dataset.notes()[0]
    assert "annotations[1]" in dataset.notes()[0]


def test_an_attribute_can_be_the_label_and_a_resized_photo_is_noticed(tmp_path):
    put(tmp_path, {"a.json": coco(attributes={"animal": "Z7", "side": "left"})})
    photo(0, (192, 144)).save(tmp_path / "a.jpg")
    dataset = read_dataset(tmp_path, label_column="animal")
    assert objects(dataset.train) == [("Z7", SCENE[1][1])]
    assert dataset.train.attributes_of(0) == {"animal": "Z7", "side": "left", "category": "no"}
    assert "is 192 x 144 when upright, but was annotated as 96 x 72" in dataset.notes()[0]


LAUGHS = '<!DOCTYPE a [<!ENTITY x "ha"><!ENTITY y "&x;&x;">]><annotation>&y;</annotation>'


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": coco()[:-9]}, "a.json, line 1, column .*not JSON"),
        ({"a.json": coco(image_id=8)}, r'annotations\[1\]: image_id is "8"'),
        ({"a.json": coco(category_id=None)}, r"annotations\[1\]: category_id"),
        ({"a.json": coco(bbox=[1, 2, 3])}, r"annotations\[1\]: bbox"),
        ({"a.json": coco(bbox=[1, 2, 3, float("nan")])}, r"annotations\[1\]: bbox"),
        ({"a.json": coco(bbox=[0.1, 0.2, 0.3, 0.4])}, "in pixels"),
        ({"a.json": coco().replace('"id": 3', '"id": 0')}, r"categories\[1\].*used twice"),
        ({"a.json": coco().replace("[12,", "[" * 100_000)}, "nesting"),
        ({"a.json": coco(), "b.json": coco()}, "several COCO files"),
        ({"labels/a.txt": "\n0 12 9 36 36"}, "a.txt, line 2: .*outside 0 to 1"),
        ({"labels/a.txt": "mug 0.1 0.1 0.1 0.1"}, "a.txt, line 1: .* is not"),
        ({"labels/a.txt": YOLO, "classes.txt": "mug"}, "line 2: class 1 is not among"),
        ({"labels/a.txt": ""}, "marks no object"),
        ({"data.yaml": "train: images\nnames: [a\n"}, "data.yaml, line 3: not YAML"),
        ({"data.yaml": "train: images\nnames: [[a]]"}, "`names` must list"),
        ({"data.yaml": f"train: photos\n{NAMES}"}, '"photos", which is not found'),
        ({"data.yaml": f"train: images\n{NAMES}" + "#\n" * 600_000}, "limit of 1 MB"),
        ({"a.xml": voc()[:-5]}, "a.xml, line 4: not plain XML"),
        ({"a.xml": voc(xmax="wide")}, "a.xml, line 4: an <object> needs"),
        ({"b.jpg": None, "b.xml": "<notes/>", "a.xml": voc()}, "leaves out .*b.xml"),
        ({"images/a.xml": ""}, "marks no object"),
        ({"a.json": coco(theta="north")}, r"annotations\[1\]: theta"),
        ({"a.json": labelme(points=[[1, 2], [3]])}, r"shapes\[1\]: points"),
        ({"a.json": labelme(label=None)}, r"shapes\[1\] has no `label`"),
        ({"annotations.xml": cvat('<box label="no" xtl="1"/>')}, "line 3: xtl, ytl"),
        ({"a.xml": LAUGHS}, "declares an entity"),
    ],
)
def test_a_broken_file_gets_its_place_and_cause(tmp_path, files, message):
    put(tmp_path, {"images/a.jpg": None} | files)
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path)


def shelves(photos):
    rows = [(f"{n}.jpg", str(label)) for n, labels in enumerate(photos) for label in [*labels] * 2]
    paths, labels = zip(*rows, strict=True)
    boxes = np.array([[0, 0, 9, 1 + row] for row in range(len(rows))])
    return Dataset("table", Images(list(paths), np.array(labels), boxes=boxes), has_parts=False)


@pytest.mark.parametrize("seed", range(5))
def test_the_boxes_of_one_photo_stay_in_one_part(seed):
    unsplit = shelves([(first, first + step) for first in range(0, 30, 3) for step in (1, 2)])
    dataset = apply_split(unsplit, choose_split(unsplit, 0.2, 0.2, seed))
    photos = [set(part.paths) for part in dataset.parts().values()]
    assert sum(map(len, photos)) == len(set.union(*photos))
    assert len(dataset.test.query.class_sizes) == 6


@given(st.lists(st.sets(st.integers(0, 11), min_size=1, max_size=4), max_size=8))
def test_classes_are_held_out_however_photos_join_them_and_shared_photos_are_named(photos):
    unsplit = shelves([*photos, *([label] for label in range(12))])
    dataset = apply_split(unsplit, choose_split(unsplit, 0.25, 0, 0))
    assert 2 <= len(dataset.test.query.class_sizes) <= 6
    shared = set(dataset.train.paths) & set(dataset.test.query.paths)
    assert bool(shared) == any("cut for both" in note for note in dataset.notes())
