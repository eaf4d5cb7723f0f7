import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from metric_learning import Dataset, Embedder, InputError, check
from metric_learning.audit import copies, labels
from metric_learning.cli.main import main
from metric_learning.metrics import neighbour_graph
from metric_learning.readers.dataset import Images, Retrieval
from tests.readers.pictures import photo, write


def found(findings, root):
    return sorted(
        (problem.kind, [path.removeprefix(f"{root}/") for path in problem.paths])
        for problem in findings.problems
    )


@pytest.fixture
def clean(tmp_path):
    classes = ["train/a", "train/b", "query/c", "gallery/c"]
    write(tmp_path, *(f"{folder}/{number}.jpg" for folder in classes for number in (1, 2)))
    return tmp_path


def test_clean_data_has_no_problems(clean, capsys):
    assert main(["check", "--data", str(clean)]) == 0
    printed = capsys.readouterr().out
    assert "train: 4 images in 2 classes" in printed
    assert "No problems found." in printed


def test_every_planted_fault_is_found_and_nothing_else(clean, capsys):
    Image.open(clean / "train/a/1.jpg").resize((60, 45)).save(
        clean / "gallery/c/leak.jpg", quality=50
    )
    Image.open(clean / "train/a/2.jpg").resize((200, 200)).save(clean / "train/b/conflict.webp")
    shutil.copy(clean / "train/b/1.jpg", clean / "train/b/again.jpg")
    (clean / "train/b/cut.jpg").write_bytes((clean / "train/b/2.jpg").read_bytes()[:-300])
    (clean / "train/b/empty.jpg").touch()
    (clean / "train/b/gone.jpg").symlink_to("nowhere.jpg")
    write(clean, "query/d/1.jpg", "query/d/2.jpg", "train/e/1.jpg")
    findings = check(clean)
    assert found(findings, clean) == [
        ("conflict", ["train/a/1.jpg", "gallery/c/leak.jpg"]),
        ("conflict", ["train/a/2.jpg", "train/b/conflict.webp"]),
        ("duplicate", ["train/b/1.jpg", "train/b/again.jpg"]),
        ("leak", ["train/a/1.jpg", "gallery/c/leak.jpg"]),
        ("missing", ["train/b/gone.jpg"]),
        ("no_answer", ["query/d/1.jpg", "query/d/2.jpg"]),
        ("single_image", ["train/e/1.jpg"]),
        ("unreadable", ["train/b/cut.jpg"]),
        ("unreadable", ["train/b/empty.jpg"]),
    ]
    assert main(["check", "--data", str(clean), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == findings.as_dict()
    assert (printed["parts"]["train"]["images"], printed["parts"]["train"]["classes"]) == (10, 3)
    assert all(path in str(findings) for problem in findings.problems for path in problem.paths)


def test_one_file_may_be_query_and_gallery_but_not_training_too(tmp_path):
    write(tmp_path, "1.jpg", "2.jpg", "3.jpg")
    for part in ("query", "gallery"):
        (tmp_path / f"{part}.txt").write_text("1.jpg a\n2.jpg a\n")
    assert found(check(tmp_path), tmp_path) == []
    (tmp_path / "train.txt").write_text("2.jpg a\n3.jpg a\n")
    assert found(check(tmp_path), tmp_path) == [("leak", ["2.jpg"])]


def test_a_pile_is_split_as_training_would_or_says_why_not():
    pixels = np.stack([photo(seed) for seed in range(20)])
    pile = Dataset.from_arrays(pixels, np.arange(20) // 2)
    assert {name: part["classes"] for name, part in check(pile).parts.items()} == {
        "train": 8,
        "test": 2,
    }
    assert list(check(pile, test_fraction=0).parts) == ["train"]
    assert "Training would stop" in check(Dataset.from_arrays(pixels, [1] * 20)).notes[0]
    with pytest.raises(InputError, match="Did you mean seed"):
        check(pile, sed=1)


def test_data_with_no_readable_file_is_still_reported(tmp_path):
    (tmp_path / "test.txt").write_text("1.jpg a\n")
    assert found(check(tmp_path), tmp_path) == [("missing", ["1.jpg"])]


def test_variants_of_one_picture_are_not_copies():
    original, marked = photo(0, (256, 256)), photo(0, (256, 256))
    ImageDraw.Draw(marked).rectangle((120, 120, 132, 132), fill="black")
    pixels = np.asarray(original)
    variants = [pixels, np.asarray(marked), pixels[..., ::-1], np.roll(pixels, 6, axis=1)]
    blanks = [np.full_like(pixels, value) for value in (0, 128, 255)]
    findings = check(Dataset.from_arrays(variants + blanks, range(7)), test_fraction=0)
    kinds = [problem.kind for problem in findings.problems if problem.kind != "single_image"]
    assert [kind for kind in kinds if kind != "blurred"] == ["dark", "blank", "blank"]


@pytest.mark.parametrize(("has_badge", "gain"), [(True, 1), (False, 1.3), (True, 0.7)])
def test_a_listing_that_was_posted_again_with_a_badge_or_in_another_brightness(
    clean, has_badge, gain
):
    again = ImageEnhance.Brightness(Image.open(clean / "train/a/1.jpg")).enhance(gain)
    if has_badge:
        ImageDraw.Draw(again).ellipse((70, 2, 94, 20), fill="red")
    again.save(clean / "train/b/again.jpg", quality=80)
    assert found(check(clean), clean) == [("conflict", ["train/a/1.jpg", "train/b/again.jpg"])]


def test_poor_pictures_are_listed(clean):
    forms = {
        "blank": Image.new("RGB", (96, 72), "beige"),
        "blurred": photo(1).filter(ImageFilter.GaussianBlur(5)),
        "dark": ImageEnhance.Brightness(photo(2)).enhance(0.08),
        "tiny": photo(3, (16, 20)),
    }
    for name, picture in forms.items():
        picture.save(clean / f"train/a/{name}.png")
    assert found(check(clean), clean) == [(name, [f"train/a/{name}.png"]) for name in forms]


def test_a_burst_is_listed_and_is_a_leak_across_parts(clean):
    for second, name in enumerate(["train/a/1.jpg", "train/a/2.jpg", "query/a/3.jpg"]):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2026:03:01 08:00:0{second}"
        write(clean, name)
        photo(second).save(clean / name, exif=exif)
        if second == 1:
            assert found(check(clean), clean) == [("burst", ["train/a/1.jpg", "train/a/2.jpg"])]
    assert ("leak", ["train/a/1.jpg", "train/a/2.jpg", "query/a/3.jpg"]) in found(
        check(clean), clean
    )


def test_our_own_split_makes_no_leak(tmp_path):
    write(tmp_path, *(f"{label}/{number}.jpg" for label in range(10) for number in range(4)))
    findings = check(tmp_path, split="photos")
    assert "query" in findings.parts and findings.problems == []


def test_no_problems_is_not_said_of_data_that_was_partly_left_out(clean):
    write(clean, "train/loose.jpg")
    findings = check(clean)
    assert "No problems" not in str(findings)
    assert "loose.jpg" in findings.as_dict()["left_out"][0]


def test_real_photos_of_one_shelf_are_not_copies_but_a_thumbnail_is(shared_data, tmp_path):
    folder = shared_data / "grocery" / "images"
    paths = sorted([*folder.rglob("Floury-Potato_*.jpg"), *folder.rglob("Royal-Gala_*.jpg")])
    assert len(paths) > 100
    Image.open(paths[5]).reduce(3).save(tmp_path / "small.jpg", quality=60)
    findings = check(Dataset.from_paths([*paths, tmp_path / "small.jpg"], [1] * (len(paths) + 1)))
    copies = [each for each in found(findings, tmp_path) if each[0] != "burst"]
    assert copies == [("duplicate", [str(paths[5]), "small.jpg"])]


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def test_the_search_finds_the_pairs_that_brute_force_finds():
    rng = np.random.default_rng(0)
    vectors = unit(rng.normal(size=(3000, 64)))
    vectors[-200:] = unit(vectors[:200] + rng.normal(0, 0.012, (200, 64)))
    expected = np.argwhere(np.triu(vectors @ vectors.T, 1) > 0.97)
    assert sorted(copies.similar_pairs(vectors).tolist()) == expected.tolist()


@pytest.mark.parametrize("all_copies", [False, True])
def test_pictures_that_are_all_alike_get_only_a_few_close_looks_each(all_copies):
    vectors, looks = unit(1 + np.random.default_rng(0).normal(0, 0.01, (500, 64))), []

    def same(one, other):
        looks.append((one, other))
        return all_copies

    found = copies.Copies([b"%d" % row for row in range(500)])
    found.join(copies.similar_pairs(vectors), same)
    assert found.groups() == ([list(range(500))] if all_copies else [])
    assert len(looks) <= 2 * 500


rows = st.lists(
    st.tuples(st.sampled_from("wxyz"), st.sampled_from("ab"), st.sampled_from("12")),
    min_size=1,
    max_size=6,
)


@given(rows, st.none() | rows, st.booleans())
def test_queries_without_an_answer_match_brute_force(queries, gallery, grouped):
    def images(entries):
        paths, names, groups = zip(*entries, strict=True)
        return Images(list(paths), np.array(names), np.array(groups) if grouped else None)

    def answers(query, other):
        return (
            query[1] == other[1] and query[0] != other[0] and not (grouped and query[2] == other[2])
        )

    expected = [
        query[0] for query in queries if not any(answers(query, g) for g in gallery or queries)
    ]
    problems = labels.unanswerable("test", Retrieval(images(queries), gallery and images(gallery)))
    assert sorted(path for problem in problems for path in problem.paths) == sorted(expected)


@pytest.mark.parametrize("size", [4, 30])
def test_an_image_among_another_class_is_suspect(size):
    classes = np.arange(5).repeat(size)
    vectors = np.eye(5)[classes] + np.random.default_rng(0).normal(0, 0.05, (len(classes), 5))
    classes[1] = 3
    images = Images([str(row) for row in range(len(classes))], classes.astype(str))
    assert [problem.paths for problem in labels.suspect_labels(images, vectors)] == [["1"]]


def test_the_command_finds_a_wrong_label_with_a_model(tmp_path, capsys):
    classes = np.arange(3).repeat(12)
    noise = np.random.default_rng(0).integers(60, size=(36, 16, 16, 3))
    pixels = 190 * np.eye(3, dtype=int)[classes][:, None, None] + noise
    classes[5] = 2
    np.savez(tmp_path / "a.npz", images=pixels, labels=classes)
    model = ["--model", "Conv4", "--image_shape", "3,16,16", "--kernels", "stock"]
    assert main(["check", "--data", str(tmp_path), "--json", *model]) == 0
    problems = json.loads(capsys.readouterr().out)["problems"]
    suspects = [problem["paths"] for problem in problems if problem["kind"] == "suspect_label"]
    assert suspects == [[f"{tmp_path}/a.npz[5]"]]


def test_a_model_finds_mirrored_and_cropped_copies(clean):
    first, second = (Image.open(clean / f"train/a/{number}.jpg") for number in (1, 2))
    ImageOps.mirror(first).save(clean / "train/a/mirrored.jpg")
    width, height = second.size
    second.crop((width // 10, 0, width, height * 9 // 10)).save(clean / "train/a/cropped.jpg")
    assert not check(clean).problems
    model = Embedder.load(model="Conv4", image_shape="3,16,16", kernels="stock")
    assert [each for each in found(check(clean, model), clean) if each[0] != "suspect_label"] == [
        ("duplicate", ["train/a/1.jpg", "train/a/mirrored.jpg"]),
        ("duplicate", ["train/a/2.jpg", "train/a/cropped.jpg"]),
    ]


def test_workers_need_no_model(clean, capsys):
    assert main(["check", "--data", str(clean), "--num_workers", "2"]) == 0
    assert "No problems found." in capsys.readouterr().out


def test_the_graph_of_many_vectors_finds_nearly_the_exact_neighbours(monkeypatch):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(100, 16)).repeat(10, axis=0) + rng.normal(size=(1000, 16)) / 3
    exact = neighbour_graph.nearest_others(vectors, 5)
    monkeypatch.setattr(neighbour_graph, "MOST_SEARCHED_EXACTLY", 10)
    near = neighbour_graph.nearest_others(vectors, 5)
    assert (near.indices == exact.indices).mean() > 0.99
    assert np.median(np.abs(near.scores - exact.scores)) < 1e-5
