import numpy as np
import pytest
from scipy.io import savemat

from metric_learning.errors import InputError
from metric_learning.readers.dataset import Dataset
from metric_learning.readers.images import Images, each_once
from metric_learning.readers.layouts import read_dataset, read_images
from tests.readers.pictures import contents, write


def texts(root, **files):
    for name, text in files.items():
        (root / f"{name}.txt").write_text(text)


def test_class_folders_at_any_depth_without_their_clutter(tmp_path):
    names = ["a/1.JPG", "a/2.jpeg", "b/x/3.webp", "train/4.tif"]
    write(tmp_path, *names, "a/._1.jpg", "__MACOSX/a/1.jpg", ".cache/5.jpg", "cover.png")
    write(tmp_path, *(f"{x}/a/1.jpg" for x in ("#recycle", "@Recycle", "a/@eaDir", "#snapshot/x")))
    for name in ("a/.DS_Store", "a/Thumbs.db", "prices.csv", "a/6.CR2"):
        (tmp_path / name).write_text("price\n3")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    dataset = read_dataset(tmp_path)
    assert (dataset.layout, dataset.has_parts) == ("class folders", False)
    assert contents(dataset, tmp_path) == {
        "train": list(zip(names, ["a", "a", "b/x", "train"], strict=True))
    }
    for name, note in zip(("b/loop", "6.CR2", "cover.png"), dataset.notes(), strict=False):
        assert name in note
    assert len(dataset.remarks) == 3


@pytest.mark.parametrize(
    ("folders", "parts"),
    [
        (["train", "val", "test"], ["train", "validation", "test"]),
        (["Train", "Query", "Gallery"], ["train", "query", "gallery"]),
        (["query", "gallery"], ["query", "gallery"]),
    ],
)
@pytest.mark.parametrize("layout", ["split folders", "lists"])
def test_parts_are_as_named(tmp_path, folders, parts, layout):
    write(tmp_path, *(f"{folder}/shoe/1.jpg" for folder in folders))
    if layout == "lists":
        texts(tmp_path, **{folder: f"{folder}/shoe/1.jpg shoe" for folder in folders})
    dataset = read_dataset(tmp_path)
    assert (dataset.layout, dataset.has_parts) == (layout, True)
    expected = [[(f"{folder}/shoe/1.jpg", "shoe")] for folder in folders]
    assert contents(dataset, tmp_path) == dict(zip(parts, expected, strict=True))
    assert any("share 1 class" in note for note in dataset.notes()) == ("train" in parts)
    assert len(read_images(tmp_path)) == len(folders)


def test_lists_may_start_inside_their_parts_folders(tmp_path):
    write(tmp_path, "train/a/1.jpg", "test/a/1.jpg")
    texts(tmp_path, train="a/1.jpg x", test="a/1.jpg y")
    expected = {"train": [("train/a/1.jpg", "x")], "test": [("test/a/1.jpg", "y")]}
    assert contents(read_dataset(tmp_path), tmp_path) == expected


def test_a_training_part_alone_is_not_yet_split(tmp_path):
    texts(tmp_path, train="a.jpg 1")
    assert not read_dataset(tmp_path).has_parts


def test_stanford_online_products(tmp_path):
    header = "image_id class_id super_class_id path\n"
    texts(tmp_path, Ebay_train=header + "1 1 1 a/1.JPG\n", Ebay_test=header + "2 11319 7 b/2.JPG\n")
    dataset = read_dataset(tmp_path)
    assert contents(dataset, tmp_path) == {
        "train": [("a/1.JPG", "1")],
        "test": [("b/2.JPG", "11319")],
    }
    assert dataset.test.query.categories.tolist() == ["7"]
    assert read_images(tmp_path / "Ebay_test.txt").labels.tolist() == ["11319"]


def test_cub_is_split_by_class_not_by_its_classification_split(tmp_path):
    texts(
        tmp_path,
        images="1 a.jpg\n2 b.jpg\n",
        image_class_labels="2 101\n1 100\n",
        train_test_split="1 0\n2 1\n",
    )
    expected = {"train": [("images/a.jpg", "100")], "test": [("images/b.jpg", "101")]}
    assert contents(read_dataset(tmp_path), tmp_path) == expected


def test_cars196(tmp_path):
    rows = [("car_ims/1.jpg", np.uint8(98), 1), ("car_ims/2.jpg", np.uint8(99), 0)]
    fields = [(name, object) for name in ("relative_im_path", "class", "test")]
    savemat(tmp_path / "cars_annos.mat", {"annotations": np.array([rows], fields)})
    expected = {"train": [("car_ims/1.jpg", "98")], "test": [("car_ims/2.jpg", "99")]}
    assert contents(read_dataset(tmp_path), tmp_path) == expected


def test_in_shop(tmp_path):
    rows = "img/a.jpg     id_1 train\r\nimg/b.jpg   id_2 query\r\nimg/c.jpg   id_2  gallery\r\n"
    texts(tmp_path, list_eval_partition="3\r\nimage_name item_id evaluation_status\r\n" + rows)
    assert contents(read_dataset(tmp_path), tmp_path) == {
        "train": [("img/a.jpg", "id_1")],
        "query": [("img/b.jpg", "id_2")],
        "gallery": [("img/c.jpg", "id_2")],
    }


def test_market_drops_junk_and_bars_only_the_same_person_on_the_same_camera(tmp_path):
    gallery = ["-1_c1s1.jpg", "0000_c1s1.jpg", "0002_c1s2.jpg", "0002_c3s1.jpg"]
    write(tmp_path, "bounding_box_train/0001_c1s1.jpg", "query/0002_c1s1.jpg")
    write(tmp_path, *(f"bounding_box_test/{name}" for name in gallery))
    test = read_dataset(tmp_path).test
    assert test.gallery.labels.tolist() == ["0000", "0002", "0002"]
    assert (test.gallery.groups == test.query.groups[0]).tolist() == [False, True, False]


@pytest.mark.parametrize(
    "images",
    [
        np.full((2, 4, 5), 51, np.uint8),
        np.full((2, 4, 5, 1), 51),
        np.full((2, 4, 5, 3), 0.2, np.float16),
        np.full((2, 4, 5), 51 * 257, np.uint16),
    ],
)
def test_arrays(tmp_path, images):
    np.savez(tmp_path / "a.npz", images=images, labels=[7.0, 8.0])
    for dataset in (read_dataset(tmp_path), Dataset.from_arrays(images, [7, 8])):
        assert dataset.train.labels.tolist() == ["7", "8"]
        assert np.array_equal(dataset.train.take([1]).open(0), np.full((4, 5, 3), 51))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.zeros((2, 4, 4))}, 'holds "x"'),
        ({"images": np.zeros((2, 3, 8, 8)), "labels": [1, 2]}, "transpose"),
        ({"images": np.full((2, 4, 4), -1.0), "labels": [1, 2]}, "without normalisation"),
        ({"images": np.zeros((2, 4, 4)), "labels": [1]}, "one label an image"),
        ({"images": np.zeros((2, 4, 4)), "labels": [1, np.nan]}, r"labels\[1\] is nan"),
        ({"images": np.zeros((2, 4, 4)), "labels": np.array([1, 2], object)}, "not of objects"),
    ],
)
def test_faulty_arrays(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("images", "lists", "message"),
    [
        ([], {}, "(?s)fits no layout.*class folders.*COCO.*Market-1501"),
        (["a.jpg"], {}, "(?s)have no labels.*metric-learning group --data"),
        (["train/a.jpg", "test/b.jpg"], {}, "no class folders"),
        ([], {"train": "a.jpg 1", "Ebay_train": ""}, "Stanford Online Products .* and lists"),
        ([], {"train": "a.jpg 1", "query": "b.jpg 2"}, "no gallery part"),
        ([], {"val": "a.jpg 1", "validation": "b.jpg 2"}, "both the validation part"),
        ([], {"Ebay_train": "1 1 1 a.jpg"}, "Ebay_test.txt cannot be read"),
        (["d/" * 40 + "a.jpg"], {}, "limit of 32 folders"),
    ],
)
def test_a_folder_that_fits_no_layout_or_two(tmp_path, images, lists, message):
    write(tmp_path, *images)
    texts(tmp_path, **lists)
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path)


def test_a_mistyped_folder_and_a_needless_image_root(tmp_path):
    write(tmp_path, "shoes/a/1.jpg")
    with pytest.raises(InputError, match=f"Did you mean {tmp_path}/shoes"):
        read_dataset(tmp_path / "shoos")
    with pytest.raises(InputError, match="--image_root is for lists"):
        read_dataset(tmp_path / "shoes", tmp_path)


def test_a_flat_folder_or_one_image_can_be_embedded(tmp_path):
    write(tmp_path, "b.jpg", "a.png")
    images = read_images(tmp_path)
    assert (images.paths, images.labels) == ([f"{tmp_path}/a.png", f"{tmp_path}/b.jpg"], None)
    assert read_images(tmp_path / "b.jpg").paths == images.paths[1:]


def test_the_fingerprint_survives_a_move_but_not_a_change(tmp_path, monkeypatch):
    write(tmp_path / "here", "a/1.jpg", "b/2.jpg")
    before = read_dataset(tmp_path / "here").fingerprint()
    monkeypatch.chdir((tmp_path / "here").rename(tmp_path / "there"))
    assert read_dataset(".").fingerprint() == before
    (tmp_path / "there/a/1.jpg").write_bytes(b"other")
    assert read_dataset(".").fingerprint() != before


def test_identity_follows_links(tmp_path):
    write(tmp_path, "a/1.jpg", "a/2.jpg")
    (tmp_path / "link.jpg").symlink_to("a/1.jpg")
    paths = [tmp_path / name for name in ("a/1.jpg", "a/../a/1.jpg", "link.jpg", "a/2.jpg")]
    identities = Dataset.from_paths(paths, "wxyz").train.identities
    assert (identities == identities[0]).tolist() == [True, True, True, False]


def test_links_that_multiply_are_refused(tmp_path):
    for level in range(25):
        (tmp_path / str(level)).mkdir()
        for name in "ab":
            (tmp_path / str(level) / name).symlink_to(tmp_path / str(level + 1))
    with pytest.raises(InputError, match="over 100 ways"):
        read_dataset(tmp_path / "0")


def mat(file, field, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    savemat(file, {"annotations": np.array([rows], [(field, object), ("class", object)])})


@pytest.mark.parametrize(("devkit", "twice"), [("devkit", 1), ("car_devkit/devkit", 2)])
def test_cars196_of_torchvision_and_kaggle_is_split_by_class(tmp_path, devkit, twice):
    train, test = (f"cars_{half}/" * twice for half in ("train", "test"))
    write(tmp_path, *(f"{half}{n}.jpg" for half in (train, test) for n in (1, 2)))
    mat(tmp_path / devkit / "cars_train_annos.mat", "fname", [("1.jpg", 99), ("2.jpg", 98)])
    mat(tmp_path / "cars_annos.mat", "relative_im_path", [("car_ims/1.jpg", 1)])
    with pytest.raises(InputError, match=r"lacks cars_test_annos_withlabels\.mat"):
        read_dataset(tmp_path)
    mat(tmp_path / "cars_test_annos_withlabels.mat", "fname", [("1.jpg", 1), ("2.jpg", 196)])
    assert contents(read_dataset(tmp_path), tmp_path) == {
        "train": [(f"{train}2.jpg", "98"), (f"{test}1.jpg", "1")],
        "test": [(f"{train}1.jpg", "99"), (f"{test}2.jpg", "196")],
    }


@pytest.mark.parametrize("given", ["", "car_data", "car_data/car_data"])
def test_cars196_in_class_folders_is_split_by_the_order_of_its_names(tmp_path, given):
    names = [f"Make {999 - number}" for number in range(196)]
    names[98] = "Ram C/V 2012"
    (tmp_path / "names.csv").write_text("\n".join(names))
    files = [
        f"{half}/{car}/1.jpg" for car in (names[97], "Ram C-V 2012") for half in ("train", "test")
    ]
    write(tmp_path / "car_data/car_data", *files)
    assert contents(read_dataset(tmp_path / given), tmp_path / "car_data/car_data") == {
        "train": [(file, "98") for file in files[:2]],
        "test": [(file, "99") for file in files[2:]],
    }


def test_the_folder_above_a_benchmark_is_that_benchmark_or_is_refused(tmp_path):
    home = tmp_path / "download" / "CUB_200_2011"
    write(home, "images/gull/1.jpg", "images/tern/2.jpg")
    texts(home, images="1 gull/1.jpg\n2 tern/2.jpg", image_class_labels="1 1\n2 200")
    assert contents(read_dataset(tmp_path), home) == contents(read_dataset(home), home)
    assert read_images(tmp_path).labels.tolist() == ["1", "200"]
    write(tmp_path, "segmentations/gull/1.png")
    with pytest.raises(InputError, match=f"looks like annotations.*{home}"):
        read_dataset(tmp_path)


def test_the_folder_above_split_folders_is_not_class_folders(tmp_path):
    write(tmp_path, "shoes/train/a/1.jpg", "shoes/test/b/2.jpg")
    assert list(read_dataset(tmp_path).parts()) == ["train", "test"]


@pytest.mark.parametrize("camera", [1, 2])
def test_market_from_one_camera_says_why_no_query_has_an_answer(tmp_path, camera):
    write(tmp_path, "bounding_box_train/0001_c1s1.jpg", "query/0002_c1s1.jpg")
    write(tmp_path, "bounding_box_test/0002_c1s2.jpg", f"bounding_box_test/0002_c{camera}s3.jpg")
    notes = read_dataset(tmp_path).notes()
    assert any("same person from another camera" in note for note in notes) == (camera == 1)


@pytest.mark.parametrize("link", ["self", "self.jpg", "a/self", "a/self.jpg", "train.txt", "test"])
def test_a_link_to_itself_is_skipped_with_a_note(tmp_path, link):
    write(tmp_path, "a/1.jpg")
    (tmp_path / link).symlink_to(tmp_path / link)
    dataset = read_dataset(tmp_path)
    assert contents(dataset, tmp_path) == {"train": [("a/1.jpg", "a")]}
    assert f"{tmp_path}/{link}" in dataset.notes()[0]
    with pytest.raises(InputError, match="leads nowhere"):
        read_dataset(tmp_path / link)


def test_joined_parts_keep_their_own_pixels():
    pixels = np.random.default_rng(0).integers(256, size=(7, 8, 8), dtype=np.uint8)
    train, test = Images.from_arrays(pixels[:4]), Images.from_arrays(pixels[4:])
    whole = each_once([train, test, test.take([1])])
    assert np.array_equal([whole.decode(row) for row in range(len(whole))], pixels)
