"""`eval --embeddings`, its files and its report."""

import json
import subprocess
import sys

import numpy as np
import pytest

from metric_learning.evaluation.embeddings import Embeddings, load_embeddings, save_embeddings
from tests.commands import output_of, refusal
from tests.evaluation.brute_force import clustered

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
    ],
)
def test_other_programs_files_score_the_same(tmp_path, arrays):
    clean, other = saved(tmp_path / "a.npz"), saved(tmp_path / "b.npz", **arrays)
    assert output_of("eval", "--embeddings", other) == output_of("eval", "--embeddings", clean)


def test_a_file_as_its_own_gallery_is_leave_one_out(tmp_path):
    words = "eval", "--embeddings", saved(tmp_path / "e.npz")
    assert output_of(*words, "--gallery_embeddings", words[-1]) == output_of(*words)


def test_every_column_survives_a_file(tmp_path):
    before = Embeddings(np.eye(2), ["é", "猫"], ["a", "b"], ["i", "j"], ["g", ""], ["c", "c"], "m")
    save_embeddings(tmp_path / "new" / "vectors", before)
    after = load_embeddings(tmp_path / "new" / "vectors")
    assert after.model == "m"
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
