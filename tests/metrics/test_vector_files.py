"""`eval --embeddings`, its files and its report."""

import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from metric_learning import InputError, evaluate
from metric_learning.metrics.embeddings import Embeddings, load_embeddings, save_embeddings
from tests.commands import output_of, refusal
from tests.metrics.brute_force import clustered

DATA = clustered(8, 6, noise=1.2)
NUMBERS = DATA.labels.astype(int)


def saved(path, **arrays):
    np.savez(path, **{"embeddings": DATA.vectors, "labels": NUMBERS} | arrays)
    return path


def test_it_never_imports_paddle(tmp_path):
    words = ["eval", "--json", f"--embeddings={saved(tmp_path / 'e.npz')}", "--recall_k=3"]
    code = f"import sys, metric_learning.cli.main as m; m.main({words}); print(*sys.modules)"
    printed, modules = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert {"recall@3", "map@r", "r_precision", "queries_without_match"} <= json.loads(
        printed
    ).keys()
    assert not {"paddle", "sklearn", "faiss"} & set(modules.split())


@pytest.mark.parametrize(
    "arrays",
    [
        {"embeddings": DATA.vectors.astype(np.float64) * 1e25},
        {"embeddings": np.asfortranarray(DATA.vectors * np.arange(1, 49)[:, None])},
        {"labels": NUMBERS.astype(float)},
        {"labels": NUMBERS.astype("S")},
        {"labels": NUMBERS[:, None]},
        {"boxes": np.ones((48, 5))},
    ],
)
def test_other_programs_files_score_the_same(tmp_path, arrays):
    clean, other = saved(tmp_path / "a.npz"), saved(tmp_path / "b.npz", **arrays)
    assert output_of("eval", "--embeddings", other) == output_of("eval", "--embeddings", clean)


def test_a_file_as_its_own_gallery_is_leave_one_out(tmp_path):
    words = "eval", "--embeddings", saved(tmp_path / "e.npz")
    assert output_of(*words, "--gallery_embeddings", words[-1]) == output_of(*words)


def test_every_column_survives_a_file(tmp_path):
    before = Embeddings(
        np.eye(2),
        ["é", "猫"],
        ["a", "b"],
        ["i", "j"],
        ["g", ""],
        ["c", "c"],
        "m",
        [[-1] * 4, [1, 2, 3, 4]],
    )
    save_embeddings(tmp_path / "new" / "vectors", before)
    after = load_embeddings(tmp_path / "new" / "vectors")
    assert (after.model, after.box(0), after.box(1)) == ("m", None, (1, 2, 3, 4))
    np.testing.assert_equal(after.columns(), before.columns())


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"labels": NUMBERS[1:]}, "(47,) for 48"),
        ({"labels": NUMBERS.astype(object)}, "pickled"),
        ({"labels": NUMBERS + 0.5}, "whole numbers"),
        ({"embeddings": DATA.vectors * np.nan}, "NaN"),
        ({"embeddings": DATA.vectors[0]}, "N x D"),
        ({"format_version": 2}, "later release"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, arrays, message):
    error = refusal("eval", "--embeddings", saved(tmp_path / "e.npz", **arrays))
    assert "e.npz" in error
    assert message in error


def test_files_that_are_no_archive_and_options_that_would_be_idle(tmp_path):
    file = saved(tmp_path / "e.npz")
    (tmp_path / "cut.npz").write_bytes(file.read_bytes()[:900])
    assert "not a whole" in refusal("eval", "--embeddings", tmp_path / "cut.npz")
    assert "No such file" in refusal("eval", "--embeddings", tmp_path / "absent.npz")
    assert "leave out --model" in refusal("eval", "--embeddings", file, "--model=Conv4")
    assert "needs --embeddings" in refusal("eval", "--gallery_embeddings", file)
    assert "no categories" in refusal("eval", "--embeddings", file, "--by=category")
    assert "would replace" in refusal("eval", "--embeddings", file, "--report", file)


def test_two_files_are_compared(tmp_path):
    sharp = saved(tmp_path / "sharp.npz", embeddings=clustered(8, 6, noise=0.01).vectors)
    words = "eval", "--embeddings", sharp, "--compare", saved(tmp_path / "blunt.npz")
    printed = json.loads(output_of(*words, "--json", "--by=class"))
    assert printed["comparison"]["metrics"]["map@r"]["significant"]
    assert printed["by_class"]["3"]["recall@1"] == 1
    assert "better" in output_of(*words)


def test_the_report_keeps_labels_as_text_and_fetches_nothing(tmp_path):
    labels = [f'<b onclick="x">{number}</b>' for number in NUMBERS]
    file = saved(
        tmp_path / "e.npz", labels=labels, paths=[f'"><i>{n}' for n in range(48)], categories=labels
    )
    printed = json.loads(
        output_of("eval", "--embeddings", file, "--json", "--report", tmp_path / "r.html")
    )
    page = (tmp_path / "r.html").read_text()
    assert f"{printed['recall@1']:.4f}" in page
    assert "&lt;b onclick" in page
    assert "Most confused" in page
    assert not any(text in page for text in ("<b onclick", "<i>", "<script", "http://", "https://"))


@pytest.mark.parametrize(
    ("vectors", "labels"),
    [(np.eye(2), "aa"), (np.ones((6, 3)), "aabbcc"), (np.zeros((5, 1)), "aabbc")],
)
def test_the_report_copes_with_tiny_and_collapsed_sets(tmp_path, vectors, labels):
    file = saved(tmp_path / "e.npz", embeddings=vectors, labels=list(labels))
    output_of("eval", "--embeddings", file, "--report", tmp_path / "r.html")
    assert "nan" not in (tmp_path / "r.html").read_text().replace(str(tmp_path), "")


@pytest.mark.parametrize("rows", [10**30, 10**15, 10**18, 1000])
@pytest.mark.parametrize("array", ["embeddings", "labels"])
def test_a_header_that_claims_more_rows_than_there_are(tmp_path, array, rows):
    file = tmp_path / "e.npz"
    arrays = {"embeddings": DATA.vectors, "labels": NUMBERS}
    np.savez(file, **{name: value for name, value in arrays.items() if name != array})
    with zipfile.ZipFile(file, "a") as archive, archive.open(f"{array}.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, 8)}
        np.lib.format.write_array_header_1_0(member, header)
    assert f"e.npz: `{array}`" in refusal("eval", "--embeddings", file)


def test_a_chinese_label_is_escaped_on_a_cp1252_stdout(tmp_path):
    file = saved(tmp_path / "e.npz", labels=[f"猫é{number}" for number in NUMBERS])
    command = [sys.executable, "-m", "metric_learning", "eval", "--by=class", "--embeddings", file]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "\\u732bé3" in printed.decode("cp1252")


def test_eight_perfect_classes_prove_little(tmp_path):
    words = "eval", "--embeddings", saved(tmp_path / "e.npz", embeddings=np.eye(8)[NUMBERS])
    text = output_of(*words, "--report", tmp_path / "r.html")
    assert "1.0000  (95%: 0.6306 to 1.0000)" in text
    (note,) = json.loads(output_of(*words, "--json"))["notes"]
    for shown in (text, note, (tmp_path / "r.html").read_text()):
        assert "8 classes are too few" in shown


def test_two_boxes_of_one_photo_answer_each_other_and_show_in_the_report(tmp_path):
    boxes = [[0, 0, 5, 5], [5, 5, 9, 9], [-1] * 4, [-1] * 4]
    vectors = [[1, 0], [0, 1], [1, 0.1], [-1, 0]]
    save_embeddings(
        tmp_path / "e.npz", Embeddings(vectors, list("aabb"), list("ppqr"), boxes=boxes)
    )
    assert evaluate(embeddings=tmp_path / "e.npz", report=tmp_path / "r.html").queries == 4
    assert "p [5, 5, 9, 9]" in (tmp_path / "r.html").read_text()


def test_python_gets_what_the_command_prints(tmp_path):
    sharp = saved(tmp_path / "sharp.npz", embeddings=clustered(8, 6, noise=0.01).vectors)
    blunt = saved(tmp_path / "blunt.npz")
    result = evaluate(embeddings=sharp, compare=blunt, by="class")
    words = "eval", "--embeddings", sharp, "--compare", blunt, "--by=class"
    assert output_of(*words) == f"{result}\n"
    printed = json.loads(output_of(*words, "--json"))
    assert json.loads(json.dumps(result.as_dict())).items() <= printed.items()
    assert result.comparison.differences["map@r"].baseline == evaluate(embeddings=blunt).map_at_r
    for idle in ({"json": True}, {"model": "Conv4"}, {"data": [1]}, {"watch": True}):
        with pytest.raises(InputError, match=next(iter(idle))):
            evaluate(embeddings=sharp, **idle)
